"""What a data set holds, and what training would make of it."""

from typing import Any

import msgspec
import numpy as np

from somwatch.errors import listed
from somwatch.readings import usual_interval
from somwatch.tables import Dataset, Timeline
from somwatch.tables.layout.naming import suggest_pattern
from somwatch.tables.log import Loss
from somwatch.times import SECOND, format_time
from somwatch.train import grade_sensors

_CELLS_TO_GRADE = 8_000_000
_STEPS_IN_A_GAP = 2.5


class SensorSurvey(msgspec.Struct):
    name: str
    unit: str | None
    readings: int
    mean: float
    min: float
    max: float
    used: bool
    """Whether training would put it in the map."""
    why_not: str | None


class MachineSurvey(msgspec.Struct):
    name: str
    rows: int
    start: str | None
    end: str | None
    interval_seconds: float | None
    gaps: int
    longest_gap_seconds: float | None
    longest_gap_start: str | None
    sensors: dict[str, str] = {}
    """The column or tag of each."""


class Survey(msgspec.Struct):
    source: str
    rows: int
    """Of a long table, the distinct times."""
    start: str | None
    end: str | None
    interval_seconds: float | None
    gaps: int
    sensors: list[SensorSurvey]
    machines: list[MachineSurvey]
    understood: dict[str, Any]
    notes: list[str]
    left_out: list[Loss]
    unmatched_tags: list[str]
    suggested_pattern: str | None


def survey(dataset: Dataset) -> Survey:
    histories = list(dataset.histories.values())
    machines, grades = zip(*(_machine(history, dataset.long) for history in histories), strict=True)
    timed = [machine for machine in machines if machine.start]
    parts = [part for history in histories for part in history.parts]
    origins = dataset.routing.origins
    for machine, history in zip(machines, histories, strict=True):
        machine.sensors = {s: origins.get((machine.name, s), s) for s in history.sensors}
    is_named = dataset.is_fleet or dataset.routing.tags or dataset.features
    found = None if is_named else suggest_pattern(list(histories[0].sensors))
    if found:
        dataset.log.note(
            f"The tags seem to belong to {len(found.machines):,} machines "
            f"({listed(found.machines)}). To read them so, pass {found.flags}."
        )
    return Survey(
        dataset.name,
        rows=sum(machine.rows for machine in machines),
        start=format_time(min(part.first for part in parts)) if timed else None,
        end=format_time(max(part.last for part in parts)) if timed else None,
        interval_seconds=max(machines, key=lambda machine: machine.rows).interval_seconds,
        gaps=sum(machine.gaps for machine in machines),
        sensors=_sensors(histories, grades),
        machines=list(machines),
        understood=dataset.understood,
        notes=dataset.log.notes,
        left_out=dataset.log.losses,
        unmatched_tags=list(dataset.routing.unmatched),
        suggested_pattern=found.pattern if found else None,
    )


def _machine(history: Timeline, long: bool) -> tuple[MachineSurvey, dict[str, str]]:
    readings = history.readings(min(_CELLS_TO_GRADE / len(history) / len(history.sensors), 1.0))
    rows = len(history) if long else history.written_rows()
    machine = MachineSurvey(history.machine, rows, None, None, None, 0, None, None)
    if history.timed:
        times = np.concatenate(list(history.times()))
        machine.start, machine.end = format_time(times[0]), format_time(times[-1])
        if len(times) > 1:
            interval, steps = usual_interval(readings), np.diff(times)
            machine.interval_seconds = interval / SECOND
            machine.gaps = int((steps > _STEPS_IN_A_GAP * interval).sum())
            if machine.gaps:
                machine.longest_gap_seconds = float(steps.max() / SECOND)
                machine.longest_gap_start = format_time(times[steps.argmax()])
    return machine, grade_sensors(readings)


def _sensors(histories: list[Timeline], grades: tuple[dict[str, str], ...]) -> list[SensorSurvey]:
    """Over all machines. A sensor counts as used if any machine's model would use it."""
    sensors: dict[str, SensorSurvey] = {}
    for history, reasons in zip(histories, grades, strict=True):
        for name, (count, total, low, high) in history.statistics().items():
            unit, why = history.units.get(name), reasons.get(name)
            sensor = sensors.setdefault(
                name, SensorSurvey(name, unit, 0, 0.0, low, high, False, why)
            )
            sensor.readings += count
            sensor.mean += total
            sensor.min, sensor.max = min(sensor.min, low), max(sensor.max, high)
            if why is None:
                sensor.used, sensor.why_not = True, None
    for sensor in sensors.values():
        sensor.mean = sensor.mean / sensor.readings if sensor.readings else np.nan
    return list(sensors.values())
