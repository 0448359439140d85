"""Control charts: statistics of the z-scores and of the quantization error, and their scores.

| Chart      | Statistic                                | Detects                        |
|------------|------------------------------------------|--------------------------------|
| jump       | 4-step average less its 32-step baseline | Events of a few steps          |
| fast       | 12-step average less the baseline        | Plain faults                   |
| medium     | An average between `fast` and `slow`     | Smaller ones, and their repair |
| slow       | One-day average less the baseline        | Small lasting shifts           |
| noise      | 12-step average of the absolute change   | Oscillation                    |
| error      | The quantization error                   | Gross faults, repeated spikes  |
| mean_error | Its 12-step average                      | Faults in many sensors         |

No statistic feeds back into an earlier one, so each is one filter over a whole block. Arrays are
(step_count, machine_count, direction_count), or without the last axis for the error.
"""

from typing import NamedTuple

import numpy as np

from somwatch.detect import margins
from somwatch.detect.filters import (
    clip,
    compute_ewma,
    compute_rate,
    delay_steps,
    hold_latch,
    is_any,
)
from somwatch.detect.limits import Tolerances
from somwatch.detect.margins import FAST_SPAN, JUMP_SPAN
from somwatch.readings import Flags, Floats


class Charts(NamedTuple):
    """Limits from held-out history. Arrays are (direction_count,), in z-scores."""

    jump: Floats
    fast: Floats
    medium: Floats
    slow: Floats
    noise: Floats
    """Above `usual_noise`, as `error` and `mean_error` are above `usual_error`."""
    usual_noise: Floats
    baseline_bound: Floats
    error: float
    mean_error: float
    usual_error: float
    slow_span: float
    """In steps."""


class ChartState(NamedTuple):
    """(machine_count, direction_count), and 0 at the start."""

    previous_z: Floats
    second_previous_z: Floats
    jump: Floats
    jump_baseline: Floats
    fast: Floats
    medium: Floats
    slow: Floats
    baseline: Floats
    noise: Floats
    spike_count: Floats
    is_lasting: Floats


class ErrorState(NamedTuple):
    """(machine_count,), and 0 at the start."""

    step_count: Floats
    mean_error: Floats
    was_high: Floats
    was_high_before: Floats
    explained_share: Floats
    """Of recent steps, those whose error an instrument or a new condition explained."""


class Statistics(NamedTuple):
    jump: Floats
    fast: Floats
    medium: Floats
    slow: Floats
    noise: Floats
    error: Floats
    mean_error: Floats
    baseline: Floats
    previous_z: Floats


class ChartScores(NamedTuple):
    """Each is 1 at its limit."""

    by_direction: Floats
    is_calm: Flags
    """Low enough for an alarm to end."""
    noise: Floats
    error: Floats
    """By step and machine, as is `step_error`, which leaves out the mean error."""
    step_error: Floats


def compute_statistics(
    charts: Charts, state: ChartState, error_state: ErrorState, z_scores: Floats, errors: Floats
) -> Statistics:
    """`charts` has a leading `machine_count` axis. A NaN z-score leaves its averages unchanged."""
    bound, slow_span = charts.baseline_bound, np.reshape(charts.slow_span, (1, -1, 1))
    # Each input is capped at a multiple of its limit, which bounds the time to recover.
    max_level = bound + margins.MAX_INPUT * charts.fast
    z_scores = clip(
        z_scores, -margins.MAX_JUMP_INPUT * max_level, margins.MAX_JUMP_INPUT * max_level
    )
    previous = delay_steps(z_scores, state.previous_z)
    is_missing = np.isnan(z_scores)
    second_previous = delay_steps(previous + 0 * z_scores, state.second_previous_z)  # keeps NaN
    median = clip(second_previous, np.minimum(z_scores, previous), np.maximum(z_scores, previous))
    despiked = clip(z_scores, median - margins.MAX_SPIKE, median + margins.MAX_SPIKE)

    def bound_input(average: Floats) -> Floats:
        bounded = clip(average, -bound, bound)
        bounded[is_missing] = np.nan
        return bounded

    jump = compute_ewma(despiked, 1 / JUMP_SPAN, state.jump)
    jump_rate = 1 / (margins.BASELINE_SPANS * JUMP_SPAN)
    jump_baseline = compute_ewma(bound_input(jump), jump_rate, state.jump_baseline)
    fast = compute_ewma(clip(despiked, -max_level, max_level), 1 / FAST_SPAN, state.fast)
    # A bounded input bounds the baseline, so slow wear still alarms. A new one starts as a mean.
    ages = error_state.step_count[:, np.newaxis] + np.arange(len(errors)).reshape(-1, 1, 1)
    error_state.step_count[:] += len(errors)
    rates = 1 / np.minimum(ages + slow_span / 2, margins.BASELINE_SPANS * slow_span)
    baseline = compute_ewma(bound_input(fast), rates, state.baseline)
    envelope = np.minimum(baseline, 0), np.maximum(baseline, 0)
    fast = _subtract_baseline(fast, *envelope)

    # Steps that the fast chart flags stay out of the slower ones, where they would linger.
    max_shift = margins.MAX_SLOW_INPUT * charts.slow
    gated = clip(despiked, baseline - max_shift, baseline + max_shift)
    gated *= np.abs(fast) < margins.SLOW_GATE * charts.fast
    medium = compute_ewma(gated, (FAST_SPAN * slow_span) ** -0.5, state.medium)
    slow = compute_ewma(gated, 1 / slow_span, state.slow)

    changes = np.abs(z_scores - previous)
    excess_noise = np.minimum(changes - charts.usual_noise, margins.MAX_INPUT * charts.noise)
    excess_error = errors - charts.usual_error
    capped_error = np.minimum(excess_error, margins.MAX_ERROR_INPUT * charts.mean_error)
    return Statistics(
        jump=_subtract_baseline(jump, np.minimum(jump_baseline, 0), np.maximum(jump_baseline, 0)),
        fast=fast,
        medium=_subtract_baseline(medium, *envelope),
        slow=_subtract_baseline(slow, *envelope),
        noise=compute_ewma(excess_noise, 1 / FAST_SPAN, state.noise),
        error=excess_error,
        mean_error=compute_ewma(capped_error, 1 / FAST_SPAN, error_state.mean_error),
        baseline=baseline,
        previous_z=previous,
    )


