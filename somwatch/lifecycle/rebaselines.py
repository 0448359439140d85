"""After an overhaul or a new instrument: a new normal in place of the old, and taking that back."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b

from somwatch.detect import Detector, Model
from somwatch.errors import Conflict
from somwatch.evaluate.wording import format_value
from somwatch.history.reader import ALWAYS, HistoryReader
from somwatch.lifecycle.decisions import Decisions, Outcome, check_note, lead_in
from somwatch.lifecycle.event_filter import EventFilter
from somwatch.lifecycle.guard import EventArchive, LearnedSpan, change_model
from somwatch.lifecycle.versions import Rebaseline
from somwatch.readings import Readings
from somwatch.times import format_time
from somwatch.train.feedback import Incident, rebaseline

_REPLAYED_STEP_COUNT = 200


def give_rebaseline(
    decisions: Decisions,
    archive: EventArchive,
    machine: str,
    span: tuple[int, int | None],
    sensors: Sequence[str],
    note: str,
    now: int,
    *,
    force: bool,
) -> Outcome:
    """Learn from the steps that the daemon has scored in this span."""
    decisions.require_sharing()
    check_note(note)
    with change_model(decisions, archive, machine, force=force) as change:
        before = change.derive_model()
        readings = _scored(decisions, machine, before, span)
        model = rebaseline(before, readings, sensors)
        shifts, until = _compute_shifts(before, model), int(readings.times[-1])
        persisting = _find_persisting_sensors(decisions, archive, machine, model)
        reset_sensors = tuple(name for name in shifts if name not in persisting)
        key = blake2b(f"{now} {span} {sensors}".encode(), digest_size=8).hexdigest()
        given = Rebaseline(span[0], until, tuple(sensors), note, now, reset_sensors)
        change.ledger.rebaselines[key] = given
        change.apply(model, learned=LearnedSpan(span[0], until, shifts))
        change.versions.keep_readings(key, readings)
    return Outcome(model, _effect(shifts, before, given))


def undo_rebaseline(
    decisions: Decisions, archive: EventArchive, machine: str, *, force: bool
) -> Outcome:
    with change_model(decisions, archive, machine, force=force) as change:
        if not change.ledger.rebaselines:
            raise Conflict(f'"{machine}" has no rebaseline to undo.')
        _, undone = change.ledger.rebaselines.popitem()
        effect = f"The normal from before {format_time(undone.since)} is back."
        return Outcome(change.apply(change.derive_model()), effect)


def _compute_shifts(before: Model, after: Model) -> dict[str, float]:
    """Return the change of each sensor's normal in its own units, where it is nonzero."""
    shifts = (after.atlas.means - before.atlas.means).mean(axis=0).tolist()
    return {name: shift for name, shift in zip(before.mapped, shifts, strict=True) if shift}


def _find_persisting_sensors(
    decisions: Decisions, archive: EventArchive, machine: str, model: Model
) -> set[str]:
    """Return the sensors that are in alarm now, and still are at the latest step under `model`."""
    open_events = list(archive.events(EventFilter(machine, only_open=True)))
    if not open_events:
        return set()
    start = min(event.start for event in open_events) - lead_in(model)
    readings = _scored(decisions, machine, model, (start, None))
    readings = readings.rows(slice(-_REPLAYED_STEP_COUNT, None)).select(model.sensors)
    detector = Detector(model)
    detector.feed(readings.times, readings.values)
    replayed_sensors = {name for alarm in detector.open_alarms for name in alarm.sensors}
    return {name for event in open_events for name in event.sensors} & replayed_sensors


def _scored(
    decisions: Decisions, machine: str, model: Model, span: tuple[int, int | None]
) -> Readings:
    history = HistoryReader(decisions.config.serve.state_folder)
    readings = history.readings(machine, (span[0], span[1] or ALWAYS[1]), model.sensors)
    if not len(readings):
        return readings
    # The history lacks the constant sensors, and one of them may be what says that it runs.
    values = readings.values.copy()
    values[:, len(model.mapped) :] = model.rules.constants
    first, last = readings.times[[0, -1]].tolist()
    return Incident(replace(readings, values=values), first, last).abridged(model).readings


def _effect(shifts: dict[str, float], before: Model, given: Rebaseline) -> str:
    moved = [
        f"{name} by {'+' * (move > 0)}{format_value(move)} {before.units.get(name, '')}".rstrip()
        for name, move in shifts.items()
    ]
    span = f"from {format_time(given.since)} to {format_time(given.until)}"
    if not moved:
        return f"The readings {span} fit the old normal, so it stays."
    return (
        f"The readings {span} are the new normal, which moves {', '.join(moved)}. "
        "Whatever was wrong in them goes unnoticed, and the old level now counts as a deviation."
    )
