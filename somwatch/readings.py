"""A block of sensor readings: what every file, query and source is turned into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from somwatch.times import HOUR, MINUTE, SECOND

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_ROWS_TO_FIND_INTERVAL = 20_000


@dataclass(frozen=True, slots=True)
class Readings:
    """One machine's readings, a row for each time. NaN is a sensor that said nothing then."""

    sensors: tuple[str, ...]
    times: Ints
    values: Floats
    timed: bool = True
    """False for a table without times, whose row n is given the time of n seconds."""
    units: Mapping[str, str] = frozendict()
    markers: Mapping[str, Sequence[float]] = frozendict()
    """By sensor, the numbers that stood for "missing" where these readings came from."""

    def __len__(self) -> int:
        return len(self.times)

    def rows(self, which: slice | Flags | Ints) -> Self:
        return replace(self, times=self.times[which], values=self.values[which])

    def select(self, sensors: Sequence[str]) -> Self:
        """The named sensors in that order; one that is absent here is missing throughout."""
        if tuple(sensors) == self.sensors:
            return self
        place = {name: column for column, name in enumerate(self.sensors)}
        values = self.values.take([place.get(name, 0) for name in sensors], axis=1)
        values[:, [name not in place for name in sensors]] = np.nan
        return replace(self, sensors=tuple(sensors), values=values)


def usual_interval(readings: Readings) -> int:
    """The time between readings: the median gap of the sensor that reports most often."""
    first = readings.rows(slice(_ROWS_TO_FIND_INTERVAL))
    reported = np.isfinite(first.values)
    gaps = np.diff(first.times[reported[:, reported.sum(axis=0).argmax()]])
    if not (gaps > 0).any():
        return SECOND
    return without_jitter(int(np.quantile(gaps[gaps > 0], 0.5, method="lower")))


def without_jitter(gap: int) -> int:
    """A plant that polls every minute may show 59.98 s."""
    rounded = (round(gap / unit) * unit for unit in (HOUR, MINUTE, SECOND, SECOND // 100))
    return next((value for value in rounded if abs(value - gap) <= gap / 50), gap)


def find_runs(flags: Flags) -> Ints:
    """For each run of true values, its first index and the index after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
