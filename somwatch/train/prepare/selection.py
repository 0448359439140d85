"""Selection of the sensors and the steps to train on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from somwatch.detect.alignment import Timing
from somwatch.detect.status import Rules
from somwatch.errors import InputError, suggest
from somwatch.readings import Floats, Ints, Readings
from somwatch.settings.training import SensorSettings, TrainSettings
from somwatch.train.instrument_changes import find_renamed_tags
from somwatch.train.prepare.grading import CONSTANT, TOO_FEW, grade_sensors
from somwatch.train.prepare.history import (
    declared_rules,
    markers_of,
    select_scored_steps,
)
from somwatch.train.prepare.timing import learn_timing, with_quiet_steps

FEWEST_STEPS = 30
_MIN_PRESENT_SHARE = 0.2


class Selection(NamedTuple):
    sensors: tuple[str, ...]
    left_out: dict[str, str]
    timing: Timing
    rules: Rules
    times: Ints
    values: Floats
    """(step_count, sensor_count): the steps that would be scored."""
    findings: tuple[str, ...] = ()
    """Messages that lower the fitness to `review`, each with its remedy."""
    unmodelled: tuple[str, ...] = ()
    """Sensors that are mapped only so that their declared limits apply."""


def select(histories: Sequence[Readings], settings: TrainSettings) -> Selection:
    names = tuple(dict.fromkeys(name for readings in histories for name in readings.sensors))
    _check_names(settings, names)
    histories = [readings.select(names) for readings in histories if len(readings)]
    _check_step_count(sum(map(len, histories)), "after --exclude" if settings.exclude else "")

    renamed = find_renamed_tags(histories[0]) if len(histories) == 1 and histories[0].timed else {}
    left_out = grade_sensors(_concatenate_histories(histories)) | renamed
    selection = _select_steps(histories, names, left_out, settings)
    # Restricted to scored steps and valid ranges, more sensors may be constant or missing.
    excluded = grade_sensors(
        Readings(selection.sensors, selection.times, selection.values, histories[0].timed)
    )
    is_present = np.isfinite(selection.values[:, : selection.rules.mapped])
    # If a tag was renamed, measure each sensor's presence from its first value.
    step_counts = len(is_present) - is_present.argmax(axis=0) * bool(renamed)
    for name, share in zip(selection.sensors, is_present.sum(axis=0) / step_counts, strict=False):
        if share < _MIN_PRESENT_SHARE:
            excluded.setdefault(name, f"has a value in only {share:.0%} of the steps")
    if excluded.items() - left_out.items():
        selection = _select_steps(histories, names, left_out | excluded, settings)
    remedy = "If the tag was renamed, join the two columns to learn from all of its history."
    unmodelled = tuple(name for name in left_out | excluded if name not in selection.left_out)
    findings = tuple(f"{name} {description}. {remedy}" for name, description in renamed.items())
    return selection._replace(findings=findings, unmodelled=unmodelled)


def _select_steps(
    histories: Sequence[Readings],
    names: tuple[str, ...],
    left_out: dict[str, str],
    settings: TrainSettings,
) -> Selection:
    if left_out.keys() >= set(names):
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(left_out.items())[:5])
        raise InputError(
            f"no column varies like a sensor ({reasons}). Give other columns or times."
        )
    # Only mapped sensors can raise an alarm, so one with a declared limit stays mapped.
    left_out = {
        name: reason
        for name, reason in left_out.items()
        if reason.startswith(TOO_FEW) or not _has_critical_limit(settings, name)
    }
    mapped = [name for name in names if name not in left_out]
    sensors = (*mapped, *(name for name in names if left_out.get(name) == CONSTANT))
    if settings.running and settings.running.sensor not in sensors:
        name = settings.running.sensor
        raise InputError(f'"{name}" cannot tell when the machine runs ({left_out[name]}).')
    histories = [readings.select(sensors) for readings in histories]
    timing = learn_timing(histories, settings)
    rules = declared_rules(sensors, len(mapped), timing.interval, settings)
    rules = rules._replace(markers=markers_of(histories, sensors))
    times, values = select_scored_steps(
        [with_quiet_steps(readings, timing) for readings in histories], timing, rules
    )
    qualifier = (
        "with the machine running" if settings.running else "with half of the sensors present"
    )
    _check_step_count(len(times), qualifier)
    return Selection(sensors, left_out, timing, rules, times, values)


def _has_critical_limit(settings: TrainSettings, sensor: str) -> bool:
    declared = settings.sensors.get(sensor, SensorSettings())
    return declared.critical_below is not None or declared.critical_above is not None


def _concatenate_histories(histories: Sequence[Readings]) -> Readings:
    if len(histories) == 1:
        return histories[0]
    times = np.concatenate([readings.times for readings in histories])
    values = np.concatenate([readings.values for readings in histories])
    return replace(histories[0], times=times, values=values)


def _check_step_count(step_count: int, qualifier: str) -> None:
    if step_count < FEWEST_STEPS:
        raise InputError(
            f"too few steps to learn from: {step_count}{qualifier and f' {qualifier}'}. "
            f"Give at least {FEWEST_STEPS}, and better some weeks of healthy history."
        )


def _check_names(settings: TrainSettings, sensors: Sequence[str]) -> None:
    names_by_setting = {"drivers": settings.drivers, "sensors": tuple(settings.sensors)}
    names_by_setting["running"] = (settings.running.sensor,) if settings.running else ()
    for key, names in names_by_setting.items():
        for name in names:
            if name not in sensors:
                raise InputError(
                    f'train.{key}: there is no sensor "{name}". {suggest(name, sensors)}'
                )
