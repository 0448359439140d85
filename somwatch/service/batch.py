"""Decoded readings on their way to the engine, and the receipt that it gives for them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np

from somwatch.readings import Floats, Ints
from somwatch.service.refusals import Refused
from somwatch.values.conventions import Conventions

Reason = Literal[
    "malformed",
    "bad_time",
    "bad_value",
    "bad_quality",
    "too_large",
    "retained",
    "no_birth",
    "lost",
    "overflow",
    "unmapped",
    "unknown_machine",
    "no_known_sensor",
    "no_model",
    "other_shard",
    "too_many_machines",
    "duplicate",
    "late",
    "stray_time",
    "internal_error",
]

MOST_NAMES = 20_000
"""Of machines and sensors in one request. Each new name costs far more than a reading."""
MOST_ERRORS = 20
_LONGEST_ERROR = 300
_USUAL = Conventions()


class Block(NamedTuple):
    """Rows of one machine that name the same sensors. Without rows it is a `Batch.lapse`."""

    sensors: tuple[str, ...]
    times: list[int] | Ints
    values: list[float] | Floats
    """Row after row, flat or as a matrix. NaN is a sensor that said nothing, and
    infinity one that said something other than a number."""


def count_rows(blocks: list[Block]) -> int:
    return sum(len(block.times) for block in blocks)


def in_parts(blocks: list[Block], most_rows: int) -> list[list[Block]]:
    """The same rows, fewer than twice `most_rows` at a time."""
    if len(blocks) == 1 and len(blocks[0].times) <= most_rows:
        return [blocks]
    parts: list[list[Block]] = [[]]
    rows = 0
    for block in blocks:
        pieces = [block]
        if len(block.times) > most_rows:
            values = np.reshape(block.values, (len(block.times), -1))
            cuts = (slice(at, at + most_rows) for at in range(0, len(values), most_rows))
            pieces = [Block(block.sensors, block.times[cut], values[cut]) for cut in cuts]
        for piece in pieces:
            if rows >= most_rows:
                parts.append([])
                rows = 0
            parts[-1].append(piece)
            rows += len(piece.times)
    return parts


@dataclass(slots=True, kw_only=True)
class _Rejections:
    rejected: Counter[Reason] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    """The first few messages."""

    def reject(self, reason: Reason, message: str, count: int = 1) -> None:
        if count:
            self.rejected[reason] += count
        if len(self.errors) < MOST_ERRORS:
            self.errors.append(message[:_LONGEST_ERROR])


@dataclass(slots=True)
class Batch(_Rejections):
    """What a decoder made of its input: each machine's readings in order, and what it rejected."""

    by_exception: bool = False
    """The sender reports changes only, so each value holds until it changes or lapses."""
    on_change: bool = False
    """The same, by a sender of whose death we would not hear."""
    historical: bool = False
    """These changes were stored in an outage. A lapse here names the sensors that the next
    changes speak for: any of them that is not mentioned has not changed."""
    stamped: bool = False
    """Some readings came without a time, and were given that of their arrival."""
    complete: bool = False
    """What these readings lack will not come later, so no step waits for it."""
    blocks: defaultdict[str, list[Block]] = field(default_factory=lambda: defaultdict(list))
    conventions: Callable[[str], Conventions] = lambda machine: _USUAL
    """How a decoder is to read each machine's text."""
    most_names: int | None = None
    """Adding more machines and sensors than this refuses the whole batch."""
    _sensors: set[str] = field(default_factory=set)
    _last_sensors: tuple[str, ...] = ()

    def add(
        self, machine: str, time: int, sensors: tuple[str, ...], values: Iterable[float]
    ) -> None:
        """Add one reading, of one sensor or many."""
        blocks = self.blocks[machine]
        if blocks:
            names, times, held = blocks[-1]
            if names == sensors and type(times) is list and type(held) is list and times:
                times.append(time)
                held += values
                return
        blocks.append(Block(sensors, [time], list(values)))
        self._count_names(sensors)

    def add_block(
        self, machine: str, sensors: tuple[str, ...], times: Ints, values: Floats
    ) -> None:
        if len(times):
            self.blocks[machine].append(Block(sensors, times, values))
            self._count_names(sensors)

    def lapse(self, machine: str, sensors: tuple[str, ...] = ()) -> None:
        """Stop repeating the values of these sensors, or of all, until they report again."""
        self.blocks[machine].append(Block(sensors, [], []))

    def _count_names(self, sensors: tuple[str, ...]) -> None:
        if self.most_names is None:
            return
        if sensors != self._last_sensors:
            self._sensors.update(sensors)
            self._last_sensors = sensors
        if len(self._sensors) + len(self.blocks) > self.most_names:
            raise Refused(413, f"The body has over {self.most_names:,} names. Split it.")


@dataclass(slots=True)
class Receipt(_Rejections):
    """What became of a batch, the decoder's rejections included."""

    accepted: int = 0
    unknown_values: int = 0
    unreadable_values: int = 0

    @classmethod
    def of(cls, batch: Batch) -> Self:
        if batch.rejected or batch.errors:
            return cls(rejected=batch.rejected.copy(), errors=batch.errors.copy())
        return cls()
