"""The limits of the control charts, from their statistics on held-out history."""

from collections.abc import Callable, Iterator
from math import log10, pi, sqrt
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from somwatch.detect import margins
from somwatch.detect.alarms import Holds, find_alarm_steps
from somwatch.detect.charts import (
    Charts,
    ChartState,
    ErrorState,
    Statistics,
    compute_chart_scores,
    compute_statistics,
)
from somwatch.detect.filters import compute_ewma
from somwatch.detect.limits import convert_tolerances
from somwatch.detect.margins import FAST_SPAN, JUMP_SPAN, Margin
from somwatch.detect.rounding import round_mantissa
from somwatch.detect.scoring import add_machine_axis
from somwatch.readings import Flags, Floats, find_runs
from somwatch.times import DAY, MONTH
from somwatch.train.held_out import HeldOut
from somwatch.train.sample import compute_quantiles, measure_wander, split_periods

TIME_IN_ALARM = 0.02
"""The share of time that each alarm a month of the budget may take."""
_DIRECTION_LIMITS = "jump", "fast", "medium", "slow", "noise"
_MAX_Z = 8.0  # so that a rare state does not set the level of an average
_CHI_STD = 0.5**0.5  # of the length of a vector of standard normal values
_WHITE_NOISE_CHANGE = 2 / sqrt(pi)
_CHANCES_PER_MONTH = 720
_RAISE_FACTOR, _MAX_RAISES = 1.2, 20
_CHUNK_SIZE = 2**14


class Rehearsal(NamedTuple):
    """What the charts make of the held-out history."""

    alarm_count: int
    time_in_alarm: float
    is_alarming: Flags
    """By direction, and last for the error: whether it was above its limit during an alarm."""


def calibrate_charts(
    held_out: HeldOut, step_count: int, step_length: int, quantization: Floats
) -> Charts:
    """`step_count`: of the history. `quantization`: one step of each direction, as a z-score."""
    z_scores, errors = held_out.z_scores, held_out.errors
    bounded, width = np.nan_to_num(z_scores).clip(-_MAX_Z, _MAX_Z), z_scores.shape[1]
    slow_span = max(
        min(DAY / step_length, step_count / margins.MIN_SLOW_SPANS_PER_HISTORY),
        margins.MIN_SLOW_SPAN,
    )
    # A sensor that wanders has shown a short history only a part of where it will go.
    missing_decades = max(log10(MONTH / (step_count * step_length)), 0.0)
    widening = 1 + margins.SHORT_HISTORY_GAIN * missing_decades * measure_wander(bounded, 8)

    def apply_margin(margin: Margin, level: Floats, floor_unit: Floats | float) -> Floats:
        factor = (
            margin.factor
            * (widening if len(level) == width else widening.max()) ** margin.widening_exponent
        )
        return np.asarray(factor * np.maximum(level, margin.floor * floor_unit))

    def compute_level_limit(margin: Margin, statistic: Floats, span: float) -> Floats:
        level = compute_quantiles(np.abs(statistic), margins.LEVEL_QUANTILE)[0]
        return apply_margin(margin, level, 1 / sqrt(2 * span - 1))

    usual_noise = np.abs(np.diff(bounded, axis=0)).mean(axis=0)
    usual_error = max(float(np.median(errors)), 0.1)
    slow_mean = compute_ewma(bounded, 1 / slow_span, np.zeros(width))
    baseline_bound = compute_level_limit(margins.BASELINE_MARGIN, slow_mean, slow_span)
    # These limits only cap the inputs of the charts.
    unlimited = np.full(width, 1e3)
    draft = Charts(
        *(unlimited, unlimited, unlimited, np.full(width, _MAX_Z / 2 / margins.MAX_SLOW_INPUT)),
        *(np.full(width, _MAX_Z / margins.MAX_INPUT), usual_noise, baseline_bound),
        *(
            1e3,
            3 * float(np.quantile(errors, 0.995)) / margins.MAX_ERROR_INPUT,
            usual_error,
            slow_span,
        ),
    )
    statistics, white_fast = _compute_all_statistics(draft, held_out), 1 / sqrt(2 * FAST_SPAN - 1)
    limits = [
        apply_margin(
            margins.JUMP_MARGIN,
            _estimate_peak(np.abs(statistics.jump)),
            1 / sqrt(2 * JUMP_SPAN - 1),
        ),
        apply_margin(margins.FAST_MARGIN, _estimate_peak(np.abs(statistics.fast)), white_fast),
        compute_level_limit(margins.MEDIUM_MARGIN, statistics.medium, sqrt(FAST_SPAN * slow_span)),
        compute_level_limit(margins.SLOW_MARGIN, statistics.slow, slow_span),
        apply_margin(
            margins.NOISE_MARGIN, _estimate_peak(statistics.noise), white_fast * usual_noise.clip(1)
        ),
    ]
    error, mean_error = (
        float(apply_margin(margin, _estimate_peak(statistic[:, np.newaxis]), white)[0])
        for margin, statistic, white in (
            (margins.ERROR_MARGIN, statistics.error, _CHI_STD),
            (margins.MEAN_ERROR_MARGIN, statistics.mean_error, _CHI_STD * white_fast),
        )
    )
    # A sensor that a close partner keeps quiet is as noisy as any once that partner is missing.
    limits[-1] = np.maximum(limits[-1], 2 * _WHITE_NOISE_CHANGE - usual_noise)
    # A reading that moves by one quantization step must stay clear of every limit.
    floor = quantization / margins.CLEAR_SCORE
    fields: dict[str, Any] = dict(zip(_DIRECTION_LIMITS, np.maximum(limits, floor), strict=True))
    return draft._replace(**fields, error=error, mean_error=mean_error)


