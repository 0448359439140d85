"""Whether a machine is being scored on fresh values, and if not, why.

It goes by the steps that were made, since readings can arrive steadily and serve nothing.
"""

from typing import Literal, NamedTuple

from somwatch.detect import Status
from somwatch.service.live.intake.reordering import longest_delay
from somwatch.service.live.machine import Machine
from somwatch.times import format_time

_STEPS_TO_ALARM = 3
_REJECTED = {
    "late": "they are older than steps already scored. Check the sender's clock",
    "duplicate": "they repeat earlier ones. Check that the sender's times move on",
    "stray_time": "their times are far from the present. Check the sender's clock",
    "no_known_sensor": "they name none of its sensors. Check the tags",
    "bad_value": "their values are not numbers",
}


class NotScored(NamedTuple):
    reason: Literal["silent", "rejected", "too_few_sensors", "stale"]
    message: str


SILENT = NotScored("silent", "No new readings are arriving.")


def status_of(machine: Machine, now: int) -> Status:
    if any(window.start <= now < window.end for window in machine.saved.maintenance):
        return Status.MAINTENANCE
    latest = machine.detector.latest
    return Status.NO_DATA if latest is None or _has_stalled(machine, now) else latest.status


def why_not_scored(machine: Machine, status: Status, now: int) -> NotScored | None:
    """None while the machine is scored on fresh values, or is known to be off or in maintenance."""
    intake, latest = machine.intake, machine.detector.latest
    if status is Status.MAINTENANCE:
        return None
    if latest is None or _has_stalled(machine, now):
        at, reason = intake.last_rejection or (0, "")
        if now - at <= intake.allowed_silence:
            why = _REJECTED.get(reason, f"{reason}. /api/v1/status has the cause")
            return NotScored("rejected", f"Its readings are rejected: {why}.")
        return SILENT
    if status is Status.NO_DATA:
        return NotScored("too_few_sensors", "Too few of its sensors have a value.")
    # Old readings are scored all the same, so that history can be replayed.
    allowed = max(longest_delay(machine.model), intake.wait) + intake.allowed_silence
    if machine.model.timed and now - latest.time > allowed:
        return NotScored(
            "stale",
            f"Its latest readings are from {format_time(latest.time)}, and say nothing of the "
            "present. Check the sender's clock, time zone and backlog.",
        )
    return None


def sensor_faults(machine: Machine) -> dict[str, str]:
    mapped = machine.model.mapped
    faults = {mapped[place]: "intermittent" for place in machine.intake.missed.intermittent()}
    faults |= {name: its.label for name, its in machine.detector.faults().items()}
    for sensor, reported in machine.intake.assumed_steady().items():
        if faults.get(sensor) == "quiet":  # a deadband hides the noise
            del faults[sensor]
        fault = faults.get(sensor)
        is_suspect = fault == "stuck" or (not fault and _is_overdue(machine, sensor, reported))
        # One that does report, and always the same value, remains stuck.
        if is_suspect and machine.saved.last_time - reported > machine.intake.allowed_silence:
            faults[sensor] = "silent"
    return faults


def _is_overdue(machine: Machine, sensor: str, reported: int) -> bool:
    """Whether a sensor that sends only changes should have sent something by now.

    It should if it has a heartbeat, or if it fell into alarm by keeping still as the others moved.
    """
    model, saved = machine.model, machine.saved
    if 0 < machine.intake.heartbeat * 3 // 2 < saved.last_time - reported:
        return True
    own_doing = reported + model.holds.alarm_after + _STEPS_TO_ALARM * model.interval
    return any(sensor in event.sensors and event.start > own_doing for event in saved.open_events)


def _has_stalled(machine: Machine, now: int) -> bool:
    saved, intake = machine.saved, machine.intake
    silence = now - (saved.stepped_at or saved.heard_at)  # format 1 kept only the latter
    return silence > intake.allowed_silence and silence > intake.allowed_silence + intake.wait
