"""Grading of a model as `ready`, `review` or `reject`, with reasons and remedies."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from somwatch.detect import Model
from somwatch.detect.model import Fitness
from somwatch.errors import listed
from somwatch.readings import Floats
from somwatch.settings.training import SensorSettings
from somwatch.times import DAY, format_duration
from somwatch.train.calibration import TIME_IN_ALARM
from somwatch.train.sample import Sample

_Reason = tuple[Literal["review", "reject"], str]
_MIN_READY_DURATION, _MIN_REVIEW_DURATION = 14 * DAY, 3 * DAY
_MIN_READY_STEPS, _MIN_REVIEW_STEPS = 300, 100
_MAX_EXCLUDED_SHARE = 0.1
_MAX_SHIFT_IN_RANGES = 1.25
_TREND_BLOCK_COUNT = 90
_TREND_T_THRESHOLD = 8.0


def grade_fitness(
    model: Model, sample: Sample, excluded_share: float, findings: Sequence[str]
) -> tuple[Fitness, tuple[str, ...]]:
    """`sample` is of the retained steps. `excluded_share` of all steps were removed as faulty."""
    reasons: list[_Reason] = [
        *_check_history_length(model),
        *(("review", finding) for finding in findings),
        *_check_trends(model, sample),
        *_check_sensitivity(model, sample),
        *_check_alarms_and_exclusions(model, excluded_share),
    ]
    grades = {grade for grade, _ in reasons}
    fitness: Fitness = "reject" if "reject" in grades else "review" if grades else "ready"
    return fitness, tuple(
        text for _, text in sorted(reasons, key=lambda reason: reason[0] != "reject")
    )


def _check_history_length(model: Model) -> Iterator[_Reason]:
    step_count, duration = model.summary.steps, model.summary.steps * model.interval
    remedy = "Give a longer history, or pool it with sister machines in one model."
    if model.timed and duration < _MIN_READY_DURATION:
        message = f"It ran for only {format_duration(duration)}, too little to know its conditions."
        yield "reject" if duration < _MIN_REVIEW_DURATION else "review", f"{message} {remedy}"
    elif step_count < max(_MIN_READY_STEPS, 2 * len(model.mapped)):
        message = f"{step_count:,} steps say little of how {len(model.mapped)} sensors relate."
        yield (
            "reject" if step_count < max(_MIN_REVIEW_STEPS, len(model.mapped)) else "review",
            f"{message} {remedy}",
        )


def _check_sensitivity(model: Model, sample: Sample) -> Iterator[_Reason]:
    ranges = dict(zip(model.mapped, 4 * sample.scale, strict=True))
    shifts, declared = model.sensitivity, model.settings.sensors
    relative_shifts = {
        name: shift / ranges[name]
        for name, shift in shifts.items()
        if shift > max(model.critical[name], declared.get(name, SensorSettings()).min_deviation)
    }
    insensitive = [name for name, shift in relative_shifts.items() if shift > _MAX_SHIFT_IN_RANGES]
    remedy = "Exclude faults from the history, or add the sensors that explain it."
    if model.settings.threshold is not None:
        remedy = "Lower the threshold, or leave it out."
    if not shifts:
        yield "reject", "Every sensor is a driver, so nothing is watched. Name fewer drivers."
    elif 2 * len(insensitive) > len(shifts):
        yield (
            "reject",
            f"A shift of its whole range goes unnoticed in {listed(insensitive)}. {remedy}",
        )
    elif insensitive:
        yield (
            "review",
            f"A shift of its whole range goes unnoticed in {listed(insensitive)}. {remedy}",
        )


def _check_trends(model: Model, sample: Sample) -> Iterator[_Reason]:
    """Report linear trends that a regression on the other sensors does not explain."""
    block_size = len(sample.rows) // _TREND_BLOCK_COUNT
    if model.summary.machines > 1 or not block_size:
        return
    means = (
        sample.rows[: block_size * _TREND_BLOCK_COUNT]
        .reshape(_TREND_BLOCK_COUNT, block_size, -1)
        .mean(axis=1)
    )
    relative_times = np.linspace(-0.5, 0.5, _TREND_BLOCK_COUNT)
    trends = relative_times @ means / (relative_times @ relative_times)
    # Estimate the covariance from detrended block means, then regress each trend on the others.
    detrended = means - means.mean(axis=0) - np.outer(relative_times, trends)
    covariance: Floats = detrended.T @ detrended / _TREND_BLOCK_COUNT
    ridge = (0.01 + len(trends) / _TREND_BLOCK_COUNT / 10) * np.diag(covariance) + 1e-6
    precision = np.linalg.inv(covariance + np.diag(ridge))
    residual_trends = precision @ trends / np.diag(precision)
    standard_errors = (np.diag(precision) * (relative_times @ relative_times)) ** -0.5
    shifts = model.sensitivity
    for j, name in enumerate(model.mapped):
        change = residual_trends[j] * sample.scale[j]
        is_unexplained = residual_trends[j] * trends[j] > 0.5 * trends[j] ** 2
        is_significant = (
            abs(residual_trends[j]) > _TREND_T_THRESHOLD * standard_errors[j]
            and abs(trends[j]) > abs(residual_trends[j]) / 2
        )
        if (
            is_unexplained
            and is_significant
            and name in shifts
            and abs(change) > 1.5 * model.atlas.spreads[j]
        ):
            amount = f"{abs(change):.2g} {model.units.get(name, '')}".rstrip()
            yield (
                "review",
                f"{name} {'rises' if change > 0 else 'falls'} by {amount} over the history, and "
                "the other sensors do not explain it. If that is wear, train on the time before "
                "it. If it is weather or load, name it as a driver.",
            )


def _check_alarms_and_exclusions(model: Model, excluded_share: float) -> Iterator[_Reason]:
    time_in_alarm = model.summary.held_out_time_in_alarm or 0.0
    max_time_in_alarm = model.settings.false_alarms_per_month * TIME_IN_ALARM
    if time_in_alarm > max_time_in_alarm:
        yield (
            "reject" if time_in_alarm > 10 * max_time_in_alarm else "review",
            f"It is in alarm for {time_in_alarm:.0%} of its own history. Exclude what were faults, "
            "shorten `clear_after`, or raise a threshold that was set by hand.",
        )
    if excluded_share > _MAX_EXCLUDED_SHARE:
        yield (
            "review",
            f"{excluded_share:.0%} of the history looked faulty and was left out. "
            "Check that the rest was healthy.",
        )
