"""Numbers that loggers write for "no reading", told apart from real resting values.

A number is such a marker only if it both looks like a code and lies far outside all else that its
sensor reads. In a file, that is the rest of the column. In a feed, it is the model's training.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from somwatch.values.numbers import OFF, ON

Floats = NDArray[np.float64]

# Runs of nines; the ends of 16- and 32-bit integers, perhaps scaled; and a few by convention.
_CODE_DIGITS = re.compile(
    r"9{3,}|3276[78]|6553[45]|214748364[78]|429496729[56]|[67]999|8888+|99925"
)
_OUT_OF_ALL_RANGE = 1e20
_HIGHEST_NEGATIVE, _LOWEST_POSITIVE = -99, 327


class UsualRange:
    """What each of a model's sensors read in training, to compare new readings with."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self._low, self._high = low, high
        # As rows, since a single reading is compared sooner without broadcasting.
        self._floor = np.fmin([2 * low - high], _HIGHEST_NEGATIVE + 1)
        self._ceiling = np.fmax([2 * high - low], _LOWEST_POSITIVE - 1)

    def is_plain(self, values: Floats) -> bool:
        """Whether all are numbers, and none could be a marker or a word."""
        return 0 not in (values >= self._floor).tobytes() + (values <= self._ceiling).tobytes()

    def interpreted(self, values: Floats, keep: Sequence[float] = ()) -> Floats:
        """With markers as NaN, and words as 1 and 0 or, where they cannot be, as infinity."""
        far = (values < self._floor) | (values > self._ceiling)
        if not far.any():
            return values
        values = values.copy()
        for place in np.flatnonzero(far.any(axis=0)):
            column, low, high = values[:, place], self._low[place], self._high[place]
            column[:] = settle_states(column, is_switch(low, high), np.inf)
            suspects = np.unique(column[far[:, place] & np.isfinite(column)]).tolist()
            codes = [c for c in suspects if looks_like_a_code(c) and distance(c, low, high) > 1]
            column[np.isin(column, codes) & ~np.isin(column, in_either_precision(keep))] = np.nan
        return values


def is_switch(low: float, high: float) -> bool:
    """Whether On and Off can be the readings of a sensor whose numbers have this range."""
    return not (low < 0 or high > 1)


def settle_states(values: Floats, switch: bool, otherwise: float = np.nan) -> Floats:
    on, off = (1.0, 0.0) if switch else (otherwise, otherwise)
    return np.where(values == ON, on, np.where(values == OFF, off, values))


def distance(code: float, low: float, high: float) -> float:
    """How far outside the ordinary readings the code lies, in widths of their range."""
    if high > low:
        return max(low - code, code - high) / (high - low)
    # With nothing that varies to compare with, only an unmistakable code counts.
    return np.inf if is_conventional(code) and (code <= -999 or code >= 9999) else 0.0


def looks_like_a_code(value: float) -> bool:
    return is_conventional(value) or (value <= -200 and value % 100 == 0)


def is_conventional(value: float) -> bool:
    if abs(value) >= _OUT_OF_ALL_RANGE or value in (-99, -127):
        return True
    # In single precision, as Parquet files often are, -999.9 is -999.9000244.
    precision = 7 if value % 1 and value == float(np.float32(value)) else 10
    digits = f"{abs(value):.{precision}g}".replace(".", "")
    return not _HIGHEST_NEGATIVE <= value < _LOWEST_POSITIVE and bool(
        _CODE_DIGITS.fullmatch(digits)
    )


def in_either_precision(values: Sequence[float]) -> list[float]:
    """What the user types, and what a column of single precision holds for it."""
    with np.errstate(over="ignore"):
        return list(dict.fromkeys([*values, *np.array(values, np.float32).tolist()]))
