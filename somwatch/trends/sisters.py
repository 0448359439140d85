"""Each machine against the rest of those that have the same sensors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from somwatch.readings import Floats
from somwatch.trends.outlook import MachineTrends, Sisters


def compare_sisters(machines: Sequence[MachineTrends]) -> list[MachineTrends]:
    """Give each sensor that was scored the medians of the other machines."""
    sensors = [list(each.sensors) for each in machines]
    alike: defaultdict[tuple[frozenset[str], str], list[tuple[int, int]]] = defaultdict(list)
    for row, own in enumerate(sensors):
        family = frozenset(trend.name for trend in own)
        for column, trend in enumerate(own):
            if trend.deviation is not None:
                alike[family, trend.name].append((row, column))
    for places in (places for places in alike.values() if len(places) > 1):
        trends = [sensors[row][column] for row, column in places]
        deviations = _medians_of_the_rest(np.array([trend.deviation for trend in trends]))
        rates = _medians_of_the_rest(np.array([trend.per_week for trend in trends]))
        for (row, column), deviation, rate in zip(places, deviations, rates, strict=True):
            sisters = Sisters(len(places) - 1, deviation, rate)
            sensors[row][column] = replace(sensors[row][column], sisters=sisters)
    return [replace(each, sensors=own) for each, own in zip(machines, sensors, strict=True)]


def _medians_of_the_rest(values: Floats) -> list[float]:
    """Without a value, those above it each move down a place."""
    ordered, ranks, rest = np.sort(values), values.argsort().argsort(), len(values) - 1
    low, high = (ordered[middle + (middle >= ranks)] for middle in ((rest - 1) // 2, rest // 2))
    return [float(median) for median in (low + high) / 2]
