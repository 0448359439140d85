"""Telling a sender's wrong or corrected clock from a backlog, and from readings sent again."""

import numpy as np

from somwatch.detect import Detector, Model
from somwatch.readings import Flags, Ints
from somwatch.service.live.arrivals import Arrived
from somwatch.service.live.intake.reordering import drop_after, longest_delay
from somwatch.service.state.saved import Saved, Waiting
from somwatch.times import DAY, MINUTE, SECOND

SKEW = MINUTE
"""A time that is further ahead of our clock than this is in the future."""
_STEPS_TO_BELIEVE = 3
_SHORTEST_RUN = 5 * SECOND


def in_order(rows: Arrived, model: Model, has_begun: bool) -> list[Arrived]:
    """The rows sorted by time; or, if they leap ahead and come back, the runs before and after.

    Sorting those would hide that the clock has been set back.
    """
    times = rows.times
    if len(times) < 2 or not len(falls := (times[1:] < times[:-1]).nonzero()[0]):
        return [rows]
    fall = falls[0] + 1
    comes_back = times[fall] < times[fall - 1] - model.timing.long_gap
    comes_back &= has_begun or times[fall] > times[0]
    same_sensors = np.array_equal(*np.isnan(rows.values[fall - 1 : fall + 1]))
    if len(falls) == 1 and comes_back and same_sensors:
        return [rows.only(slice(fall)), rows.only(slice(fall, None))]
    return [rows.only(times.argsort(kind="stable"))]


def leap_into_the_future(saved: Saved, detector: Detector, rows: Arrived, now: int) -> Flags:
    """The rows in which some sensors leap so far ahead that they would lock the others out."""
    newest = saved.waiting.newest if saved.waiting else saved.last_time
    leaps = np.diff(rows.times, prepend=newest) > longest_delay(detector.model)
    leapt = np.logical_or.accumulate(leaps & (rows.times > now + SKEW))
    return np.asarray(leapt & np.isnan(rows.values).any(axis=1))


def drop_misdated(waiting: Waiting, model: Model, rows: Arrived, now: int) -> None:
    """A sensor that was ahead and now gives the right time must not be paired by its old ones."""
    on_time = rows.only(abs(rows.times - now) <= SKEW)
    if len(on_time.times):
        columns = np.isfinite(on_time.values).sum(axis=0) > 0
        drop_after(waiting, model, columns, on_time.times.item(-1))


class Pace:
    """Follows arrivals that are behind the steps already scored."""

    def __init__(self) -> None:
        self.began: int | None = None
        self._first = self._last = self._arrived = 0

    def is_a_clocks(self, time: int, interval: int, now: int, longest_pause: int) -> bool:
        """A clock goes on as fast as ours does. A backlog, or a batch sent again, is faster."""
        reach = self._first + 1.5 * (now - (self.began or now))
        goes_on = self._last - interval <= time <= reach + interval
        if self.began is None or now - self._arrived > longest_pause or not goes_on:
            self.began, self._first = now, time
        self._last, self._arrived = time, now
        long_enough = max((_STEPS_TO_BELIEVE - 1.5) * interval, _SHORTEST_RUN)
        return min(time - self._first, now - self.began) >= long_enough


def set_back_to(
    saved: Saved, detector: Detector, behind: Arrived, pace: Pace, now: int
) -> int | None:
    """The time to go on from, if these readings show that the sender's clock has been set back."""
    model, times, front = detector.model, behind.times, saved.last_time
    present = np.isfinite(behind.values)
    # If not, the sensor has merely been behind the others.
    went_back = (present & (times[:, np.newaxis] < detector.aligner.seen_at)).any(axis=1)
    on_time = present.any(axis=1) & (abs(times - now) <= SKEW)
    locked_out = on_time & ~went_back & (front - times > longest_delay(model))
    corrected = locked_out | (went_back & _before_a_false_leap(saved, model, times, now))
    if corrected.any():
        return int(times[corrected][0])
    if went_back.all() and pace.is_a_clocks(int(times[-1]), model.interval, now, DAY):
        return int(times[0])
    return None


def _before_a_false_leap(saved: Saved, model: Model, times: Ints, now: int) -> Flags:
    """Which times fall into a gap that a wrong clock has made, and no outage."""
    found = np.zeros(len(times), bool)
    for gap in saved.gaps:
        if gap.end > now + SKEW:
            found |= (times > gap.start) & (times < gap.end) & (times <= now + SKEW)
    front, interval = saved.last_time, model.interval
    is_replay = now - front > longest_delay(model) + _STEPS_TO_BELIEVE * interval
    if is_replay and saved.gaps and not (gap := saved.gaps[-1]).detector:
        # Our clock is no guide. But a backlog begins where its gap does, and a corrected clock
        # leaves room for the steps that were misdated.
        steps_since = round((front - gap.end) / interval) + 1
        leaves_room = round((times[0] - gap.start) / interval) == steps_since + 1
        is_leap = gap.end - gap.start > model.timing.long_gap
        if leaves_room or (is_leap and steps_since <= _STEPS_TO_BELIEVE):
            found |= (times > gap.start) & (times < gap.end)
    return found
