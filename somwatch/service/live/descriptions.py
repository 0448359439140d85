"""The fleet's state as plain data, in the words of the API."""

from difflib import get_close_matches
from typing import Any

from somwatch.detect import Status
from somwatch.lifecycle.events import Event, describe_cause
from somwatch.lifecycle.versions import Ledger
from somwatch.service.live.fleet import Fleet
from somwatch.service.live.freshness import SILENT, sensor_faults, status_of, why_not_scored
from somwatch.service.live.machine import Machine
from somwatch.service.state.saved import Followed, Window
from somwatch.times import SECOND, format_time


def describe_event(fleet: Fleet, event: Event) -> dict[str, Any]:
    return event.describe(fleet.catalog.verdicts.get(event.id))


def describe_window(window: Window) -> dict[str, str]:
    return {"start": format_time(window.start), "end": format_time(window.end), "note": window.note}


def _time_or_none(time: int) -> str | None:
    return format_time(time) if time else None


def summarize(fleet: Fleet, name: str, now: int) -> dict[str, Any]:
    machine, saved = fleet.machines.get(name), fleet.saved(name)
    status = status_of(machine, now) if machine else Status.NO_DATA
    latest = machine.detector.latest if machine and status is Status.SCORED else None
    not_scored = machine and why_not_scored(machine, status, now)
    if not machine and not fleet.model_problem(name):
        not_scored = SILENT
    is_partial = not_scored and not_scored.reason == "too_few_sensors"
    faults = sensor_faults(machine) if machine and (latest or is_partial) else {}
    clocks = machine and machine.intake.clocks_differ(now)
    followed = sorted(
        (f for f in saved.followed if f.event.end is None), key=_urgency, reverse=True
    )
    event = followed[0].event if followed else None
    return {
        "machine": name,
        "status": status.label,
        "score": latest and latest.score,
        "quantization_error": latest and latest.quantization_error,
        "unit": latest and latest.unit,
        "alarm": event is not None,
        "alarm_start": event and format_time(event.start),
        "event_id": event and event.id,
        "top_sensor": event and event.top_sensor,
        "summary": event and event.summary,
        "severity": event and event.severity,
        "open_events": [_brief(each) for each in followed],
        "labels": fleet.catalog.labels(name),
        "faulty_sensors": faults,
        "clocks_differ": clocks and {"sensors": clocks.sensors, "seconds": clocks.behind / SECOND},
        "unfamiliar": machine.detector.unfamiliar() if machine and latest else [],
        "fitness": machine and machine.model.summary.fitness,
        "muted_sensors": list(saved.muted),
        "not_scored": not_scored and not_scored._asdict(),
        "last_time": _time_or_none(saved.last_time),
        "silent_seconds": (now - saved.heard_at) / SECOND if saved.heard_at else None,
        "source": saved.source or None,
        "model_id": machine and machine.model.id,
        "model_objections": fleet.objections.get(name, []),
        "problem": fleet.model_problem(name),
    }


def _urgency(followed: Followed) -> tuple[bool, bool, int]:
    event = followed.event
    return event.severity == "critical", not event.is_silenced, event.start


def _brief(followed: Followed) -> dict[str, Any]:
    event = followed.event
    return {
        "id": event.id,
        "start": format_time(event.start),
        "seconds_in_alarm": event.lasted / SECOND,
        "severity": event.severity,
        "top_sensor": event.top_sensor,
        "sensors": event.sensors or [event.top_sensor],
        "summary": event.summary,
        "resembles": event.resembles,
        "acknowledged": event.acknowledged and event.acknowledged.describe(),
        "shelved": event.shelved and event.shelved.describe(),
        "group": followed.group,
    }


def detail(fleet: Fleet, machine: Machine, now: int) -> dict[str, Any]:
    model, saved, arrivals = machine.model, machine.saved, machine.intake.arrivals
    faults, shifts = sensor_faults(machine), model.sensitivity
    muted, ledger = saved.muted, fleet.catalog.ledgers.get(machine.name) or Ledger()
    event = saved.followed[-1].event if saved.followed else None
    seen = dict(zip(model.sensors, arrivals.last_seen(), strict=True))
    delays = saved.waiting.delays if saved.waiting else {}
    missing = [sensor for sensor in model.sensors if not seen[sensor]]
    return {
        "timed": model.timed,
        "threshold": model.threshold,
        "interval_seconds": model.interval / SECOND,
        "no_data_after_seconds": machine.intake.allowed_silence / SECOND,
        "samples_scored": saved.scored,
        "alarms": saved.alarms,
        "latest_event": event and describe_event(fleet, event),
        "causes": [describe_cause(cause, model.units) for cause in machine.detector.causes()],
        "sensors": [
            {
                "name": sensor,
                "unit": model.units.get(sensor, ""),
                "health": faults.get(sensor, "ok") if saved.heard_at else None,
                "smallest_shift": shifts.get(sensor),
                "heard_at": _time_or_none(seen[sensor]),
                "muted_until": _time_or_none(muted.get(sensor, 0)),
                "delay_seconds": delays[sensor].longest / SECOND if sensor in delays else 0.0,
            }
            for sensor in model.sensors
        ],
        "doubts": model.summary.doubts,
        "rebaselines": [given.describe() for given in ledger.rebaselines.values()],
        "charted_sensors": model.mapped,
        "rejected": dict(machine.intake.rejected),
        "missing_sensors": missing,
        "unknown_sensors": [
            {"name": name, "readings": count, "resembles": _closest(name, missing)}
            for name, count in arrivals.unknown.most_common()
        ],
        "maintenance": [describe_window(w) for w in saved.maintenance if w.end > now],
    }


def _closest(name: str, sensors: list[str]) -> str | None:
    by_folded = {sensor.casefold(): sensor for sensor in sensors}
    return next((by_folded[m] for m in get_close_matches(name.casefold(), by_folded, n=1)), None)
