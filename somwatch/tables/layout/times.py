"""Finding the columns that hold a table's times."""

import re
from itertools import pairwise, takewhile
from statistics import median

from somwatch.settings.data import DataSettings
from somwatch.tables.cells.dates import (
    MIDNIGHT,
    TimeColumns,
    is_compact_date,
    is_moment,
    is_time_of_day,
)
from somwatch.tables.layout.columns import Columns
from somwatch.times import HOUR, MINUTE
from somwatch.values.moments import is_day_number, is_recent_unix_time
from somwatch.values.numbers import is_number
from somwatch.values.vocabulary import DATE_PARTS, TIME


def find_time_columns(columns: Columns, settings: DataSettings) -> dict[TimeColumns, list[str]]:
    """The table's clock, if any; or several, each with the columns that stand beside it.

    Every column of times is taken, whether or not a clock uses it.
    """
    untimed = settings.time_column == "none"
    date = columns.claim(settings.date_column, "--date-column")
    time = None if untimed else columns.claim(settings.time_column, "--time-column")
    moments, times_of_day = columns.mostly(is_moment), columns.mostly(is_time_of_day)
    # "Ts" is a temperature as often as it is a timestamp.
    named = [n for n in columns.called(TIME) if n.lower() != "ts" or _counting(columns, n)]
    chosen = [name for name in (date, time) if name]
    groups = {} if chosen or times_of_day else _side_by_side(columns, moments)
    chosen = chosen or _likeliest(columns, moments, named, bool(settings.time_format))
    if len(chosen) == 1:
        cells = columns.cells[chosen[0]]
        if cells and is_time_of_day(cells[0]):
            chosen = [*moments[:1], *chosen]
        elif _has_only_dates(cells):
            chosen += times_of_day[:1] or _parts(columns, DATE_PARTS[3:])
    columns.taken |= {*chosen, *moments, *times_of_day, *named}
    if not (untimed or moments) and chosen in ([], times_of_day[:1]):
        hours = [name for name in times_of_day[:1] if _are_hours(columns.cells[name])]
        if hours and not (settings.time_format or settings.machine_column):
            return {TimeColumns((hours[0],), undated=True): []}
    if untimed or not chosen:
        return {}
    if groups:
        return {_clock(columns, [name], settings): beside for name, beside in groups.items()}
    return {_clock(columns, chosen, settings): []}


def _are_hours(cells: list[str]) -> bool:
    """Not the minutes of a stopwatch."""
    return all(int(re.split(r"\D", cell)[0]) < 24 for cell in filter(is_time_of_day, cells))


def _side_by_side(columns: Columns, moments: list[str]) -> dict[str, list[str]]:
    """Trend exports repeat a column of times before each sensor, or each few."""
    names = list(columns.cells)
    moments = [name for name in moments if 2 * columns.variety(name) > len(columns.cells[name])]
    spans = list(pairwise([*map(names.index, moments), len(names)]))
    widths = {end - start for start, end in spans}
    if len(moments) < 2 or len(widths) > 1 or widths == {1}:
        return {}
    return {names[start]: names[start + 1 : end] for start, end in spans}


def _likeliest(columns: Columns, moments: list[str], named: list[str], must: bool) -> list[str]:
    if moments:
        telling = [name for name in moments if name in named and columns.variety(name) > 1]
        telling = [name for name in telling if not _has_only_dates(columns.cells[name])]
        return [max(telling or moments, key=columns.variety)]
    if len(parts := _parts(columns, DATE_PARTS)) >= 3:
        return parts
    first = columns.free()[:1]
    if must:
        return (named + first)[:1]
    candidates = named + [
        name for name in first if name == "column1" and _runs_one_way(columns, name)
    ]
    return [name for name in candidates if _counting(columns, name)][:1]


def _runs_one_way(columns: Columns, name: str) -> bool:
    """Without a name, its size alone does not tell Unix times from a sensor that reads 1e9."""
    steps = [1 if a < b else -1 for a, b in pairwise(columns.cells[name]) if a != b]
    return abs(sum(steps)) > 0.8 * len(steps) or len(columns.cells[name]) == 1


def _parts(columns: Columns, wanted: tuple[str, ...]) -> list[str]:
    """The columns of these names, as far as there are any."""
    lowered = {name.lower(): name for name in columns.free()}
    return [lowered[part] for part in takewhile(lowered.get, wanted)]


def _has_only_dates(cells: list[str]) -> bool:
    dates = (re.sub(MIDNIGHT, "", cell) for cell in cells)
    return all(re.fullmatch(r"\d{8}|\w+\W+\w+\W+\d+\.?", date) for date in dates)


def _clock(columns: Columns, names: list[str], settings: DataSettings) -> TimeColumns:
    format = settings.time_format
    if not format and len(names) == 1:
        counting = _counting(columns, names[0])
        is_numeric = all(
            is_number(cell) and not is_moment(cell) for cell in columns.cells[names[0]]
        )
        format = None if counting == "digits" else counting or ("unix" if is_numeric else None)
    offset = 0
    if stated := re.search(r"\b(?:UTC|GMT) ?([-+])(\d\d?):?(\d\d)?\b", names[-1]):
        offset = int(stated[1] + "1") * (int(stated[2]) * HOUR + int(stated[3] or 0) * MINUTE)
    return TimeColumns(tuple(names), format, offset)


def _counting(columns: Columns, name: str) -> str | None:
    """How a column of numbers counts time, if their sizes are those of a recent date."""
    cells = [c for c in columns.cells[name] if re.fullmatch(r"(?i)\d+([.,]\d*)?(e\+?\d+)?", c)]
    if not cells or 2 * len(cells) < len(columns.cells[name]):
        return None
    if all(map(is_compact_date, cells)):
        return "digits"
    middle = median(float(cell.replace(",", ".")) for cell in cells)
    if is_recent_unix_time(middle):
        return "unix"
    is_elapsed = name == "column1" or re.search(r"(?i)\b(m?s|sec|seconds)\b|_m?s$", name)
    # Seconds since midnight pass through the same range as a spreadsheet's day numbers.
    is_dated = "dat" in name.lower() or not all(re.fullmatch(r"\d+([.,]0*)?", c) for c in cells)
    return "excel" if is_day_number(middle) and is_dated and not is_elapsed else None
