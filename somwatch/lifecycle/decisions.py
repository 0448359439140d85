"""What people have decided about a daemon's machines, and so which model each runs.

Commands and the API both come here. A daemon sees the changed ledger as it sees a changed model.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from somwatch.detect import Model
from somwatch.errors import Conflict, InputError, suggest
from somwatch.lifecycle.catalog import name_machines
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.versions import (
    Verdict,
    Versions,
    ledger_files,
)
from somwatch.modelfile import load_model
from somwatch.settings.config import Config
from somwatch.times import format_time
from somwatch.values.patterns import matches

# A fault has begun well before its alarm.
_STEPS_BEFORE_A_FAULT = 60
_LONGEST_NOTE = 2000


class Outcome(NamedTuple):
    model: Model
    """What the machine runs now."""
    effect: str = ""
    """What has changed, in a sentence or two."""


@dataclass(frozen=True)
class Decisions:
    config: Config
    stranded: bool = False
    """Machines may move to replicas that do not see this config's ledgers."""

    def verdicts(self) -> dict[str, Verdict]:
        judged = ledger_files(self.config.serve)
        return {key: v for name in judged for key, v in self.versions(name).read().verdicts.items()}

    @cached_property
    def cached_verdicts(self) -> dict[str, Verdict]:
        """`verdicts` as of the first access, so that a command reads each ledger once."""
        return self.verdicts()

    def machine_of(self, event: str) -> str:
        """Of an event that only its verdict tells of: an old one, or another replica's."""
        for machine in ledger_files(self.config.serve):
            if event in self.versions(machine).read().verdicts:
                return machine
        raise InputError(f'No event "{event}" has a verdict. Give an id from `somwatch events`.')

    def machines(self, pattern: str) -> list[str]:
        known = sorted({*self.named, *filter(self.path_for, ledger_files(self.config.serve))})
        if not (found := [name for name in known if matches(name, pattern)]):
            raise InputError(f'No machine matches "{pattern}". {suggest(pattern, known)}')
        return found

    def versions(self, machine: str) -> Versions:
        return Versions(self.config.serve, machine)

    def path_for(self, machine: str) -> Path | None:
        return self.named.get(machine) or self.config.model_for(machine)

    def serves(self, machine: str, file: Path) -> bool:
        return (path := self.path_for(machine)) is not None and path.resolve() == file.resolve()

    def own_model(self, machine: str) -> Model:
        if (path := self.path_for(machine)) is None:
            hint = suggest(machine, self.named) if self.named else "Mend the name."
            raise InputError(f'The daemon has no model for "{machine}". {hint}')
        return load_model(path)

    def running(self, machine: str) -> Model:
        versions = self.versions(machine)
        return versions.running(self.own_model(machine), versions.read())

    def unhealthy(self, find_event: Callable[[str], Event | None]) -> dict[str, list[str]]:
        """By machine, the stretches of confirmed faults and bad sensors, as `FROM..TO`."""
        stretches: dict[str, list[str]] = {}
        for machine in ledger_files(self.config.serve):
            for key, given in self.versions(machine).read().verdicts.items():
                if given.verdict != "normal":
                    end = (find_event(key) or given).end or given.end
                    stretch = f"{format_time(given.onset)}..{format_time(end) if end else ''}"
                    stretches.setdefault(machine, []).append(stretch)
        return stretches

    def unjudged(self, events: Iterable[Event]) -> dict[str, list[str]]:
        """Likewise of those events that have no verdict."""

        @cache
        def lead_in_of(machine: str) -> int:
            with suppress(InputError, OSError):  # its model may be gone
                return lead_in(self.own_model(machine))
            return 0

        verdicts = self.verdicts()
        stretches: dict[str, list[str]] = {}
        for event in (event for event in events if event.id not in verdicts):
            onset = format_time(event.start - lead_in_of(event.machine))
            end = format_time(event.end) if event.end else ""
            stretches.setdefault(event.machine, []).append(f"{onset}..{end}")
        return stretches

    @cached_property
    def named(self) -> dict[str, Path]:
        return name_machines(self.config)

    def require_sharing(self) -> None:
        if self.stranded:
            raise Conflict(
                "Under Kafka this would be lost when the machine moves. Set `serve.versions_dir` "
                "to a folder that all replicas share, and reload."
            )


def lead_in(model: Model) -> int:
    return max(model.holds.alarm_after, 0) + _STEPS_BEFORE_A_FAULT * model.interval


def check_note(note: str) -> None:
    if len(note) > _LONGEST_NOTE:
        raise InputError(f"A note has up to {_LONGEST_NOTE} characters. Shorten it.")
