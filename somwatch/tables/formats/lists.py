"""Side tables, which have known columns: labels, work orders and tag maps."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from somwatch.errors import InputError, counted, listed
from somwatch.settings.data import DataSettings
from somwatch.tables.cells.dates import is_time_of_day
from somwatch.tables.formats.opening import open_file
from somwatch.tables.log import ReadLog
from somwatch.tables.table import LINE, trimmed
from somwatch.values.vocabulary import is_called

type Columns = Mapping[str, Sequence[re.Pattern[str]]]
"""For each key, the patterns of its column's name, in order of preference."""


def read_list(path: Path, required: Columns, optional: Columns, log: ReadLog) -> pl.DataFrame:
    """Return each row's `line`, and its text under the key of each column that is present."""
    heads = [re.compile("|".join(p.pattern for p in patterns)) for patterns in required.values()]
    with ExitStack() as stack:
        table = open_file(path, DataSettings(), log, stack, heads)
        chunks = list(table.chunks(()))
    names = table.sample.columns
    rows = pl.concat(
        [table.sample.clear().with_columns(pl.lit(0).alias(LINE)), *chunks], how="diagonal_relaxed"
    ).select(LINE, trimmed(pl.col(names)))

    matches = {key: _match_names(names, patterns) for key, patterns in required.items()}
    if missing_keys := [key for key, candidates in matches.items() if not candidates]:
        missing = " and ".join(f'"{key}"' for key in missing_keys)
        raise InputError(
            f"{path} has no column for {missing}. Its header has {listed(names)}. "
            f"Add or rename columns, so that it has {listed(list(required))}."
        )
    for (key, candidates), head in zip(matches.items(), heads, strict=True):
        if unused := [name for name in _match_names(names, [head]) if name not in candidates]:
            log.note(f'{path}: "{key}" is read from {listed(candidates)}, not {listed(unused)}.')
    is_header = pl.all_horizontal(pl.col(own[0]).eq_missing(own[0]) for own in matches.values())
    is_comment = pl.coalesce(names).str.contains("^(#|```)")
    cell_count = pl.sum_horizontal(pl.col(names).is_not_null())
    rows = rows.filter((cell_count > 0) & ~is_header)

    columns = {key: _select_column(path, rows, key, own) for key, own in matches.items()}
    for key, patterns in optional.items():
        if candidates := _match_names(names, patterns):
            columns[key] = pl.col(candidates[0])
    rows = rows.select(line=LINE, is_comment=is_comment, **columns)
    required_count = pl.sum_horizontal(pl.col(*required).is_not_null())
    rows = rows.filter(~(pl.col("is_comment") & (required_count <= 1))).drop("is_comment")

    blank_lines = rows.filter(required_count == 0)["line"]
    if len(blank_lines):
        problem = (
            f"{path} has {counted(len(blank_lines), 'row')} with no {' or '.join(required)} "
            f"(first on line {blank_lines[0]})"
        )
        if len(blank_lines) == len(rows):
            raise InputError(f"{problem}, and no other row. Fill them in.")
        log.note(f"{problem}. Such rows are skipped.")
    elif rows.is_empty():
        log.note(f"{path} has no rows below its header.")
    return rows.filter(required_count > 0)


def _match_names(names: list[str], patterns: Sequence[re.Pattern[str]]) -> list[str]:
    """Return the names that match the first pattern that matches any."""
    matches = ([name for name in names if is_called(pattern, name)] for pattern in patterns)
    return next(filter(None, matches), [])


def _select_column(path: Path, rows: pl.DataFrame, key: str, candidates: list[str]) -> pl.Expr:
    """Join a date column with its time-of-day column. Any other set of candidates is ambiguous."""
    populated = [name for name in candidates if rows[name].count()] or candidates[:1]
    time_names = [name for name in populated if _has_times_of_day(rows[name])]
    other_names = [name for name in populated if name not in time_names]
    if len(populated) == 1:
        return pl.col(populated[0])
    if len(other_names) == len(time_names) == 1:
        return pl.coalesce(pl.concat_str(*other_names, *time_names, separator=" "), *other_names)
    raise InputError(
        f'{path} has several columns for "{key}": {listed(populated)}. '
        f'Rename the one to use to "{key}", or delete the others.'
    )


def _has_times_of_day(cells: pl.Series) -> bool:
    return any(map(is_time_of_day, cells.drop_nulls().head(10)))
