"""Numbers as people and spreadsheets write them, and the words that stand for numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from somwatch.values.vocabulary import is_unit

PADDING = ' \t\r\n\0\xa0"'
# "Open" is 1 for a valve, but a broken wire for a thermocouple. So such a word travels as a
# number that no sensor reads, until `markers.settle_states` knows which kind its sensor is.
ON, OFF = 1.25e300, -1.25e300
_WORDS = {"true": 1.0, "false": 0.0}
_WORDS |= dict.fromkeys(("on", "open", "running"), ON)
_WORDS |= dict.fromkeys(("off", "closed", "stopped"), OFF)

_DIGITS = r"(?:\d{1,3}(?:[ ',.]\d{3})+(?:[.,]\d*)?|\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_NUMBER = re.compile(rf"(?:[-+\u2212(] *)?({_DIGITS})[-)]?(?: ?((?:[^\W\d]|[%°])[\w%°/^]{{0,7}}))?")
_LONGEST = 50
# One mark before exactly three digits may be a decimal mark, or may set off the thousands.
EITHER = re.compile(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([ ',.])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")


@dataclass(frozen=True)
class NumberStyle:
    """What a whole column shows about its cells."""

    decimal: str | None = None
    """None until a cell has shown which mark it is."""
    unit: str = ""
    """Written after the number in each cell."""
    words: bool = False

    @property
    def is_plain(self) -> bool:
        return self.decimal != "," and not self.unit and not self.words


def read_number(text: str, style: NumberStyle = NumberStyle()) -> float | None:
    """None if the text is no number, or could be either of two."""
    text = unicodedata.normalize("NFKC", text.strip(PADDING)[: _LONGEST + 1])
    if len(text) > _LONGEST or "_" in text:
        return None
    if (word := _WORDS.get(text.lower())) is not None:
        return word
    text = text.removesuffix(style.unit).strip().replace("\u2212", "-")
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", re.sub("^([-+]) +", r"\1", text))
    if EITHER.match(text):
        if style.decimal is None and "," in text:
            return None
        text = text.replace("." if style.decimal == "," else ",", "")
    elif grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def unit_of(cell: str) -> str:
    """The well-known unit that follows a number, if any does."""
    match = None if cell[-1:].isdecimal() else _match(cell.strip(PADDING))
    return match[2] if match and match[2] and is_unit(match[2]) else ""


def is_number(cell: str) -> bool:
    return _match(cell) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the cells prove, if any does."""
    marks: Counter[str] = Counter()
    for digits in (match[1] for match in map(_match, cells) if match):
        last = max(",.", key=digits.rfind)
        if last in digits and not EITHER.match(digits):
            marks[last if digits.count(last) == 1 else ",.".replace(last, "")] += 1
    return marks.most_common(1)[0][0] if marks else None


def style_of(cells: list[str], decimal: str | None) -> NumberStyle | None:
    """How a column writes its numbers, or None if these cells of it show none."""
    if 2 * sum(cell.lower() in _WORDS for cell in cells) > len(cells):
        return NumberStyle(decimal, words=True)
    units = Counter(match[2] or "" for match in map(_match, cells) if match)
    if not units or (units.total() * 2 < len(cells) and "" not in units):
        return None
    return NumberStyle(decimal, unit=units.most_common(1)[0][0])


def _match(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell)) if len(cell) < _LONGEST else None
