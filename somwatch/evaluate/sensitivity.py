"""What a model would notice: shift one sensor in quiet stretches of real data, and watch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from statistics import median, mode
from typing import NamedTuple

import msgspec
import numpy as np

from somwatch.detect import Alarm, Detector, Model
from somwatch.evaluate.runs import Backtest
from somwatch.readings import Readings, find_runs
from somwatch.settings.training import SensorSettings
from somwatch.times import SECOND, parse_duration

TRIALS, MISSES_ALLOWED = 8, 1
_STEPS, _FEWEST_STEPS = 50, 10
_SIGNS = {"both": (1, -1), "high": (1,), "low": (-1,)}
# In a sensor's standard deviations. The search starts low, because a huge shift may go unnoticed
# where a modest one does not: it can leave the sensor's limits, or look like a stop.
_SMALLEST, _FIRST, _LARGEST = 2.0**-9, 2.0**-3, 2.0**8
_BISECTIONS = 3
_PIECES = 4  # of a trial, which ends with the first that alarms


class Shift(msgspec.Struct, frozen=True):
    sensor: str
    unit: str
    shift: float | None = None
    """The smallest that raised an alarm in nearly every trial. None if none did."""
    delay_seconds: float | None = None
    doubled_delay_seconds: float | None = None
    """The delay for a shift of twice the size."""
    blamed: str | None = None
    """The sensor that those alarms named."""


class Sensitivity(msgspec.Struct, frozen=True):
    horizon_seconds: float
    """How long each shift lasted."""
    sensors: list[Shift]


class _Stretch(NamedTuple):
    checkpoint: bytes
    readings: Readings


class _Notice(NamedTuple):
    delay_seconds: float
    detector: Detector
    ended: list[Alarm]
    unfed: Readings

    def blamed(self) -> str:
        """By the end of the trial. Costly, so it is asked only of the shift that is reported."""
        ended = self.ended + self.detector.feed(self.unfed.times, self.unfed.values).ended
        return (self.detector.open_alarms or ended)[-1].top_sensor


def measure_sensitivity(run: Backtest) -> Sensitivity | None:
    """None if the data has no quiet stretch to shift a sensor in."""
    model, times = run.model, run.steps.times
    quiet = find_runs(run.scored & ~run.steps.alarm)
    hold = parse_duration(model.settings.alarm_after or 0) // model.interval
    length = min(_STEPS + hold, int(np.diff(quiet).max(initial=0)))
    if length < _FEWEST_STEPS:
        return None
    starts = np.concatenate([np.arange(first, end - length + 1) for first, end in quiet])
    starts = starts[((np.arange(TRIALS) + 0.5) / TRIALS * len(starts)).astype(int)]
    firsts = run.readings.times.searchsorted(times[starts])
    ends = run.readings.times.searchsorted(times[starts + length - 1], side="right")
    stretches = [
        _Stretch(detector.checkpoint(), run.readings.rows(slice(first, end)))
        for detector, first, end in zip(run.pause_before(firsts), firsts, ends, strict=True)
    ]
    shifts = [_smallest_shift(model, stretches, sensor) for sensor in model.mapped]
    return Sensitivity(length * model.interval / SECOND, shifts)


def _smallest_shift(model: Model, stretches: Sequence[_Stretch], sensor: str) -> Shift:
    unit, scale = model.units.get(sensor, ""), float(model.atlas.scale[model.mapped.index(sensor)])

    @cache
    def notices(size: float) -> list[_Notice]:
        return _try_everywhere(model, stretches, sensor, size * scale)

    size = _FIRST
    while not notices(size):
        if size == _LARGEST:
            return Shift(sensor, unit)
        size *= 2
    while size > _SMALLEST and notices(size / 2):
        size /= 2
    missed = size / 2 if size > _SMALLEST else 0.0
    for _ in range(_BISECTIONS):
        middle = (missed + size) / 2
        missed, size = (missed, middle) if notices(middle) else (middle, size)
    found, doubled = notices(size), notices(2 * size)
    blamed = mode(notice.blamed() for notice in found)
    return Shift(sensor, unit, size * scale, _usual_delay(found), _usual_delay(doubled), blamed)


def _usual_delay(notices: Sequence[_Notice]) -> float | None:
    return median(notice.delay_seconds for notice in notices) if notices else None


def _try_everywhere(
    model: Model, stretches: Sequence[_Stretch], sensor: str, size: float
) -> list[_Notice]:
    """Empty if the shift was missed too often. Trials go up and down."""
    signs = _SIGNS[model.settings.sensors.get(sensor, SensorSettings()).direction]
    notices = []
    for trial, stretch in enumerate(stretches):
        if notice := _try(model, stretch, sensor, size * signs[trial % len(signs)]):
            notices.append(notice)
        elif trial + 1 - len(notices) > MISSES_ALLOWED:
            return []
    return notices


def _try(model: Model, stretch: _Stretch, sensor: str, shift: float) -> _Notice | None:
    times, values = stretch.readings.times, stretch.readings.values.copy()
    values[:, model.sensors.index(sensor)] += shift
    detector, piece = Detector(model, stretch.checkpoint), len(times) // _PIECES + 1
    for end in range(piece, len(times) + piece, piece):
        steps = detector.feed(times[end - piece : end], values[end - piece : end])
        alarmed = steps.times[steps.alarm & (steps.times >= times[0])]
        if len(alarmed):
            unfed = replace(stretch.readings, times=times[end:], values=values[end:])
            return _Notice(int(alarmed[0] - times[0]) / SECOND, detector, steps.ended, unfed)
    return None
