"""Dates and times as exports write them."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from somwatch.errors import InputError
from somwatch.readings import Ints
from somwatch.tables.table import trimmed
from somwatch.times import DAY, HOUR, MINUTE, SECOND
from somwatch.values.moments import EARLIEST_TIME, LATEST_TIME, UNIX_SIZES

Order = Literal["dmy", "mdy", "ymd"]

FIRST_DAY = "2000-01-01"
"""The date of data that has none."""
MIDNIGHT = r"[T ](00?:00(:00(\.0*)?)?|12:00(:00)? AM)$"

_MONTH_NAMES = "jan|ene feb mar|mär|mrz apr|abr may|mai jun jul aug|ago sep oct|okt nov dec|dez|dic"
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES.split(), 1) for name in names.split("|")}
_PART = rf"\d\d?|(?:{'|'.join(_MONTHS)})[a-z]*"
_CLOCK = (
    r"(?P<hour>\d\d?)(?:[-:. ](?P<minute>\d\d?)(?:[-:. ](?P<second>\d\d?)"
    r"(?:[.,:](?P<fraction>\d+))?)?)?\s*(?P<half>[ap]\.?\s?m\.?)?"
)
_MOMENT = (
    r"(?i)^['\[]?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{4}}|{_PART})(?:st|[nr]d|th)?[-/. 年]+(?P<b>{_PART})(?:st|[nr]d|th)?[-/., 月]+"
    rf"(?P<c>\d{{4}}|\d\d?)[.日]?(?:(?:[-T ,_:@]+| at ){_CLOCK})?\s*(?P<zone>[a-z]{{1,5}})?\s*"
    r"(?:(?P<sign>[-+])(?P<east>\d\d?):?(?P<east_minutes>\d\d)?(?: ?[(\[a-z][^,;|\t\d]*)?)?\]?$"
)
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?:[T _-]?([0-2]\d):?([0-5]\d):?([0-5]\d)?)?(Z?)$"
# The time of day before the date, or before its year.
_CLOCK_FIRST = r"^(\w{3} \w{3} +\d\d? )?(\d\d?:[\d:.]+(?: ?[AP]M)?),? +((?:\d+[-/.]\w+[-/.])?\d+)$"
_FIXED_WIDTH = re.compile(
    r"(?:\d{4}-\d\d-\d\d|\d\d(?P<mark>[-./])\d\d(?P=mark)\d{4})(?P<gap>[T ])\d\d:\d\d"
    r"(?P<second>:\d\d)?(?P<fraction>\.(?:\d{3}){1,3})?(?P<zone>Z|[-+]\d\d:\d\d)?"
)
_EXCEL_DAYS_TO_1970 = 25_569


@dataclass(frozen=True)
class TimeColumns:
    """Where a table has its times, and how it writes them."""

    columns: tuple[str, ...]
    """One column; or the date and the time of day; or the year, the month, the day and so on."""
    format: str | None = None
    offset: int = 0
    """From UTC, where the column's name states one."""
    undated: bool = False
    """The one column holds only the time of day."""

    def cells(self, chunk: pl.DataFrame) -> pl.Series:
        if self.undated:
            return chunk.select(FIRST_DAY + " " + trimmed(pl.col(self.columns[0]))).to_series()
        if len(self.columns) == 1:
            return chunk.get_column(self.columns[0])
        # A spreadsheet adds a midnight to a date, and a ".0" to a whole number.
        first, *rest = (trimmed(pl.col(name)).str.strip_suffix(".0") for name in self.columns)
        date = first.str.replace(MIDNIGHT, "")
        return chunk.select(pl.concat_str(date, *rest, separator=" ")).to_series()


def is_moment(cell: str) -> bool:
    if re.fullmatch(r"[-+]?\d*\.?\d*", cell):  # by far the most common case
        return False
    cell = re.sub(_CLOCK_FIRST, r"\1\3 \2", cell[:81])
    if len(cell) > 80 or not (match := re.match(_MOMENT, cell)):
        return is_compact_date(cell) and not cell.isdecimal()
    marks = cell[match.end("a")] + cell[match.end("b")]
    # Three numbers with only spaces between them are three numbers.
    return not re.fullmatch(r"[\d ]*|.*\.\d+ .*\.\d+ .*", cell) and (
        marks in (marks[::-1], "年月") or not (match["a"] + match["b"]).isdecimal()
    )


