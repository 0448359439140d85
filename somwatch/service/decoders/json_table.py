"""JSON readings that all have the first one's fields, read as columns.

Decoding into a struct made for those fields takes a third of the time that dicts do.
"""

import struct
from collections.abc import Callable
from functools import lru_cache, reduce
from operator import iadd
from typing import Any, NamedTuple

import msgspec
import numpy as np

from somwatch.readings import Floats

_LONGEST_ROW = 1 << 16


class UniformRows(NamedTuple):
    sensors: tuple[str, ...]
    machines: list[Any]
    times: list[str | float]
    values: Floats


def read_table(payload: bytes) -> UniformRows | None:
    """None if the payload is anything else, in which case it is worth reading row by row."""
    opening = payload.find(b"{", 0, _LONGEST_ROW)
    try:
        first = msgspec.json.decode(payload[opening : payload.find(b"}", 0, _LONGEST_ROW) + 1])
        sensors = tuple(name for name in first if name not in ("machine", "time"))
        rows = _reader(sensors, is_array=b"[" in payload[:opening])(payload)
    except msgspec.DecodeError, ValueError, RecursionError:
        return None
    cells: list[Any] = reduce(iadd, map(msgspec.structs.astuple, rows), [])
    machines, times = cells[:: len(sensors) + 2], cells[1 :: len(sensors) + 2]
    cells[:: len(sensors) + 2] = cells[1 :: len(sensors) + 2] = [0.0] * len(rows)
    try:
        values = np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
    except struct.error:  # a null, which only the slower conversion takes
        values = np.array(cells, np.float64)
    return UniformRows(sensors, machines, times, values.reshape(len(rows), len(sensors) + 2)[:, 2:])


@lru_cache(maxsize=64)
def _reader(sensors: tuple[str, ...], is_array: bool) -> Callable[[bytes], list[Any]]:
    names = {f"sensor{column}": name for column, name in enumerate(sensors)}
    fields: list[Any] = [("machine", str | None, None), ("time", str | float)]
    fields += [(field, float | None) for field in names]
    row: Any = msgspec.defstruct(
        "Row", fields, rename=names, kw_only=True, forbid_unknown_fields=True, gc=False
    )
    if is_array:
        return msgspec.json.Decoder(list[row]).decode
    return msgspec.json.Decoder(row).decode_lines
