"""Recorded alarms, and their replay through a model."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from somwatch.detect import Detector, Model, Status, Steps
from somwatch.readings import Flags, Floats, Ints, Readings

_LEAD_STEPS = 4
_WINDOW_COUNT, _WINDOW_STEPS = 16, 200


class Incident(NamedTuple):
    """An alarm, and the raw readings around it."""

    readings: Readings
    start: int
    end: int

    def abridged(self, model: Model) -> Incident:
        """Keep the readings in `_WINDOW_COUNT` evenly spaced windows from `start` to `end`."""
        times = self.readings.times
        window_duration = max(_WINDOW_STEPS * model.interval, 3 * model.holds.alarm_after)
        midpoints = np.linspace(
            self.start, min(self.end, int(times.max())), _WINDOW_COUNT, dtype=np.int64
        )
        starts = midpoints - window_duration // 2
        window_starts = starts[(starts.searchsorted(times, "right") - 1).clip(0)]
        return self._replace(readings=self.readings.rows(times - window_starts < window_duration))

    def covers(self, model: Model, times: Ints) -> Flags:
        lead_time = model.holds.alarm_after + _LEAD_STEPS * model.interval
        return (times >= self.start - lead_time) & (times <= self.end)


class Replay(NamedTuple):
    """An incident's scored steps, from just before its alarm."""

    model: Model
    times: Ints
    score: Floats
    is_alarming: Flags
    """Above 1 during an alarm. A high score that is only a notice does not count."""
    expected: Floats
    residuals: Floats
    """Actual less expected."""
    sensors: set[str]
    """The sensors of the replayed alarms that overlap the incident."""

    @classmethod
    def of(cls, model: Model, incident: Incident, muted: tuple[str, ...] = ()) -> Replay:
        readings, detector = incident.readings.select(model.sensors), Detector(model)
        start, end = int(readings.times.min()), int(readings.times.max())
        detector.muted = [(name, start, end + 1) for name in muted]
        steps = Steps.join([detector.feed(readings.times, readings.values), detector.flush()])
        is_selected = incident.covers(model, steps.times) & (steps.status == Status.SCORED)
        sensors = {
            sensor
            for alarm in (*steps.ended, *detector.open_alarms)
            if alarm.start <= incident.end and (alarm.end or incident.end) >= incident.start
            for sensor in alarm.sensors
        }
        return cls(
            model,
            steps.times[is_selected],
            steps.score[is_selected],
            (steps.alarm & (steps.score > 1))[is_selected],
            steps.expected[is_selected],
            (steps.actual - steps.expected)[is_selected],
            sensors,
        )


def is_quiet(model: Model, incident: Incident) -> bool:
    return not Replay.of(model, incident).is_alarming.any()


def silences(new: Model, old: Model, fault: Incident, sensors: Collection[str] = ()) -> bool:
    """Whether `fault` alarms on `old`, and on `new` does not or scores above 1 under half as long.

    If the fault's `sensors` are given, concurrent alarms in other sensors are muted.
    """
    before = Replay.of(old, fault)
    if muted := tuple(before.sensors - set(sensors)) if sensors else ():
        before = Replay.of(old, fault, muted)
    after = Replay.of(new, fault, muted)
    return bool(
        after.is_alarming.sum() * new.interval < before.is_alarming.sum() * old.interval / 2
    )