def is_time_of_day(cell: str) -> bool:
    return bool(
        re.fullmatch(r"(?i)\d\d?(:\d\d|[:.]\d\d[:.]\d\d([.,:]\d+)?)\s?([ap]\.?\s?m\.?)?", cell)
    )


def is_compact_date(cell: str) -> bool:
    return bool(re.match(_COMPACT, cell))


def to_times(cells: pl.Series, format: str | None, order: Order | None) -> pl.DataFrame:
    """`time` in microseconds, null if unreadable, and the `zone` that each cell names.

    A zone of "Z" means that the time is UTC already. A date whose order is open reads as null.
    """
    zone: str | None = None
    if cells.dtype.is_numeric() and format not in ("unix", "excel"):
        cells = cells.cast(pl.Int64, strict=False).cast(pl.String)
    if isinstance(cells.dtype, pl.Datetime | pl.Date):
        times = cells.dt.epoch("us")
        zone = "Z" if getattr(cells.dtype, "time_zone", None) else None
    elif format in ("unix", "excel"):
        times, zone = _from_numbers(cells, format), "Z" if format == "unix" else None
    elif format:
        return to_times(_from_pattern(_text(cells), format), None, None)
    elif (quick := _from_fixed_width(cells.cast(pl.String), order)) is not None:
        times, zone = quick
    else:
        # A long table repeats each time for every tag.
        runs = cells.rle_id()
        parsed = _from_fields(_fields(cells.filter(runs.is_first_distinct())), order)
        return parsed.with_columns(_in_range(pl.col("time")))[runs]
    return times.to_frame("time").select(_in_range(pl.col("time")), zone=pl.lit(zone, pl.String))


def needs_order(cells: pl.Series) -> pl.Series:
    """Which of these dates read differently by the order of their parts."""
    runs = cells.rle_id()
    return _fields(cells.filter(runs.is_first_distinct())).select(_is_open()).to_series()[runs]


def order_shown_by(cells: pl.Series) -> Order | None:
    """The order under which time runs on through midnight, or else the only one that is valid."""
    fields = _fields(cells.unique(maintain_order=True)).filter(_is_open())
    orders: list[Order] = ["dmy", "mdy", "ymd"]
    times = {order: _from_fields(fields, order)["time"].drop_nulls() for order in orders}
    invalid = {order: len(fields) - len(times[order]) for order in orders}
    fewest = min(invalid["dmy"], invalid["mdy"])
    valid = [order for order in orders if invalid[order] <= 10 * fewest]
    smooth = [order for order in valid if _crosses_midnight(times[order].to_numpy())]
    valid = [order for order in valid if order != "ymd"]
    for candidates in (smooth, valid):
        if len(candidates) == 1:
            return candidates[0]
    return None


