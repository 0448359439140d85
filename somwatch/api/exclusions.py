"""What is kept out of each machine's training: `exclude`, work orders, and the daemon's alarms."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from somwatch.api.inputs import Tell
from somwatch.errors import InputError
from somwatch.readings import Readings
from somwatch.settings.config import Config
from somwatch.tables import Timeline
from somwatch.tables.log import ReadLog
from somwatch.tables.ranges import Range, read_ranges
from somwatch.times import SECOND, format_time, parse_time
from somwatch.values.moments import EARLIEST_TIME, LATEST_TIME
from somwatch.values.patterns import matches

Unhealthy = Mapping[str, Mapping[str, Sequence[str]]]
"""By machine and by the reason to give, stretches to keep out of training, as `FROM..TO`."""


class Exclusion(NamedTuple):
    start: int
    end: int
    """Included."""

    @classmethod
    def parse(cls, text: str, zone: str | None, *, timed: bool) -> Exclusion:
        first, dots, last = (part.strip() for part in text.partition(".."))
        if timed and re.fullmatch(r"\d{4}-?\d\d-?\d\d", last):
            last += "T23:59:59.999999"
        start = _bound(first, zone, timed) if first else EARLIEST_TIME
        end = _bound(last, zone, timed) if last else LATEST_TIME
        if not dots or start > end:
            raise InputError(f'Cannot exclude "{text}". Write FROM..TO, the earlier time first.')
        return cls(start, end)

    def spelled(self, *, timed: bool) -> str:
        ends = (
            ""
            if not EARLIEST_TIME < time < LATEST_TIME
            else format_time(time)
            if timed
            else str(time // SECOND)
            for time in self
        )
        return "..".join(ends)


class Exclusions:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._log = ReadLog()
        self._read = cache(partial(read_ranges, log=self._log))
        self._has_overlap: dict[Path, bool] = {}
        """For each exclude file with rows, whether one has applied to a history."""

    def work_orders(self, machine: str, *, timed: bool) -> list[Range]:
        """All rows of the file that this machine's settings name."""
        own = self._config.for_machine(machine)
        file = own.train.exclude_file
        return self._read(file, own.data, timed=timed) if file else []

    def find_overlapping(self, machine: str, history: Timeline) -> list[Exclusion]:
        """Return the exclusions of `machine` that overlap the span of `history`."""
        own, timed = self._config.for_machine(machine), history.timed
        first, last = history.span()
        orders = self.work_orders(machine, timed=timed)
        from_file = [
            Exclusion(order.start, order.end)
            for order in orders
            if order.start <= last and order.end >= first
            if not order.machine or matches(machine, order.machine)
        ]
        if orders and (file := own.train.exclude_file):
            self._has_overlap[file] = self._has_overlap.get(file) or bool(from_file)
        parsed = (
            Exclusion.parse(text, own.data.timezone, timed=timed) for text in own.train.exclude
        )
        return [*(each for each in parsed if each.start <= last and each.end >= first), *from_file]

    def report_notices(self, tell: Tell) -> None:
        """Call this after the last `find_overlapping`."""
        for note in self._log.notes:
            tell(note)
        for file, has_overlap in self._has_overlap.items():
            if not has_overlap:
                tell(f"{file} excludes nothing: no row matches a machine and time in the data.")


def without(readings: Readings, stretches: Iterable[Exclusion]) -> Readings:
    kept = np.ones(len(readings), bool)
    for start, end in stretches:
        kept[readings.times.searchsorted(start) : readings.times.searchsorted(end, "right")] = False
    return readings if kept.all() else readings.rows(kept)


def _bound(text: str, zone: str | None, timed: bool) -> int:
    if timed:
        return parse_time(text, zone)
    if not text.isdecimal():
        raise InputError(f'The data has no times, so "{text}" must be a step number.')
    return int(text) * SECOND
