"""A machine's name as the name of a file."""

import re
from pathlib import Path
from urllib.parse import unquote

from somwatch.errors import InputError
from somwatch.modelfile.archive import SUFFIX

_UNSAFE_IN_A_NAME = re.compile(r'[/\\%:*?"<>|\x00-\x1f]|^[. ]')
_LONGEST_NAME = 240


def model_path(folder: Path, machine: str) -> Path:
    """Characters that a file's name cannot hold are percent-encoded, as in a URL."""
    stem = _UNSAFE_IN_A_NAME.sub(lambda found: f"%{ord(found[0]):02X}", machine)
    if len(stem.encode()) > _LONGEST_NAME:
        raise InputError(f'The name "{machine[:40]}..." is too long for a file. Shorten it.')
    return folder / f"{stem}{SUFFIX}"


def machine_of(file: Path) -> str:
    """The inverse of `model_path`."""
    return unquote(file.stem)


def models_in(folder: Path) -> dict[str, Path]:
    """The model files in a folder, by machine."""
    return {machine_of(file): file for file in sorted(folder.glob(f"[!.]*{SUFFIX}"))}
