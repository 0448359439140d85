"""The array stages in order: Gaussians, control charts, attribution, classification, limits.

`score_steps` takes (step_count, machine_count, sensor_count), so one call scores many steps of one
machine or, after `stack_machines`, one step of many. No stage mixes machines.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from somwatch.detect import margins
from somwatch.detect.attribution import attribute_scores, share_error
from somwatch.detect.charts import (
    Charts,
    ChartState,
    ErrorState,
    compute_chart_scores,
    compute_statistics,
)
from somwatch.detect.classification import (
    ClassificationState,
    Ranges,
    classify_steps,
    extend_flags,
)
from somwatch.detect.filters import is_any
from somwatch.detect.gaussians import Gaussians, Map, Prediction, build_gaussians, predict_values
from somwatch.detect.instruments import (
    Instruments,
    InstrumentState,
    compute_rounding,
    count_repeats,
)
from somwatch.detect.limits import (
    Limits,
    compute_tolerances,
    compute_urgency,
    convert_tolerances,
    is_tolerated,
    track_violations,
)
from somwatch.detect.results import Codes, Health
from somwatch.readings import Flags, Floats, Ints

_PADDING = frozendict(penalties=np.inf, precisions=0, mean_gradients=0, couplings=0)


class Parameters(NamedTuple):
    """The parts of a model that the stages use. Every field has a leading `machine_count` axis."""

    gaussians: Gaussians
    instruments: Instruments
    charts: Charts
    ranges: Ranges
    limits: Limits
    tolerances: Floats
    """(2, direction_count): `harmless_below` and `harmless_above`, standardized."""


class ScoringState(NamedTuple):
    instruments: InstrumentState
    charts: ChartState
    error: ErrorState
    classification: ClassificationState

    @classmethod
    def create(cls, parameters: Parameters) -> Self:
        by_sensor, by_direction = parameters.gaussians.scale.shape, parameters.charts.fast.shape
        return cls(
            InstrumentState._make(np.zeros((len(InstrumentState._fields), *by_sensor))),
            ChartState._make(np.zeros((len(ChartState._fields), *by_direction))),
            ErrorState._make(np.zeros((len(ErrorState._fields), by_sensor[0]))),
            ClassificationState._make(np.zeros((len(ClassificationState._fields), *by_sensor))),
        )


class Scores(NamedTuple):
    """(step_count, machine_count, sensor_count), or without the last axis from `score` on."""

    expected: Floats
    contributions: Floats
    """Each sensor's score, with its share of the error's."""
    alarm_scores: Floats
    """Each sensor's score where it may raise an alarm, and otherwise 0."""
    is_calm: Flags
    """The sensor's alarm may end."""
    urgency: Floats
    """The residual as a signed share of the critical one, where it is beyond doubt."""
    health: Codes
    is_unfamiliar: Flags
    score: Floats
    top_sensors: Ints
    error_alarm_scores: Floats
    winners: Ints
    errors: Floats


def build_parameters(
    som: Map, instruments: Instruments, charts: Charts, ranges: Ranges, limits: Limits
) -> Parameters:
    return Parameters(
        build_gaussians(som),
        add_machine_axis(instruments),
        add_machine_axis(charts),
        add_machine_axis(ranges),
        add_machine_axis(limits),
        compute_tolerances(som, limits),
    )


def add_machine_axis[Part: (Instruments, Charts, Ranges, Limits)](part: Part) -> Part:
    fields: list[Any] = [np.asarray(field)[np.newaxis] for field in part]
    return type(part)(*fields)


def stack_machines[Part: (Parameters, ScoringState)](parts: Sequence[Part]) -> Part:
    """Join the parameters, or the states, of machines that have the same number of sensors.

    Directions are padded with ones whose z-score is 0, and units with ones that have no weight.
    """

    def stack(name: str, fields: Sequence[Any]) -> Any:
        if hasattr(fields[0], "_fields"):
            return fields[0]._make(
                map(stack, fields[0]._fields, zip(*fields, strict=True), strict=True)
            )
        shape = np.max([field.shape for field in fields], axis=0)
        padding: Any = {"constant_values": _PADDING[name]} if name in _PADDING else {"mode": "edge"}
        return np.concatenate(
            [np.pad(field, [(0, n) for n in shape - field.shape], **padding) for field in fields]
        )

    stacked: Part = stack("", parts)
    return stacked


