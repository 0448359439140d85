"""Known faults, and how well a backtest found them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from somwatch.errors import InputError
from somwatch.evaluate.runs import Backtest
from somwatch.evaluate.wording import Moment
from somwatch.readings import Flags, Ints, Readings, find_runs
from somwatch.times import SECOND


class Fault(NamedTuple):
    start: int
    end: int
    """The last time that is in the fault."""


class Finding(msgspec.Struct, frozen=True):
    """What became of one known fault. It is given by its first and last step, if it has any."""

    start: Moment
    end: Moment
    delay_seconds: float | None
    """Until the first step in alarm. None if the fault was missed."""
    already_in_alarm: bool
    """The alarm was open before the fault, so it is an early warning or a lucky one."""


class Detection(msgspec.Struct, frozen=True):
    """The rates count steps, and a step that was not scored counts as not in alarm."""

    faults: list[Finding]
    detected: int
    mean_delay_seconds: float | None
    true_positives: int
    false_positives: int
    false_negatives: int
    detection_rate: float | None
    false_alarm_rate: float | None
    precision: float | None
    f1: float | None


def faults_in_column(readings: Readings, column: str) -> list[Fault]:
    """Read labels that are 0 where the machine is healthy and above 0 in a fault."""
    times, labels = readings.times, readings.values[:, readings.sensors.index(column)]
    if (labels < 0).any():
        odd = labels[labels < 0][0]
        raise InputError(
            f'Column "{column}" holds {odd:g}, but a label is 0 for healthy or above 0 for a '
            f"fault. Pass --missing {odd:g} if it marks the rows outside faults."
        )
    # Where health is spelled out, a blank repeats the label above it. Elsewhere it means health.
    if (labels == 0).any():
        given = np.where(np.isnan(labels), 0, np.arange(len(labels)))
        labels = labels[np.maximum.accumulate(given)]
    return [Fault(int(times[first]), int(times[end - 1])) for first, end in find_runs(labels > 0)]


def merge_faults(faults: Iterable[Fault]) -> list[Fault]:
    """In order of time, with those that overlap made one."""
    merged: list[Fault] = []
    for fault in sorted(faults):
        if merged and fault.start <= merged[-1].end:
            merged[-1] = Fault(merged[-1].start, max(merged[-1].end, fault.end))
        else:
            merged.append(fault)
    return merged


def flag_faulty(times: Ints, faults: Sequence[Fault]) -> Flags:
    faulty = np.zeros(len(times), np.bool_)
    for fault in faults:
        faulty[_within(times, fault)] = True
    return faulty


def measure_detection(run: Backtest, faults: Sequence[Fault]) -> Detection:
    faulty, alarm = flag_faulty(run.steps.times, faults), run.steps.alarm & run.scored
    findings = [_find(run, alarm, fault) for fault in faults]
    delays = [found.delay_seconds for found in findings if found.delay_seconds is not None]
    hits, false, missed = (int(n.sum()) for n in (alarm & faulty, alarm & ~faulty, ~alarm & faulty))
    return Detection(
        faults=findings,
        detected=len(delays),
        mean_delay_seconds=ratio(sum(delays), len(delays)),
        true_positives=hits,
        false_positives=false,
        false_negatives=missed,
        detection_rate=ratio(hits, hits + missed),
        false_alarm_rate=ratio(false, int((~faulty).sum())),
        precision=ratio(hits, hits + false),
        f1=f1_score(hits, false + missed),
    )


def f1_score(hits: int, mistakes: int) -> float | None:
    return ratio(2 * hits, 2 * hits + mistakes)


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def steps_showing(run: Backtest, fault: Fault) -> slice:
    """The steps in a fault or, if it falls between two, those within an interval of it."""
    inside, reach = _within(run.steps.times, fault), run.model.interval
    if inside.stop > inside.start:
        return inside
    return _within(run.steps.times, Fault(fault.start - reach, fault.end + reach))


def _find(run: Backtest, alarm: Flags, fault: Fault) -> Finding:
    times, showing = run.steps.times, steps_showing(run, fault)
    inside = times[_within(times, fault)]
    first, last = inside[[0, -1]] if len(inside) else fault
    alarmed = times[showing][alarm[showing]]
    before = times.searchsorted(fault.start) - 1
    was_open = before >= 0 and run.steps.alarm[before]
    return Finding(
        run.moment(first),
        run.moment(last),
        max(int(alarmed[0] - first), 0) / SECOND if len(alarmed) else None,
        bool(len(alarmed) and was_open and run.steps.alarm[showing.start]),
    )


def _within(times: Ints, fault: Fault) -> slice:
    return slice(times.searchsorted(fault.start), times.searchsorted(fault.end, side="right"))
