"""Each sensor's expected value, given the others, from one Gaussian per unit of the map.

Missing, muted and outlying sensors are masked: they are predicted, but predict no other sensor.
Every step is independent of the others.
"""

from typing import NamedTuple

import numpy as np

from somwatch.detect import margins
from somwatch.detect.filters import clip, is_any
from somwatch.detect.unit_kernel import DEGREES_OF_FREEDOM, UnitOutput, Units, combine_units
from somwatch.readings import Flags, Floats, Ints

_MAX_STANDARDIZED = 1e4  # beyond this, masking a value would leave rounding errors in the others
_TILE_SIZE = 2**16  # elements of (rows, units, directions) that stay in the processor's cache


class Map(NamedTuple):
    """The healthy machine, as stored. Units that verdicts have added follow the trained ones."""

    centre: Floats
    scale: Floats
    """(sensor_count,): a standardized value is (value - centre) / scale."""
    means: Floats
    """(unit_count, sensor_count), in the sensors' units."""
    precisions: Floats
    """(metric_count, sensor_count, sensor_count): inverse covariances of standardized values."""
    metrics: Ints
    """(unit_count,): each unit's index into `precisions`."""
    costs: Floats
    """Each unit's log determinant of covariance, less twice the log of its row count."""
    patterns: Ints
    """0 for a trained unit, or the number of the accepted pattern that it belongs to."""
    offsets: Floats
    """(unit_count, sensor_count): each mean less that of the trained unit that it copies."""
    drivers: Flags
    groups: Flags
    """(group_count, sensor_count): disjoint groups of redundant sensors, such as windings."""

    def select_units(self, is_selected: Flags) -> Map:
        used_metrics, metrics = np.unique(self.metrics[is_selected], return_inverse=True)
        return self._replace(
            means=self.means[is_selected],
            precisions=self.precisions[used_metrics],
            metrics=metrics,
            costs=self.costs[is_selected],
            patterns=self.patterns[is_selected],
            offsets=self.offsets[is_selected],
        )

    @property
    def loadings(self) -> Floats:
        """(direction_count, sensor_count): each sensor, then each group shifting as one."""
        shifts = self.groups / self.scale
        shifts /= shifts.max(axis=1, keepdims=True, initial=0)
        return np.vstack([np.eye(len(self.scale)), shifts])


class Gaussians(NamedTuple):
    """A `Map` prepared for scoring. Every array has a leading `machine_count` axis."""

    units: Units
    centre: Floats
    scale: Floats
    is_maskable: Flags
    """(direction_count,): false for a driver, which is taken as correct whatever it reads."""
    group_indices: Ints
    """(sensor_count,): the direction of each sensor's group, or its own if it has none."""
    group_loadings: Floats
    """(sensor_count,): each sensor's loading on that group, or 0."""
    couplings: Floats
    """(direction_count, direction_count): how a shift in one direction moves each z-score."""
    global_mean: Floats
    global_slopes: Floats
    """(sensor_count, sensor_count): the regressions of one Gaussian over all the units."""
    global_stds: Floats


class Prediction(NamedTuple):
    """By step and machine, and then by sensor or direction."""

    expected: Floats
    residuals: Floats
    """Standardized, by sensor. NaN where the value is missing."""
    stds: Floats
    """By direction: the standardized standard deviation of a healthy residual."""
    z_scores: Floats
    """By direction. NaN where the value is missing."""
    winners: Ints
    errors: Floats
    """The quantization error: the Mahalanobis distance to the winner, outliers included."""


