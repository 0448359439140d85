"""An event is one alarm of one machine, from its start to its end."""

from hashlib import blake2b
from typing import Any, Literal, Self

import msgspec

from somwatch.detect import Alarm, Cause, Model, Severity
from somwatch.evaluate.wording import describe_causes
from somwatch.lifecycle.versions import Verdict
from somwatch.readings import Readings
from somwatch.times import SECOND, format_time
from somwatch.train.feedback import Incident
from somwatch.vibration import diagnose

Level = Literal["warning", "critical"]


class Acknowledgement(msgspec.Struct, frozen=True):
    """Somebody knows of an alarm as it then stood. With `until`, it is shelved."""

    at: int
    note: str
    severity: Level
    sensors: tuple[str, ...]
    until: int | None = None

    def covers(self, event: Event) -> bool:
        no_worse = self.severity in (event.severity, "critical")
        return no_worse and set(event.sensors) <= set(self.sensors)

    def describe(self) -> dict[str, str]:
        until = {} if self.until is None else {"until": format_time(self.until)}
        return {"time": format_time(self.at), "note": self.note, **until}


class Event(msgspec.Struct, frozen=True):
    id: str
    machine: str
    start: int
    end: int | None
    peak_score: float
    causes: tuple[Cause, ...]
    units: dict[str, str]
    summary: str
    model_id: str
    resembles: str | None = None
    """A known fault's name, or "new". None while no fault is known."""
    severity: Level = "critical"
    """The highest so far. Format 1 had no other."""
    sensors: tuple[str, ...] = ()
    """Those that are this alarm's own."""
    growing: bool = False
    time_in_alarm: int | None = None
    """Without stops, maintenance and long outages. Format 1 did not keep it."""
    acknowledged: Acknowledgement | None = None
    shelved: Acknowledgement | None = None
    late: bool = False
    """Found in a backlog, after later readings had been scored."""

    @classmethod
    def of(cls, machine: str, alarm: Alarm, model: Model, resembles: str | None) -> Self:
        # The id comes from the data alone, so that restarts and replicas agree on it.
        digest = blake2b(f"{alarm.start} {machine}".encode(), digest_size=8).hexdigest()
        return cls(
            id=digest,
            machine=machine,
            start=alarm.start,
            # The sender's clock may have been set back in between.
            end=None if alarm.end is None else max(alarm.end, alarm.start),
            peak_score=alarm.peak_score,
            causes=alarm.causes,
            units=model.units,
            summary=describe_causes(alarm.causes, model, with_course=alarm.end is None),
            model_id=model.id,
            resembles=resembles,
            severity="critical" if alarm.severity == Severity.CRITICAL else "warning",
            sensors=alarm.sensors,
            growing=alarm.growing and alarm.end is None,
        )

    @property
    def top_sensor(self) -> str:
        return self.causes[0].sensor if self.causes else ""

    @property
    def lasted(self) -> int:
        if self.time_in_alarm is None:
            return (self.end or self.start) - self.start
        return self.time_in_alarm

    @property
    def is_silenced(self) -> bool:
        return bool(self.acknowledged or self.shelved)

    def incident(self, readings: Readings | None, model: Model) -> Incident | None:
        """None if its recording has nothing from after its start."""
        if readings is None or not (readings.times >= self.start).any():
            return None
        return Incident(readings, self.start, self.end or int(readings.times.max())).abridged(model)

    def describe(self, verdict: Verdict | None) -> dict[str, Any]:
        """As the API and `somwatch events --json` give it."""
        return {
            "id": self.id,
            "machine": self.machine,
            "start": format_time(self.start),
            "end": None if self.end is None else format_time(self.end),
            "seconds_in_alarm": self.lasted / SECOND,
            "severity": self.severity,
            "growing": self.growing,
            "late": self.late,
            "top_sensor": self.top_sensor,
            "sensors": self.sensors or [cause.sensor for cause in self.causes[:1]],
            "summary": self.summary,
            "peak_score": self.peak_score,
            "causes": [describe_cause(cause, self.units) for cause in self.causes],
            "model_id": self.model_id,
            "resembles": self.resembles,
            "acknowledged": self.acknowledged and self.acknowledged.describe(),
            "shelved": self.shelved and self.shelved.describe(),
            "verdict": verdict and verdict.describe(),
        }


def describe_cause(cause: Cause, units: dict[str, str]) -> dict[str, Any]:
    return {
        **msgspec.structs.asdict(cause),
        "unit": units.get(cause.sensor, ""),
        "diagnosis": diagnose(cause.sensor, cause.actual, cause.expected),
    }
