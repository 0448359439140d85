"""JSON Lines, or a JSON document with one array of rows: an object for each row."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import polars as pl

from somwatch.errors import InputError, listed
from somwatch.tables.formats.frames import table_of
from somwatch.tables.limits import MAX_DOCUMENT_BYTES, check_width
from somwatch.tables.table import FLAW, LINE, Table
from somwatch.values.rows import flattened

_ROWS_IN_A_FRAME = 20_000
_MAX_WRAPPERS = 8
_FLAT = msgspec.json.Decoder(dict[str, int | float | str | bool | None])


def open_json_lines(pieces: Callable[[], Iterator[bytes]], name: str) -> Table:
    def rows() -> Iterator[dict[str, Any]]:
        lines = chain.from_iterable(piece.removesuffix(b"\n").split(b"\n") for piece in pieces())
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield _row(line.strip().removesuffix(b",")) | {LINE: number}

    if all(FLAW in row for row in islice(rows(), 20)):
        raise InputError(f"{name}, line 1: not a JSON object. Give one on each line, or an array.")
    return table_of(name, lambda: _frames(rows(), name))


def open_json_document(pieces: Iterator[bytes], name: str) -> Table:
    content = bytearray()
    for piece in pieces:
        content += piece
        if len(content) > MAX_DOCUMENT_BYTES:
            raise InputError(f"{name} is over {MAX_DOCUMENT_BYTES >> 20} MB. Use JSON Lines.")
    try:
        items = json.loads(content.decode())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from None
    arrays = dict(_arrays_in(items, ""))
    if len(arrays) != 1:
        found = f"several arrays of rows: {listed(list(arrays))}" if arrays else "no rows"
        raise InputError(f"{name} has {found}. Save one array of objects in a file of its own.")
    (items,) = arrays.values()
    rows = [_checked(item) | {LINE: number} for number, item in enumerate(items, 1)]
    return table_of(name, lambda: _frames(rows, name))


def _arrays_in(item: Any, path: str) -> Iterator[tuple[str, list[Any]]]:
    """The arrays of rows. One that has a single object is a remark, or wraps the real one."""
    if isinstance(item, dict) and path.count(".") < _MAX_WRAPPERS:
        for key, inner in item.items():
            yield from _arrays_in(inner, f"{path}.{key}")
    elif isinstance(item, list) and any(isinstance(row, dict) for row in item):
        wrapped = list(_arrays_in(item[0], path)) if len(item) == 1 else []
        yield from wrapped or ([(path[1:], item)] if len(item) > 1 or not path else [])


def _row(line: bytes) -> dict[str, Any]:
    try:
        return _FLAT.decode(line)
    except ValueError, RecursionError:
        pass
    try:  # nested, or with the NaN that Python's own writer leaves
        return _checked(json.loads(line.decode()))
    except ValueError, RecursionError:
        return {FLAW: "malformed JSON"}


def _checked(item: object) -> dict[str, Any]:
    return flattened(item) if isinstance(item, dict) else {FLAW: "not a JSON object"}


def _frames(rows: Iterable[dict[str, Any]], name: str) -> Iterator[pl.DataFrame]:
    remaining = iter(rows)
    while batch := list(islice(remaining, _ROWS_IN_A_FRAME)):
        keys = dict.fromkeys(chain.from_iterable(batch))
        check_width(len(keys) - 1, name, "keys")
        yield pl.DataFrame([_series(key, [row.get(key) for row in batch]) for key in keys])


def _series(key: str, cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    name = key.encode(errors="replace").decode()
    if kinds <= {int, float}:
        return pl.Series(name, cells, pl.Int64 if kinds == {int} else pl.Float64, strict=False)
    texts = [c if c is None else str(c).encode(errors="replace").decode() for c in cells]
    return pl.Series(name, texts, pl.String)
