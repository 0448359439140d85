"""Scoring steps again, once a backlog has brought the sensors that they lacked.

The other sensors' values come from the history, and the result goes back into it. So nothing is
kept between the parts of such a backlog, which may come in any order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from somwatch.detect import Alarm, Detector, Model, Status, Steps
from somwatch.detect.alignment import NEVER
from somwatch.history.chunks import Rows, pick
from somwatch.readings import Flags, Floats
from somwatch.service.live.arrivals import Arrived
from somwatch.service.state.saved import Saved

Recall = Callable[[Model, tuple[int, int]], Rows]
"""The machine's stored steps in a span of time, with a column for each mapped sensor."""

_STEPS_TO_WARM_UP = 60


class Rescored(NamedTuple):
    used: Flags
    """Which of the backlog's rows brought something new."""
    alarms: list[Alarm]
    steps: Steps
    rows: Arrived


def note_lacking(saved: Saved, model: Model, steps: Steps) -> None:
    lacking = np.isnan(steps.actual)
    for column in np.flatnonzero(lacking.any(axis=0)).tolist():
        sensor, time = model.sensors[column], steps.times[lacking[:, column]].item(-1)
        saved.lacked_at[sensor] = max(time, saved.lacked_at.get(sensor, time))


def may_be_lacking(saved: Saved, model: Model, rows: Arrived) -> Flags:
    """A quick test, which keeps readings that are merely sent again away from the history."""
    until = np.array([saved.lacked_at.get(sensor, NEVER) for sensor in model.sensors])
    in_time = rows.times[:, np.newaxis] <= until + model.interval // 2
    return np.asarray((in_time & np.isfinite(rows.values)).any(axis=1))


def rescore(backlog: Arrived, recall: Recall, detector: Detector) -> Rescored | None:
    """With a detector that has seen nothing yet. None if the backlog adds nothing."""
    model, times, half = detector.model, backlog.times, detector.model.interval // 2
    warm_up = _STEPS_TO_WARM_UP * model.interval
    past = recall(model, (times.item(0) - warm_up, times.item(-1) + half))
    # Without the stop before them, these would pass for running.
    past = pick(past, np.logical_or.accumulate(past.status != Status.SETTLING))
    if not len(past.times):
        return None
    nearest = np.searchsorted((past.times[1:] + past.times[:-1]) // 2, times)
    given = np.isfinite(backlog.values) & (abs(past.times[nearest] - times) <= half)[:, np.newaxis]
    new = given[:, : len(model.mapped)] & np.isnan(past.actual[nearest])
    if not (used := np.asarray(new.any(axis=1))).any():
        return None

    values = _stored_values(past, model, np.asarray(given.any(axis=0)))
    rows, columns = np.nonzero(given & np.isnan(values[nearest]))
    values[nearest[rows], columns] = backlog.values[rows, columns]
    first = nearest[used].item(0)
    detector.feed(past.times[:first], values[:first])
    detector.flush()
    past, merged = pick(past, slice(first, None)), Arrived(past.times, values, False)
    steps = Steps.join([detector.feed(past.times, values[first:]), detector.flush()])
    steps.severity = np.maximum(steps.severity, past.severity[past.times.searchsorted(steps.times)])
    steps.scored = max(steps.scored - int((past.status == Status.SCORED).sum()), 0)

    # A fault in the other sensors has had its alarm, unless they were too few to be scored.
    fresh = new.any(axis=0) | (past.status == Status.NO_DATA).any()
    sensors = {sensor for sensor, is_fresh in zip(model.mapped, fresh, strict=True) if is_fresh}
    alarms = [a for a in steps.ended + detector.open_alarms if sensors & {a.top_sensor, *a.sensors}]
    return Rescored(used, alarms, steps, merged.only(slice(first, None)))


def _stored_values(past: Rows, model: Model, in_backlog: Flags) -> Floats:
    """The history lacks sensors that are constant while running, such as an on/off switch."""
    rules = model.rules
    values = np.hstack([past.actual, np.tile(rules.constants, (len(past.times), 1))])
    if (switch := rules.running_sensor) >= rules.mapped:
        values[past.status == Status.OFF, switch] = rules.off_below
        if in_backlog[switch]:
            values[past.status == Status.NO_DATA, switch] = np.nan
    return values