def _subtract_baseline(average: Floats, lower: Floats, upper: Floats) -> Floats:
    """The distance from the interval between 0 and the baseline, so a repair causes no rebound."""
    return average - clip(average, lower, upper)


def compute_chart_scores(
    charts: Charts,
    state: ChartState,
    error_state: ErrorState,
    statistics: Statistics,
    tolerances: Tolerances | None,
) -> ChartScores:
    """`tolerances`: the z-scores below and above 0 that the user's settings make harmless."""

    def divide(statistic: Floats, limit: Floats) -> Floats:
        if tolerances is not None:
            limit = np.maximum(limit, np.where(statistic < 0, *tolerances))
        return np.abs(statistic) / limit

    # The slow average counts only as far as the medium one confirms it, so a repair ends it.
    confirmed = margins.CONFIRMATION_RATIO * statistics.medium
    slow = clip(statistics.slow, np.minimum(confirmed, 0), np.maximum(confirmed, 0))
    slow = np.maximum(divide(slow, charts.slow), divide(statistics.medium, charts.medium))

    noise_limit = charts.noise
    if tolerances is not None:
        noise_limit = np.maximum(noise_limit, np.minimum(*tolerances))
    noise = statistics.noise / noise_limit
    scores = np.maximum(divide(statistics.jump, charts.jump), divide(statistics.fast, charts.fast))
    np.maximum(scores, noise, out=scores)
    step_ratios = statistics.error / charts.error
    spike_counts = _count_spikes(state, error_state, step_ratios > 1, statistics.previous_z)
    np.maximum(scores, spike_counts / margins.MAX_SPIKE_COUNT, out=scores)

    is_calm = (scores < margins.CLEAR_SCORE) & (slow < margins.SLOW_CLEAR_SCORE)
    is_calm &= divide(statistics.medium, charts.slow) < margins.MEDIUM_CLEAR_RATIO
    if is_any(is_shifted := slow > 1) or is_any(state.is_lasting):
        # A shift that has passed a limit is over when the medium average has fallen. That the
        # baseline has followed it is no recovery.
        absorbed = statistics.baseline * (statistics.medium * statistics.baseline > 0)
        level = statistics.medium + margins.RESTORED_BASELINE_SHARE * absorbed
        is_over = divide(margins.CONFIRMATION_RATIO * level, charts.slow) < margins.SLOW_CLEAR_SCORE
        is_calm &= ~hold_latch(is_shifted, is_over, state.is_lasting)
    error_ratios = np.maximum(step_ratios, statistics.mean_error / charts.mean_error)
    np.maximum(scores, slow, out=scores)
    return ChartScores(scores, is_calm, noise, _to_score(error_ratios), _to_score(step_ratios))


def _to_score(error_ratios: Floats) -> Floats:
    return np.maximum(margins.USUAL_ERROR_SCORE + (1 - margins.USUAL_ERROR_SCORE) * error_ratios, 0)


def _count_spikes(
    state: ChartState, error_state: ErrorState, is_high: Flags, previous_z: Floats
) -> Floats:
    """By direction, a decaying count of the lone steps above the error limit that it led."""
    was_high = delay_steps(is_high.astype(float), error_state.was_high)
    is_spike = (was_high > 0) & ~is_high & (delay_steps(was_high, error_state.was_high_before) == 0)
    inputs = np.zeros(previous_z.shape)
    if is_any(is_spike):
        squares = previous_z[is_spike] ** 2
        inputs[is_spike] = (
            margins.SPIKE_SPAN * squares / (squares.max(axis=1, keepdims=True) + 1e-12)
        )
    return compute_rate(inputs, margins.SPIKE_SPAN, state.spike_count)
