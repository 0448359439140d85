"""A recording as text: a line for each sample, and a column for each channel."""

import re
from itertools import chain

import polars as pl

from somwatch.errors import InputError
from somwatch.settings.data import DataSettings
from somwatch.tables.cells.numbers import to_numbers
from somwatch.tables.formats.delimited import sniff
from somwatch.tables.formats.streams import Source, find_encoding, text_pieces
from somwatch.tables.table import FLAW, LINE, trimmed
from somwatch.tables.waveforms.recording import Recording, Samples
from somwatch.values.numbers import NumberStyle

_HEAD_LINES = 120
_SPREADSHEET_ERROR = r"^#[A-Z/0]+[!?]?$"
_AXIS_NAME = re.compile(r"(?i)(t|time|seconds?|sample|index|column1)( ?[(\[].*|[ _]m?s)?")


def open_text(source: Source, place: str) -> Recording:
    pieces = text_pieces(source, place, find_encoding(source, place))
    opening = next(pieces, b"")
    try:
        dialect = sniff(opening, place, DataSettings(), _HEAD_LINES)
    except InputError:
        raise InputError(
            f"{place} is not a recording. Give WAV, .npy, or text with a line of numbers for "
            "each sample and a column for each channel."
        ) from None
    rest = (_samples(c, place) for c in dialect.chunks(chain([opening], pieces), dialect.names))
    first, width = next(rest, None), len(dialect.names)
    if first is None or not first.size:
        raise InputError(f"{place} has no samples. Remove it, or record it again.")
    blocks = chain([first], rest)
    names = tuple(name.removeprefix("# ") for name in dialect.names if dialect.header_line)
    if dialect.separator == "," and width == 2 and not names and _could_be_decimals(first):
        raise InputError(
            f"{place} may be two channels, or one with a decimal comma. "
            "Add a line above that names two channels, or save it with decimal points."
        )
    rises = (first[:, -1] > first[:, 0]) & (first[:, 1:] >= first[:, :-1]).all(axis=1)
    axes = [n for n in range(width) if rises[n] or (names and _AXIS_NAME.fullmatch(names[n]))]
    if len(axes) in (0, width):
        return Recording(width, blocks, None, names)
    channels = [n for n in range(width) if n not in axes]
    rate = next(filter(None, (_rate(first[n], dialect.names[n]) for n in axes if rises[n])), None)
    names = tuple(names[n] for n in channels if names)
    return Recording(len(channels), (block[channels] for block in blocks), rate, names)


def _samples(chunk: pl.DataFrame, place: str) -> Samples:
    cells = chunk.drop(LINE, FLAW)
    has_commas = any(c.str.contains(",").any() for c in cells.head(99).select(pl.col(pl.String)))
    numbers = pl.DataFrame(to_numbers(c, NumberStyle("," if has_commas else ".")) for c in cells)
    if not any(numbers.null_count().row(0)) and chunk[FLAW].null_count() == len(chunk):
        return numbers.to_numpy().T
    texts = cells.select(trimmed(pl.all()))
    unread = numbers.select(pl.any_horizontal(pl.all().is_null())).to_series()
    is_remark = pl.first().str.starts_with("#") & ~pl.first().str.contains(_SPREADSHEET_ERROR)
    is_blank = pl.all_horizontal(pl.all().is_null()) | is_remark
    blank = texts.select(is_blank.fill_null(False)).to_series()
    for row in ((unread | chunk[FLAW].is_not_null()) & ~blank).arg_true()[:1]:
        where, written = f"{place}, line {chunk[LINE][row]}", texts.row(row)
        for text, number in zip(written, numbers.row(row), strict=True):
            if text and number is None:
                raise InputError(
                    f'{where}: "{text[:40]}" is not a number. A waveform cannot have gaps; '
                    "remove the recording, or cut it there."
                )
        count = sum(map(bool, written)) if None in written else "more"
        raise InputError(
            f"{where}: {count} values, where other lines have {cells.width}. "
            "It is truncated or damaged; remove it, or copy it again."
        )
    return numbers.filter(~blank).to_numpy().T


def _could_be_decimals(block: Samples) -> bool:
    return bool((block == block.round()).all() and block[1].min() >= 0)


def _rate(times: Samples, name: str) -> float | None:
    """The rate that a column of times implies. A column that counts samples implies none."""
    step = (times[-1] - times[0]) / (len(times) - 1)
    if re.search(r"(?<![a-z])ms\b", name):
        step /= 1000
    return float(f"{1 / step:.5g}") if step <= 0.01 else None
