"""One machine's readings in order of time, however they were spread over rows and files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from somwatch.readings import Floats, Ints, Readings
from somwatch.tables.assemble.parts import MARK_EVERY, Part, most_rows, span_of
from somwatch.values.markers import settle_states

BLOCK_CELLS = 500_000
_STRETCHES = 24


class Statistics(NamedTuple):
    readings: int = 0
    total: float = 0.0
    low: float = np.inf
    high: float = -np.inf


@dataclass(frozen=True)
class Timeline:
    machine: str
    sensors: tuple[str, ...]
    parts: Sequence[Part]
    timed: bool = True
    units: Mapping[str, str] = frozendict()
    markers: Mapping[str, Sequence[float]] = frozendict()
    """The values that mean "missing", by sensor."""
    blank: tuple[str, ...] = ()
    """Columns and tags that are there, but hold no readings."""
    worded: tuple[str, ...] = ()
    """Those of them that hold text."""
    switches: Mapping[str, bool] = frozendict()
    """For each sensor that has words such as On and Off, whether those are its readings."""

    def __len__(self) -> int:
        return self._length

    def blocks(self) -> Iterator[Readings]:
        """A row for each distinct time; readings of a sensor at equal times are averaged."""
        for pieces in self._windows():
            times = np.concatenate([part.times()[rows] for part, rows in pieces])
            if (np.diff(times) > 0).all():
                columns = np.full((len(self.sensors), len(times)), np.nan)
                for place, rows, values in self._placed(pieces):
                    columns[place, rows] = values
            else:
                times, row_of = np.unique(times, return_inverse=True)
                columns = self._averaged(pieces, row_of, len(times))
            values = np.ascontiguousarray(columns.T)
            yield Readings(self.sensors, times, values, self.timed, self.units, self.markers)

    def readings(self, share: float = 1.0) -> Readings:
        """All of it, or a share of it in whole stretches spread over its span."""
        size = len(self)
        length = max(round(size * share), 1)
        count = 1 if length == size else min(_STRETCHES, length)
        each = length // count
        starts = np.linspace(0, size - each, count).astype(int)
        times = np.empty(each * count, np.int64)
        values = np.empty((each * count, len(self.sensors)))
        seen = filled = 0
        for block in self.blocks():
            for start in starts - seen:
                rows = block.rows(slice(max(start, 0), max(start + each, 0)))
                times[filled : filled + len(rows)] = rows.times
                values[filled : filled + len(rows)] = rows.values
                filled += len(rows)
            seen += len(block)
        return Readings(self.sensors, times, values, self.timed, self.units, self.markers)

    def times(self) -> Iterator[Ints]:
        """The distinct times, block by block."""
        for pieces in self._windows():
            times = np.sort(
                np.concatenate([part.times()[rows] for part, rows in pieces]), kind="stable"
            )
            yield times[np.diff(times, prepend=times[0] - 1) > 0]

    def statistics(self) -> dict[str, Statistics]:
        """Of the readings as they were written, before any averaging."""
        found = dict.fromkeys(self.sensors, Statistics())
        for part in self.parts:
            for place, values in self._columns(part, slice(None)):
                if len(usable := values[~np.isnan(values)]):
                    count, total, low, high = found[self.sensors[place]]
                    found[self.sensors[place]] = Statistics(
                        count + len(usable),
                        total + float(usable.sum()),
                        min(low, float(usable.min())),
                        max(high, float(usable.max())),
                    )
        return found

    def span(self) -> tuple[int, int]:
        return span_of(self.parts)

    def written_rows(self) -> int:
        """Before equal times were averaged."""
        return sum(part.rows for part in self.parts)

    def repeats(self) -> int:
        """How many rows, at least, share their time with an earlier one of the same sensors."""
        return max(most_rows(self.parts) - len(self), 0)

    @cached_property
    def _length(self) -> int:
        return sum(map(len, self.times()))

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.sensors)}

    def _windows(self) -> Iterator[list[tuple[Part, slice]]]:
        """Spans of time with a bounded number of rows, each as slices of the parts within it."""
        parts = sorted(self.parts, key=lambda part: part.first)
        marks = np.concatenate([part.marks for part in parts])
        weights = np.concatenate([np.full(len(p.marks), p.rows / len(p.marks)) for p in parts])
        order = marks.argsort(kind="stable")
        block = weights[order].cumsum() // max(BLOCK_CELLS // len(self.sensors), MARK_EVERY)
        firsts, lasts = np.array([(part.first, part.last) for part in parts]).T
        edges = np.unique(marks[order][np.diff(block, prepend=-1) > 0])
        for start, end in pairwise([*edges, lasts.max() + 1]):
            within = [parts[n] for n in np.flatnonzero((firsts < end) & (lasts >= start))]
            yield [(part, slice(*part.times().searchsorted([start, end]))) for part in within]

    def _columns(self, part: Part, rows: slice) -> Iterator[tuple[int, Floats]]:
        for name, values in zip(part.sensors, np.asarray(part.columns()[:, rows]), strict=True):
            if markers := self.markers.get(name):
                values = np.where(np.isin(values, markers), np.nan, values)
            if name in self.switches:
                values = settle_states(values, self.switches[name])
            if name in self._places:
                yield self._places[name], values

    def _placed(self, pieces: list[tuple[Part, slice]]) -> Iterator[tuple[int, slice, Floats]]:
        """Each piece's columns, with the rows that they take when the pieces are put end to end."""
        end = 0
        for part, rows in pieces:
            start, end = end, end + rows.stop - rows.start
            for place, values in self._columns(part, rows):
                yield place, slice(start, end), values

    def _averaged(self, pieces: list[tuple[Part, slice]], row_of: Ints, length: int) -> Floats:
        sums, counts = np.zeros((2, len(self.sensors), length))
        for place, rows, values in self._placed(pieces):
            usable = ~np.isnan(values)
            np.add.at(sums[place], row_of[rows][usable], values[usable])
            np.add.at(counts[place], row_of[rows][usable], 1.0)
        with np.errstate(invalid="ignore"):
            return np.asarray(sums / counts)