def _estimate_peak(statistic: Floats) -> Floats:
    """By column, the level that two consecutive steps reach in an unusual but healthy period."""
    sustained = np.minimum(statistic[1:], statistic[:-1])
    peaks = np.sort(split_periods(sustained, margins.PEAK_PERIOD_COUNT).max(axis=1), axis=0).clip(
        1e-3
    )
    median, second_highest = peaks[len(peaks) // 2], peaks[-2]
    return np.asarray(median * (second_highest / median) ** margins.PEAK_EXPONENT)


def scale_limits(charts: Charts, factors: Floats | float, error_factor: float) -> Charts:
    scaled = {name: getattr(charts, name) * factors for name in _DIRECTION_LIMITS}
    scaled |= {"error": charts.error * error_factor, "mean_error": charts.mean_error * error_factor}
    rounded = map(round_mantissa, charts._replace(**scaled))
    return Charts._make(value if np.ndim(value) else float(value) for value in rounded)


def apply_threshold(charts: Charts, threshold: float) -> Charts:
    """Set the limit on the quantization error. All other limits move in proportion."""
    factor = float(round_mantissa(threshold / (charts.usual_error + charts.error)))
    charts = scale_limits(charts._replace(usual_error=charts.usual_error * factor), factor, factor)
    return charts._replace(error=threshold - charts.usual_error)


def meet_budget(
    charts: Charts, rehearse: Callable[[Charts], Rehearsal], budget: float, month_count: float
) -> tuple[Charts, Rehearsal]:
    """Raise the limits that alarm on held-out history, to keep to `budget` alarms a month."""
    deviates = (NormalDist().inv_cdf(min(rate / _CHANCES_PER_MONTH, 0.1)) for rate in (budget, 1.0))
    factor = next(deviates) / next(deviates)
    charts = scale_limits(charts, factor, factor)
    rehearsal = rehearse(charts)
    for _ in range(_MAX_RAISES):
        is_rare = rehearsal.alarm_count <= max(budget * month_count, 1)
        if is_rare and rehearsal.time_in_alarm <= budget * TIME_IN_ALARM:
            break
        factors = np.where(rehearsal.is_alarming, _RAISE_FACTOR, 1.0)
        charts = scale_limits(charts, factors[:-1], factors[-1])
        rehearsal = rehearse(charts)
    return charts, rehearsal


def rehearse_alarms(
    held_out: HeldOut, tolerances: Floats, holds: Holds, interval: int, charts: Charts
) -> Rehearsal:
    """Without classification, which could only take alarms away."""
    batched, parts = add_machine_axis(charts), []
    for rows, state, error_state, statistics in _iterate_statistics(charts, held_out):
        sides = convert_tolerances(tolerances, held_out.stds[rows, np.newaxis])
        scores = compute_chart_scores(batched, state, error_state, statistics, sides)
        is_high = np.column_stack([scores.by_direction[:, 0], scores.error]) > 1
        parts.append(
            (is_high, scores.is_calm[:, 0].all(axis=1) & (scores.error[:, 0] < margins.CLEAR_SCORE))
        )
    is_high, is_calm = map(np.concatenate, zip(*parts, strict=True))
    in_alarm = find_alarm_steps(is_high.any(axis=1), is_calm, holds, interval)
    return Rehearsal(
        len(find_runs(in_alarm)), float(in_alarm.mean()), is_high[in_alarm].any(axis=0)
    )


def _iterate_statistics(
    charts: Charts, held_out: HeldOut
) -> Iterator[tuple[slice, ChartState, ErrorState, Statistics]]:
    step_count, width = held_out.z_scores.shape
    batched = add_machine_axis(charts)
    state = ChartState._make(np.zeros((len(ChartState._fields), 1, width)))
    error_state = ErrorState._make(np.zeros((len(ErrorState._fields), 1)))
    for start in range(0, step_count, length := max(_CHUNK_SIZE // width, 64)):
        rows = slice(start, start + length)
        inputs = held_out.z_scores[rows, np.newaxis], held_out.errors[rows, np.newaxis]
        yield rows, state, error_state, compute_statistics(batched, state, error_state, *inputs)


def _compute_all_statistics(charts: Charts, held_out: HeldOut) -> Statistics:
    parts = [statistics for *_, statistics in _iterate_statistics(charts, held_out)]
    return Statistics._make(np.concatenate(column)[:, 0] for column in zip(*parts, strict=True))
