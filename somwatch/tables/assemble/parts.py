"""Sorted pieces of a machine's readings, in memory while they fit and then in a temporary file."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somwatch.readings import Floats, Ints

MEMORY_BYTES = 200 << 20
MARK_EVERY = 256


@dataclass(frozen=True)
class Part:
    sensors: tuple[str, ...]
    file: str
    line: int
    rows: int
    marks: Ints
    """Every so many of its times, from the first. They let blocks be planned without loading."""
    last: int
    times: Callable[[], Ints]
    """Sorted, perhaps with repeats."""
    columns: Callable[[], Floats]
    """Sensors by rows."""

    @property
    def first(self) -> int:
        return int(self.marks[0])


def span_of(parts: Sequence[Part]) -> tuple[int, int]:
    return min(part.first for part in parts), max(part.last for part in parts)


def most_rows(parts: Iterable[Part]) -> int:
    """The rows of the sensors that have the most. A long table has parts for each tag."""
    rows: Counter[tuple[str, ...]] = Counter()
    for part in parts:
        rows[part.sensors] += part.rows
    return max(rows.values())


class Spool:
    def __init__(self) -> None:
        self._room = MEMORY_BYTES
        self._file: Any = None

    def part(
        self, sensors: tuple[str, ...], file: str, line: int, times: Ints, columns: Floats
    ) -> Part:
        marks, last = times[::MARK_EVERY].copy(), int(times[-1])
        return Part(
            sensors, file, line, len(times), marks, last, self._put(times), self._put(columns)
        )

    def _put(self, array: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        self._room -= array.nbytes
        if self._room >= 0:
            return lambda: array
        if self._file is None:
            self._file = TemporaryFile(prefix="somwatch-")  # noqa: SIM115 - it lives with the spool
            weakref.finalize(self, self._file.close)
        offset, kind, shape = self._file.seek(0, 2), array.dtype, array.shape
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        # Mapped anew each time, so that pages that were read do not stay in this process.
        return lambda: np.memmap(self._file, kind, "r", offset, shape)
