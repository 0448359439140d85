"""Reading whatever the user names into one `Timeline` for each machine."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from somwatch.errors import InputError, listed
from somwatch.readings import Readings
from somwatch.settings.config import Config, override
from somwatch.settings.data import DataSettings
from somwatch.settings.vibration import FeatureSettings
from somwatch.tables.assemble.collector import Collector, RawRows
from somwatch.tables.assemble.extract import TableReader
from somwatch.tables.assemble.finishing import finish
from somwatch.tables.assemble.routing import Routing
from somwatch.tables.assemble.timeline import Timeline
from somwatch.tables.cells.dates import FIRST_DAY, Order, needs_order, order_shown_by
from somwatch.tables.formats.frames import open_frame
from somwatch.tables.formats.opening import files_in, open_file
from somwatch.tables.layout.roles import Layout, find_layout
from somwatch.tables.layout.slots import unfolded
from somwatch.tables.log import ReadLog
from somwatch.tables.table import Table
lazy from somwatch.tables.formats.prometheus import open_history


@dataclass(frozen=True)
class Dataset:
    name: str
    histories: dict[str, Timeline]
    """By machine. Data that names no machine has one history, under ""."""
    log: ReadLog
    routing: Routing
    understood: dict[str, Any] = field(default_factory=dict)
    """The keys of the `data` section that were worked out, for the first table."""
    long: bool = False
    """Whether each sensor came with its own times."""
    features: FeatureSettings | None = None
    """How the readings were made, if from waveforms."""

    @property
    def is_fleet(self) -> bool:
        return "" not in self.histories


def paths_of(data: object) -> list[Path] | None:
    """The paths that `data` is, or None if it is a frame, an array or a URL."""
    items = data if isinstance(data, list | tuple) else [data]
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    return None if any(map(_is_url, items)) else [Path(str(item)) for item in items]


def read_data(data: object, config: Config | None = None, name: str = "The data") -> Dataset:
    """Read a path, several paths, a Prometheus URL, a data frame, an array or `Readings`."""
    config = config or Config()
    log = ReadLog()
    collector = Collector(Routing(config), log)
    if isinstance(data, Readings):
        _add_readings(data, name, collector)
        return Dataset(name, finish(collector, name, data.timed), log, collector.routing)
    with ExitStack() as stack:
        openers, settings = _openers(data, config.data, log, stack)
        order_elsewhere = cache(lambda: _order_in_any(openers, settings))
        first: TableReader | None = None
        for opener in openers:
            table = unfolded(opener(), log)
            layout = find_layout(table, settings)
            _check_times(table, layout, first, log, settings)
            reader = TableReader(table, layout, settings, collector, order_elsewhere)
            reader.run()
            first = first or reader
    assert first
    name = first.table.name + (f" and {len(openers) - 1} more" if len(openers) > 1 else "")
    histories = finish(collector, name, timed=bool(first.layout.times))
    long = bool(first.layout.tag or first.layout.times_of)
    return Dataset(name, histories, log, collector.routing, _understood(first), long)


def _is_url(item: object) -> bool:
    return isinstance(item, str) and item.lower().startswith(("http://", "https://"))


def _openers(
    data: object, settings: DataSettings, log: ReadLog, stack: ExitStack
) -> tuple[Sequence[Callable[[], Table]], DataSettings]:
    if paths := paths_of(data):
        if settings.query:
            raise InputError("--query asks Prometheus. Give its URL in place of the files.")
        files = (file for path in paths for file in files_in(path))
        openers = {file: partial(open_file, file, settings, log, stack) for file in files}
        # A pipe can be opened only once; other tables are not worth the memory.
        return [o if file.is_file() else cache(o) for file, o in openers.items()], settings
    items = data if isinstance(data, list | tuple) else [data]
    if any(map(_is_url, items)):
        if len(items) > 1:
            raise InputError("Give a Prometheus URL as the only data.")
        table = open_history(str(items[0]), settings, log)
        return [lambda: table], override(settings, table.understood)
    return [cache(partial(open_frame, data))], settings


def _order_in_any(openers: Sequence[Callable[[], Table]], settings: DataSettings) -> Order | None:
    """The order of day and month that any rows of any table prove, unless others disprove it."""

    def proofs(table: Table) -> Iterator[Order | None]:
        for clock in find_layout(table, settings).times[:1]:
            for chunk in table.chunks(()):
                if needs_order(cells := clock.cells(chunk)).any():
                    yield order_shown_by(cells)

    orders = {
        next(filter(None, proofs(unfolded(opener(), ReadLog()))), None) for opener in openers
    } - {None}
    return orders.pop() if len(orders) == 1 else None


def _check_times(
    table: Table, layout: Layout, first: TableReader | None, log: ReadLog, settings: DataSettings
) -> None:
    if first and bool(first.layout.times) != bool(layout.times):
        timed, untimed = (table, first.table) if layout.times else (first.table, table)
        raise InputError(f"{timed.name} has times and {untimed.name} has none. Read them apart.")
    if layout.unused and not first:
        log.note(f"Columns that are not used: {listed(layout.unused)}.")
    undated = any(columns.undated for columns in layout.times)
    if undated:
        log.note(f"Found times of day but no dates, so the first row is dated {FIRST_DAY}.")
    if layout.times and not (undated and layout.tag):
        return
    if layout.tag:
        raise InputError(
            f'{table.name} has tags in "{layout.tag}", but no times to line them up by. '
            "Pass --time-column, and --time-format if need be."
        )
    if settings.time_column != "none":
        log.note("Found no dates, so each row is one step. See --time-column and --time-format.")


def _add_readings(readings: Readings, name: str, collector: Collector) -> None:
    lines, local = np.arange(1, len(readings) + 1), np.zeros(len(readings), bool)
    columns = readings.values.T.copy()
    rows = RawRows(name, readings.sensors, lines, readings.times, local, columns, readings.timed)
    collector.take("", rows)
    collector.units |= readings.units


def _understood(reader: TableReader) -> dict[str, Any]:
    layout = reader.layout
    clock = layout.times[0] if len(layout.times) == 1 else None
    found: dict[str, Any] = {"time_column": "none"} if not layout.times else {}
    if clock and len(clock.columns) <= 2:
        found = dict(zip(("time_column", "date_column"), clock.columns[::-1], strict=False))
        found["time_format"] = clock.format
    found |= {
        "day_first": {"dmy": True, "mdy": False}.get(reader.time_reader.order or ""),
        "tag_column": layout.tag,
        "value_column": layout.value,
        "quality_column": layout.quality,
        "decimal": layout.decimal,
    }
    return {k: v for k, v in {**reader.table.understood, **found}.items() if v is not None}
