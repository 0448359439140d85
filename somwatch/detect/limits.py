"""What the user declares of a sensor: which deviations are harmless, and which are critical."""

from typing import NamedTuple

import numpy as np

from somwatch.detect import margins
from somwatch.detect.filters import compute_rate, is_any
from somwatch.detect.gaussians import Gaussians, Map, Prediction
from somwatch.readings import Flags, Floats

type Tolerances = tuple[Floats, Floats]
"""The harmless deviations below 0 and above it."""


class Limits(NamedTuple):
    """Arrays are (sensor_count,), in each sensor's own units."""

    harmless_below: Floats
    harmless_above: Floats
    """How far under and over its expected value a sensor may be."""
    critical: Floats
    """The residual that makes an alarm critical, as does a value beyond one of the next two."""
    critical_below: Floats
    critical_above: Floats


def compute_tolerances(som: Map, limits: Limits) -> Floats:
    """(1, 2, direction_count), standardized. A group takes that of its strictest member."""
    by_sensor = np.array([limits.harmless_below, limits.harmless_above]) / som.scale
    loadings = som.loadings[len(som.scale) :]
    shifts = np.where(som.groups, by_sensor[:, np.newaxis] / (loadings + ~som.groups), np.inf)
    return np.hstack([by_sensor, shifts.min(axis=2)])[np.newaxis]


def convert_tolerances(tolerances: Floats, stds: Floats) -> Tolerances | None:
    """To z-scores at each step. None if no deviation is harmless."""
    return (tolerances[:, 0] / stds, tolerances[:, 1] / stds) if is_any(tolerances) else None


def is_tolerated(deviations: Floats, tolerances: Tolerances) -> Flags:
    return np.asarray(np.abs(deviations) < np.where(deviations < 0, *tolerances))


def find_violations(limits: Limits, values: Floats) -> Flags:
    return (values < limits.critical_below) | (values > limits.critical_above)


def track_violations(
    limits: Limits, violation_rate: Floats, values: Floats, is_muted: Flags
) -> tuple[Flags, Flags]:
    """Return the sensors that are beyond a limit or keep crossing it, and those that were."""
    is_violated = find_violations(limits, values) & ~is_muted
    rates = compute_rate(is_violated, margins.FAST_SPAN, violation_rate)
    is_violated |= (rates > margins.MIN_VIOLATION_RATE) & ~is_muted
    return is_violated, rates > margins.MIN_VIOLATION_RATE / 100


def compute_urgency(
    limits: Limits, gaussians: Gaussians, prediction: Prediction, scores: Floats
) -> Floats:
    """Each residual as a signed share of the critical one, where its score is beyond doubt."""
    if not is_any(is_certain := scores >= margins.CRITICAL_SCORE):
        return np.zeros(scores.shape)
    # Less two standard deviations, so that noise on a smaller fault is not taken as critical.
    stds = np.minimum(prediction.stds[..., : scores.shape[-1]], gaussians.global_stds)
    sizes = np.fmax(np.abs(prediction.residuals) - 2 * stds, 0)
    sizes *= gaussians.scale / limits.critical * is_certain
    return np.asarray(np.copysign(sizes, prediction.residuals))
