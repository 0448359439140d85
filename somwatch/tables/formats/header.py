"""Finding, among a sheet's first rows, the names, the units and the start of the data."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise, repeat, takewhile
from statistics import median_low

from somwatch.errors import InputError
from somwatch.tables.cells.dates import is_moment
from somwatch.tables.table import column_names
from somwatch.values.numbers import is_number
from somwatch.values.quality import is_of_whole_row
from somwatch.values.vocabulary import TIME, VALUE, is_called, is_unit, tidy_name

Row = list[str]


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: dict[str, str]
    row: int | None
    """The row of the names, counted from 0."""
    first_data_row: int


def find_header(rows: list[Row], name: str, known_row: int | None = None) -> Header:
    """`known_row` is where the user says that the names are; -1 if nowhere."""
    widths = [len(row) for row in rows]
    rows = [_without_tail(row) for row in rows]
    body = _Body([row for row in rows if row])
    if known_row is None and not body.width and sum(map(bool, rows)) == 1:
        raise InputError(f"{name} has no rows of data.")
    if known_row is None:
        start = next((n for n in range(len(rows)) if body.starts_at(rows, n)), None)
        if start is None:
            raise InputError(
                f"{name} has no numeric column: no row of numbers is among its first "
                f"{len(rows):,} lines. If there should be, pass --separator or --header-line."
            )
        row = _row_of_names(rows[:start], body)
        # Pandas numbers the columns of a frame that has no names.
        if row is None and rows[start] == [str(n) for n in range(max(body.width, 3))]:
            row = start
    else:
        start, row = 0, known_row if known_row >= 0 else None
        if row is not None and not (row < len(rows) and rows[row]):
            raise InputError(f"{name} has no names on the line that --header-line gives.")
    if row is None:
        return Header(column_names([""] * max(body.width, len(rows[start]))), {}, None, start)

    start = row + 1
    while start < len(rows) and not body.could_hold(rows[start]):
        start += 1
    below = [cells for cells in rows[row + 1 : start] if cells]
    names = _told_apart(rows[row], rows[:row], below, body.width)
    if body.width == widths[row] + 1 and body.starts_with_labels(names):
        names = ["", *names]  # R and others leave the column of row labels out of the header
    # A header that ends in empty cells has unnamed columns. One that stops short does not.
    names = column_names(names + [""] * (min(body.width, widths[row]) - len(names)))
    units = next((cells for cells in below if _are_units(cells)), [])
    pairs = zip(names, (tidy_name(unit).strip("[]()") for unit in units), strict=False)
    return Header(names, {sensor: unit for sensor, unit in pairs if unit}, row, start)


class _Body:
    """What a row of data looks like, going by the last of the first rows."""

    def __init__(self, rows: list[Row]) -> None:
        rows = [row for row in rows if any(is_number(cell) or is_moment(cell) for cell in row)]
        rows = rows[len(rows) // 2 :][-30:]
        moments = Counter(n for row in rows for n, cell in enumerate(row) if is_moment(cell))
        numbers = Counter(n for row in rows for n, cell in enumerate(row) if is_number(cell))
        self.times = {n for n, count in moments.items() if 2 * count >= len(rows)}
        self.numbers = set(numbers) - self.times
        self.firsts = [row[0][:18] for row in rows]
        self.width = median_low([len(row) for row in rows] or [0])

    def could_hold(self, row: Row) -> bool:
        if self.times:
            return any(is_moment(row[n]) for n in self.times if n < len(row))
        cells = [row[n] for n in self.numbers if n < len(row) and row[n]]
        return bool(cells) and 2 * sum(map(is_number, cells)) >= len(cells)

    def starts_at(self, rows: list[Row], place: int) -> bool:
        """A title or a line like `Exported, 2027-01-02` is short, or is followed by names."""
        if 2 * len(rows[place]) <= self.width or not self.could_hold(rows[place]):
            return False
        following = [row for row in rows[place + 1 : place + 40] if row]
        if all(map(self.could_hold, following[:8])):
            return True
        return not any(
            self.are_names(row)
            and row not in rows[:place]
            and any(map(self.could_hold, following[n:]))
            for n, row in enumerate(following)
        )

    def starts_with_labels(self, names: Row) -> bool:
        if 0 in self.times:
            return not is_called(TIME, names[0])
        counts_up = all(b.isdecimal() and a == str(int(b) - 1) for a, b in pairwise(self.firsts))
        return len(names) > 1 and (counts_up or 0 not in self.numbers)

    def are_names(self, row: Row) -> bool:
        is_text = not any(is_number(cell) or is_moment(cell) for cell in row)
        return is_text and len(set(row)) >= max(self.width, 2)


def _row_of_names(rows: list[Row], body: _Body) -> int | None:
    """The row with the most distinct cells; of equals, the one that reads most like names."""

    def merit(place: int) -> tuple[int, ...]:
        row = rows[place]
        distinct = {
            cell for n, cell in enumerate(row[: body.width]) if cell and n not in body.times
        }
        names_time = any(is_called(TIME, cell) for cell in row)
        # Descriptions come below the names. But remarks, as `key, value`, come above them.
        nearness = place if body.width <= 2 else -place
        return len(distinct), names_time, not _are_units(row), nearness

    wide = [
        n for n, row in enumerate(rows) if 2 * len(row) > body.width and not body.could_hold(row)
    ]
    # Names that are too few for the rows are better refused later than taken for a title.
    too_few = len(rows) - 1 if rows and len(rows[-1]) >= min(body.width - 1, 2) > 0 else None
    return max(wide, key=merit, default=too_few)


def _told_apart(names: Row, above: list[Row], below: list[Row], width: int) -> Row:
    """Names that repeat take a word from another row of the header, if that tells them apart."""
    for kinds in (cells for cells in below if not _are_units(cells)):
        kinds = ["" if is_number(cell) else cell for cell in kinds]  # a summary of this file
        names = _qualified(_spanning(names, kinds), kinds, "{name} {word}")
    # A row of groups starts blank or fills the width, unlike a remark such as `DST, On`.
    for groups in takewhile(lambda row: row and (not row[0] or len(row) >= width), above[::-1]):
        merged: Iterator[str] = accumulate(
            groups + [""] * len(names), lambda left, cell: cell or left
        )
        names = _qualified(names, list(merged), "{word} {name}")
    return names


def _spanning(names: Row, kinds: Row) -> Row:
    """A name reaches over the blanks after it, and over a column marked as its quality."""
    spans = names + [""] * (len(kinds) - len(names))
    for place, (left, kind) in enumerate(pairwise(kinds[1:]), 2):
        if left and kind and (not spans[place] or is_of_whole_row(kind)):
            spans[place] = spans[place - 1]
    return spans


def _qualified(names: Row, words: Row, form: str) -> Row:
    """`flow` over `Value` and `Quality` gives `flow` and `flow Quality`."""
    pairs = list(zip(names, chain(words, repeat("")), strict=False))
    variety = Counter(name for name, word in set(pairs) if not is_moment(word))
    is_plain = form.startswith("{name}")
    return [
        form.format(name=name, word=word).strip()
        if name and variety[name] > 1 and not (is_plain and is_called(VALUE, word))
        else name
        for name, word in pairs
    ]


def _are_units(row: Row) -> bool:
    cells = [cell for cell in row[1:] or row if cell]
    return 2 * sum(map(is_unit, cells)) >= len(cells) > 0


def _without_tail(row: Row) -> Row:
    cells = [cell.strip(" \t\0\xa0") for cell in row]
    while cells and not cells[-1].strip(",;"):
        cells.pop()
    return cells
