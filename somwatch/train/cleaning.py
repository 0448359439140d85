"""Finding what in a history is not its healthy state: faults and rare states."""

from typing import Literal, NamedTuple

import numpy as np

from somwatch.readings import Floats, find_runs
from somwatch.times import DAY
from somwatch.train.sample import compute_quantiles

_MIN_DURATION = 7 * DAY  # a shorter history has not shown how far health wanders
_WINDOW_DURATION, _MIN_WINDOW_COUNT, _MIN_WINDOW_STEPS = DAY // 2, 40, 8
_USUAL_QUANTILE, _MIN_USUAL_LEVEL = 0.85, 0.45
_ANOMALY_THRESHOLD, _EDGE_THRESHOLD = 10.0, 1.5  # in usual levels
_MAX_ANOMALOUS_SHARE = 0.3
_NEW_NORMAL_DURATION = 10 * DAY
_RANGE_TAIL, _MAX_SYMPTOM_COUNT, _MIN_SHARE_IN_STATE = 0.05, 5, 0.7


class Anomaly(NamedTuple):
    steps: slice
    sensor: int
    kind: Literal["fault", "rare_state"]
    """A rare state moves most sensors, as a stop does, and belongs in the map."""


def find_anomalies(values: Floats, z_scores: Floats, step_length: float) -> list[Anomaly]:
    """Stretches of hours or more in which a sensor's held-out `z_scores` stayed far from 0."""
    step_count, sensor_count = values.shape
    if step_count * step_length < _MIN_DURATION:
        return []
    size = int(
        max(min(_WINDOW_DURATION / step_length, step_count / _MIN_WINDOW_COUNT), _MIN_WINDOW_STEPS)
    )
    levels = _compute_window_medians(np.nan_to_num(z_scores), size)
    levels = np.abs(levels - np.median(levels, axis=0))
    levels /= np.quantile(levels, _USUAL_QUANTILE, axis=0).clip(_MIN_USUAL_LEVEL)
    is_lasting = np.minimum(levels[1:], levels[:-1]) > _ANOMALY_THRESHOLD
    is_anomalous = np.pad(is_lasting, ((1, 0), (0, 0))) | np.pad(is_lasting, ((0, 1), (0, 0)))
    # A stretch takes in the fault's growth, and a window on either side that it may have entered.
    is_flagged = np.zeros(len(levels), np.bool_)
    for sensor in np.flatnonzero(is_anomalous.any(axis=0)).tolist():
        for start, stop in find_runs(levels[:, sensor] > _EDGE_THRESHOLD).tolist():
            is_flagged[max(start - 1, 0) : stop + 1] |= is_anomalous[start:stop, sensor].any()
    if not 0 < is_flagged.mean() < _MAX_ANOMALOUS_SHARE:
        return []
    healthy_values = values[: len(levels) * size][~is_flagged.repeat(size)]
    low, high = compute_quantiles(healthy_values, _RANGE_TAIL, 1 - _RANGE_TAIL)
    medians = _compute_window_medians(values, size)
    outside_counts, anomalies = ((medians < low) | (medians > high)).sum(axis=1), []
    for start, stop in find_runs(is_flagged).tolist():
        if stop == len(levels) and (stop - start) * size * step_length > _NEW_NORMAL_DURATION:
            continue
        moved_count = np.median(outside_counts[start:stop][is_anomalous[start:stop].any(axis=1)])
        steps = slice(start * size, stop * size if stop < len(levels) else step_count)
        sensor = int(levels[start:stop].sum(axis=0).argmax())
        # Between the two lies a storm or a heat wave: unusual, but a fair test of the limits.
        if moved_count <= max(min(sensor_count / 2, _MAX_SYMPTOM_COUNT), 1):
            anomalies.append(Anomaly(steps, sensor, "fault"))
        elif moved_count > _MIN_SHARE_IN_STATE * sensor_count:
            anomalies.append(Anomaly(steps, sensor, "rare_state"))
    return anomalies


def _compute_window_medians(values: Floats, size: int) -> Floats:
    windows = values[: len(values) // size * size].reshape(-1, size, values.shape[1])
    return np.partition(windows, size // 2, axis=1)[:, size // 2]
