"""A table of cells, whatever format it came in."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from somwatch.values.numbers import PADDING
from somwatch.values.vocabulary import tidy_name

# Columns that the reader adds. No name from a file has a control character once it is tidied.
LINE = "\x01line"
FLAW = "\x01flaw"


@dataclass(frozen=True)
class Table:
    name: str
    sample: pl.DataFrame
    """Rows from across the first chunk, with every cell as trimmed text or null."""
    chunks: Callable[[Collection[str]], Iterator[pl.DataFrame]]
    """All rows, with their LINE and perhaps a FLAW. It is told which columns hold plain numbers."""
    units: Mapping[str, str] = frozendict()
    understood: Mapping[str, object] = frozendict()
    """The keys of the `data` section that were worked out in order to open it."""
    has_remarks: bool = False
    """Whether a person may have typed among its rows."""
    numeric: Collection[str] = ()
    """The columns that came as numbers, and not as text."""


def column_names(names: Iterable[object]) -> list[str]:
    """Tidy and distinct names, with `column1`, `column2`, ... for columns that have none."""
    taken: dict[str, None] = {}
    for place, given in enumerate(names, 1):
        name = stem = tidy_name(given) or f"column{place}"
        if re.fullmatch(r"\*|\^.*\$", name):  # polars would take it for a pattern
            name = stem = f"({name})"
        copies = 1
        while name in taken:
            copies += 1
            name = f"{stem} ({copies})"
        taken[name] = None
    return list(taken)


def trimmed(cells: pl.Expr) -> pl.Expr:
    text = cells.cast(pl.String).str.strip_chars(PADDING)
    return pl.when(text != "").then(text)


def sample_of(chunk: pl.DataFrame) -> pl.DataFrame:
    chunk = chunk.drop(LINE, FLAW, strict=False)
    head = max(10, min(200, 20_000 // max(chunk.width, 1)))
    rest = chunk.slice(head)
    rows = pl.concat([chunk.head(head), rest.gather_every(len(rest) // head | 1)])
    return rows.select(trimmed(pl.all()))
