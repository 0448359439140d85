"""Senders that report changes only. Their silence means "unchanged", so we repeat it for them."""

from collections.abc import Iterator
from math import isfinite, isnan

import numpy as np

from somwatch.detect import Model
from somwatch.service.batch import Block
from somwatch.service.live.intake.clocks import SKEW
from somwatch.service.live.intake.reordering import LONGEST_DELAY
from somwatch.times import DAY, HOUR, SECOND

Held = dict[str, tuple[int, float]]
"""By sensor, when it last changed and to what."""

_MARGIN = 2 * SECOND
_MOST_REPEATS = 1000


class Repeater:
    """The values that one source last gave for one machine."""

    def __init__(self, model: Model, before_outage: Held) -> None:
        """Values that cease to hold go into `before_outage`, for a backlog to start from."""
        self.model = model
        self.values: Held = {}
        self.repeat_for: int | None = None
        """For a source that would not tell us of the sender's death, how long repeats go on."""
        self.lag = _MARGIN
        """Repeats stay this far behind the sender's clock, so as not to overtake a change."""
        self._newest: int | None = None
        self._arrived = self._next = self._repeated = 0
        self._other_clock: tuple[int, int] | None = None
        self._before_outage = before_outage
        self._outage = range(0)

    def fill(self, blocks: list[Block], now: int) -> tuple[list[Block], list[Block]]:
        """The readings, with a repeat of the unchanged values at each interval between.

        Those from the sender's latest outage are given apart, as they came.
        """
        filled: list[Block] = []
        stored: list[Block] = []
        earliest = self.model.timing.earliest
        for block in blocks:
            sensors = block.sensors
            if not len(block.times):
                for sensor in self.values.keys() & (sensors or self.values):
                    self._before_outage[sensor] = self.values.pop(sensor)
            for time, row in _rows_of(block):
                if time in self._outage:
                    stored.append(Block(sensors, [time], row))
                    _note(self.values, self.model, time, sensors, row, if_newer=True)
                    continue
                if self._is_on_our_clock(time, sensors, now):
                    filled += self._repeats(before=time)
                    self._look_for_outage(time, now)
                    self._follow_clock(time, now)
                    _note(self.values, self.model, time, sensors, row)
                    if time <= self._repeated:  # overtaken, so it shows in the next repeat
                        continue
                    if all(at == time for at, _ in self.values.values()):
                        self._next = time  # keep in step with a sender of whole rows
                elif self.repeat_for is None or not earliest <= time <= now + SKEW:
                    # It is no old message sent again, so its value is right whatever its time.
                    _note(self.values, self.model, self._date_for(sensors, now), sensors, row)
                filled.append(Block(sensors, [time], row))
        return filled, stored

    def repeats_due(self, now: int) -> list[Block]:
        return self._repeats(before=self._clock(now) - self.lag)

    def start_over(self, time: int, now: int) -> None:
        """Go on from this time, to which the sender's clock has jumped."""
        self._newest, self._arrived, self._next = time, now, time
        self._repeated, self.lag = 0, _MARGIN
        before = time - self.model.interval
        self.values.update({sensor: (before, value) for sensor, (_, value) in self.values.items()})

    def _clock(self, now: int) -> int:
        """What the sender's clock shows, going by its latest report."""
        return now if self._newest is None else self._newest + now - self._arrived

    def _date_for(self, sensors: tuple[str, ...], now: int) -> int:
        """One for misdated values, early enough that the next repeat shows them."""
        known = (self.values[sensor][0] for sensor in sensors if sensor in self.values)
        return max([(self._newest or now) - self.model.interval, *known])

    def _is_on_our_clock(self, time: int, sensors: tuple[str, ...], now: int) -> bool:
        """A jump of the sender's clock is followed once a later report has agreed with it."""
        ahead, interval = time - now, self.model.interval
        if ahead > DAY or time < self.model.timing.earliest:
            return False
        if self._newest is not None:
            leapt = ahead > SKEW and ahead - (self._newest - self._arrived) > LONGEST_DELAY
            if leapt or any(time < self.values.get(name, (time,))[0] for name in sensors):
                other = self._other_clock
                if other is None or abs(ahead - other[0]) > max(self.lag, interval / 4):
                    other = self._other_clock = ahead, now
                if now - other[1] < max(interval / 2, _MARGIN):
                    return False
                self.start_over(time, now)
            elif time < self._repeated - LONGEST_DELAY and self._has_run_out(self._clock(now)):
                self.start_over(time, now)  # the gateway that was far ahead of this one has gone
        self._other_clock = None
        return True

    def _follow_clock(self, time: int, now: int) -> None:
        if self._newest is None or not self.values or self._has_run_out(time):
            self._next = max(time, self._repeated + self.model.interval)
        if self._newest is not None:
            delay = self._clock(now) - time
            if time > self._newest:
                self.lag = max(int(self.lag * (1 - (now - self._arrived) / HOUR)), _MARGIN)
            if delay <= LONGEST_DELAY:
                self.lag = max(self.lag, delay + _MARGIN)
        if self._newest is None or time > self._newest:
            self._newest, self._arrived = time, now

    def _has_run_out(self, time: int) -> bool:
        return self.repeat_for is not None and time > (self._newest or time) + self.repeat_for

    def _look_for_outage(self, time: int, now: int) -> None:
        if self.repeat_for is not None and self.values and now - self._arrived > self.repeat_for:
            last, back = max(at for at, _ in self.values.values()), min(time, now - SKEW)
            if back > last + self.repeat_for:
                self._outage = range(last + 1, back)
                self._before_outage.update(self.values)

    def _repeats(self, before: int) -> list[Block]:
        if self._newest is None:
            return []
        if self.repeat_for is not None:
            before = min(before, self._newest + self.repeat_for + 1)
        interval = self.model.interval
        self._next = max(self._next, before - _MOST_REPEATS * interval)
        blocks = []
        while self.values and self._next < before:
            due = self._next - interval // 2
            if quiet := {name: value for name, (at, value) in self.values.items() if at <= due}:
                blocks.append(Block(tuple(quiet), [self._next], list(quiet.values())))
                self._repeated = self._next
            self._next += interval
        return blocks


def fill_outage(blocks: list[Block], held: Held, model: Model) -> list[Block]:
    """Stored changes as a row at each multiple of the interval, from the values `held` before."""
    filled, interval, together = [], model.interval, model.sensors
    for block in blocks:
        if not len(block.times):
            together = block.sensors
        for time, row in _rows_of(block):
            if own := {sensor: held[sensor] for sensor in together if sensor in held}:
                since = max(time - _MOST_REPEATS * interval, *(at for at, _ in own.values()))
                if times := list(range(since + -since % interval, time, interval)):
                    values = [value for _, value in own.values()]
                    filled.append(Block(tuple(own), times, values * len(times)))
            _note(held, model, time, block.sensors, row, if_newer=True)
    return filled


def _rows_of(block: Block) -> Iterator[tuple[int, list[float]]]:
    rows = np.reshape(block.values, (len(block.times), len(block.sensors))).tolist()
    return zip(map(int, block.times), rows, strict=True)


def _note(
    held: Held,
    model: Model,
    time: int,
    sensors: tuple[str, ...],
    row: list[float],
    if_newer: bool = False,
) -> None:
    for sensor, value in zip(sensors, row, strict=True):
        is_outdated = if_newer and sensor in held and held[sensor][0] > time
        if isnan(value) or is_outdated or sensor not in model.sensors:
            continue
        if isfinite(value):
            held[sensor] = time, value
        else:
            held.pop(sensor, None)
