"""Whether a high score is the machine's fault, an instrument's, or a condition that is new.

This runs after the charts and changes no score. It decides only who is told what: an alarm, or a
notice. Arrays are (step_count, machine_count, sensor_count) unless stated otherwise.
"""

from typing import NamedTuple

import numpy as np

from somwatch.detect import margins
from somwatch.detect.charts import Charts, ChartScores
from somwatch.detect.filters import clip, compute_ewma, compute_rate, delay_steps, is_any
from somwatch.detect.gaussians import Gaussians, Prediction, predict_globally
from somwatch.detect.instruments import Instruments
from somwatch.detect.results import Codes, Health
from somwatch.readings import Flags, Floats

MIN_STUCK_STEPS = 30


class Ranges(NamedTuple):
    """Where each sensor was in training. Arrays are (sensor_count,), in its own units."""

    low: Floats
    high: Floats
    gap_low: Floats
    gap_high: Floats
    """A part of the range where it hardly ever was, as between a stop and the minimum load."""
    max_residual_ratio: float
    """The residual that one unit of extrapolation explains. 0 if the history was too short."""


class ClassificationState(NamedTuple):
    """(machine_count, sensor_count), and 0 at the start. All but `previous_z` are averages."""

    previous_z: Floats
    signed_square: Floats
    square: Floats
    squared_change: Floats
    explained_share: Floats
    extrapolation: Floats
    absolute_residual: Floats
    violation_rate: Floats


class Classification(NamedTuple):
    health: Codes
    """`DROPOUT`, `ERRATIC` or `STUCK` where the score is the instrument's, and otherwise `OK`."""
    is_erratic: Flags
    """Also before the noise has reached its limit."""
    is_unfamiliar: Flags
    is_excused: Flags
    """The sensor's score may raise no alarm."""
    is_error_excused: Flags
    """(step_count, machine_count): nor may that of the error."""


def classify_steps(
    gaussians: Gaussians,
    instruments: Instruments,
    charts: Charts,
    ranges: Ranges,
    state: ClassificationState,
    values: Floats,
    repeats: Floats,
    prediction: Prediction,
    chart_scores: ChartScores,
) -> Classification:
    """`values` are NaN where a sensor is missing or muted."""
    sensor_count = values.shape[-1]
    z_scores, noise = (
        prediction.z_scores[..., :sensor_count],
        chart_scores.noise[..., :sensor_count],
    )
    health, is_faulty, is_erratic = _classify_instruments(
        instruments, ranges, state, values, repeats, z_scores, noise
    )
    is_unusable = np.isnan(values) | is_faulty
    is_unfamiliar, ratios = _classify_conditions(
        gaussians, ranges, state, values, prediction.expected, is_unusable
    )
    is_error_excused = (ratios < 1).all(axis=-1)
    is_extrapolated = is_error_excused[..., np.newaxis] & (ratios < margins.SENSOR_RESIDUAL_SHARE)
    is_explained = is_faulty | is_extrapolated
    if is_any(is_faulty):
        errors = prediction.errors
        is_error_excused |= _is_error_from_instruments(
            health, is_faulty, z_scores, errors, charts.usual_error
        )
    # The averages outlast whatever explained them, unless the step itself confirms them.
    if is_any(is_excused := extend_flags(is_explained, state.explained_share)):
        is_outlier = np.abs(z_scores) > margins.OUTLIER_Z_THRESHOLD
        is_excused &= is_explained | ~is_outlier | (noise >= margins.ERRATIC_SCORE)
    return Classification(health, is_erratic, is_unfamiliar, is_excused, is_error_excused)


def _classify_instruments(
    instruments: Instruments,
    ranges: Ranges,
    state: ClassificationState,
    values: Floats,
    repeats: Floats,
    z_scores: Floats,
    noise_scores: Floats,
) -> tuple[Codes, Flags, Flags]:
    """Return each sensor's `Health`, whether that explains its score, and whether it is noise."""
    is_frozen = _find_frozen(instruments, values, repeats)
    is_erratic = _find_erratic(state, z_scores, noise_scores)
    health = is_frozen * np.uint8(Health.STUCK)
    health[is_erratic & (noise_scores > 1)] = Health.ERRATIC
    health[_find_dropouts(instruments, values, z_scores, repeats)] = Health.DROPOUT
    is_faulty = (health > 0) | is_erratic
    if is_any(is_frozen):  # frozen inputs spoil the expected value of every sensor that is in range
        is_faulty |= is_frozen.any(axis=-1, keepdims=True) & (
            _measure_excursions(ranges, values) <= 0
        )
    return health, is_faulty, is_erratic


def _is_error_from_instruments(
    health: Codes, is_faulty: Flags, z_scores: Floats, errors: Floats, usual_error: float
) -> Flags:
    """By step and machine. One failed instrument must not excuse an upset of the whole machine."""
    squares = np.fmax(z_scores**2, 0.0)
    faulty_part = (squares * is_faulty).sum(axis=-1)
    # Frozen sensors are too many to be masked, so that only their share of the z-scores is known.
    is_frozen = (health == Health.STUCK).any(axis=-1)
    total = np.where(is_frozen, 10 * squares.sum(axis=-1), errors**2 - usual_error**2)
    return np.asarray(is_faulty.any(axis=-1) & (faulty_part > margins.MIN_FAULTY_SHARE * total))


