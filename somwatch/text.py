"""Bytes to text, for the files that people save: tables, configs and secrets."""

from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from somwatch.errors import InputError

MAX_BYTES = 4 << 20
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


class NotText(InputError):
    pass


def encoding_of(content: bytes, name: str) -> str:
    # A table reads nothing like prose, so the library is asked only which encodings are valid.
    found = from_bytes(
        content, steps=1, chunk_size=1, threshold=inf, cp_isolation=_ENCODINGS
    ).best()
    if found is None:
        raise NotText(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return found.encoding


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the {MAX_BYTES >> 20} MB that such a file may take.")
    return content.decode(encoding_of(content, str(path))).removeprefix("\ufeff")
