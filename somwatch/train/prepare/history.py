"""Applies the detector's alignment and running condition to training readings."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from somwatch.detect import Status
from somwatch.detect.alignment import NEVER, AlignmentState, Timing, align
from somwatch.detect.status import Rules, StatusState, compute_status, remove_markers
from somwatch.errors import InputError
from somwatch.readings import Floats, Ints, Readings
from somwatch.settings.training import SensorSettings, TrainSettings
from somwatch.times import parse_duration

_SETTLE_STEPS = 5


def declared_rules(
    sensors: Sequence[str], mapped: int, interval: int, settings: TrainSettings
) -> Rules:
    """Build `Rules` from the valid ranges and the running condition in `settings`."""
    declared = [settings.sensors.get(name, SensorSettings()) for name in sensors]
    rules = Rules(
        mapped=mapped,
        running_sensor=-1,
        on_above=0.0,
        off_below=0.0,
        settle=0,
        lowest=np.array(
            [
                -np.inf if sensor_settings.min is None else sensor_settings.min
                for sensor_settings in declared
            ],
            float,
        ),
        highest=np.array(
            [
                np.inf if sensor_settings.max is None else sensor_settings.max
                for sensor_settings in declared
            ],
            float,
        ),
        markers=np.empty((0, len(sensors))),
        constants=np.zeros(len(sensors) - mapped),
    )
    if (running := settings.running) is None:
        return rules
    off_below = running.above - abs(running.above) / 10
    if running.off_below is not None:
        off_below = running.off_below
    if off_below > running.above:
        raise InputError("train.running: off_below must not be more than above.")
    settle = _SETTLE_STEPS * interval if running.settle is None else parse_duration(running.settle)
    return rules._replace(
        running_sensor=sensors.index(running.sensor),
        on_above=float(running.above),
        off_below=float(off_below),
        settle=settle,
    )


def markers_of(histories: Sequence[Readings], sensors: Sequence[str]) -> Floats:
    """Return the missing-value markers: (marker_count, sensor_count), padded with NaN."""
    markers_by_sensor = [
        sorted({marker for readings in histories for marker in readings.markers.get(name, ())})
        for name in sensors
    ]
    return np.array(list(zip_longest(*markers_by_sensor, fillvalue=np.nan))).reshape(
        -1, len(sensors)
    )


def select_scored_steps(
    histories: Sequence[Readings], timing: Timing, rules: Rules
) -> tuple[Ints, Floats]:
    """Return the times and values of the `SCORED` steps, concatenated over `histories`."""
    parts = []
    for readings in histories:
        rows = (
            np.asarray(readings.times, np.int64),
            remove_markers(rules, np.asarray(readings.values, float)),
        )
        times, values, _ = align(timing, AlignmentState.create(timing), *rows, NEVER, True)
        if len(times):
            is_scored = (
                compute_status(rules, StatusState.create(rules), times, values) == Status.SCORED
            )
            if not is_scored.all():
                times, values = times[is_scored], values[is_scored]
        parts.append((times, values))
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([times for times, _ in parts]), np.vstack([values for _, values in parts])