def build_gaussians(som: Map) -> Gaussians:
    loadings, sensor_count = som.loadings, len(som.scale)
    precisions = loadings @ som.precisions @ loadings.T if len(som.groups) else som.precisions
    means, degrees = (som.means - som.centre) / som.scale, DEGREES_OF_FREEDOM + sensor_count - 1
    diagonals = np.einsum("mdd->md", precisions)[som.metrics]
    gradients = [
        mean @ precisions[m, :sensor_count] for mean, m in zip(means, som.metrics, strict=True)
    ]
    units = (
        precisions.swapaxes(0, 1),
        som.metrics,
        means,
        np.array(gradients),
        1 / diagonals,
        diagonals ** (1 / degrees),
        np.exp((som.costs - som.costs.min()) / degrees),
        som.patterns,
    )
    typical = np.tensordot(1 / np.einsum("mdd->m", precisions), precisions, 1)
    group_indices = np.arange(sensor_count)
    groups, members = som.groups.nonzero()
    group_indices[members] = sensor_count + groups
    others: tuple[np.ndarray, ...] = (
        som.centre,
        som.scale,
        np.append(~som.drivers, np.ones(len(som.groups), np.bool_)),
        group_indices,
        loadings[sensor_count:].sum(axis=0),
        typical / np.sqrt(np.outer(np.diag(typical), np.diag(typical))),
        *_merge_units(som, means),
    )
    return Gaussians(
        Units._make(np.ascontiguousarray(array)[np.newaxis] for array in units),
        *(array[np.newaxis] for array in others),
    )


