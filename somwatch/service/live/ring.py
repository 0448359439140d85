"""A machine's last few readings, in memory that never grows."""

import numpy as np

from somwatch.readings import Floats, Ints


class ReadingRing:
    def __init__(self, capacity: int, sensors: int) -> None:
        self.capacity = capacity
        self._times, self._values = np.full(capacity, 0), np.full((capacity, sensors), np.nan)
        self._added = 0

    def extend(self, times: Ints, values: Floats) -> None:
        count, capacity = len(times), self.capacity
        at = self._added % capacity
        if at + count <= capacity:
            self._times[at : at + count], self._values[at : at + count] = times, values
        else:
            rows = (at + np.arange(max(count - capacity, 0), count)) % capacity
            self._times[rows], self._values[rows] = times[-capacity:], values[-capacity:]
        self._added += count

    def columns(self) -> tuple[Ints, Floats]:
        """A copy, oldest row first."""
        rows = np.arange(max(self._added - self.capacity, 0), self._added) % self.capacity
        return self._times[rows], self._values[rows]

    def pack(self, times: Ints, values: Floats, within: int) -> None:
        """Add sparse rows, letting tags that came one at a time share a row with their first."""
        ring_times, ring_values = self._times, self._values
        at = (self._added - 1) % self.capacity
        rows, columns = np.nonzero(values == values)
        cells = zip(
            times[rows].tolist(), columns.tolist(), values[rows, columns].tolist(), strict=True
        )
        for time, column, value in cells:
            held = ring_values.item(at, column)
            if not self._added or held == held or abs(time - ring_times.item(at)) > within:
                at = self._added % self.capacity
                ring_times[at], ring_values[at] = time, np.nan
                self._added += 1
            ring_values[at, column] = value
