"""Sensors as they arrive, matched by name to those that a model expects."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from somwatch.readings import Flags, Floats, Ints
from somwatch.service.batch import Block, Receipt
from somwatch.values.markers import UsualRange

_MOST_UNKNOWN = 50
_LONGEST_NAME = 200
_LONGEST_CACHED = 2000


class Arrived(NamedTuple):
    """Readings with their columns in the model's order."""

    times: Ints
    values: Floats
    whole: bool
    """No value is missing."""

    def only(self, which: slice | Flags | Ints) -> Arrived:
        return Arrived(self.times[which], self.values[which], self.whole)


class _Match(NamedTuple):
    given: list[int]
    """Where the known sensors are in a block."""
    wanted: list[int]
    """Where they are in the model."""
    unknown: tuple[str, ...]
    order: Ints | None
    """If the block has all of the model's sensors, where each of them is."""


class Arrivals:
    """One machine's intake, and what it has seen of each name."""

    def __init__(self, machine: str, sensors: tuple[str, ...], usual: UsualRange) -> None:
        self.usual = usual
        self.keep: tuple[float, ...] = ()
        """Values that are real, although they look like markers."""
        self._machine = machine
        self._sensors = sensors
        self._last_match = sensors, _match(sensors, sensors)
        self._all_seen = 0
        self._seen = np.zeros(len(sensors), np.int64)
        self.unknown: Counter[str] = Counter()
        """How often each of the first few names that the model lacks has come."""

    def last_seen(self) -> list[int]:
        """When a number last arrived for each sensor, or 0."""
        return [max(seen, self._all_seen) for seen in self._seen.tolist()]

    def arrange(self, blocks: list[Block], receipt: Receipt, now: int) -> Arrived | None:
        block = blocks[0] if len(blocks) == 1 else None
        if block and block.sensors == self._sensors and len(block.times):  # as most are
            return self._checked(np.asarray(block.times, np.int64), _matrix(block), receipt, now)
        usable = [(b, match) for b in blocks if (match := self._check(b, receipt)) is not None]
        if not usable:
            return None
        block, match = usable[0]
        if len(usable) == 1 and match.order is not None:
            times = np.asarray(block.times, np.int64)
            values = _matrix(block).take(match.order, axis=1)
        else:
            times, values = self._spread(usable)
        return self._checked(times, values, receipt, now)

    def _checked(self, times: Ints, values: Floats, receipt: Receipt, now: int) -> Arrived:
        if self.usual.is_plain(values):
            self._all_seen = now
            return Arrived(times, values, True)
        values = self.usual.interpreted(values, self.keep)
        if (unreadable := np.isinf(values)).any():
            times, values = self._without(unreadable, times, values, receipt)
        self._seen[(values == values).any(axis=0)] = now
        return Arrived(times, values, False)

    def _check(self, block: Block, receipt: Receipt) -> _Match | None:
        sensors, count = block.sensors, len(block.times)
        if not count:
            return None
        if sensors != self._last_match[0]:
            small = sum(map(len, sensors)) < _LONGEST_CACHED
            self._last_match = (
                sensors,
                (_cached_match if small else _match)(self._sensors, sensors),
            )
        match = self._last_match[1]
        if match.unknown:
            receipt.unknown_values += count * len(match.unknown)
            for name in match.unknown[:_MOST_UNKNOWN]:
                if name in self.unknown or len(self.unknown) < _MOST_UNKNOWN:
                    self.unknown[name] += count
        if match.given:
            return match
        message = describe_mismatch(self._machine, sensors, self._sensors)
        receipt.reject("no_known_sensor", message, count)
        return None

    def _spread(self, blocks: list[tuple[Block, _Match]]) -> tuple[Ints, Floats]:
        count = sum(len(block.times) for block, _ in blocks)
        times, values = np.empty(count, np.int64), np.full((count, len(self._sensors)), np.nan)
        at = 0
        for block, (given, wanted, _, _) in blocks:
            end = at + len(block.times)
            if end == at + 1 and len(given) == 1 and type(block.values) is list:
                times[at], values[at, wanted[0]] = block.times[0], block.values[given[0]]
            else:
                times[at:end], values[at:end, wanted] = block.times, _matrix(block)[:, given]
            at = end
        return times, values

    def _without(
        self, unreadable: np.ndarray, times: Ints, values: Floats, receipt: Receipt
    ) -> tuple[Ints, Floats]:
        """An unreadable value is missing. It costs its row only if the row has nothing else."""
        receipt.unreadable_values += int(unreadable.sum())
        values = np.where(unreadable, np.nan, values)
        lost = unreadable.any(axis=1) & np.isnan(values).all(axis=1)
        sensor = self._sensors[unreadable.any(axis=0).argmax()]
        message = (
            f'"{sensor}" of "{self._machine}" is not a finite number. Send null if it has none.'
        )
        receipt.reject("bad_value", message, int(lost.sum()))
        return times[~lost], values[~lost]


def describe_mismatch(machine: str, arrived: tuple[str, ...], expected: tuple[str, ...]) -> str:
    has, wants = (
        ", ".join(f'"{name[:40]}"' for name in names[:3]) for names in (arrived, expected)
    )
    return f'A reading of "{machine}" has {has or "no values"}, but its sensors are like {wants}.'


def _matrix(block: Block) -> Floats:
    values = np.asarray(block.values, np.float64)
    return values if values.ndim == 2 else values.reshape(-1, len(block.sensors))


def _match(expected: tuple[str, ...], arrived: tuple[str, ...]) -> _Match:
    places = {name: place for place, name in enumerate(arrived)}
    wanted = [column for column, name in enumerate(expected) if name in places]
    given = [places.pop(expected[column]) for column in wanted]
    order = np.array(given) if len(given) == len(expected) else None
    return _Match(given, wanted, tuple(name[:_LONGEST_NAME] for name in places), order)


_cached_match = lru_cache(maxsize=8192)(_match)
