"""From a machine's deviations over time to a ramp for each sensor."""

from math import ceil
from typing import NamedTuple, Self

import numpy as np

from somwatch.readings import Floats, Ints
from somwatch.times import DAY, HOUR
from somwatch.trends.ramps import FEWEST_POINTS, Ramp, find_ramp

WEEK = 7 * DAY

_MOST_DAILY_POINTS = 120
_POINTS_OF_A_SHORT_SPAN = 48
_MEANS_A_POINT = DAY // HOUR
_ECHO = 0.3
_WEAKER = 0.75


class Deviations(NamedTuple):
    """Steps or means of steps, in order. The tables are (times, sensors), with NaN if unscored."""

    sensors: tuple[str, ...]
    times: Ints
    deviation: Floats
    expected: Floats
    dated: bool = True
    """If not, step n is at n seconds."""

    @classmethod
    def none(cls, sensors: tuple[str, ...]) -> Self:
        nothing = np.empty((0, len(sensors)))
        return cls(sensors, np.empty(0, np.int64), nothing, nothing)

    def between(self, start: int, end: int) -> Self:
        rows = slice(self.times.searchsorted(start), self.times.searchsorted(end, "right"))
        deviation, expected = self.deviation[rows], self.expected[rows]
        return self._replace(times=self.times[rows], deviation=deviation, expected=expected)


def find_drifts(deviations: Deviations, least_rise: Floats) -> list[Ramp | None]:
    """In weeks up to the last time, which is 0. None for a sensor that was never scored.

    A ramp is evident only if it has risen by its sensor's `least_rise`.
    """
    ages = deviations.times[-1] - deviations.times
    width = _point_width(int(ages[0]))
    # Whole means, and the median of those, so that an hour's upset does not move its day.
    ages, means = _average(ages, deviations.deviation, width // _MEANS_A_POINT)
    groups = np.split(np.arange(len(ages)), _starts(ages // width)[1:])
    weeks = np.array([-ages[rows].mean() / WEEK for rows in groups])
    points = np.array([_median_of_known(means[rows]) for rows in groups])

    def fit(sensor: int, values: Floats) -> Ramp | None:
        if not (known := np.isfinite(values)).any():
            return None
        ramp = find_ramp(weeks[known], values[known])
        rise = abs(ramp.slope * (weeks[known][-1] - ramp.start))
        now = ramp.now - ramp.slope * float(weeks[known][-1])
        return ramp._replace(now=now, evident=bool(ramp.evident and rise > least_rise[sensor]))

    ramps = [fit(sensor, values) for sensor, values in enumerate(points.T)]
    evident = {j: ramp.slope for j, ramp in enumerate(ramps) if ramp and ramp.evident}
    echoes = _find_echoes(evident, points) if len(evident) > 1 else set()
    return [r._replace(evident=False) if r and j in echoes else r for j, r in enumerate(ramps)]


def _find_echoes(slopes: dict[int, float], points: Floats) -> set[int]:
    """A sensor that drifts moves what is expected of the others, which then seem to drift too.

    Its small moves from point to point do the same, so they tell how large each echo is.
    """
    moves = np.diff(points, axis=0)
    moves = np.nan_to_num(moves - _median_of_known(moves))
    products = moves.T @ moves
    echoes: set[int] = set()
    strengths = {j: abs(slope) / (products[j, j] ** 0.5 or np.inf) for j, slope in slopes.items()}
    for cause in sorted(slopes, key=lambda j: -strengths[j]):
        # One that is nearly as strong is failing with it, as windings do.
        weaker = [j for j in slopes if strengths[j] < _WEAKER * strengths[cause]]
        if weaker and cause not in echoes:
            shares = products[cause] / products[cause, cause] * slopes[cause]
            echoes |= {j for j in weaker if shares[j] / slopes[j] > _ECHO}
    return echoes


def _median_of_known(table: Floats) -> Floats:
    """Of each column. NumPy's own is slow on small tables, and warns of an empty column."""
    ordered, counts = np.sort(table, axis=0), np.count_nonzero(~np.isnan(table), axis=0)
    middle = np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0)
    return np.asarray(middle.mean(axis=0))


def _point_width(span: int) -> int:
    """Whole days where there are enough, since they cancel the daily cycle."""
    if span < 2 * FEWEST_POINTS * DAY:
        return max(span // _POINTS_OF_A_SHORT_SPAN + 1, _MEANS_A_POINT)
    return ceil(span / DAY / _MOST_DAILY_POINTS) * DAY


def _starts(keys: Ints) -> Ints:
    return np.flatnonzero(np.diff(keys, prepend=keys[0] - 1))


def _average(ages: Ints, table: Floats, width: int) -> tuple[Ints, Floats]:
    starts, known = _starts(ages // width), np.isfinite(table)
    counts = np.add.reduceat(known, starts, dtype=np.int64)
    sums = np.add.reduceat(np.where(known, table, 0), starts)
    return ages[starts], sums / np.where(counts, counts, np.nan)
