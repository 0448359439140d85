"""A table of stretches of time, such as a log of known faults: start, end and perhaps machine."""

import re
from pathlib import Path
from typing import NamedTuple, NoReturn

import polars as pl

from somwatch.errors import InputError
from somwatch.settings.data import DataSettings
from somwatch.tables.assemble.dating import order_set_by
from somwatch.tables.assemble.zones import NO_TIME, to_utc
from somwatch.tables.cells.dates import Order, needs_order, order_shown_by, to_times
from somwatch.tables.formats.lists import read_list
from somwatch.tables.log import ReadLog
from somwatch.times import DAY, SECOND
from somwatch.values.moments import is_day_number, is_recent_unix_time
from somwatch.values.numbers import read_number
from somwatch.values.vocabulary import MACHINE, tidy_name, words_of

_TIME_WORDS = "(date|time|stamp|step|row|on|at|of|and|utc|local)"
_DATE_ALONE = r"^\w+[-/. ]+\w+[-/., ]+\d{1,4}\.?$|^\d{5}$|^\d{8}$"
_OPEN_END = 253_402_300_799 * SECOND


def _compile_bound_patterns(verbs: str, generic_words: str) -> list[re.Pattern[str]]:
    """Return the patterns of a start or end column's name, in order of preference.

    `generic_words` take no arbitrary qualifier, since "Assigned to" is not an end.
    """
    any_word = f"({verbs}|{generic_words})"
    stems = (
        f"(date ?|time ?)?{any_word}",
        f"(fault|failure|malfunct(ion)?|outage|downtime) ?{any_word}",
        f"(act(ual)?|work) ?{any_word}",
        rf"((\w+ )+|basic|planned|sched(uled)?|targ(et)?|event|order)({verbs})",
    )
    return [re.compile(f"({stem})( ?{_TIME_WORDS})*") for stem in stems]


_BOUND_COLUMNS = frozendict(
    start=_compile_bound_patterns("start|started|begin", "from|first"),
    end=_compile_bound_patterns("end|ended|finish|finished|fin|stop", "to|until|last"),
)


class Range(NamedTuple):
    machine: str
    """Empty if the table has no such column."""
    start: int
    end: int
    """Included. A date alone means the end of that day, and a blank cell that it has not ended."""
    line: int = 0


def read_ranges(path: Path, settings: DataSettings, log: ReadLog, *, timed: bool) -> list[Range]:
    """Of `settings`, the zone, the order of dates and the machine column apply."""
    machine_patterns = [re.compile(words_of(settings.machine_column or "") or "machine"), MACHINE]
    rows = read_list(path, _BOUND_COLUMNS, {"machine": machine_patterns}, log)
    if "machine" not in rows.columns:
        rows = rows.with_columns(machine=pl.lit(""))

    def refuse(row: int, why: str) -> NoReturn:
        raise InputError(f"{path}, line {rows['line'][row % len(rows)]}: {why}")

    bounds = pl.concat([rows["start"], rows["end"]])
    if timed:
        order = order_set_by(settings) or order_shown_by(bounds)
        if order is None and needs_order(bounds).any():
            raise InputError(
                f"{path} could have the day or the month first. Pass --day-first or --month-first."
            )
        times = _read_times(bounds, order, settings.timezone)
    else:
        times = (bounds.str.strip_suffix(".0").cast(pl.UInt32, strict=False).cast(int)) * SECOND
    for row in (times.is_null() & bounds.is_not_null()).arg_true():
        wanted = (
            "a time like 2027-01-02 09:30" if timed else "a step number, as the data has no times"
        )
        refuse(row, f'"{bounds[row]}" is not {wanted}.')

    ranges = []
    for row, name in enumerate(rows["machine"]):
        first, last = times[row], times[row + len(rows)]
        if first is None or name is None:
            refuse(row, f"the {'start' if first is None else 'machine'} is blank. Fill it in.")
        if last is not None and last < first:
            refuse(row, "it ends before it starts. Put the earlier time first.")
        ranges.append(
            Range(tidy_name(name), first, _OPEN_END if last is None else last, rows["line"][row])
        )
    return ranges


def _read_times(bounds: pl.Series, order: Order | None, zone: str | None) -> pl.Series:
    """`bounds` are the starts, and then the ends."""
    first = read_number(next(iter(bounds.drop_nulls()), "")) or 0
    format = "excel" if is_day_number(first) else "unix" if is_recent_unix_time(first) else None
    parsed = to_times(bounds, format, order).with_columns(text=bounds)
    is_end = pl.int_range(pl.len()) >= pl.len() // 2
    whole_day = (is_end & pl.col("text").str.contains(_DATE_ALONE)).cast(pl.Int64) * (DAY - 1)
    time, is_utc = pl.col("time") + whole_day, pl.col("zone").eq_missing("Z")
    if not zone:  # an abbreviation such as CST does not settle the zone
        return parsed.select(pl.when(is_utc | pl.col("zone").is_null()).then(time)).to_series()
    earlier, later = map(
        pl.Series, to_utc(parsed.select(time.fill_null(0))["time"].to_numpy(), zone)
    )
    moved = pl.when(is_end).then(later).otherwise(earlier).replace(NO_TIME, None)
    return parsed.select(pl.when(is_utc | time.is_null()).then(time).otherwise(moved)).to_series()
