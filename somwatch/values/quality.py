"""The quality marks that historians and gateways put beside their values."""

import re
import unicodedata
from collections.abc import Collection

from somwatch.values.numbers import PADDING
from somwatch.values.vocabulary import QUALITY, is_called

# OPC Classic counts 192 to 255 as good. The bad and uncertain codes are those that it defines.
_GOOD_CODES = {1, *range(192, 256)}
_BAD_CODES = {*range(0, 33, 4), 64, 68, 80, 84, 88}
_FIRST_UA_FAULT = 1 << 30
_GOOD_WORD = re.compile(r"good.*|ok|valid")
_BAD_WORD = re.compile(r"bad.*|uncertain.*|invalid|doubtful|questionable")
_OF_A_SENSOR = re.compile(r"(?i)[ ._-]*\(?(quality|validity|status)\)?$")


def spelled(mark: object) -> str:
    return unicodedata.normalize("NFKC", str(mark)).strip(PADDING).lower().removesuffix(".0")


def is_good(mark: object) -> bool:
    """For a mark in a place that can only hold a quality: all that is not known as good is bad."""
    text = spelled(mark)
    return text == "true" or _code(text) in _GOOD_CODES or bool(_GOOD_WORD.fullmatch(text))


def is_bad(mark: object, name: str) -> bool:
    """For a field that may be a sensor or a state too. A `status` of 0 is often the best one."""
    text = spelled(mark)
    is_bad_code = text == "false" or _code(text) in _BAD_CODES or is_ua_fault(text)
    return bool(_BAD_WORD.fullmatch(text)) or (is_bad_code and "status" not in name.lower())


def is_word(mark: object) -> bool:
    return bool(_GOOD_WORD.fullmatch(text := spelled(mark)) or _BAD_WORD.fullmatch(text))


def is_ua_fault(mark: object) -> bool:
    return _code(spelled(mark)) >= _FIRST_UA_FAULT


def sensor_marked_by(name: str, names: Collection[str]) -> str | None:
    """`flow Quality` is the quality of `flow`, or of `flow Value`."""
    stem = _OF_A_SENSOR.sub("", name[:200])
    spellings = (stem, *(f"{stem}{mark}Value" for mark in " ._")) if stem != name[:200] else ()
    return next((sensor for sensor in spellings if sensor in names), None)


def is_of_whole_row(name: str) -> bool:
    return is_called(QUALITY, name) and "quality" in name.lower()


def _code(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 12 else -1
