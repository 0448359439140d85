"""Which columns hold quality marks, and which of their marks are good."""

import re
from collections import Counter
from collections.abc import Callable

import polars as pl

from somwatch.errors import InputError, listed
from somwatch.values.quality import is_bad, is_good, is_ua_fault, is_word, spelled

_OF_THE_MACHINE = re.compile(r"normal|alarm|alert|warn(ing)?|critical|high|low|hi(hi)?|lo(lo)?")


def is_quality(cells: list[str], name: str, *, of_a_sensor: bool = False) -> bool:
    marks = set(map(spelled, cells))
    if "192" in marks and all(mark.isdecimal() and int(mark[-2:]) % 4 == 0 for mark in marks):
        return True
    are_flags = all(is_good(mark) or is_bad(mark, name) for mark in marks)
    says_so = "quality" in name.lower() or "validity" in name.lower()
    # One number throughout may be a sensor, such as the quality of a satellite fix.
    varies = of_a_sensor or len(set(map(is_good, marks))) > 1
    return any(map(is_word, marks)) or (says_so and are_flags and varies)


def find_good(
    samples: list[pl.Series], given: tuple[str, ...], file: str
) -> dict[str, Callable[[object], bool]]:
    """For each column of marks, the test for those of good rows."""
    marks = {sample.name: Counter(map(spelled, sample.drop_nulls())) for sample in samples}
    is_opc = any("192" in own for own in marks.values())  # and so a 0 anywhere is bad
    return {name: _find_test(name, own, is_opc, given, file) for name, own in marks.items()}


def _find_test(
    name: str, marks: Counter[str], is_opc: bool, given: tuple[str, ...], file: str
) -> Callable[[object], bool]:
    if not given:
        # Some write 0 for good and 1 for bad, so a 1 is believed only where it is the usual mark.
        proven = any(is_word(m) or m == "false" or (is_good(m) and m != "1") for m in marks)
        all_bad = all(m != "0" and is_bad(m, name) and not is_ua_fault(m) for m in marks)
        are_flags = "valid" in name.lower() or 2 * marks["1"] >= marks.total()
        if proven or is_opc or all_bad or are_flags:
            return _is_sound if "status" in name.lower() else is_good
        given = tuple(sorted(mark for mark in marks if not is_ua_fault(mark)))
        if len(given) != 1:
            raise InputError(
                f'{file}, column "{name}": which of {listed(sorted(marks))} marks a good reading? '
                f'Pass it as --good-quality, or pass --ignore "{name}" to use every row.'
            )
    return lambda mark: spelled(mark) in map(spelled, given)


def _is_sound(status: object) -> bool:
    """A status of `ALARM` judges the machine. Its reading is the one that matters most."""
    return is_good(status) or bool(_OF_THE_MACHINE.fullmatch(spelled(status)))


def bad_rows(cells: pl.Series, good: Callable[[object], bool]) -> pl.Series:
    bad = [mark for mark in cells.drop_nulls().unique() if spelled(mark) and not good(mark)]
    return cells.is_in(pl.Series(bad, dtype=cells.dtype).implode()).fill_null(False)