def _merge_units(som: Map, means: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, regression slopes and residual deviations of the trained units together."""
    covariances = np.linalg.inv(som.precisions)
    log_hits = (np.linalg.slogdet(covariances)[1][som.metrics] - som.costs) / 2
    weights = np.exp(log_hits - log_hits.max()) * (som.patterns == 0)
    weights /= weights.sum()
    offsets = means - weights @ means
    within = np.tensordot(np.bincount(som.metrics, weights, len(covariances)), covariances, 1)
    precision = np.linalg.inv(within + (offsets.T * weights) @ offsets)
    slopes = np.eye(len(precision)) - precision / np.diag(precision)
    return weights @ means, slopes, np.diag(precision) ** -0.5


def predict_globally(gaussians: Gaussians, values: Floats) -> Floats:
    """Each sensor's expected value from one linear regression on the others."""
    offsets = (_standardize(gaussians, values) - gaussians.global_mean).swapaxes(0, 1)
    expected = (offsets @ gaussians.global_slopes).swapaxes(0, 1) + gaussians.global_mean
    return np.asarray(expected * gaussians.scale + gaussians.centre)


def _standardize(gaussians: Gaussians, values: Floats) -> Floats:
    return clip(
        (values - gaussians.centre) / gaussians.scale, -_MAX_STANDARDIZED, _MAX_STANDARDIZED
    )


def take_groups(gaussians: Gaussians, by_direction: np.ndarray) -> np.ndarray:
    """From (step_count, machine_count, direction_count), the value of each sensor's group."""
    machine_indices = np.arange(len(gaussians.scale))[:, np.newaxis]
    return by_direction[:, machine_indices, gaussians.group_indices]


def predict_values(gaussians: Gaussians, values: Floats, input_mask: Flags) -> Prediction:
    """`values`, `input_mask`: (step_count, machine_count, sensor_count). NaN must be masked."""
    step_count, machine_count, sensor_count = values.shape
    _, unit_count, width = gaussians.units.variances.shape
    rows = _standardize(gaussians, values)
    is_missing = np.isnan(rows)
    rows[is_missing] = 0.0
    masks = np.zeros((step_count, machine_count, width), np.bool_)
    masks[..., :sensor_count] = input_mask
    output = _allocate_output(step_count * machine_count, width)
    machine_indices = np.arange(step_count * machine_count) % machine_count
    precisions = gaussians.units.precisions[:, :sensor_count].reshape(
        machine_count, sensor_count, -1
    )
    flat_rows, flat_masks = rows.reshape(-1, sensor_count), masks.reshape(-1, width)

    tile_steps = max(_TILE_SIZE // (machine_count * unit_count * width), 32)
    products = np.empty((step_count, machine_count, precisions.shape[2]))
    flat_products = products.reshape(len(flat_rows), -1, width)
    for start in range(0, step_count, tile_steps):
        steps = slice(start, start + tile_steps)
        np.matmul(rows[steps].swapaxes(0, 1), precisions, out=products[steps].swapaxes(0, 1))
        tile = slice(start * machine_count, (start + tile_steps) * machine_count)
        inputs = machine_indices[tile], flat_rows[tile], flat_products[tile], flat_masks[tile]
        combine_units(gaussians.units, *inputs, UnitOutput._make(a[tile] for a in output))
    _mask_outliers(gaussians, machine_indices, flat_rows, flat_products, flat_masks, output)

    residuals, stds = (
        output.residuals.reshape(masks.shape),
        np.sqrt(output.variances).reshape(masks.shape),
    )
    z_scores, sensor_residuals = residuals / stds, residuals[..., :sensor_count]
    if masks[..., sensor_count:].any():
        sensor_residuals += take_groups(gaussians, residuals * masks) * gaussians.group_loadings
    expected = (rows - sensor_residuals) * gaussians.scale + gaussians.centre
    z_scores[..., :sensor_count][is_missing] = sensor_residuals[is_missing] = np.nan
    winners, errors = output.winners, np.sqrt(output.squared_distances)
    return Prediction(
        expected,
        sensor_residuals,
        stds,
        z_scores,
        winners.reshape(step_count, -1),
        errors.reshape(step_count, -1),
    )


def _mask_outliers(
    gaussians: Gaussians,
    machine_indices: Ints,
    rows: Floats,
    products: Floats,
    masks: Flags,
    output: UnitOutput,
) -> None:
    """Mask each row's largest outliers in turn and predict again, updating `masks` and `output`.

    Several gross outliers inflate each other's variances. So a direction that accounts for much
    of a gross distance is masked on trial, and stays masked only if that reveals a further one.
    """
    threshold = margins.OUTLIER_Z_THRESHOLD**2
    trial_threshold = min(
        threshold, margins.TRIAL_DISTANCE_RATIO * (rows.shape[1] + DEGREES_OF_FREEDOM)
    )

    def find_candidates(squares: Floats, squared_distances: Floats) -> Flags:
        is_gross = squared_distances > margins.GROSS_DISTANCE**2
        return np.asarray(squares > np.where(is_gross, trial_threshold, threshold)[:, np.newaxis])

    squares = output.residuals**2 / output.variances
    if not is_any(is_candidate := find_candidates(squares, output.squared_distances)):
        return
    indices = np.flatnonzero(is_candidate.any(axis=1))
    squares, distances, trial_masks = (
        squares[indices],
        output.squared_distances[indices],
        masks[indices],
    )
    for _ in range(min(margins.MAX_OUTLIER_COUNT, rows.shape[1] // 2)):
        squares *= gaussians.is_maskable[machine_indices[indices]] & ~trial_masks
        outliers, largest = squares.argmax(axis=1), squares.max(axis=1, keepdims=True)
        is_kept = find_candidates(largest, distances)[:, 0]
        if not len(indices := indices[is_kept]):
            return
        trial_masks, refined = trial_masks[is_kept], _allocate_output(len(indices), masks.shape[1])
        trial_masks[np.arange(len(indices)), outliers[is_kept]] = True
        selection = indices if len(indices) < len(rows) else slice(None)
        inputs = machine_indices[selection], rows[selection], products[selection], trial_masks
        combine_units(gaussians.units, *inputs, refined)
        is_confirmed = largest[is_kept, 0] > threshold
        for target, source in (
            (masks, trial_masks),
            (output.residuals, refined.residuals),
            (output.variances, refined.variances),
        ):
            target[indices[is_confirmed]] = source[is_confirmed]
        squares, distances = refined.residuals**2 / refined.variances, refined.squared_distances


def _allocate_output(row_count: int, direction_count: int) -> UnitOutput:
    residuals, variances = np.empty((2, row_count, direction_count))
    return UnitOutput(residuals, variances, np.empty(row_count, np.int64), np.empty(row_count))


def load_gaussian_kernel() -> None:
    integers, table, rows = np.zeros((1, 1), np.int64), np.ones((1, 1, 1)), np.empty((0, 1))
    units = Units(table[np.newaxis], integers, table, table, table, table, table[0], integers)
    output = _allocate_output(0, 1)
    combine_units.load(units, output.winners, rows, table, rows > 0, output)
