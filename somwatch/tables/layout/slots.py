"""Meter exports with a row for each day and a column for each time of day."""

import re
from dataclasses import replace

import polars as pl

from somwatch.tables.log import ReadLog
from somwatch.tables.table import Table

_SLOT = re.compile(r"(\d\d?:\d\d(?::\d\d)?)(?: ?(?:[-\u2013]|to) ?\d\d?:\d\d(?::\d\d)?)?")
_FEWEST_SLOTS = 4
_TIME, _VALUE = "time of day", "value"


def unfolded(table: Table, log: ReadLog) -> Table:
    """Such a table with a row for each time. Any other is left as it is."""
    names = table.sample.columns
    starts = {name: slot[1] for name in names if (slot := _SLOT.fullmatch(name))}
    if len(starts) < max(_FEWEST_SLOTS, len(names) / 2) or {_TIME, _VALUE} & {*names}:
        return table
    log.note(f'The columns are times of day, so they are read as one sensor, "{_VALUE}".')

    def unfold(chunk: pl.DataFrame) -> pl.DataFrame:
        cells = pl.concat_list(pl.col(*starts).cast(pl.String))
        times = pl.lit([*starts.values()]).alias(_TIME)
        return chunk.select(pl.exclude(*starts), times, cells.alias(_VALUE)).explode(_TIME, _VALUE)

    sample = unfold(table.sample)
    return replace(table, sample=sample, chunks=lambda _: map(unfold, table.chunks(())))