def _crosses_midnight(times: Ints) -> bool:
    """Whether most changes of date come with a step like those within a day."""
    times = np.unique(times)
    steps, new_day = np.diff(times), np.diff(times // DAY) > 0
    if new_day.all() or not new_day.any():
        return False
    return bool(np.mean(steps[new_day] <= min(10 * np.median(steps[~new_day]), DAY)) > 0.5)


def _text(cells: pl.Series) -> pl.Series:
    return pl.select(trimmed(pl.lit(cells))).to_series()


def _in_range(times: pl.Expr) -> pl.Expr:
    return pl.when(times.is_between(EARLIEST_TIME, LATEST_TIME)).then(times)


def _from_fixed_width(cells: pl.Series, order: Order | None) -> tuple[pl.Series, str | None] | None:
    """Polars reads a known pattern ten times as fast as `_from_fields` reads any."""
    if not len(cells) or not (match := _FIXED_WIDTH.fullmatch(cells[0] or "")):
        return None
    is_open = match["mark"] and order not in ("dmy", "mdy")
    if is_open or cells.str.len_bytes().drop_nulls().n_unique() > 1:
        return None
    pattern = "%Y-%m-%d"
    if match["mark"]:
        pattern = match["mark"].join(["%d", "%m", "%Y"] if order == "dmy" else ["%m", "%d", "%Y"])
    pattern += match["gap"] + ("%H:%M:%S" if match["second"] else "%H:%M")
    pattern += f".%{len(match['fraction']) - 1}f" if match["fraction"] else ""
    pattern += {None: "", "Z": "Z"}.get(match["zone"], "%:z")
    times = cells.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    if times.null_count() > cells.null_count():
        return None
    return times.dt.epoch("us"), "Z" if match["zone"] else None


def _from_pattern(texts: pl.Series, pattern: str) -> pl.Series:
    # Users know Python's patterns, which differ from those of polars in two ways.
    adapted = pattern.replace(".%f", "%.f")
    if re.search("%[HI]", pattern) and "%M" not in pattern:
        texts, adapted = texts + " 00", adapted + " %M"
    try:
        return texts.str.to_datetime(adapted, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(f'--time-format "{pattern}" is not like "%d.%m.%Y %H:%M".') from None


def _from_numbers(cells: pl.Series, format: str) -> pl.Series:
    if cells.dtype == pl.String:
        cells = _text(cells).str.replace(",", ".")
    number = pl.lit(cells.cast(pl.Float64, strict=False))
    if format == "excel":
        # A day's fraction is written to a few decimals, which leaves whole seconds slightly off.
        seconds = (number - _EXCEL_DAYS_TO_1970) * (DAY / SECOND)
        near = (seconds - seconds.round()).abs() < 0.05
        times = pl.when(near).then(seconds.round()).otherwise(seconds.round(3)) * SECOND
    else:  # seconds, milliseconds, microseconds or nanoseconds, by size
        thousands = sum((number.abs() >= size).cast(pl.Int8) for size in UNIX_SIZES)
        times = number * (SECOND / pl.lit(1000.0).pow(thousands))
    return pl.select(times.round().cast(pl.Int64, strict=False)).to_series()


def _fields(cells: pl.Series) -> pl.DataFrame:
    text = _text(cells).str.replace(_COMPACT, "$1-$2-$3 $4:$5:$6$7").str.strip_chars_end(": ")
    return text.str.replace(_CLOCK_FIRST, "$1$3 $2").str.extract_groups(_MOMENT).struct.unnest()


def _whole(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Int64, strict=False)


def _is_open() -> pl.Expr:
    short = pl.col("a").str.len_bytes() <= 2
    return short & (_whole("a") != _whole("b")).fill_null(False)


def _from_fields(fields: pl.DataFrame, order: Order | None) -> pl.DataFrame:
    def month_in(name: str) -> pl.Expr:
        start = pl.col(name).str.head(3).str.to_lowercase()
        return start.replace_strict(_MONTHS, default=None, return_dtype=pl.Int64)

    a, b, c = _whole("a"), _whole("b"), _whole("c")
    year_first = (pl.col("a").str.len_bytes() == 4) & a.is_not_null()
    year_first |= b.is_not_null() & a.is_not_null() & (order == "ymd")
    month_first = ~year_first & (a.is_null() | (b.is_not_null() & (order == "mdy")))
    year = pl.when(year_first).then(a).otherwise(c)
    year = pl.when(year < 100).then(1969 + (year + 31) % 100).otherwise(year)
    month = pl.when(month_first).then(a.fill_null(month_in("a")))
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    packed = year * 10_000 + month.otherwise(b.fill_null(month_in("b"))) * 100 + day
    date = packed.cast(pl.String).str.to_date("%Y%m%d", strict=False).dt.epoch("us")

    hour, minute, second = (_whole(name).fill_null(0) for name in ("hour", "minute", "second"))
    afternoon = pl.col("half").str.contains("[pP]")
    hour = (hour % 12 + 12 * afternoon.cast(pl.Int64)).fill_null(hour)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    east = _whole("east") * HOUR + _whole("east_minutes").fill_null(0) * MINUTE
    east = pl.when(pl.col("sign") == "-").then(-east).otherwise(east)
    clock = hour * HOUR + minute * MINUTE + second * SECOND + fraction
    valid = (clock <= DAY) & (minute < 60) & (second <= 60) & ~(_is_open() & (order is None))
    zone = pl.col("zone").str.to_uppercase()
    return (
        fields.lazy()
        .select(
            time=pl.when(valid).then(date + clock - east.fill_null(0)),
            zone=pl.when(east.is_not_null() | zone.is_in(["UTC", "GMT"]))
            .then(pl.lit("Z"))
            .otherwise(zone),
        )
        .collect()
    )
