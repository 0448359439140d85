"""Gathers each machine's arrays: in UTC, within the chosen range, and sorted."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np

from somwatch.errors import InputError
from somwatch.readings import Flags, Floats, Ints
from somwatch.settings.data import DataSettings
from somwatch.tables.assemble.markers import Tally
from somwatch.tables.assemble.parts import Part, Spool, span_of
from somwatch.tables.assemble.routing import Routing
from somwatch.tables.assemble.zones import NO_TIME, in_second_pass, to_utc
from somwatch.tables.layout.naming import suggest_pattern
from somwatch.tables.limits import MAX_MACHINES, MAX_SENSORS
from somwatch.tables.log import MARKED, Loss, ReadLog
from somwatch.tables.tags import Target
from somwatch.times import DAY, SECOND, parse_time
from somwatch.values.markers import in_either_precision

STRAY_GAP = 180 * DAY


@dataclass(frozen=True)
class RawRows:
    """One machine's rows from one chunk of a file, in the file's order."""

    file: str
    sensors: tuple[str, ...]
    lines: Ints
    times: Ints
    local: Flags
    """Which times name no zone."""
    columns: Floats
    timed: bool

    def select(self, places: dict[str, int]) -> Self:
        """The columns at these places, under these names."""
        is_all = tuple(places) == self.sensors and [*places.values()] == [*range(len(places))]
        columns = self.columns if is_all else self.columns[[*places.values()]]
        return replace(self, sensors=tuple(places), columns=columns)

    def take(self, which: Flags | Ints | slice) -> Self:
        lines, times, local = self.lines[which], self.times[which], self.local[which]
        return replace(self, lines=lines, times=times, local=local, columns=self.columns[:, which])


class Collector:
    def __init__(self, routing: Routing, log: ReadLog) -> None:
        self.routing, self.settings_for = routing, routing.settings_for
        self.log = log
        self.parts: dict[str, list[Part]] = defaultdict(list)
        self.tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
        self.units: dict[str, str] = {}
        self.texts: dict[str, set[str]] = defaultdict(set)
        """For each column, a few of the cells that are no numbers."""
        self.spellings: dict[str, dict[str, str]] = defaultdict(dict)
        """By column of tags or machines, the name that each spelling is read as."""
        self.first_spellings: dict[str, dict[str, str]] = defaultdict(dict)
        """Likewise the first that was met of each name, by its lower case."""
        self._spool = Spool()
        self._steps: dict[tuple[str, tuple[str, ...]], int] = defaultdict(int)
        self._shared: dict[str, list[tuple[Target, str, RawRows]]] = defaultdict(list)
        self._spans: dict[str, tuple[int, int]] = {}
        self._repeated_hours: dict[tuple[str, tuple[str, ...]], list[RawRows]] = defaultdict(list)
        self._newest_first = False

    def take(self, machine: str, rows: RawRows) -> None:
        """Hand each column to the machines that it belongs to. `machine` is the table's word."""
        columns: dict[str, dict[str, int]] = defaultdict(dict)
        for place, name in enumerate(rows.sensors):
            for target in self.routing.targets(machine, name):
                if target.shared:
                    self._shared[rows.file].append((target, machine, rows.select({name: place})))
                else:
                    columns[target.machine][target.sensor] = place
        for owner, places in columns.items():
            own = rows.select(places)
            # Where machines stand side by side, a row that is blank for one is no row of it.
            if owner != machine and rows.timed:
                own = own.take(np.flatnonzero(~np.isnan(own.columns).all(axis=0)))
            self._add(owner, own)

    def share(self) -> None:
        """Give each machine the shared tags, for the span in which it has readings of its own."""
        self._spans = {machine: span_of(parts) for machine, parts in self.parts.items()}
        for shared in self._shared.values():
            for target, named, rows in shared:
                for machine in filter(self._spans.get, self.routing.sharers(target)):
                    if self.routing.wants(machine, target.sensor, named, rows.sensors[0]):
                        copy = rows.columns.copy()
                        self._add(machine, replace(rows, sensors=(target.sensor,), columns=copy))
            self.end_file()

    def _add(self, machine: str, rows: RawRows) -> None:
        if not rows.timed:  # numbered on from the file's earlier rows
            key = machine, rows.sensors if self._spans else ()  # each shared tag starts anew
            start = self._steps[key]
            self._steps[key] = end = start + len(rows.lines)
            rows = replace(rows, times=np.arange(start, end) * SECOND)
        zone = self.settings_for(machine).timezone
        if zone and rows.local.any():
            earlier, later = (np.where(rows.local, t, rows.times) for t in to_utc(rows.times, zone))
            if rows.times[0] != rows.times[-1] and (earlier == later).any():
                self._newest_first = bool(np.sign(np.diff(rows.times)).sum() < 0)
            if (earlier != later).any():  # only the whole file tells the first pass from the second
                self._repeated_hours[machine, rows.sensors].append(rows.take(earlier != later))
            rows = replace(rows, times=earlier).take(earlier == later)
            rows = self._without(rows, rows.times == NO_TIME, f"a time that {zone} skips")
        self._keep(machine, rows)

    def end_file(self) -> None:
        for (machine, _), held in self._repeated_hours.items():
            lines, times, local, columns = (
                np.concatenate([getattr(rows, name) for rows in held], axis=-1)
                for name in ("lines", "times", "local", "columns")
            )
            rows = replace(held[0], lines=lines, times=times, local=local, columns=columns)
            rows = rows.take(slice(None, None, -1 if self._newest_first else 1))
            earlier, later = to_utc(rows.times, str(self.settings_for(machine).timezone))
            rows = replace(rows, times=np.where(in_second_pass(rows.times), later, earlier))
            self._keep(machine, rows)
        self._repeated_hours.clear()
        self._steps.clear()

    def _keep(self, machine: str, rows: RawRows) -> None:
        settings = self.settings_for(machine)
        if settings.start:
            start = _bound(settings.start, settings, rows.timed, rows.file)
            rows = self._without(rows, rows.times < start, "before --from")
        if settings.until:
            end = _bound(settings.until, settings, rows.timed, rows.file)
            rows = self._without(rows, rows.times > end, "after --until")
        if span := self._spans.get(machine):
            rows = rows.take((rows.times >= span[0]) & (rows.times <= span[1]))
        if not len(rows.times):
            return
        tallies, declared = self.tallies[machine], numbers_among(settings.missing)
        for sensor, values in zip(rows.sensors, rows.columns, strict=True):
            if declared and (marked := np.isin(values, declared)).any():
                line, text = int(rows.lines[marked.argmax()]), f"{values[marked.argmax()]:g}"
                count = int(marked.sum())
                self.log.lose(Loss("cell", MARKED, count, rows.file, line, sensor, text))
                values[marked] = np.nan
            tallies[sensor].add(values, rows.lines, rows.file, sensor)
        if len(tallies) > MAX_SENSORS:
            found = suggest_pattern(list(self.routing.names))
            raise InputError(
                f"{rows.file} has more than {MAX_SENSORS:,} columns or tags for one machine, which "
                f"is the limit. For several machines, pass {found.flags if found else '--tag-map'}."
            )
        if len(self.tallies) > MAX_MACHINES:
            raise InputError(
                f"{rows.file} has over {MAX_MACHINES:,} machines. Check --machine-column."
            )
        if (np.diff(rows.times) < 0).any():
            rows = rows.take(rows.times.argsort(kind="stable"))
        # Cut at long gaps, so that a stray time ends up in a part of its own.
        cuts = np.flatnonzero(np.diff(rows.times) > STRAY_GAP) + 1
        for start, end in pairwise([0, *cuts, len(rows.times)]):
            run = rows.take(slice(start, end))
            part = self._spool.part(
                run.sensors, run.file, int(run.lines.min()), run.times, run.columns
            )
            self.parts[machine].append(part)

    def _without(self, rows: RawRows, unwanted: Flags, reason: str) -> RawRows:
        if not unwanted.any():
            return rows
        line = int(rows.lines[unwanted.argmax()])
        self.log.lose(Loss("row", reason, int(unwanted.sum()), rows.file, line))
        return rows.take(~unwanted)


@cache
def numbers_among(markers: tuple[str, ...]) -> list[float]:
    numbers = []
    for marker in markers:
        with suppress(ValueError):  # any other text is no reading anyway
            numbers.append(float(marker.replace(",", ".")))
    return in_either_precision(numbers)


def _bound(text: str, settings: DataSettings, timed: bool, file: str) -> int:
    if text.isdecimal() == timed:
        wanted = "a time, like 2027-01-02 09:30" if timed else "a step number, counted from 0"
        raise InputError(
            f'{file} has {"" if timed else "no "}times. In place of "{text}", give {wanted}.'
        )
    return parse_time(text, settings.timezone) if timed else int(text) * SECOND
