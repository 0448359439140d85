"""The one check that every change of a machine's model passes: it must not silence a fault.

Verdicts, rebaselines, promotions and the undo of each edit the ledger inside `change_model`.
A candidate in `compare` and a replaced model file get `find_objections` without an edit.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, Protocol

from somwatch.detect import Model
from somwatch.errors import Conflict, InputError, NeedsForce
from somwatch.evaluate.comparison import losses
from somwatch.lifecycle.decisions import Decisions
from somwatch.lifecycle.event_filter import EventFilter
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.versions import Ledger, Verdict, Versions, library_of
from somwatch.readings import Readings
from somwatch.times import format_time
from somwatch.train.feedback import Incident, is_quiet, silences
from somwatch.train.feedback.library import NEW

_MAX_RECENT_EVENTS = 20


class EventArchive(Protocol):
    """Read access to a daemon's events."""

    def events(self, event_filter: EventFilter, /) -> Iterator[Event]:
        """Yield the matching events, newest first."""

    def event(self, event_id: str, /) -> Event | None: ...

    def watched(self, event: Event, /) -> Readings | None:
        """Return the event's recording, or None if it is no longer stored."""


class LearnedSpan(NamedTuple):
    """The readings of `sensors` from `start` to `end`, which a change adopts as normal."""

    start: int
    end: int
    sensors: Collection[str]

    def overlaps(self, start: int, end: int | None, sensors: Collection[str]) -> bool:
        """`end` is None for an open event. Empty `sensors` means that they are unknown."""
        shared_sensors = set(self.sensors).intersection(sensors or self.sensors)
        return bool(shared_sensors) and start <= self.end and (end is None or end >= self.start)


@dataclass(frozen=True)
class Guard:
    """Compares a proposed model with `running` on one machine's recorded alarms."""

    versions: Versions
    ledger: Ledger
    archive: EventArchive
    running: Model
    get_fleet_verdicts: Callable[[], Mapping[str, Verdict]]
    """Returns the verdicts of all machines, for recognizing named faults."""

    def find_objections(
        self, proposed: Model, *, learned: LearnedSpan | None = None, is_retrained: bool = False
    ) -> list[str]:
        """Return one sentence for each reason not to run `proposed`.

        Confirmed faults and alarms with signs of a fault are always protected. A retrained model
        learned from data that the user did not review, so it must keep every other alarm too.
        """
        if is_retrained and (mismatch := _find_mismatch(proposed, self.running)):
            return [mismatch]
        objections = [
            f"It would silence {self.ledger.name_fault(event_id)}."
            for event_id in self.find_silenced_faults(proposed, learned)
        ]
        for event in self._list_unresolved_events(learned):
            # A `sensor` verdict explains the signs: replacing the probe is the expected remedy.
            has_verdict = event.id in self.ledger.verdicts
            signs = [] if is_retrained or has_verdict else self.find_fault_signs(event)
            if (signs or is_retrained) and self._silences_event(proposed, event, learned):
                objections.append(
                    f"It would silence the alarm in {event.top_sensor} of "
                    f"{format_time(event.start)} (event {event.id}), which "
                    f"{' and '.join(signs) or 'nobody called normal'}."
                )
        return objections + (self._find_regressions(proposed) if is_retrained else [])

    def find_silenced_faults(
        self, proposed: Model, learned: LearnedSpan | None = None
    ) -> list[str]:
        """Return the event ids of the confirmed faults that `proposed` silences or learns from."""
        event_ids = []
        for event_id in self.ledger.events("fault"):
            verdict = self.ledger.verdicts[event_id]
            end = (self.archive.event(event_id) or verdict).end
            is_learned = learned and learned.overlaps(verdict.start, end, verdict.sensors)
            incident = self.versions.incident(event_id, verdict)
            if is_learned or self._silences_incident(proposed, incident, verdict.sensors):
                event_ids.append(event_id)
        return event_ids

    def find_fault_signs(self, event: Event) -> list[str]:
        """Return a predicate, such as "is critical", for each sign that `event` is a fault."""
        # Not `event.resembles`: the fault may have been named after the event ended.
        verdicts = {key: v for key, v in self.get_fleet_verdicts().items() if key != event.id}
        fault_name = library_of(verdicts, self.running).recognize(event.causes, self.running)
        signs = {
            "is critical": event.severity == "critical",
            "is still growing": event.growing,
            f'resembles the fault "{fault_name}"': fault_name not in (None, NEW),
        }
        return [sign for sign, applies in signs.items() if applies]

    def _list_unresolved_events(self, learned: LearnedSpan | None) -> list[Event]:
        """Open, recent and learned events whose verdict is neither `normal` nor `fault`."""
        machine = self.versions.machine
        resolved_ids = {*self.ledger.events("normal"), *self.ledger.events("fault")}

        def query_events(event_filter: EventFilter) -> Iterator[Event]:
            return (e for e in self.archive.events(event_filter) if e.id not in resolved_ids)

        events = chain(
            query_events(EventFilter(machine, only_open=True)),
            islice(query_events(EventFilter(machine)), _MAX_RECENT_EVENTS),
            query_events(EventFilter(machine, start=learned.start, end=learned.end + 1))
            if learned
            else (),
        )
        return list({event.id: event for event in events}.values())

    def _silences_event(self, proposed: Model, event: Event, learned: LearnedSpan | None) -> bool:
        if learned and learned.overlaps(event.start, event.end, event.sensors):
            return True
        incident = event.incident(self.archive.watched(event), self.running)
        return self._silences_incident(proposed, incident, event.sensors)

    def _silences_incident(
        self, proposed: Model, incident: Incident | None, sensors: Collection[str]
    ) -> bool:
        if incident is None or proposed.id == self.running.id:
            return False
        return silences(proposed, self.running, incident, sensors)

    def _find_regressions(self, candidate: Model) -> list[str]:
        regressions = [
            f"It would alarm again on event {event_id}, which was accepted as normal."
            for event_id, incident in self.versions.incidents(self.ledger, "normal").items()
            if not is_quiet(candidate, incident) and is_quiet(self.running, incident)
        ]
        if candidate.summary.fitness == "reject" != self.running.summary.fitness:
            regressions.append(f"Its fitness is reject. {' '.join(candidate.summary.doubts[:1])}")
        return regressions + losses(self.running, candidate)


