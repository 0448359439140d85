"""From what the user names to tables. A file's content tells its format, not its name."""

import re
import shutil
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from somwatch.errors import InputError
from somwatch.settings.data import DataSettings
from somwatch.tables.formats.delimited import Heads, open_delimited
from somwatch.tables.formats.frames import open_parquet
from somwatch.tables.formats.jsonlines import open_json_document, open_json_lines
from somwatch.tables.formats.streams import find_encoding, text_blocks, text_pieces
from somwatch.tables.log import ReadLog
from somwatch.tables.table import Table
from somwatch.text import NotText
from somwatch.values.vocabulary import tidy_name
lazy from somwatch.tables.formats.workbook import open_workbook

_DATA_SUFFIX = re.compile(
    r"(?i)\.(csv|tsv|txt|dat|log|parquet|pq|xlsx?|xlsm|jsonl|ndjson|json|wav|npy)(\.gz)?$"
)
_NOT_DATA = re.compile(r"(?i)[._~]|(readme|licen[cs]e)\b")


def files_in(path: Path) -> list[Path]:
    """The file itself, or the data files within a folder."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.rglob("*") if _DATA_SUFFIX.search(file.name) and file.is_file())
    wanted = [f for f in files if not any(map(_NOT_DATA.match, f.relative_to(path).parts))]
    return sorted(wanted) or _no_data_in(path)


def files_by_machine(path: Path) -> dict[str, list[Path]]:
    """A file is a machine. So is each data file, and each folder, within a folder."""
    if not path.is_dir():
        return {stem_of(path): [path]}
    machines: dict[str, list[Path]] = {}
    for entry in sorted(path.iterdir()):
        if not _NOT_DATA.match(entry.name) and (entry.is_dir() or _DATA_SUFFIX.search(entry.name)):
            machines.setdefault(stem_of(entry), []).append(entry)
    return machines or _no_data_in(path)


def stem_of(path: Path) -> str:
    return tidy_name(_DATA_SUFFIX.sub("", path.name).encode(errors="replace").decode())


def open_file(
    path: Path, settings: DataSettings, log: ReadLog, stack: ExitStack, heads: Heads = ()
) -> Table:
    name = "Standard input" if str(path) == "-" else str(path)
    try:
        if not path.is_file():
            path = _copied(path, stack)
        with path.open("rb") as stream:
            start = stream.read(4)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    if start == b"PAR1":
        return open_parquet(path, name)
    if start in (b"PK\3\4", b"\xd0\xcf\x11\xe0"):
        return open_workbook(path, name, settings, log, heads)
    unknown = InputError(
        f"{name} is in a format that somwatch does not read. Export it as CSV, Parquet, xlsx or "
        "JSON; or, if it is text in a code page such as cp1251 or gbk, pass --encoding."
    )
    try:
        encoding = settings.encoding or find_encoding(path, name)
    except NotText:
        raise unknown from None
    if encoding == "cp1252" and not settings.encoding:
        log.note("Read as Windows-1252. For text in another code page, pass --encoding.")
    pieces = partial(text_pieces, path, name, encoding)
    opening = next(text_blocks(path, name, encoding), b"")[:100_000]
    if len(re.findall(rb"[\1-\10\16-\31]", opening[:1000])) > 10:
        raise unknown
    wraps_rows = re.match(rb'(?s)\s*\{.*?"\s*:\s*\[\s*\{', opening)
    if re.match(rb"\s*\[\s*\{", opening) or (wraps_rows and not re.search(rb"\}\s*\{", opening)):
        return open_json_document(text_blocks(path, name, encoding), name)
    if re.match(rb'(\s*(#|//|```).*\n)*\s*\{\s*["}]', opening[:1000]):
        return open_json_lines(pieces, name)
    return open_delimited(pieces, name, settings, heads)


def _copied(pipe: Path, stack: ExitStack) -> Path:
    """A table is read more than once, which a pipe does not allow."""
    source = sys.stdin.buffer if str(pipe) == "-" else stack.enter_context(pipe.open("rb"))
    copy = Path(stack.enter_context(TemporaryDirectory(prefix="somwatch-")), "input")
    with copy.open("wb") as stream:
        shutil.copyfileobj(source, stream)
    return copy


def _no_data_in(folder: Path) -> NoReturn:
    raise InputError(f"{folder} holds no CSV, TSV, Parquet, xlsx or JSON Lines file.")
