"""Run a model over history, exactly as the daemon would have run it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from somwatch.detect import Alarm, Detector, Health, Model, Status, Steps
from somwatch.evaluate.wording import Moment
from somwatch.readings import Flags, Ints, Readings
from somwatch.times import SECOND, format_time

_ROWS_A_CHECKPOINT = 10_000


@dataclass(frozen=True)
class Backtest:
    model: Model
    readings: Readings
    """With the model's sensors, in its order."""
    steps: Steps
    alarms: tuple[Alarm, ...]
    """Oldest first. One that was still open when the data ended has no end."""
    health: dict[str, Health]
    """Of each sensor, when the data ended."""
    checkpoints: Sequence[bytes] = ()
    """The detector's state before row 0, before row `_ROWS_A_CHECKPOINT`, and so on."""
    origin: int | None = None
    """The time that was given to the first row, if the data had none but the model needs them."""

    @property
    def dated(self) -> bool:
        return self.model.timed and self.origin is None

    def shown(self, times: Ints) -> Ints:
        """The data's own times. Where it has none, step n is at n seconds."""
        if self.origin is None:
            return times
        return (times - self.origin) // self.model.interval * SECOND

    def moment(self, time: int) -> Moment:
        shown = int(self.shown(np.array(time)))
        return format_time(shown) if self.dated else shown // SECOND

    @property
    def scored(self) -> Flags:
        return np.equal(self.steps.status, Status.SCORED)

    def end_of(self, alarm: Alarm) -> int:
        """The first time that is not in the alarm, as far as the data goes."""
        return int(self.steps.times[-1]) + self.model.interval if alarm.end is None else alarm.end

    def pause_before(self, rows: Iterable[int]) -> Iterator[Detector]:
        """Run again, and yield the detector as it stands before each of these rising rows."""
        detector, done = Detector(self.model), 0
        for row in rows:
            nearest = min(row // _ROWS_A_CHECKPOINT, len(self.checkpoints) - 1)
            if (start := nearest * _ROWS_A_CHECKPOINT) > done:
                detector, done = Detector(self.model, self.checkpoints[nearest]), start
            detector.feed(self.readings.times[done:row], self.readings.values[done:row])
            done = row
            yield detector


def backtest(model: Model, readings: Readings) -> Backtest:
    """`readings` are one machine's, sorted by time."""
    readings, detector = readings.select(model.sensors), Detector(model)
    parts, checkpoints = [], []
    for start in range(0, len(readings), _ROWS_A_CHECKPOINT):
        checkpoints.append(detector.checkpoint())
        block = readings.rows(slice(start, start + _ROWS_A_CHECKPOINT))
        part = detector.feed(block.times, block.values)
        part.dropped = {start + row: why for row, why in part.dropped.items()}
        parts.append(part)
    steps = Steps.join([*parts, detector.flush()])
    alarms = tuple(sorted([*steps.ended, *detector.open_alarms], key=lambda alarm: alarm.start))
    return Backtest(model, readings, steps, alarms, detector.health(), checkpoints)
