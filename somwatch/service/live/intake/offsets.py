"""Noticing that a machine's sensors are dated by clocks that differ.

Readings are paired by their stamps, so such sensors are compared with the wrong moment. Queues and
batches hold up some readings and let others through at once, whereas a clock shifts them all. So
the age of a sensor's quickest readings shows its clock. A delay that never lets up looks the same,
which is why the stamps are not corrected.
"""

from typing import NamedTuple

from somwatch.detect import Model
from somwatch.detect.alignment import FOREVER
from somwatch.service.batch import Block
from somwatch.times import MINUTE

_STEPS_A_WINDOW = 3


class ClocksDiffer(NamedTuple):
    sensors: list[str]
    behind: int
    """How far the worst of them is behind the others, or ahead if negative."""


class ClockOffsets:
    def __init__(self, model: Model, expected_delay: int) -> None:
        timing = model.timing
        least = max(timing.interval, timing.lateness) + expected_delay
        self._tolerances = {
            sensor: least if age >= FOREVER else max(least, age)
            for sensor, age in zip(model.sensors, model.max_age.tolist(), strict=True)
        }
        self._whole = model.sensors
        self._window = max(_STEPS_A_WINDOW * timing.interval, MINUTE)
        self._ages: dict[str, tuple[int, int, int]] = {}
        """By sensor: its last arrival, and its least age in that window and in its one before."""

    def note(self, blocks: list[Block], now: int) -> None:
        ages, known = self._ages, self._tolerances.keys()
        for sensors, times, _ in blocks:
            if sensors == self._whole or (len(sensors) >= len(known) and known <= set(sensors)):
                self._whole = sensors
                ages.clear()  # a row of all sensors has one clock
            elif len(times):
                age = now - int(times[-1])
                for sensor in known & sensors:
                    at, least, before = ages.get(sensor, (now, age, age))
                    is_same_window = at // self._window == now // self._window
                    ages[sensor] = (
                        (now, min(age, least), before) if is_same_window else (now, age, least)
                    )

    def differing(self, since: int) -> ClocksDiffer | None:
        """Of the sensors heard since then, those at odds with the one nearest to our clock."""
        if not self._ages:
            return None
        ages = {sensor: min(least) for sensor, (at, *least) in self._ages.items() if at >= since}
        right = min(ages.values(), key=abs, default=0)
        off = {s: age - right for s, age in ages.items() if abs(age - right) > self._tolerances[s]}
        return ClocksDiffer(sorted(off), max(off.values(), key=abs)) if off else None
