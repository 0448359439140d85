"""Which machine and sensor each column or tag of a table becomes, and which are left out."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from somwatch.errors import InputError, listed, suggest
from somwatch.settings.config import Config
from somwatch.settings.data import DataSettings
from somwatch.tables.layout.naming import suggest_pattern
from somwatch.tables.log import ReadLog
from somwatch.tables.tags import Tags, Target
from somwatch.values.patterns import matches, matches_any


class IdleRow(NamedTuple):
    machine: str
    problem: str
    name: str
    known: Collection[str]

    def __str__(self) -> str:
        return f"{self.problem} {suggest(self.name, self.known)}"


class Routing:
    def __init__(self, config: Config) -> None:
        self.settings_for: Callable[[str], DataSettings] = cache(
            lambda machine: config.for_machine(machine).data if machine else config.data
        )
        self.targets = cache(self._targets)
        self.tags = Tags(config.data) if config.data.has_tags else None
        self.names: dict[str, None] = {}
        """Every column, tag and sensor that was met, wanted or not."""
        self.machines: dict[str, None] = {}
        """Likewise every machine."""
        self.unmatched: dict[str, None] = {}
        self.origins: dict[tuple[str, str], str] = {}
        """The column or tag of each machine and sensor."""
        self._met: set[str] = set()

    def _targets(self, machine: str, name: str) -> list[Target]:
        """Shared ones are judged later, by `wants`, once all machines are known."""
        self.names[name] = None
        self._met |= {name.casefold(), f"{machine}/{name}".casefold()}
        targets = self.tags.targets(machine, name) if self.tags else [Target(machine, name)]
        if not targets and not matches_any(name, self.settings_for("").ignore):
            self.unmatched[name] = None
        self.names |= dict.fromkeys(target.sensor for target in targets)
        return [t for t in targets if t.shared or self.wants(t.machine, t.sensor, machine, name)]

    def wants(self, machine: str, sensor: str, named: str, tag: str) -> bool:
        """`named` and `tag` are what the table calls them."""
        settings, spellings = self.settings_for(machine), {sensor, tag}
        if any(matches_any(name, settings.ignore) for name in spellings) or (
            settings.only and not any(matches_any(name, settings.only) for name in spellings)
        ):
            return False
        origin = f"{named}/{tag}" if named and named != machine else tag
        first = self.origins.setdefault((machine, sensor), origin)
        if first.casefold() != origin.casefold():
            raise InputError(
                f'"{first}" and "{origin}" would both be "{sensor}" of "{machine}". Tell them '
                "apart, as with --tag-machine '{unit}_{machine}', or --ignore one."
            )
        if machine:
            self.machines[machine] = None
        return True

    def sharers(self, target: Target) -> list[str]:
        return [machine for machine in self.machines if matches(machine, target.machine)]

    def idle_rows(self) -> Iterator[IdleRow]:
        """Each row of the tag map that matches nothing."""
        for place, tag, target in self.tags.rows if self.tags else ():
            if tag.casefold() not in self._met:
                problem = f'{place}: the data has no tag "{tag}".'
                yield IdleRow(target.machine, problem, tag, self.names)
            elif target.shared and not self.sharers(target):
                problem = f'{place}: "{target.machine}" matches no machine.'
                yield IdleRow(target.machine, problem, target.machine, self.machines)

    def check(self, name: str, log: ReadLog) -> None:
        """Say what in the settings matched nothing in the data of this name."""
        self._check_spelling(name, log)
        if self.tags:
            self._check_tags(self.tags, name, log)

    def _check_tags(self, tags: Tags, name: str, log: ReadLog) -> None:
        for note in tags.log.notes:
            log.note(note)
        if unmatched := list(self.unmatched):
            if not self.origins:
                found = suggest_pattern(unmatched)
                raise InputError(
                    f"{name} has no tag that fits --tag-pattern or --tag-map. Its tags are like "
                    f"{listed(unmatched)}.{f' Try {found.flags}.' if found else ''}"
                )
            log.note(f"Left out, as no tag pattern or tag map has them: {listed(unmatched)}.")
        shared = {row.tag.casefold() for row in tags.rows}
        own = [(m, tag) for (m, _), tag in self.origins.items() if tag.casefold() not in shared]
        counts = Counter(machine for machine, _ in own)
        lone = [tag for machine, tag in own if counts[machine] == 1]
        if 0 < len(lone) < len(counts):
            log.note(
                f"{listed(lone)} would each be a machine of one sensor. To share such a tag among "
                "machines, list it in a --tag-map with * as its machine."
            )
        if idle := list(self.idle_rows()):
            log.note(
                f"{idle[0]}" + (f" {len(idle):,} of its rows match nothing." if idle[1:] else "")
            )

    def _check_spelling(self, name: str, log: ReadLog) -> None:
        """One config may serve files that lack a column. But a near miss would let a label in."""
        settings = self.settings_for("")
        for pattern in (*settings.ignore, *settings.only):
            if not any(matches(known, pattern) for known in self.names):
                problem = f'{name} has no column or tag "{pattern}".'
                if any(matches_any(known, pattern.split(",")) for known in self.names):
                    raise InputError(f"{problem} Repeat the option for each name.")
                read = [known for known in self.names if not matches_any(known, settings.ignore)]
                for close in get_close_matches(pattern, read, n=1, cutoff=0.8):
                    if re.sub(r"\D", "", close) == re.sub(r"\D", "", pattern):
                        raise InputError(f'{problem} Did you mean "{close}"?')
                log.note(problem)
