"""Rebaselining: an affine transform of the model per sensor, after an overhaul or a new probe."""

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from somwatch.detect import Model
from somwatch.detect.classification import Ranges
from somwatch.detect.gaussians import Map
from somwatch.detect.rounding import round_mantissa
from somwatch.errors import InputError, suggest
from somwatch.readings import Flags, Floats, Readings
from somwatch.train.calibration import scale_limits
from somwatch.train.feedback.incidents import Incident, Replay
from somwatch.train.prepare.history import select_scored_steps

FEWEST_STEPS = 30
_MIN_RELATIVE_SHIFT = 0.4  # of `Model.sensitivity`
_MIN_STD_RATIO_FOR_GAIN = 5.0
_GAIN_BOUNDS = 0.25, 4.0


def rebaseline(model: Model, readings: Readings, sensors: Collection[str] | None = None) -> Model:
    """Fit to the `readings` since the change. `sensors` defaults to all that have shifted."""
    for name in sensors or ():
        if name not in model.mapped:
            raise InputError(f'The model has no sensor "{name}". {suggest(name, model.mapped)}')
    _, values = select_scored_steps([readings.select(model.sensors)], model.timing, model.rules)
    values = values[:, : len(model.mapped)]
    value_counts = np.isfinite(values).sum(axis=0)
    is_selected = np.isin(model.mapped, list(sensors or ()))
    if (step_count := value_counts[is_selected].min(initial=len(values))) < FEWEST_STEPS:
        raise InputError(
            f"Only {step_count} steps have been scored since then. A new normal needs "
            f"{FEWEST_STEPS}, and is better with a day's: wait, or give an earlier time."
        )
    som = model.map
    is_affected = (som.offsets[:, is_selected] != 0).any(axis=1) if sensors else som.patterns > 0
    som = som.select_units(~np.isin(som.patterns, som.patterns[is_affected]))
    trained = replace(model, map=som)
    if not sensors:
        is_selected = _find_shifted_sensors(trained, readings, value_counts >= FEWEST_STEPS)

    replay = _replay_muted(trained, readings, is_selected)
    values = replay.expected + replay.residuals
    gains, shifts = np.ones(len(is_selected)), np.zeros(len(is_selected))
    for j in np.flatnonzero(is_selected):
        is_present = np.isfinite(values[:, j])
        line = _fit_line(
            replay.expected[is_present, j], values[is_present, j], model.atlas.spreads[j]
        )
        gains[j], shifts[j] = line
    return _transform_model(model, som, round_mantissa(gains), round_mantissa(shifts))


def _replay_muted(model: Model, readings: Readings, is_muted: Flags) -> Replay:
    incident = Incident(readings, int(readings.times.min()), int(readings.times.max()))
    return Replay.of(model, incident, tuple(compress(model.mapped, is_muted)))


def _find_shifted_sensors(model: Model, readings: Readings, has_enough_values: Flags) -> Flags:
    """Select greedily, largest shift first: a shifted sensor biases the others' predictions."""
    is_selected, shifts = np.zeros(len(has_enough_values), np.bool_), model.sensitivity
    detectable_shifts = np.array([shifts.get(name, np.inf) for name in model.mapped])
    while is_selected.sum() < max(len(has_enough_values) - 1, 1):
        residuals = _replay_muted(model, readings, is_selected).residuals
        residuals = np.abs(np.median(np.nan_to_num(residuals), axis=0))
        relative_shifts = residuals / detectable_shifts * (has_enough_values & ~is_selected)
        if relative_shifts.max() < _MIN_RELATIVE_SHIFT:
            break
        is_selected[relative_shifts.argmax()] = True
    return is_selected


def _fit_line(expected: Floats, actual: Floats, residual_std: float) -> tuple[float, float]:
    """Return (gain, offset). The gain is 1 unless `expected` varies enough to estimate it."""
    gain = 1.0
    if expected.std() > _MIN_STD_RATIO_FOR_GAIN * residual_std:
        gain = float(np.clip(np.polyfit(expected - expected.mean(), actual, 1)[0], *_GAIN_BOUNDS))
    return gain, float(np.median(actual - gain * expected))


def _transform_model(model: Model, som: Map, gains: Floats, shifts: Floats) -> Model:
    def transform(values: Floats) -> Floats:
        return values * gains + shifts

    ranges, atlas, charts = model.ranges, model.atlas, model.charts
    # A gain below 1 need not reduce the noise, so no limit shrinks in the sensor's own units.
    factors = np.append(1 / np.minimum(gains, 1.0), np.ones(len(som.groups)))
    return replace(
        model,
        map=som._replace(
            centre=transform(som.centre),
            scale=som.scale * gains,
            means=transform(som.means),
            offsets=som.offsets * gains,
        ),
        ranges=Ranges(
            transform(ranges.low),
            transform(ranges.high),
            transform(ranges.gap_low),
            transform(ranges.gap_high),
            ranges.max_residual_ratio,
        ),
        charts=scale_limits(charts, factors, float(factors.max())) if factors.max() > 1 else charts,
        atlas=atlas._replace(
            means=transform(atlas.means),
            spreads=atlas.spreads * gains,
            lowest=transform(atlas.lowest),
            highest=transform(atlas.highest),
        ),
        parent_id=model.id,
    )
