"""A backtest summed up. This is what `evaluate --json` prints, and what the report shows."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from somwatch.detect import Alarm, Cause, Health, Status
from somwatch.errors import counted
from somwatch.evaluate.coverage import Coverage, measure_coverage
from somwatch.evaluate.labels import (
    Detection,
    Fault,
    flag_faulty,
    measure_detection,
    merge_faults,
    ratio,
    steps_showing,
)
from somwatch.evaluate.runs import Backtest
from somwatch.evaluate.sensitivity import Sensitivity, measure_sensitivity
from somwatch.evaluate.wording import Moment, describe_causes
from somwatch.readings import Flags
from somwatch.times import MONTH, SECOND

_CAUSES_KEPT = 5


class VerdictSpan(NamedTuple):
    """An event of the daemon's that somebody has given a verdict on."""

    start: int
    end: int
    sensors: tuple[str, ...]
    verdict: str
    """Such as "normal", or "fault: bearing wear"."""


class Episode(msgspec.Struct, frozen=True):
    """An alarm, as people are shown it."""

    start: Moment
    end: Moment | None
    duration_seconds: float
    peak_score: float
    severity: str
    top_sensor: str
    summary: str
    causes: tuple[Cause, ...]
    false: bool | None
    """It overlaps no known fault. None without labels."""
    verdict: str | None

    @property
    def gravity(self) -> tuple[bool, float]:
        return self.severity == "critical", self.peak_score


class Evaluation(msgspec.Struct, frozen=True):
    """Where the data has no times, moments are step numbers and a second stands for a step."""

    machine: str
    model_id: str
    fitness: str
    timed: bool
    start: Moment | None
    end: Moment | None
    steps: int
    statuses: dict[str, int]
    coverage: Coverage
    faulty_sensors: dict[str, str]
    alarms: list[Episode]
    in_alarm_ratio: float | None
    """Of the scored steps."""
    false_alarms: int
    """Without labels the data counts as healthy, so every alarm is false."""
    healthy_seconds: float
    """The scored time outside known faults."""
    false_alarms_per_month: float | None
    budget_per_month: float
    detection: Detection | None
    sensitivity: Sensitivity | None
    notes: list[str]

    @property
    def open_alarm(self) -> Episode | None:
        """The worst of those that are open at the end."""
        still_open = (alarm for alarm in self.alarms if alarm.end is None)
        return max(still_open, key=lambda alarm: alarm.gravity, default=None)

    @property
    def concern(self) -> tuple[tuple[bool, float], bool, float, int]:
        """Sorts machines from best to worst."""
        unseen = self.in_alarm_ratio is None
        gravity = self.open_alarm.gravity if self.open_alarm else (False, 0.0)
        return gravity, unseen, self.in_alarm_ratio or 0, len(self.faulty_sensors)


def evaluate(
    run: Backtest,
    faults: Sequence[Fault] | None = None,
    *,
    machine: str = "",
    sensitivity: bool = False,
    judged: Sequence[VerdictSpan] = (),
) -> Evaluation:
    """`faults` are all that the data holds, or None if nobody knows."""
    model, steps, scored = run.model, run.steps, run.scored
    first, last = run.readings.times[[0, -1]].tolist() if len(run.readings) else (0, -1)
    known = merge_faults(f for f in faults or () if f.start <= last and f.end >= first)
    faulty = flag_faulty(steps.times, known)
    shown = faulty.copy()
    for fault in known:
        shown[steps_showing(run, fault)] = True
    alarms = [
        _episode(run, alarm, None if faults is None else shown, judged) for alarm in run.alarms
    ]
    false_alarms = sum(alarm.false is not False for alarm in alarms)
    healthy = int((scored & ~faulty).sum()) * model.interval
    table = measure_sensitivity(run) if sensitivity else None

    notes = _notes(run)
    if outside := sum(f.start > last or f.end < first for f in faults or ()):
        notes.append(f"Left out: {counted(outside, 'labelled fault')} outside the data's span.")
    if sensitivity and table is None:
        notes.append("The data has no quiet stretch in which to measure sensitivity.")
    return Evaluation(
        machine=machine,
        model_id=model.id,
        fitness=model.summary.fitness,
        timed=model.timed,
        start=run.moment(steps.times[0]) if len(steps) else None,
        end=run.moment(steps.times[-1]) if len(steps) else None,
        steps=len(steps),
        statuses={status.label: int((steps.status == status).sum()) for status in Status},
        coverage=measure_coverage(run),
        faulty_sensors={name: is_.label for name, is_ in run.health.items() if is_ != Health.OK},
        alarms=alarms,
        in_alarm_ratio=ratio(int((steps.alarm & scored).sum()), steps.scored),
        false_alarms=false_alarms,
        healthy_seconds=healthy / SECOND,
        false_alarms_per_month=ratio(false_alarms * MONTH, healthy) if model.timed else None,
        budget_per_month=model.settings.false_alarms_per_month,
        detection=None if faults is None else measure_detection(run, known),
        sensitivity=table,
        notes=notes,
    )


def _episode(
    run: Backtest, alarm: Alarm, faulty: Flags | None, judged: Sequence[VerdictSpan]
) -> Episode:
    model, end = run.model, run.end_of(alarm)
    during = slice(*run.steps.times.searchsorted([alarm.start, end]))
    overlapping = (event for event in judged if event.start < end and alarm.start < event.end)
    # By its sensors too, since a verdict on one of two open alarms says nothing of the other.
    verdicts = [e.verdict for e in overlapping if run.dated and alarm.top_sensor in e.sensors]
    return Episode(
        start=run.moment(alarm.start),
        end=None if alarm.end is None else run.moment(alarm.end),
        duration_seconds=(end - alarm.start) / SECOND,
        peak_score=alarm.peak_score,
        severity=alarm.severity.label,
        top_sensor=alarm.top_sensor,
        summary=describe_causes(alarm.causes, model),
        causes=alarm.causes[:_CAUSES_KEPT],
        false=None if faulty is None else not faulty[during].any(),
        verdict=max(verdicts, key=lambda verdict: verdict != "normal", default=None),
    )


def _notes(run: Backtest) -> list[str]:
    times, trained, notes = run.steps.times, run.model.summary, []
    if not run.steps.scored:
        notes.append("No step could be scored, so this says nothing about the machine's health.")
    seen = int(((times >= trained.start) & (times <= trained.end)).sum())
    if seen and run.dated:
        notes.append(
            f"The training period covers {counted(seen, 'step')} of this data. A model is quieter "
            "on what it has seen: use --from to test it on later data."
        )
    if dropped := len(run.steps.dropped):
        notes.append(f"Dropped for a repeated, late or stray time: {counted(dropped, 'row')}.")
    return notes
