"""Detection of columns to exclude from the map: constants, ids, counters and angles."""

import re
from math import tau

import numpy as np

from somwatch.readings import Floats, Readings
from somwatch.times import DAY
from somwatch.vibration import redundant_features

CONSTANT = "constant, so it is only watched for a change"
TOO_FEW = "only"
_REDUNDANT = "follows from the other features of its channel"
_MIN_READING_COUNT = 10
_ID_NAME = re.compile(r"(^|[\W_])(id|index|serial)$", re.IGNORECASE)
_ANGLE_RANGES = (0.0, 360.0), (-180.0, 360.0), (0.0, tau), (-tau / 2, tau)
_SAMPLE_BLOCK_COUNT, _SAMPLE_BLOCK_ROWS = 20, 1000


def grade_sensors(readings: Readings) -> dict[str, str]:
    """Return the reason for each column that is excluded from the map, by name."""
    redundant = redundant_features(readings.sensors)
    # Within one day, a monotonic increase may be a warm-up rather than a counter.
    is_long_history = not readings.timed or bool(len(readings) and np.ptp(readings.times) > DAY)
    # Test evenly spaced blocks first. Only a column that fails there is tested in full.
    stride = len(readings) // (_SAMPLE_BLOCK_COUNT * _SAMPLE_BLOCK_ROWS) + 1
    sampled = readings.values[np.arange(len(readings)) // _SAMPLE_BLOCK_ROWS % stride == 0]
    reasons = {}
    for name, sampled_column, column in zip(
        readings.sensors, sampled.T, readings.values.T, strict=True
    ):
        if name in redundant:
            reasons[name] = _REDUNDANT
        elif _find_exclusion_reason(name, sampled_column, is_long_history) and (
            reason := _find_exclusion_reason(name, column, is_long_history)
        ):
            reasons[name] = reason
    return reasons


def _find_exclusion_reason(name: str, column: Floats, is_long_history: bool) -> str | None:
    values = column[np.isfinite(column)]
    if len(values) < _MIN_READING_COUNT:
        return f"{TOO_FEW} {len(values)} readings"
    if values.min() == values.max():
        return CONSTANT
    if _ID_NAME.search(name) and np.array_equal(values, values.round()):
        return "an id"
    if _is_counter(values[values != 0], is_long_history):  # a meter that is offline often reads 0
        return "a counter: it only goes up"
    if any(_is_wrapping_angle((values - start) / period) for start, period in _ANGLE_RANGES):
        return "an angle that wraps around, so its ends are not far apart"
    return None


def _is_counter(values: Floats, is_long_history: bool) -> bool:
    changes = np.diff(values)
    increments, decrements = changes[changes > 0], changes[changes < 0]
    # A counter decreases only at a reset: rarely, and by over 5 times its median increment.
    if (
        len(increments) < max(10, 10 * len(decrements))
        or (-decrements <= 5 * np.median(increments)).any()
    ):
        return False
    has_constant_increment = (
        len(increments) == len(changes) and np.ptp(increments) <= 1e-6 * increments[0]
    )
    return bool(is_long_history or len(decrements) or has_constant_increment)


def _is_wrapping_angle(turns: Floats) -> bool:
    """Whether `turns`, in revolutions, span [0, 1] and often lie near, and cross, the boundary."""
    low, high = turns.min(), turns.max()
    if not (-0.02 < low < 0.05 and 0.95 < high < 1.02):
        return False
    absolute_changes = np.abs(np.diff(turns))
    is_wraparound = absolute_changes > 0.75
    # A stop or a start also spans the range, but its lower value is always the minimum.
    wraparound_minima = np.minimum(turns[1:], turns[:-1])[is_wraparound]
    # An angle that is rarely near the boundary can be modelled as a linear value.
    is_near_boundary = np.abs(turns - 0.5) > 1 / 4
    return bool(
        len(wraparound_minima)
        and np.median(wraparound_minima) > low
        and is_near_boundary.mean() > 0.05
    )
