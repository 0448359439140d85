"""Writing a model to its file, and reading it back whole or not at all."""

import io
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import msgspec
import numpy as np
import numpy.lib.format as npy
from numpy.typing import NDArray

from somwatch.detect.model import SCORING_REVISION, Model, digest
from somwatch.errors import InputError
from somwatch.files import write_atomically
from somwatch.modelfile.format_1 import format_1_id
from somwatch.modelfile.migrations import migrate
from somwatch.modelfile.schema import DESCRIPTION, FORMAT, Fields, stored_names, to_fields, to_model

SUFFIX = ".somw"
_DOCUMENT = "model.json"
_ARRAY = ".npy"
_NPY_PREFIX = 10
"""In version 1 of that format, these bytes end with the length of the header."""
_LARGEST_UNPACKED = 2**29
_DAMAGE = (BadZipFile, zlib.error, EOFError, LookupError, ValueError, RuntimeError, OSError)


class _Version(msgspec.Struct):
    format: int


class _Header(_Version):
    id: str
    numbers: dict[str, int | float]
    """The single numbers of the model's parts. Their arrays are members."""
    scoring_revision: int = 1
    checksum: str = ""
    """Over the id and every field as stored. Format 1 had only its id."""


def save_model(model: Model, path: Path) -> None:
    fields = to_fields(model)
    checksum = digest(fields | {"id": model.id})
    description = {name: fields.pop(name) for name in DESCRIPTION}
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    numbers = {name: value for name, value in fields.items() if name not in arrays}
    header = _Header(FORMAT, model.id, numbers, SCORING_REVISION, checksum)
    document = msgspec.json.encode(msgspec.structs.asdict(header) | description)
    with write_atomically(Path(path)) as stream, ZipFile(stream, "w") as archive:
        # A ZipInfo of our own has a fixed date, so the same model gives the same bytes.
        archive.writestr(ZipInfo(_DOCUMENT), msgspec.json.format(document))
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(ZipInfo(name + _ARRAY), content.getvalue())


def load_model(path: Path) -> Model:
    try:
        stream = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a {SUFFIX} file.") from error
    try:
        with stream, ZipFile(stream) as archive:
            return _read(archive, path)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not a somwatch model ({error}). "
            "Check the order of the arguments, restore it from a copy, or train it again."
        ) from error


def _read(archive: ZipFile, path: Path) -> Model:
    if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED:
        raise ValueError(f"it unpacks to more than {_LARGEST_UNPACKED >> 20} MiB")
    text = archive.read(_DOCUMENT)
    if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
        raise InputError(
            f"{path} has model format {version}, which is newer than this somwatch reads "
            f"({FORMAT}). Upgrade somwatch."
        )
    header = msgspec.json.decode(text, type=_Header)
    document = msgspec.json.decode(text, type=dict[str, Any])
    fields: Fields = {k: v for k, v in document.items() if k not in _Header.__struct_fields__}
    fields |= header.numbers
    for member in archive.namelist():
        if member.endswith(_ARRAY):
            fields[member.removesuffix(_ARRAY)] = _read_array(archive.read(member))
    if not _is_intact(header, fields):
        raise ValueError("its content does not match its id")
    fields = migrate(fields, version)
    if header.scoring_revision > SCORING_REVISION or fields.keys() - stored_names():
        raise InputError(
            f"{path} is from a newer somwatch, and this one would score it differently. "
            "Upgrade somwatch."
        )
    return to_model(fields).known_as(header.id)


def _read_array(content: bytes) -> NDArray[Any]:
    """As `np.load`, which spends most of a fleet's start on parsing the same few headers."""
    start = _NPY_PREFIX + int.from_bytes(content[_NPY_PREFIX - 2 : _NPY_PREFIX], "little")
    shape, is_fortran, dtype = _read_array_header(content[:start])
    numbers = np.frombuffer(content, dtype, offset=start)
    return numbers.reshape(shape, order="F" if is_fortran else "C").copy("K")


@lru_cache(maxsize=1024)
def _read_array_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy.read_magic(stream := io.BytesIO(header))
    return npy.read_array_header_1_0(stream)


def _is_intact(header: _Header, fields: Fields) -> bool:
    if header.format == 1:
        return format_1_id(fields) == header.id
    return digest(fields | {"id": header.id}) == header.checksum