@dataclass(frozen=True)
class ModelChange(Guard):
    """An edit of `ledger` in progress. `running` is the model from before the edit."""

    own_model: Model
    force: bool

    def derive_model(self) -> Model:
        """Return the model that follows from `ledger` as edited so far. Writes no file."""
        return self.versions.derive_model(self.own_model, self.ledger)

    def apply(
        self,
        proposed: Model,
        *,
        learned: LearnedSpan | None = None,
        is_retrained: bool = False,
        accepted_event: Event | None = None,
    ) -> Model:
        """Make `proposed` the running model, or raise `Conflict`, which discards the edit.

        `accepted_event` is the event that the edit calls normal.
        """
        objections = []
        if accepted_event:
            # Two verdicts that contradict each other cannot both hold, so `force` does not apply.
            if event_ids := self.find_silenced_faults(proposed):
                raise Conflict(
                    f"Accepting this would silence {self.ledger.name_fault(event_ids[0])}. "
                    "If that was no fault, undo its verdict first."
                )
            if signs := self.find_fault_signs(accepted_event):
                objections.append(f"This alarm {' and '.join(signs)}.")
        if not self.force:
            objections += self.find_objections(proposed, learned=learned, is_retrained=is_retrained)
            if objections:
                raise NeedsForce(
                    f"The model is unchanged. {' '.join(objections)} "
                    "If you are sure that the machine is healthy, force the change (--force)."
                )
        if self.ledger.lessons():
            self.versions.keep_running(self.own_model, self.ledger, proposed)
        return proposed


@contextmanager
def change_model(
    decisions: Decisions, archive: EventArchive, machine: str, *, force: bool
) -> Iterator[ModelChange]:
    """Lock `machine`'s ledger for an edit, which the caller must pass through `apply`."""
    own_model, versions = decisions.own_model(machine), decisions.versions(machine)
    with versions.editing() as ledger:
        try:
            running = versions.running(own_model, ledger)
        except InputError, OSError:
            running = own_model  # an undo must be able to remove the entry whose file is damaged
        yield ModelChange(
            versions, ledger, archive, running, lambda: decisions.cached_verdicts, own_model, force
        )


def _find_mismatch(candidate: Model, running: Model) -> str | None:
    """Return evidence that `candidate` was trained on another machine."""
    if 2 * len(set(candidate.mapped) & set(running.sensors)) < len(candidate.mapped):
        return "Most of its sensors are unknown to the running model."
    if candidate.timed != running.timed:
        return "Only one of it and the running model was trained on data with times."
    return None
