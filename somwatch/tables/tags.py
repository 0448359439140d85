"""From a historian's tags to machines and sensors, for files and for live feeds alike."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from somwatch.errors import InputError, listed
from somwatch.settings.data import DataSettings
from somwatch.settings.templates import Pattern, Template
from somwatch.tables.formats.lists import read_list
from somwatch.tables.log import ReadLog
from somwatch.values.patterns import is_pattern
from somwatch.values.vocabulary import MACHINE, tidy_name

_COLUMNS = frozendict(
    tag=[re.compile("tag"), re.compile("tag ?name"), re.compile("tag ?id")],
    machine=[re.compile("machine"), MACHINE],
    sensor=[re.compile("sensor"), re.compile("sensor ?name")],
)


class Target(NamedTuple):
    machine: str
    sensor: str
    shared: bool = False
    """The machine is a name pattern."""


class MapRow(NamedTuple):
    place: str
    tag: str
    target: Target


class Tags:
    def __init__(self, settings: DataSettings) -> None:
        self._patterns = [Pattern(text) for text in settings.tag_pattern]
        self._machine, self._sensor = Template(settings.tag_machine), Template(settings.tag_sensor)
        self.log = ReadLog()
        """Notices from reading the tag map."""
        self.rows = _read_map(settings.tag_map, self.log) if settings.tag_map else []
        self._mapped: dict[str, list[Target]] = defaultdict(list)
        for row in self.rows:
            if row.target not in self._mapped[row.tag.casefold()]:
                self._mapped[row.tag.casefold()].append(row.target)
        # A source may have taken a tag apart already, by the same pattern.
        self._aliases = {
            (split.machine, split.sensor): row.tag.casefold()
            for row in self.rows
            for split in self._split("", row.tag)
        }

    def redirects(self, machine: str, sensor: str) -> bool:
        return f"{machine}/{sensor}".casefold() in self._mapped

    def targets(self, machine: str, tag: str) -> list[Target]:
        """Where a reading goes. `machine` is the one that it names itself, if any."""
        keys = f"{machine}/{tag}".casefold(), tag.casefold(), self._aliases.get((machine, tag), "")
        mapped = next(filter(None, map(self._mapped.get, keys)), None)
        return mapped or self._split(machine, tag) or ([Target(machine, tag)] if machine else [])

    def _split(self, machine: str, tag: str) -> list[Target]:
        for pattern in self._patterns:
            if (found := pattern.match(tag)) is not None:
                fields = {"machine": machine} | found
                return [Target(self._machine.fill(fields), self._sensor.fill(fields))]
        return []


def _read_map(path: Path, log: ReadLog) -> list[MapRow]:
    rows = []
    spellings: dict[str, set[str]] = defaultdict(set)
    for line, *cells in read_list(path, _COLUMNS, {}, log).iter_rows():
        location = f"{path}, line {line}"
        if None in cells:
            raise InputError(
                f"{location}: the {list(_COLUMNS)[cells.index(None)]} is blank. Fill it in."
            )
        tag, machine, sensor = map(tidy_name, cells)
        rows.append(MapRow(location, tag, Target(machine, sensor, is_pattern(machine))))
        spellings[machine.casefold()].add(machine)
    if not rows:
        raise InputError(f"{path} has no rows below its header. Add some, or drop the tag map.")
    for names in spellings.values():
        if len(names) > 1:
            log.note(
                f"{path}: {listed(sorted(names))} differ only in case, and are not one machine."
            )
    return rows
