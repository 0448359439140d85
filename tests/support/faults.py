"""Histories with faults in known places, and the events that they should give."""

import numpy as np

from somwatch.times import format_time
from tests.support.plant import changed, healthy, score


def faulty(rows, *faults, seed=1, sensor="s3", **options):
    """Healthy rows, with the sensor far too high in each `(start, end)`."""
    readings = healthy(rows, seed, **options)
    for start, end in faults:
        readings = changed(readings, sensor, slice(start, end), by=25)
    return readings


def alarms_offline(model, readings):
    """The start and end of each alarm that a detector of its own gives, oldest first."""
    steps = score(model, readings)
    ended = [(format_time(alarm.start), format_time(alarm.end)) for alarm in steps.ended]
    last_rise = np.flatnonzero(np.diff(steps.alarm, prepend=False))[-1:]
    return ended + [(format_time(steps.times[row]), None) for row in last_rise if steps.alarm[-1]]


def alarms_live(daemon, machine):
    return [(e["start"], e["end"]) for e in reversed(daemon.events()) if e["machine"] == machine]
