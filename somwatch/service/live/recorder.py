"""A machine's recent raw readings, and the recording of them around its events."""

import numpy as np

from somwatch.detect import Model
from somwatch.lifecycle.events import Event
from somwatch.readings import Floats, Ints, Readings
from somwatch.service.live.arrivals import Arrived
from somwatch.service.live.ring import ReadingRing
from somwatch.service.state.store import Changes

_STEPS_RECORDED_AFTER = 60
_MOST_RECORDED_BYTES = 8 << 20


class Recorder:
    def __init__(self, model: Model, capacity: int, changes: Changes) -> None:
        self.model = model
        self.rows_before = capacity
        self._ring = ReadingRing(capacity, len(model.sensors))
        self._changes = changes

    def recent(self) -> Readings:
        times, values = self._ring.columns()
        return Readings(self.model.sensors, times, values)

    def remember(self, rows: Arrived) -> None:
        if rows.whole or 2 * np.count_nonzero(np.isnan(rows.values)) < rows.values.size:
            self._ring.extend(rows.times, rows.values)
        else:
            self._ring.pack(rows.times, rows.values, self.model.interval // 2)

    def begin(self, event: Event, rows: Arrived | None) -> int:
        """Record what led up to a new event, and return the bytes that it takes."""
        times, values = self._ring.columns()
        if rows:
            times, values = np.append(times, rows.times), np.vstack([values, rows.values])
        lead = max(int(np.argmax(np.append(times >= event.start, True))) - self._ring.capacity, 0)
        return self.extend(event, times[lead:], values[lead:], 0)

    def until(self, end: int) -> int:
        return end + _STEPS_RECORDED_AFTER * self.model.interval

    def extend(self, event: Event, times: Ints, values: Floats, recorded_bytes: int) -> int:
        """Add what belongs to the event, and return the recording's new size."""
        count = (_MOST_RECORDED_BYTES - recorded_bytes) // (values.shape[1] * 8 + 8)
        if event.end is not None:
            count = min(count, int(times.searchsorted(self.until(event.end), "right")))
        if count <= 0 or not len(times):
            return recorded_bytes
        sensors = self.model.sensors
        return recorded_bytes + self._changes.record(
            event.id, sensors, times[:count], values[:count]
        )
