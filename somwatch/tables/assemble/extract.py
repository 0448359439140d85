"""From a table's cells to arrays, with a count of every row and cell that is of no use."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from somwatch.errors import InputError, listed
from somwatch.readings import Floats, Ints
from somwatch.settings.data import DataSettings
from somwatch.tables.assemble.collector import Collector, RawRows
from somwatch.tables.assemble.dating import LOCAL, TIME, TimeReader
from somwatch.tables.assemble.discards import Discards
from somwatch.tables.cells.dates import Order
from somwatch.tables.cells.numbers import to_numbers
from somwatch.tables.layout.quality import bad_rows, find_good
from somwatch.tables.layout.roles import Layout
from somwatch.tables.limits import MAX_MACHINES, MAX_TAGS
from somwatch.tables.log import NOT_A_NUMBER
from somwatch.tables.table import FLAW, LINE, Table, trimmed
from somwatch.values.numbers import EITHER, NumberStyle
from somwatch.values.patterns import matches_any
from somwatch.values.vocabulary import MACHINE, SUMMARY_ROW, is_called, tidy_name


class TableReader:
    """Reads one table into a collector."""

    def __init__(
        self,
        table: Table,
        layout: Layout,
        settings: DataSettings,
        collector: Collector,
        order_elsewhere: Callable[[], Order | None],
    ) -> None:
        self.table, self.layout, self.collector = table, layout, collector
        self.discards = Discards(table.name, collector.log)
        self.time_reader = TimeReader(settings, self.discards, order_elsewhere)
        self._keys = [name for name in (layout.machine, layout.tag) if name]
        self._labels = [name for name in layout.labels if not matches_any(name, settings.ignore)]
        self._seen: dict[str, set[str]] = defaultdict(set)
        names = filter(None, (layout.quality, *layout.quality_of.values()))
        marks = [table.sample[name] for name in names if not matches_any(name, settings.ignore)]
        self._good = find_good(marks, settings.good_quality, table.name)

    def run(self) -> None:
        layout = self.layout
        self.collector.routing.names |= dict.fromkeys(self.table.sample.columns)
        self.collector.units |= self.table.units
        self.collector.units |= {name: s.unit for name, s in layout.styles.items() if s.unit}
        sensors = layout.sensors_among(self.table.sample.columns)
        plain = {name for name in sensors if name in layout.styles and layout.styles[name].is_plain}
        fitting = 0
        for chunk in self.table.chunks(plain):
            absent = layout.taken - set(chunk.columns)  # a JSON row may lack any key
            chunk = chunk.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
            for rows, sensors in self._by_time_columns(self._sound_rows(chunk)):
                fitting += len(rows)
                self._collect(self._trusted_rows(rows), sensors)
        self.collector.end_file()
        self.discards.check_fit(fitting)

    def _sound_rows(self, chunk: pl.DataFrame) -> pl.DataFrame:
        if FLAW in chunk.columns:
            for flaw in chunk[FLAW].drop_nulls().unique(maintain_order=True):
                chunk = self.discards.without_misfits(chunk, chunk[FLAW] == flaw, flaw)
            chunk = chunk.drop(FLAW)
        if self.layout.times or not self.table.has_remarks or not self.layout.styles:
            return chunk
        # Without times, only its cells tell a row of readings from a remark or a total.
        numbers = pl.DataFrame(
            [to_numbers(chunk[n], style) for n, style in self.layout.styles.items()]
        )
        is_remark = numbers.select(pl.all_horizontal(pl.all().is_null())).to_series()
        for cells in chunk.select(pl.col(pl.String)):
            is_remark |= cells.str.contains(SUMMARY_ROW).fill_null(False)
        return self.discards.without(chunk, is_remark, "no readings")

    def _by_time_columns(self, chunk: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, list[str]]]:
        layout = self.layout
        sensors = layout.sensors_among(chunk.drop(LINE).columns)
        if not layout.times:
            yield chunk, sensors
        for clock in layout.times:
            own = [name for name in sensors if layout.times_of.get(name, layout.times[0]) == clock]
            yield self.time_reader.dated(chunk, clock, [*clock.columns, *own]), own

    def _trusted_rows(self, chunk: pl.DataFrame) -> pl.DataFrame:
        for name in self._keys:
            chunk = chunk.with_columns(self._as_names(chunk[name]))
            chunk = chunk.with_columns(self._in_one_case(chunk, name))
            what = "machine" if name == self.layout.machine else "tag"
            chunk = self.discards.without(chunk, chunk[name].is_null(), f"no {what}")
        if self.layout.machine:
            self.collector.routing.machines |= dict.fromkeys(
                chunk[self.layout.machine].unique().sort()
            )
        if (quality := self.layout.quality) in self._good:
            bad = bad_rows(chunk[quality], self._good[quality])
            chunk = self.discards.without(chunk, bad, "bad quality", quality)
        for name in self._labels:
            if name in chunk.columns and self._tells_apart(chunk, name):
                raise InputError(
                    f'{self.table.name}, column "{name}" seems to tell machines or sensors apart '
                    f"({listed(sorted(self._seen[name]))}). Pass it as --machine-column or "
                    f'--tag-column, or pass --ignore "{name}" to read their rows as one.'
                )
        return chunk

    def _as_names(self, cells: pl.Series) -> pl.Series:
        distinct = cells.unique()
        most = MAX_MACHINES if cells.name == self.layout.machine else MAX_TAGS
        if len(distinct) > most:
            raise InputError(f'{self.table.name}, column "{cells.name}" has over {most:,} names.')
        whole = (int(c) if isinstance(c, float) and c.is_integer() else c for c in distinct)
        names = [
            None if cell is None else re.sub('^"(.*)"$', r"\1", tidy_name(cell)) or None
            for cell in whole
        ]
        return cells.replace_strict(distinct, pl.Series(names, dtype=pl.String)).cast(pl.String)

    def _in_one_case(self, chunk: pl.DataFrame, key: str) -> pl.Series:
        """`flow` and `FLOW` are one name, unless they mostly report at the same times."""
        spellings, firsts = self.collector.spellings[key], self.collector.first_spellings[key]
        names = chunk[key].drop_nulls().unique(maintain_order=True)
        for name in (name for name in names if name not in spellings):
            first = firsts.setdefault(name.casefold(), name)
            if first != name and self.layout.times:
                both = chunk.filter(pl.col(key).is_in([first, name])).select(TIME, *self._keys)
                clashes = both.n_unique() - both.drop(key).n_unique()
                fewest = min((both[key] == spelling).sum() for spelling in (first, name))
                first = name if 2 * clashes > fewest else first
            spellings[name] = first
        changed = {name: spellings[name] for name in names if spellings[name] != name}
        return chunk[key].replace(changed) if changed else chunk[key]

    def _tells_apart(self, chunk: pl.DataFrame, name: str) -> bool:
        """Rows of several machines must not be averaged into one machine's unasked."""
        distinct = chunk[name].drop_nulls().unique()
        self._seen[name].update(str(cell).removesuffix(".0") for cell in distinct.head(6))
        if len(self._seen[name]) < 2 or 2 * len(distinct) > len(chunk):
            return False
        if not self._keys and is_called(MACHINE, name):
            return True
        if not self.layout.times:
            return False
        without = chunk.select(TIME, *self._keys).n_unique()
        with_it = chunk.select(TIME, *self._keys, name).n_unique()
        return with_it > max(1.3 * without, 0.8 * len(chunk))

    def _collect(self, chunk: pl.DataFrame, sensors: list[str]) -> None:
        layout, collector = self.layout, self.collector
        if not self._keys:
            sensors = [name for name in sensors if collector.routing.targets("", name)]
        if chunk.is_empty():
            return
        columns = np.empty((len(sensors), len(chunk)))
        for name, values in zip(sensors, columns, strict=True):
            self._read_numbers(chunk, name, values)
        lines = chunk[LINE].to_numpy()
        times = chunk[TIME].to_numpy() if layout.times else lines
        local = chunk[LOCAL].to_numpy() if layout.times else np.zeros(len(chunk), bool)
        rows = RawRows(
            self.table.name, tuple(sensors), lines, times, local, columns, bool(layout.times)
        )
        for key, which in self._groups(chunk):
            own = replace(rows.take(which), sensors=key[-1:] if layout.tag else rows.sensors)
            collector.take(key[0] if layout.machine else "", own)
        if layout.tag and layout.unit:
            pairs = chunk.select(pl.col(layout.tag), trimmed(pl.col(layout.unit))).drop_nulls()
            collector.units |= {tag: tidy_name(unit) for tag, unit in pairs.unique().iter_rows()}

    def _groups(self, chunk: pl.DataFrame) -> Iterator[tuple[tuple[str, ...], Ints | slice]]:
        if not self._keys:
            yield (), slice(None)
            return
        numbered = chunk.select(*self._keys, pl.int_range(pl.len()).alias(LINE))
        groups = numbered.group_by(self._keys, maintain_order=True).agg(LINE)
        for key, which in zip(groups.drop(LINE).iter_rows(), groups[LINE], strict=True):
            yield key, which.to_numpy()

    def _read_numbers(self, chunk: pl.DataFrame, name: str, values: Floats) -> None:
        style = self.layout.styles.get(name, NumberStyle(self.layout.decimal))
        numbers = to_numbers(chunk[name], style)
        values[:] = numbers.to_numpy()
        if not np.isfinite(values).all():
            self._count_unusable(chunk, name, numbers, style)
            values[np.isinf(values)] = np.nan
        if (quality := self.layout.quality_of.get(name)) in self._good:
            bad = bad_rows(chunk[quality], self._good[quality]) & pl.Series(~np.isnan(values))
            self.discards.cells(chunk, bad, "bad quality", name)
            values[bad.to_numpy()] = np.nan

    def _count_unusable(
        self, chunk: pl.DataFrame, name: str, numbers: pl.Series, style: NumberStyle
    ) -> None:
        is_text = chunk[name].dtype == pl.String
        cells = chunk.select(trimmed(pl.col(name))).to_series() if is_text else chunk[name]
        unread = numbers.is_null() & cells.is_not_null()
        if is_text and style.decimal is None:
            for row in (unread & cells.str.contains(EITHER.pattern)).arg_true()[:1]:
                raise self.discards.error(
                    chunk[LINE][row],
                    name,
                    f'the comma in "{cells[row]}" could mark decimals or thousands. '
                    'Pass --decimal "," or --decimal ".".',
                )
        self.collector.texts[name].update(cells.filter(unread).unique().head(20).cast(pl.String))
        self.discards.cells(chunk, unread, NOT_A_NUMBER, name)
        self.discards.cells(chunk, numbers.is_infinite(), "infinite", name)
        self.discards.cells(chunk, cells.is_null() | numbers.is_nan(), "empty", name)
