"""CSV and its relatives: cells parted by a comma, a semicolon, a tab, a bar or spaces."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import polars as pl

from somwatch.errors import InputError
from somwatch.settings.data import DataSettings
from somwatch.tables.cells.dates import is_moment, is_time_of_day
from somwatch.tables.formats.header import Row, find_header
from somwatch.tables.limits import MAX_LINE_BYTES, check_width
from somwatch.tables.table import FLAW, LINE, Table, column_names, sample_of
from somwatch.values.numbers import is_number
from somwatch.values.vocabulary import TIME, is_called

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_HEAD_LINES = 300
_SURPLUS = "\x01surplus"

Heads = Sequence[re.Pattern[str]]
"""Names that the header is known to have. A list such as a tag map has no numbers to go by."""


def open_delimited(
    pieces: Callable[[], Iterator[bytes]], name: str, settings: DataSettings, heads: Heads = ()
) -> Table:
    first = next(pieces(), b"")
    dialect = _find_known_header(first, heads) or sniff(
        first, name, settings, _HEAD_LINES + (settings.header_line or 0)
    )
    understood = {
        "separator": {"\t": "tab", " ": "space"}.get(dialect.separator, dialect.separator),
        "header_line": dialect.header_line,
    }
    sample = sample_of(dialect.parse(_spread(_after_lines(first, dialect.skipped)), 1, ()))
    return Table(
        name,
        sample,
        lambda numeric: dialect.chunks(pieces(), numeric),
        dialect.units,
        understood,
        has_remarks=True,
    )


def _find_known_header(first: bytes, heads: Heads) -> Dialect | None:
    """Return the dialect of the line that has the most of `heads`, and then the most cells."""
    lines = first.split(b"\n", _HEAD_LINES)[:_HEAD_LINES] if heads else []
    best_rank, best_dialect = (0, 0, 0), None
    for number, line in enumerate((line.decode(errors="replace") for line in lines), 1):
        # Splitting at spaces would turn "Order,Basic start date" into a column named "start".
        for separator in [each for each in ",;\t|" if each in line] or " ":
            names = _split(line, separator)
            head_count = sum(any(is_called(head, name) for name in names) for head in heads)
            if separator == " " and head_count < len(heads):
                continue
            # A title such as "Faults from March to May" ranks below a header with separators.
            rank = head_count, separator != " ", 0 if head_count else sum(map(bool, names))
            if rank > best_rank:
                best_rank = rank
                best_dialect = Dialect(column_names(names), {}, separator, number, number)
    return best_dialect


def sniff(first: bytes, name: str, settings: DataSettings, wanted: int) -> Dialect:
    """Find the separator and the header among the `wanted` first lines."""
    lines = [line.decode(errors="replace") for line in first[: 4 << 20].split(b"\n", wanted)]
    lines = lines[:wanted]
    if not any(line.strip() for line in lines):
        raise InputError(f"{name} is empty.")
    separator = _separator(lines, settings)
    rows, starts = _records(lines, separator)
    check_width(max(len(row) - row.count("") for row in rows), name)
    known = settings.header_line
    if known is not None:
        known = sum(start < known for start in starts) - 1
    header = find_header(rows, name, known)
    names = header.names
    check_width(len(names), name)
    if separator == " " and _time_takes_two_cells(names, rows[header.first_data_row :]):
        names = [f"{names[0]} (date)", *names]
    header_line = 0 if header.row is None else starts[header.row] + 1
    return Dialect(names, header.units, separator, header_line, starts[header.first_data_row])


@dataclass(frozen=True)
class Dialect:
    names: list[str]
    units: dict[str, str]
    separator: str
    header_line: int
    skipped: int
    """How many lines come before the data."""

    def chunks(self, pieces: Iterator[bytes], numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        line = self.skipped + 1
        for piece in filter(None, chain([_after_lines(next(pieces), self.skipped)], pieces)):
            chunk = self.parse(piece, line, numeric)
            line = chunk[LINE][-1] + 1
            yield chunk

    def parse(self, piece: bytes, first_line: int, numeric: Collection[str]) -> pl.DataFrame:
        if self.separator == " ":
            piece = b"\n".join(b" ".join(line.split()) for line in piece.split(b"\n"))
        chunk = self._cells(piece or b"\n", numeric)
        line = pl.int_range(first_line, first_line + len(chunk))
        if b'"' in piece and piece.count(b"\n", 0, -1) >= len(chunk):
            breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
            line += breaks.cum_sum()
        surplus = pl.col(_SURPLUS).str.contains(r'[^\s,;"\x00]')
        flaw = pl.when(surplus).then(pl.lit("more cells than the header has names"))
        if not piece.endswith(b"\n") and self._is_cut_short(piece):
            is_last = pl.int_range(pl.len()) == pl.len() - 1
            flaw = flaw.when(is_last).then(pl.lit("cut short by the end of the file"))  # type: ignore[assignment]
        return chunk.with_columns(line.alias(LINE), flaw.alias(FLAW)).drop(_SURPLUS)

    def _is_cut_short(self, piece: bytes) -> bool:
        """A file that is still being written may end in the middle of a number."""
        lines = piece[-MAX_LINE_BYTES:].decode(errors="replace").rsplit("\n", 3)[-3:]
        *before, last = (len(_split(line, self.separator)) for line in lines)
        return 0 < last < min([len(self.names), *before])

    def _cells(self, piece: bytes, numeric: Collection[str]) -> pl.DataFrame:
        """Read as numbers if that works, else as text, else with the quotes put right."""
        for as_numbers in ([numeric] if numeric else []) + [()]:
            with suppress(pl.exceptions.ComputeError):
                return self._read(piece, as_numbers)
        mended = io.StringIO()
        csv.writer(mended, delimiter=self.separator, lineterminator="\n").writerows(
            _split(line, self.separator) for line in piece.decode().removesuffix("\n").split("\n")
        )
        return self._read(mended.getvalue().encode(), ())

    def _read(self, piece: bytes, numeric: Collection[str]) -> pl.DataFrame:
        types = [pl.Float64 if name in numeric else pl.String for name in [*self.names, _SURPLUS]]
        chunk = pl.read_csv(
            piece,
            has_header=False,
            schema={str(place): kind for place, kind in enumerate(types)},
            separator=self.separator,
            quote_char='"' if b'"' in piece else None,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
        chunk.columns = [*self.names, _SURPLUS]
        return chunk


def _separator(lines: list[str], settings: DataSettings) -> str:
    """The one that turns the most text into numbers and times."""
    if settings.separator:
        given = _NAMED_SEPARATORS.get(settings.separator, settings.separator)
        if len(given.encode()) != 1 or given in '"\r\n':
            raise InputError(f'--separator takes one character, tab or space; not "{given}".')
        return given
    numbered = [line[:2000] for line in lines if re.search(r"\d", line)]
    last = numbered[len(numbered) // 2 :][-20:]

    def fit(separator: str) -> tuple[int, int]:
        """The characters that become values, and the cells that do not."""
        held = (line for line in last if separator in line or separator == " ")
        rows = [row for line in held if len(row := _split(line, separator)) > 1]
        cells = [cell.strip() for row in rows for cell in row]
        values = [c for c in cells if is_number(c) or is_moment(c) or is_time_of_day(c)]
        return sum(map(len, values)), len(cells) - len(values)

    fits = {separator: fit(separator) for separator in ",;\t|"}
    best = max(fits, key=lambda separator: fits[separator][0])
    (read, unread), (read_by_spaces, unread_by_spaces) = fits[best], fit(" ")
    # Spaces also find numbers within a remark, or within a date in an unknown form.
    return " " if read_by_spaces > read and (not read or unread_by_spaces < unread) else best


def _split(line: str, separator: str) -> Row:
    return _records([line], separator)[0][0]


def _records(lines: list[str], separator: str) -> tuple[list[Row], list[int]]:
    """Rows of cells, and the line that each starts on, with one more for the end."""
    if separator == " ":
        lines = [" ".join(line.split()).removeprefix("# ") for line in lines]
    rows: list[Row] = []
    starts = [0]
    while (start := starts[-1]) < len(lines):
        # A quoted cell may span a few lines. A quote that never closes is only a character.
        few = (f"{line}\n" for line in lines[start : start + 20])
        reader = csv.reader(few, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            rows.append(next(reader))
            starts.append(start + reader.line_num)
        except csv.Error:
            rows.append([cell.strip('" ') for cell in lines[start].split(separator)])
            starts.append(start + 1)
    return rows, starts


def _time_takes_two_cells(names: list[str], rows: list[Row]) -> bool:
    """Where spaces part the cells, they also part a date from its time of day."""
    row = rows[0] if rows else []
    return len(row) == len(names) + 1 and is_called(TIME, names[0]) and is_time_of_day(row[1])


def _after_lines(piece: bytes, count: int) -> bytes:
    parts = piece.split(b"\n", count)
    return parts[-1] if len(parts) > count else b""


def _spread(piece: bytes) -> bytes:
    """The first lines of a long piece, and single lines from across the rest."""
    if len(piece) < 1 << 20:
        return piece
    starts = [
        piece.find(b"\n", place) + 1 for place in range(1 << 16, len(piece), len(piece) // 200)
    ]
    lines = (piece[start : piece.find(b"\n", start) + 1] for start in starts if start)
    return piece[: starts[0]] + b"".join(line for line in lines if line.count(b'"') % 2 == 0)
