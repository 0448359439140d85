"""The steps that the map is fitted to: a standardized random sample without missing values."""

from typing import NamedTuple

import numpy as np

from somwatch.readings import Floats, Ints

_MAX_ROW_COUNT = 10_000
_GLITCH_THRESHOLD = 30.0  # in standardized values
_IMPUTATION_ROUNDS = 5
_WORKING_RANGE_TAIL = 0.02


class Sample(NamedTuple):
    indices: Ints
    """Of its rows in the history, ascending."""
    rows: Floats
    """(row_count, sensor_count), standardized. The other fields are (sensor_count,)."""
    centre: Floats
    scale: Floats
    """A quarter of the working range: for a normal distribution, one standard deviation."""
    resolution: Floats
    """The smallest difference between two of a sensor's values."""
    quantization_step: Floats
    """`resolution`, or 0 for a switch, whose values are states and not rounded measurements."""
    mode_share: Floats
    """The share of a sensor's values that equal its median."""


def draw_sample(values: Floats, seed: int) -> Sample:
    indices = np.arange(len(values))
    if len(values) > _MAX_ROW_COUNT:
        # Not every nth row, which could be in phase with a cycle of the machine.
        indices = np.sort(
            np.random.default_rng(seed).choice(len(values), _MAX_ROW_COUNT, replace=False)
        )
    sampled = values[indices]
    descriptions = [_describe_sensor(sampled[:, j], values[:, j]) for j in range(values.shape[1])]
    centre, scale, *others = np.array(descriptions).T.copy()
    rows = ((sampled - centre) / scale).clip(-1e3, 1e3)
    # One extreme sensor is a glitch. Many at once are a rare state, such as a stop.
    is_rare_state = (np.abs(rows) > _GLITCH_THRESHOLD / 10).sum(axis=1) > max(len(scale) / 3, 1)
    rows[(np.abs(rows) > _GLITCH_THRESHOLD) & ~is_rare_state[:, None]] = np.nan
    return Sample(indices, _impute_missing(rows, seed), centre, scale, *others)


def compute_quantiles(values: Floats, *probabilities: float) -> Floats:
    """By column and without NaN, from at most about `_MAX_ROW_COUNT` rows. 0 if there are none."""
    ranked = np.sort(values[:: len(values) // _MAX_ROW_COUNT + 1].T, axis=1)
    counts = (~np.isnan(ranked)).sum(axis=1)
    ranks = np.rint(np.outer(probabilities, (counts - 1).clip(0))).astype(np.int64)
    return np.nan_to_num(ranked[np.arange(len(ranked)), ranks])


def split_periods(values: Floats, period_count: int) -> Floats:
    """(period_count, steps per period, column_count). A remainder at the end is dropped."""
    length = len(values) // period_count
    return values[: length * period_count].reshape(period_count, length, -1)


def measure_wander(values: Floats, period_count: int) -> Floats:
    """By column, the variance of the means of `period_count` periods over the total variance."""
    periods = split_periods(values, period_count)
    return np.asarray(periods.mean(axis=1).var(axis=0) / (periods.var(axis=(0, 1)) + 1e-9))


def _describe_sensor(sampled: Floats, whole: Floats) -> tuple[float, ...]:
    ranked = np.sort(sampled[np.isfinite(sampled)])
    if len(ranked) < 4 or ranked[0] == ranked[-1]:  # the sample has missed its few changes
        ranked = np.sort(whole[np.isfinite(whole)])
    tail, gaps, centre = (
        int(np.ceil(_WORKING_RANGE_TAIL * len(ranked))),
        np.diff(ranked),
        ranked[len(ranked) // 2],
    )
    if not gaps.any():  # a constant, which is mapped for its declared limit
        return centre, 1.0, 1.0, 0.0, 1.0
    # A sensor that is mostly at rest, such as a standby pump's, is scaled by its other values.
    scale = (ranked[-1 - tail] - ranked[tail]) / 4 or max(ranked.std(), np.ptp(ranked) / 20)
    resolution = gaps[gaps > 0].min()
    is_switch = resolution > max(-ranked[0], ranked[-1]) / 10
    return centre, scale, resolution, resolution * ~is_switch, (ranked == centre).mean()


def _impute_missing(rows: Floats, seed: int) -> Floats:
    """Draw each missing value from its distribution given the other sensors, in several rounds."""
    is_missing = np.isnan(rows)
    rows[is_missing] = 0.0
    # An order that comes from the data, so that the order of the columns changes nothing.
    incomplete = np.flatnonzero(is_missing.any(axis=0) & ~is_missing.all(axis=0))
    sensors = sorted(incomplete, key=lambda j: is_missing[:, j].tobytes())
    random = np.random.default_rng(seed)
    for _ in range(_IMPUTATION_ROUNDS if sensors else 0):
        offsets = rows - rows.mean(axis=0)
        ridge = 1e-4 + rows.shape[1] / len(rows) / 100
        precision = np.linalg.inv(offsets.T @ offsets / len(rows) + ridge * np.eye(len(rows.T)))
        for j in sensors:
            residuals, missing = offsets @ precision[j] / precision[j, j], is_missing[:, j]
            change = random.choice(residuals[~missing], missing.sum()) - residuals[missing]
            rows[missing, j] += change
            offsets[missing, j] += change
    return rows
