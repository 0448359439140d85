"""Steps and hours as columns, and as the bytes that are stored."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from somwatch.detect import Status, Steps
from somwatch.detect.results import Codes
from somwatch.readings import Flags, Ints
from somwatch.times import HOUR

Singles = NDArray[np.float32]
Packed = tuple[bytes, ...]
"""The bytes of each column."""


class Rows(NamedTuple):
    """Steps in full. The last two columns are (steps, sensors)."""

    times: Ints
    status: Codes
    severity: Codes
    unfamiliar: Flags
    score: Singles
    actual: Singles
    expected: Singles


class Hours(NamedTuple):
    """A row for each hour that had steps. The last five columns are (hours, sensors)."""

    times: Ints
    """Of its first step."""
    last: Ints
    steps: NDArray[np.int32]
    scored: NDArray[np.int32]
    status: Codes
    """The lowest code, so `SCORED` if any step was."""
    severity: Codes
    unfamiliar: Flags
    score_low: Singles
    score_high: Singles
    actual_low: Singles
    actual_high: Singles
    expected_low: Singles
    expected_high: Singles
    deviation: Singles
    """The mean of actual less expected."""


Columns = TypeVar("Columns", Rows, Hours)

# The types of the plain columns. Those after them have a float32 for each sensor.
_PLAIN: dict[type, tuple[str, ...]] = {
    Rows: ("<i8", "u1", "u1", "?", "<f4"),
    Hours: ("<i8", "<i8", "<i4", "<i4", "u1", "u1", "?", "<f4", "<f4"),
}
_SINGLE = np.dtype("<f4")


def to_records(blocks: Sequence[Steps], sensors: int) -> list[bytes]:
    """Each block as the journal holds it: row after row, so that blocks can be joined as bytes.

    They are converted together, because most live blocks are a single step.
    """
    counts = [len(block.times) for block in blocks]
    records = np.empty(sum(counts), _record(sensors))
    for name in Rows._fields:
        np.concatenate(list(map(attrgetter(name), blocks)), out=records[name])
    content, size = records.tobytes(), records.itemsize
    ends = pairwise(accumulate(counts, initial=0))
    return [content[start * size : end * size] for start, end in ends]


def from_records(content: bytes | bytearray, sensors: int) -> Rows:
    records = np.frombuffer(content, _record(sensors))
    return Rows._make(records[name].copy() for name in Rows._fields)


@cache
def _record(sensors: int) -> np.dtype[np.void]:
    wide = (_SINGLE, (sensors,))
    return np.dtype(list(zip(Rows._fields, [*_PLAIN[Rows], wide, wide], strict=True)))


def pack(columns: Rows | Hours) -> Packed:
    return tuple(column.tobytes() for column in columns)


def unpack(kind: type[Columns], parts: Sequence[Packed], sensors: int) -> Columns:
    """The parts, one after the other."""
    joined = [b"".join(column) for column in zip(*parts, strict=True)] or [b""] * len(kind._fields)
    types = _PLAIN[kind]
    columns: list[Any] = list(map(np.frombuffer, joined, types))
    columns += [np.frombuffer(wide, _SINGLE).reshape(-1, sensors) for wide in joined[len(types) :]]
    return kind(*columns)


def pick(columns: Columns, which: slice | Flags | Ints) -> Columns:
    picked: list[Any] = [column[which] for column in columns]
    return type(columns)(*picked)


def in_order(rows: Rows) -> Rows:
    """A backlog arrives after later steps, and a step may be scored again after a crash."""
    if (rows.times[1:] > rows.times[:-1]).all():
        return rows
    _, latest = np.unique(rows.times[::-1], return_index=True)
    return pick(rows, len(rows.times) - 1 - latest)


def to_hours(rows: Rows) -> Hours:
    """The rows are in order."""
    starts = _starts_of_hours(rows.times)
    # NumPy reduces along a contiguous axis several times faster.
    actual, expected = rows.actual.T.copy(), rows.expected.T.copy()
    deviation = actual - expected
    known = np.isfinite(deviation)
    deviation[~known] = 0

    def each(reduction: np.ufunc, column: NDArray[Any], dtype: str | None = None) -> NDArray[Any]:
        return reduction.reduceat(column, starts, axis=-1, dtype=dtype).T

    return Hours(
        rows.times[starts],
        each(np.maximum, rows.times),
        np.diff(starts, append=len(rows.times)).astype("<i4"),
        each(np.add, rows.status == Status.SCORED, "<i4"),
        each(np.minimum, rows.status),
        each(np.maximum, rows.severity),
        each(np.maximum, rows.unfamiliar),
        each(np.fmin, rows.score),
        each(np.fmax, rows.score),
        each(np.fmin, actual),
        each(np.fmax, actual),
        each(np.fmin, expected),
        each(np.fmax, expected),
        _mean(each(np.add, deviation), each(np.add, known, "<i4")),
    )


def merge_hours(hours: Hours) -> Hours:
    """In order, with the parts of each hour made one."""
    if (np.diff(hours.times // HOUR) > 0).all():
        return hours
    hours = pick(hours, hours.times.argsort(kind="stable"))
    starts = _starts_of_hours(hours.times)
    low, high, add = np.fmin, np.fmax, np.add
    reductions = (low, high, add, add, low, high, high, low, high, low, high, low, high)
    columns: Sequence[Any] = hours[:-1]
    merged = [
        reduction.reduceat(column, starts, dtype=column.dtype)
        for reduction, column in zip(reductions, columns, strict=True)
    ]
    weights = np.isfinite(hours.deviation) * hours.scored[:, None]
    sums = add.reduceat(np.where(weights, hours.deviation, 0) * weights, starts)
    return Hours._make([*merged, _mean(sums, add.reduceat(weights, starts))])


def _starts_of_hours(times: Ints) -> Ints:
    hours = times // HOUR
    return np.flatnonzero(np.diff(hours, prepend=hours[:1] - 1))


def _mean(sums: NDArray[Any], counts: NDArray[Any]) -> Singles:
    return np.asarray(sums / np.where(counts, counts, np.nan), _SINGLE)