def _find_dropouts(
    instruments: Instruments, values: Floats, z_scores: Floats, repeats: Floats
) -> Flags:
    """An unexpected 0 in exactly one sensor. Several at once are a fault of the machine."""
    is_zero: Flags = values == 0
    if not is_any(is_zero):
        return is_zero
    is_unexpected = is_zero & (np.abs(z_scores) > margins.DROPOUT_Z)
    is_lasting = is_zero & (repeats > instruments.dropped_after)
    is_lost = is_unexpected & (is_unexpected.sum(axis=-1, keepdims=True) == 1)
    is_lost |= is_lasting & (is_zero.sum(axis=-1, keepdims=True) == 1)
    return np.asarray(is_lost & (values.shape[-1] > 1))


def find_repeating(instruments: Instruments, values: Floats, repeats: Floats) -> Flags:
    """Sensors that have repeated a value other than 0 for long, relative to their own habit."""
    return (repeats >= 2 * instruments.stuck_after / MIN_STUCK_STEPS) & (np.abs(values) > 0)


def _find_frozen(instruments: Instruments, values: Floats, repeats: Floats) -> Flags:
    """The repeating sensors of steps in which most repeat while others go on changing."""
    is_repeating = find_repeating(instruments, values, repeats)
    if not is_any(is_repeating):
        return is_repeating
    min_count = np.maximum(instruments.max_repeating, values.shape[-1] / 2)
    has_live_sensors = ((repeats == 0) & ~np.isnan(values)).sum(axis=-1) >= 2
    return is_repeating & np.expand_dims(
        (is_repeating.sum(axis=-1) > min_count) & has_live_sensors, -1
    )


def _find_erratic(state: ClassificationState, z_scores: Floats, noise_scores: Floats) -> Flags:
    """The only sensor that jumps to both sides. Noise in several is a fault of the machine."""
    bounded = clip(z_scores, -margins.MAX_ERRATIC_Z, margins.MAX_ERRATIC_Z)
    changes, rate = bounded - delay_steps(bounded, state.previous_z), 1 / margins.ERRATIC_SPAN
    change = compute_ewma(changes * changes, rate, state.squared_change)
    mean = compute_ewma(bounded * np.abs(bounded), rate, state.signed_square)
    size = margins.ERRATIC_RATIO * compute_ewma(bounded * bounded, rate, state.square)
    is_noisy: Flags = (noise_scores > margins.ERRATIC_SCORE) & ~np.isnan(z_scores)
    if not is_any(is_noisy):
        return is_noisy
    is_noisy &= (change > size) & (np.abs(mean) < size)
    is_noisy &= noise_scores > (noise_scores * is_noisy).max(axis=-1, keepdims=True) / 2
    return np.asarray(is_noisy & (is_noisy.sum(axis=-1, keepdims=True) == 1))


def _classify_conditions(
    gaussians: Gaussians,
    ranges: Ranges,
    state: ClassificationState,
    values: Floats,
    expected: Floats,
    is_unusable: Flags,
) -> tuple[Flags, Floats]:
    """Return the sensors in new conditions, and each residual over what these would explain.

    New conditions carry sensors out of their ranges along the machine's overall linear relations.
    A fault also takes a sensor out of its range, but then the others do not confirm it.
    """
    excursions = _measure_excursions(ranges, values)
    is_outside = (excursions > margins.MIN_EXTRAPOLATION / 2 * gaussians.scale) & ~is_unusable
    extrapolations, sizes = np.zeros((2, *values.shape))
    if is_any(is_outside):
        usable = np.where(is_unusable, expected, values)
        predicted = predict_globally(gaussians, usable)
        residuals = np.abs(usable - predicted) / gaussians.scale - 3 * gaussians.global_stds
        confirmed = _measure_excursions(ranges, predicted)
        np.minimum(
            excursions,
            confirmed,
            out=excursions,
            where=gaussians.is_maskable[:, : values.shape[-1]],
        )
        extrapolations = np.where(
            is_outside, (excursions / gaussians.scale).clip(0, margins.MAX_RESIDUAL / 10), 0.0
        )
        sizes = residuals.clip(0, margins.MAX_RESIDUAL) * is_outside.any(axis=-1, keepdims=True)
    extrapolation = compute_rate(extrapolations, margins.JUMP_SPAN, state.extrapolation)
    size = compute_rate(sizes, margins.JUMP_SPAN, state.absolute_residual)
    is_unfamiliar: Flags = extrapolation > margins.MIN_EXTRAPOLATION
    if not is_any(is_unfamiliar):
        return is_unfamiliar, np.full(values.shape, np.inf)
    max_size = (extrapolation * is_unfamiliar).max(axis=-1) * ranges.max_residual_ratio
    return is_unfamiliar, (size + 1e-9) / (max_size[..., np.newaxis] + 1e-12)


def _measure_excursions(ranges: Ranges, values: Floats) -> Floats:
    """The distance from all that a sensor showed in training: at most 0 inside its range."""
    beyond = np.maximum(ranges.low - values, values - ranges.high)
    return np.maximum(beyond, np.minimum(values - ranges.gap_low, ranges.gap_high - values))


def extend_flags(flags: Flags, state: Floats) -> Flags:
    """Extend `flags` by as long as a fast chart takes to forget the flagged steps."""
    return compute_rate(flags, margins.FAST_SPAN, state) > margins.RECOVERED_SHARE
