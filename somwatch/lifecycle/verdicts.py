"""Saying what an alarm was, and taking that back."""

import msgspec

from somwatch.detect import Cause, Model
from somwatch.errors import Conflict, InputError, NeedsForce
from somwatch.evaluate.wording import format_value
from somwatch.lifecycle.decisions import Decisions, Outcome, check_note, lead_in
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.guard import EventArchive, change_model
from somwatch.lifecycle.versions import Kind, Ledger, Verdict, Versions, fault_names
from somwatch.train.feedback import Incident, accept, is_quiet
from somwatch.train.feedback.library import NEW, signature_of

_LONGEST_NAME = 80


class VerdictRequest(msgspec.Struct, forbid_unknown_fields=True):
    """A verdict as it is asked for."""

    verdict: Kind
    name: str | None = None
    note: str | None = None
    force: bool = False


def give_verdict(
    decisions: Decisions, archive: EventArchive, event: Event, asked: VerdictRequest, now: int
) -> Outcome:
    """Record a verdict, in place of any earlier one."""
    decisions.require_sharing()
    kind, note = asked.verdict, asked.note or ""
    name = _checked_name(kind, asked.name or "", note)
    with change_model(decisions, archive, event.machine, force=asked.force) as change:
        own, versions, ledger = change.own_model, change.versions, change.ledger
        others = {key: given for key, given in decisions.cached_verdicts.items() if key != event.id}
        name = next((n for n in fault_names(others) if n.casefold() == name.casefold()), name)
        span = event.start - lead_in(own), event.start, event.end
        given = Verdict(kind, name, note, now, *span, sensors=event.sensors)
        earlier = ledger.verdicts.pop(event.id, None)
        model = change.derive_model()
        incident = event.incident(archive.watched(event), model)
        if earlier and not incident:
            incident = versions.incident(event.id, earlier)
        if kind == "normal":
            model = _accept_event(model, event, incident)
        elif kind == "fault":
            base = versions.base(own, ledger)
            if incident and is_quiet(model, incident) and not is_quiet(base, incident):
                raise Conflict(_already_accepted(versions, base, ledger, incident))
            given = msgspec.structs.replace(given, signature=signature_of(event.causes, model))
        ledger.verdicts[event.id] = given
        try:
            change.apply(model, accepted_event=event if kind == "normal" else None)
        except NeedsForce as error:
            raise NeedsForce(f"{error} {_effect(event, kind, name)}") from None
        if incident:
            versions.keep_readings(event.id, incident.readings)
    return Outcome(model, _effect(event, kind, name))


def undo_verdict(
    decisions: Decisions, archive: EventArchive, machine: str, event_id: str, *, force: bool
) -> Outcome:
    with change_model(decisions, archive, machine, force=force) as change:
        if change.ledger.verdicts.pop(event_id, None) is None:
            raise Conflict(f"Event {event_id} has no verdict to undo.")
        return Outcome(change.apply(change.derive_model()))


def _effect(event: Event, kind: Kind, name: str) -> str:
    if kind == "fault":
        recognized = f', and later alarms say if they resemble "{name}"' if name else ""
        return f"This stretch stays out of retraining{recognized}."
    if kind == "sensor":
        return (
            "This stretch stays out of retraining, and the sensor is still scored. "
            "Mute it until it is mended, or rebaseline it if it is new."
        )
    own = [cause for cause in event.causes if cause.sensor in (event.sensors or [event.top_sensor])]
    shifts = ", ".join(_shift(cause, event.units.get(cause.sensor, "")) for cause in own[:3])
    more = f" and {len(own) - 3} more together" if len(own) > 3 else ""
    return (
        f"Once it is normal, {event.machine} no longer alarms on {shifts}{more}, at any load. "
        "A much larger deviation, or one in another sensor, still does."
    )


def _shift(cause: Cause, unit: str) -> str:
    gap = max(cause.mean_shift, cause.actual - cause.expected, key=abs)
    size = f"{format_value(abs(gap))} {unit}".rstrip()
    side = "from" if cause.swing > 2 * abs(cause.mean_shift) else "above" if gap > 0 else "below"
    return f"{cause.sensor} about {size} {side} expected"


def _checked_name(kind: Kind, name: str, note: str) -> str:
    name = " ".join(name.split())
    if len(name) > _LONGEST_NAME or not name.isprintable():
        raise InputError(f"A fault's name has up to {_LONGEST_NAME} printable characters.")
    check_note(note)
    if kind == "fault" and name.casefold() == NEW:
        raise InputError(f'"{NEW}" is the word for an unknown fault. Give another name.')
    return name


def _accept_event(model: Model, event: Event, incident: Incident | None) -> Model:
    if incident is None:
        raise Conflict("The readings of this event are no longer kept, so it cannot be learned.")
    if (wider := accept(model, incident, event.sensors)) is None:
        raise Conflict(
            "The readings of this event are too erratic to learn as one pattern. "
            "If the machine has changed for good, retrain it on history that includes them."
        )
    return wider


def _already_accepted(versions: Versions, base: Model, ledger: Ledger, fault: Incident) -> str:
    alike = [
        event
        for event, incident in versions.incidents(ledger, "normal").items()
        if is_quiet(accept(base, incident, ledger.verdicts[event].sensors) or base, fault)
    ]
    if ledger.rebaselines and not alike:
        return (
            "A rebaseline has made this pattern normal. First undo it: somwatch rebaseline --undo"
        )
    return (
        "This pattern is accepted as normal, and would not alarm again. "
        f"First undo the verdict on {', '.join(alike or ledger.events('normal'))}."
    )
