"""A probe that was replaced, or a tag that was renamed, within a training history."""

from typing import NamedTuple

import numpy as np

from somwatch.readings import Floats, Readings
from somwatch.times import DAY, format_time
from somwatch.train.sample import Sample, draw_sample

_MIN_STEP_AGE = 10 * DAY  # a more recent step is taken as a fault that is still there
_WINDOW_COUNT, _MIN_WINDOW_ROWS, _MIN_SIDE_WINDOWS = 80, 8, 4
_STEP_THRESHOLD = 12.0  # in standard deviations of a window's mean residual
_MAX_STEP_COUNT = 3
_MIN_ABSENCE = DAY


class _Step(NamedTuple):
    first_row: int
    """The first step of the history at the new level."""
    sensor: int
    size: float
    """In the sensor's own units."""


def find_renamed_tags(readings: Readings) -> dict[str, str]:
    """For each sensor that ended as others began, a description that names these and the date."""
    is_present, times = np.isfinite(readings.values), readings.times
    starts, ends = times[is_present.argmax(axis=0)], times[::-1][is_present[::-1].argmax(axis=0)]
    renamed = {}
    for index in np.flatnonzero(times[-1] - ends > _MIN_ABSENCE):
        is_successor = (np.abs(starts - ends[index]) < DAY) & (starts - times[0] > _MIN_ABSENCE)
        is_successor &= ends - ends[index] > _MIN_ABSENCE
        if names := [readings.sensors[j] for j in np.flatnonzero(is_successor)]:
            renamed[readings.sensors[index]] = (
                f"ended at {format_time(int(ends[index]))}, when {', '.join(names)} began"
            )
    return renamed


def remove_steps(readings: Readings, seed: int) -> tuple[Floats, list[str]]:
    """Move the values before each lasting step to the level after it, and describe the steps."""
    values, descriptions = readings.values, list[str]()
    while (
        len(descriptions) < _MAX_STEP_COUNT
        and readings.times[-1] - readings.times[0] > _MIN_STEP_AGE
    ):
        step = _find_step(draw_sample(values, seed))
        if step is None or readings.times[-1] - readings.times[step.first_row] < _MIN_STEP_AGE:
            break
        values, time = values.copy(), format_time(int(readings.times[step.first_row]))
        values[: step.first_row, step.sensor] += step.size
        descriptions.append(
            f"{readings.sensors[step.sensor]} steps by {step.size:+.3g} at {time}, and the "
            f"later level was learned. If a probe was changed then, that is right, as is "
            f"--from {time}. If a fault began, train again with --until {time}."
        )
    return values, descriptions


def _find_step(sample: Sample) -> _Step | None:
    """The largest step in one sensor that the others do not explain, if there is one.

    The map cannot show it, since it gives each level its own units. So the sensors are related by
    the changes between windows, which a single step hardly enters.
    """
    sensor_count = len(sample.scale)
    size = max(len(sample.rows) // max(_WINDOW_COUNT, 4 * sensor_count), _MIN_WINDOW_ROWS)
    count = len(sample.rows) // size
    if count < max(3 * _MIN_SIDE_WINDOWS, 2 * sensor_count):
        return None
    rows = sample.rows - sample.rows.mean(axis=0)
    means = rows[: count * size].reshape(count, size, -1).mean(axis=1)
    covariance = np.atleast_2d(np.cov(np.diff(means, axis=0).T))
    precision = np.linalg.inv(covariance + np.diag(1e-4 * np.diag(covariance) + 1e-6))
    residuals = (means - means.mean(axis=0)) @ precision
    # By split and sensor: the difference of the two sides' means, and the variance it explains.
    before = np.arange(1, count)[:, np.newaxis]
    sums = residuals.cumsum(axis=0)[:-1]
    shifts = -sums * count / (before * (count - before))
    explained = -sums * shifts * (np.minimum(before, count - before) >= _MIN_SIDE_WINDOWS)
    splits = explained.argmax(axis=0)
    best_shifts = shifts[splits, np.arange(sensor_count)]
    variances = ((residuals**2).sum(axis=0) - explained.max(axis=0)) / count
    is_step = best_shifts**2 > _STEP_THRESHOLD**2 * variances + 1e-9
    if not is_step.any():
        return None
    sensor = int((best_shifts**2 / np.diag(precision) * is_step).argmax())
    split, shift = int(splits[sensor]), best_shifts[sensor]
    # Near the split, the step is where the cumulative sum about the middle level turns.
    first, middle = (split - 1) * size, sums[split, sensor] / (split + 1) + shift / 2
    nearby = rows[first : first + 4 * size] @ precision[sensor] - middle
    row = first + int((nearby.cumsum() * np.sign(shift)).argmin()) + 1
    return _Step(
        int(sample.indices[row]), sensor, shift / precision[sensor, sensor] * sample.scale[sensor]
    )