def score_steps(
    parameters: Parameters, state: ScoringState, values: Floats, is_muted: Flags
) -> Scores:
    """Score steps whose status is `SCORED`, and advance `state`. A NaN in `values` is missing."""
    gaussians, instruments, charts, ranges, limits, harmless = parameters
    sensor_count, is_ignored = values.shape[-1], np.isnan(values) | is_muted
    if is_any(harmless):  # a sensor that is neither watched nor a driver has only declared limits
        is_ignored |= (np.isinf(harmless).all(axis=1) & gaussians.is_maskable)[:, :sensor_count]
    prediction, errors = predict_for_charts(
        gaussians, instruments, harmless, state.instruments, values, is_ignored
    )
    z_scores, tolerances = prediction.z_scores, convert_tolerances(harmless, prediction.stds)
    statistics = compute_statistics(charts, state.charts, state.error, z_scores, errors)
    chart_scores = compute_chart_scores(charts, state.charts, state.error, statistics, tolerances)

    scores, is_calm = attribute_scores(gaussians, z_scores, statistics, chart_scores, tolerances)
    scores[is_ignored], is_calm[is_muted] = 0.0, True
    error_shares = share_error(z_scores, tolerances, sensor_count)
    contributions = np.maximum(scores, error_shares * chart_scores.error[..., np.newaxis])

    repeats = count_repeats(instruments, state.instruments, values)
    usable = np.where(is_ignored, np.nan, values) if is_any(is_ignored) else values
    classes = classify_steps(
        gaussians,
        instruments,
        charts,
        ranges,
        state.classification,
        usable,
        repeats,
        prediction,
        chart_scores,
    )
    scores[classes.is_excused] = 0.0
    if is_any(classes.health):  # a frozen feed is no recovery
        is_calm &= ~(classes.health == Health.STUCK).any(axis=-1, keepdims=True)
    # The mean error outlasts whatever explained it. The error of the step itself does not.
    is_recovering = extend_flags(classes.is_error_excused, state.error.explained_share)
    error_scores = np.where(is_recovering, chart_scores.step_error, chart_scores.error)
    error_scores[classes.is_error_excused] = 0.0

    # Declared limits come last and apply to the raw values, so that only a mute masks them.
    urgency = compute_urgency(limits, gaussians, prediction, contributions)
    is_violated, was_violated = track_violations(
        limits, state.classification.violation_rate, values, is_muted
    )
    is_calm |= classes.is_erratic & ~was_violated
    if is_any(is_violated):
        for column in (contributions, scores):
            np.maximum(column, margins.CRITICAL_SCORE, out=column, where=is_violated)
        urgency[is_violated], is_calm[is_violated] = 1.0, False
    top_sensors = contributions.argmax(axis=-1)
    return Scores(
        expected=prediction.expected,
        contributions=contributions,
        alarm_scores=scores,
        is_calm=is_calm,
        urgency=urgency,
        health=classes.health,
        is_unfamiliar=classes.is_unfamiliar,
        score=np.take_along_axis(contributions, top_sensors[..., np.newaxis], -1)[..., 0],
        top_sensors=top_sensors,
        error_alarm_scores=error_scores,
        winners=prediction.winners,
        errors=prediction.errors,
    )


def predict_for_charts(
    gaussians: Gaussians,
    instruments: Instruments,
    tolerances: Floats,
    state: InstrumentState,
    values: Floats,
    is_ignored: Flags,
) -> tuple[Prediction, Floats]:
    """Return the prediction with z-scores that allow for rounding, and the error to chart."""
    sensor_count, rounding = values.shape[-1], compute_rounding(instruments, state, values)
    input_mask = is_ignored
    if rounding is not None:
        input_mask = is_ignored | (rounding > instruments.tolerated_rounding)
    prediction = predict_values(gaussians, values, input_mask)
    z_scores, errors = prediction.z_scores[..., :sensor_count], prediction.errors
    if rounding is not None:
        rounded_share = rounding / gaussians.scale / (np.abs(prediction.residuals) + 1e-100)
        z_scores *= np.maximum(1 - rounded_share, 0)
    if is_any(input_mask):
        z_scores[is_ignored] = np.nan
        errors = errors * np.sqrt(sensor_count / np.maximum((~input_mask).sum(axis=-1), 1))
    if is_any(tolerances):  # the error counts only as far as the residuals behind it do
        sides = tolerances[:, 0, :sensor_count], tolerances[:, 1, :sensor_count]
        squares = np.fmax(z_scores**2, 1e-300)
        counted = np.where(is_tolerated(prediction.residuals, sides), 0.0, squares)
        errors = errors * np.sqrt(counted.sum(axis=-1) / squares.sum(axis=-1))
    return prediction, errors
