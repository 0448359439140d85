"""The self-organizing map, and a mean and a covariance for each of its units."""

from math import isqrt, log10
from typing import Any, NamedTuple

import msgspec
import numpy as np

from somwatch.detect import margins
from somwatch.detect.gaussians import Map
from somwatch.detect.rounding import round_mantissa
from somwatch.readings import Flags, Floats, Ints
from somwatch.settings.training import TrainSettings
from somwatch.som import SOM
from somwatch.times import DAY
from somwatch.train.sample import Sample, measure_wander

_MIN_HITS = 5
_UNUSED_UNIT_COST = 100.0  # per sensor
_MIN_VARIANCE = 1e-6
_MAX_PRECISION_ELEMENTS = 2**20  # beyond this, the units share one covariance


class Partition(NamedTuple):
    shape: tuple[int, int]
    weights: Floats
    """(unit_count, sensor_count): the SOM's own, standardized."""
    winners: Ints
    """The unit of each row of the sample."""
    drivers: Flags
    groups: Flags
    variance_floor: Floats


def partition_sample(
    sample: Sample, drivers: Flags, settings: TrainSettings, duration: int
) -> Partition:
    """Assign each row to a unit, on a map of the `drivers` or else of all sensors."""
    side = min(max(isqrt(len(sample.rows) // margins.MIN_ROWS_PER_UNIT), 1), margins.MAP_SIDE)
    shape = settings.map.shape or (side, side)
    options: dict[str, Any] = {"shape": shape, "sigma": (max(shape) / 2, 0.3), "epochs": 10}
    declared = msgspec.structs.asdict(settings.map)
    options |= {name: value for name, value in declared.items() if value is not None}
    columns = drivers if drivers.any() else slice(None)
    bounded = sample.rows.clip(-8, 8)
    som = SOM(**options, random_state=settings.seed).fit(bounded[:, columns])
    weights = np.zeros((len(som.weights_), len(drivers)))
    weights[:, columns], winners = som.weights_, som.quantize(bounded[:, columns])[0]

    # A sensor that mostly reads one value may be one whole step from it, without any change.
    steps = sample.quantization_step / sample.scale
    rounding = np.maximum(
        np.minimum(sample.resolution / sample.scale, 1) ** 2 / 12,
        (steps * sample.mode_share**2) ** 2,
    )
    # A sensor that only drifted in a short history will drift on, and explains no other.
    wander = measure_wander(bounded, 6)
    drift = bounded.var(axis=0) * wander * (2 * wander - 1).clip(0) * ~drivers
    drift *= margins.DRIFT_VARIANCE_GAIN * max(log10(DAY / duration), 0.0)
    groups = _find_redundant_groups(sample.rows, winners, drivers)
    return Partition(shape, weights, winners, drivers, groups, rounding + drift + _MIN_VARIANCE)


def _find_redundant_groups(rows: Floats, winners: Ints, drivers: Flags) -> Flags:
    """Sensors that measure much the same fail together, and then each predicts the others."""
    offsets = rows.copy()
    for unit in np.unique(winners):
        offsets[winners == unit] -= rows[winners == unit].mean(axis=0)
    offsets /= np.linalg.norm(offsets, axis=0) + 1e-9
    correlations, is_free, groups = offsets.T @ offsets, ~drivers, []
    partner_correlations = (correlations - np.eye(len(drivers))).max(axis=1)
    for sensor in np.argsort(-partner_correlations.round(9), kind="stable"):
        members = is_free & (correlations[sensor] > margins.GROUP_CORRELATION)
        if is_free[sensor] and 1 < members.sum() <= len(drivers) // 2:
            groups.append(members)
            is_free = is_free & ~members
    return np.array(groups, np.bool_).reshape(-1, len(drivers))


def fit_map(sample: Sample, partition: Partition, is_used: Flags) -> Map:
    """Fit to the rows of `sample` that `is_used` selects. A unit with too few never wins."""
    unit_count, sensor_count = partition.weights.shape
    members = [sample.rows[is_used & (partition.winners == unit)] for unit in range(unit_count)]
    hits, means = np.array([len(rows) for rows in members]), partition.weights.copy()
    for unit in np.flatnonzero(hits):
        means[unit] = members[unit].mean(axis=0)
    offsets = [rows - mean for rows, mean in zip(members, means, strict=True)]
    stacked = np.vstack(offsets)
    pooled = stacked.T @ stacked / len(stacked)

    covariances, metrics = pooled[np.newaxis].copy(), np.zeros(unit_count, np.int64)
    if unit_count * sensor_count**2 <= _MAX_PRECISION_ELEMENTS:
        prior_count, metrics = margins.PRIOR_ROW_COUNT + sensor_count, np.arange(unit_count)
        covariances = np.array(
            [(o.T @ o + prior_count * pooled) / (len(o) + prior_count) for o in offsets]
        )
    ridge = margins.RIDGE + (sensor_count / len(sample.rows)) ** 2
    covariances += np.diag(ridge * np.diag(pooled) + partition.variance_floor)
    costs = np.linalg.slogdet(covariances)[1][metrics] - 2 * np.log(hits.clip(1))
    costs += (hits < min(_MIN_HITS, hits.max())) * _UNUSED_UNIT_COST * sensor_count
    return Map(
        centre=sample.centre,
        scale=sample.scale,
        means=round_mantissa(means, 1.0) * sample.scale + sample.centre,
        precisions=invert_covariances(covariances),
        metrics=metrics,
        costs=round_mantissa(costs, 1.0),
        patterns=np.zeros(unit_count, np.int64),
        offsets=np.zeros((unit_count, sensor_count)),
        drivers=partition.drivers,
        groups=partition.groups,
    )


def invert_covariances(covariances: Floats) -> Floats:
    precisions = np.linalg.inv(covariances)
    # Rounded more finely than the rest: the small eigenvalues are differences of large entries.
    quantum = 2.0**-26
    return np.round((precisions + precisions.swapaxes(1, 2)) / 2 / quantum) * quantum + 0.0
