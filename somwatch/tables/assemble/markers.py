"""Finding a table's markers for "no reading".

A code that one sensor proves to be a marker is one for every sensor that it lies clearly outside.
"""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from somwatch.errors import InputError, listed
from somwatch.readings import Floats, Ints
from somwatch.tables.log import MARKED, NOT_A_NUMBER, Loss, ReadLog
from somwatch.values.markers import (
    distance,
    in_either_precision,
    is_conventional,
    is_switch,
    looks_like_a_code,
)
from somwatch.values.numbers import OFF, ON

_MOST_CODES = 6


@dataclass
class Tally:
    """One sensor's readings: the range of the ordinary ones, and the codes beyond that."""

    count: int = 0
    low: float = np.inf
    high: float = -np.inf
    codes: dict[float, Loss] = field(default_factory=dict)
    words: Loss | None = None
    """Its cells such as On and Off, which are lost unless it is a switch."""

    @property
    def is_switch(self) -> bool:
        return is_switch(self.low, self.high)

    def add(self, values: Floats, lines: Ints, file: str, sensor: str) -> None:
        rest = values
        self.count += len(values) - int(np.count_nonzero(np.isnan(values)))
        for peeled in range(_MOST_CODES + 1):
            if not len(rest):
                return
            low, high = float(np.fmin.reduce(rest)), float(np.fmax.reduce(rest))
            code = max(filter(looks_like_a_code, (low, high)), key=abs, default=None)
            if code is None or peeled == _MOST_CODES:
                self.low, self.high = np.fmin(self.low, low), np.fmax(self.high, high)
                return
            found = np.flatnonzero(values == code)
            count, line = len(found), int(lines[found[0]])
            if code in (ON, OFF):
                self.words = Loss("cell", NOT_A_NUMBER, count, file, line, sensor).plus(self.words)
                self.count -= count
            else:
                loss = Loss("cell", MARKED, count, file, line, sensor, f"{code:g}")
                self.codes[code] = loss.plus(self.codes.get(code))
            rest = rest[rest != code]

    def distance(self, code: float) -> float:
        return distance(code, self.low, self.high)


def find_markers(
    tallies: dict[tuple[str, str], Tally], keep: dict[str, tuple[float, ...]], log: ReadLog
) -> dict[tuple[str, str], list[float]]:
    """The markers of each machine and sensor. `keep` has each machine's declared real values."""
    holders = defaultdict(list)
    for (machine, sensor), tally in tallies.items():
        for code in tally.codes:
            if code not in in_either_precision(keep[machine]):
                holders[code].append(((machine, sensor), tally))
    markers = defaultdict(list)
    for code, sensors in holders.items():
        proofs = [tally for _, tally in sensors if tally.distance(code) > 1]
        # Where a round number is usual, it may be where a machine rests.
        is_usual = all(one.codes[code].count > max(one.count / 4, 2) for one in proofs)
        if proofs and is_usual and not is_conventional(code):
            first = proofs[0].codes[code]
            raise InputError(
                f'{first.file}, line {first.line}, column "{first.column}": {code:g} is '
                f"{first.count / proofs[0].count:.0%} of the readings, and far from the rest. "
                f"Pass --missing {code:g} if it marks bad readings, or else --keep {code:g}."
            )
        marked = [
            (key, tally)
            for key, tally in sensors
            if proofs and (tally.distance(code) > 0.05 or tally.count == tally.codes[code].count)
        ]
        for key, tally in marked:
            markers[key].append(code)
            log.lose(tally.codes[code])
        if marked:
            names = listed(list(dict.fromkeys(sensor for (_, sensor), _ in marked)))
            log.note(f"Read {code:g} as missing in {names}. If it is real, pass --keep {code:g}.")
    return markers
