"""What a file shows by its whole columns, and a message that comes alone has to be told."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, tzinfo
from math import inf, nan
from typing import Any

from somwatch.values import quality
from somwatch.values.numbers import NumberStyle, read_number, unit_of


@dataclass(frozen=True, slots=True)
class Conventions:
    """One machine's, from the config's `data` section and from its model."""

    zone: tzinfo = UTC
    decimal: str | None = None
    good_quality: tuple[str, ...] = ()
    keep: tuple[float, ...] = ()
    units: Mapping[str, str] = frozendict()

    def reading(self, sensor: str, value: Any) -> float:
        """NaN if the value says nothing, and infinity if it is no number or in another unit."""
        if type(value) is str:
            style = NumberStyle(self.decimal, self.units.get(sensor) or unit_of(value))
            return inf if (number := read_number(value, style)) is None else number
        try:
            return nan if value is None else float(value)
        except TypeError, OverflowError:
            return inf

    def is_good(self, mark: object) -> bool:
        """The usual marks stay good, but for 1: it is the bad one wherever 0 is good."""
        text, given = quality.spelled(mark), set(map(quality.spelled, self.good_quality))
        return text in given or (quality.is_good(mark) and not (text == "1" and "0" in given))

    def is_bad(self, mark: object, name: str) -> bool:
        if self.good_quality and mark is not None and "status" not in name.lower():
            return not self.is_good(mark)
        return quality.is_bad(mark, name)
