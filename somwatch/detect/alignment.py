"""Readings, in order of arrival, to steps of one value per sensor.

A step gathers the readings near its first one, whose time it takes. It closes as soon as every
sensor that is due has reported, so a complete row is its own step. While readings come faster
than the interval, a step is one interval of the clock, and its values are their means.
Steps close in order, and a closed step never changes.
"""

from typing import NamedTuple, Self

import numpy as np

from somwatch.backend import Kernel, jitable
from somwatch.detect.results import Codes, Refusal
from somwatch.readings import Flags, Floats, Ints
from somwatch.times import DAY

NEVER = -(2**61)
_YEAR = 365 * DAY
FOREVER = 100 * _YEAR
"""The `max_age` of a sensor that reports only when it changes."""
MAX_OPEN_STEPS = 16
_MAX_MISSED_STEPS = 5
_MIN_REGULAR_RUN = 32  # shorter runs among irregular rows are cheaper in the loop
_MIN_COMPILED_VALUES = 500_000
_USED, _DUPLICATE, _LATE, _STRAY_TIME = 0, *map(int, Refusal)

NEWEST_TIME, CLOSED_TIME, OPEN_COUNT, AVERAGING_STEPS, REFUSED_TIME = range(5)
"""Indices of `progress`: the latest time of any reading, that of the last closed step, the number
of open steps, for how many more steps the input counts as fast, and the last time too far ahead."""
_SUM, _COUNT = range(2)


class Timing(NamedTuple):
    """All in microseconds."""

    interval: int
    quick: int
    """A sensor that repeats within this time is faster than the interval."""
    lateness: int
    long_gap: int
    earliest: int
    usual_gap: Floats
    """(sensor_count,). For a sensor that reports on change, its longest usual silence."""
    max_age: Floats
    """(sensor_count,): for how long a reading is carried forward."""


class AlignmentState(NamedTuple):
    """Times in float arrays are exact until the year 2255."""

    progress: Ints
    open_times: Floats
    seen_at: Floats
    """(sensor_count,), as are the next three."""
    held: Floats
    held_at: Floats
    missed: Floats
    """The number of consecutive latest steps without a value."""
    open_steps: Floats
    """(MAX_OPEN_STEPS, 2, sensor_count): the sums and the counts, oldest step first."""

    @classmethod
    def create(cls, timing: Timing) -> Self:
        width, is_averaging = len(timing.max_age), timing.quick > timing.interval // 2
        return cls(
            progress=np.array([NEVER, NEVER, 0, is_averaging, NEVER], np.int64),
            open_times=np.zeros(MAX_OPEN_STEPS),
            seen_at=np.full(width, float(NEVER)),
            held=np.zeros(width),
            held_at=np.full(width, float(NEVER)),
            missed=np.zeros(width),
            open_steps=np.zeros((MAX_OPEN_STEPS, 2, width)),
        )

    @property
    def is_dead(self) -> Flags:
        return self.missed > _MAX_MISSED_STEPS


def turn_back(timing: Timing, state: AlignmentState, time: int) -> None:
    """Continue from an earlier `time`, because the sender's clock has been set back."""
    state.progress[[NEWEST_TIME, CLOSED_TIME, OPEN_COUNT]] = NEVER, NEVER, 0
    state.seen_at[:] = NEVER
    state.held_at[state.held_at >= time] = time - timing.interval


def align(
    timing: Timing, state: AlignmentState, times: Ints, values: Floats, now: int, flush: bool
) -> tuple[Ints, Floats, Codes]:
    """Return the times and values of the steps that close, and a `Refusal` or 0 for each row.

    `now` is the wall clock, or NEVER. With `flush`, the open steps close at the end.
    """
    row_count, progress = len(times), state.progress
    step_times = np.empty(row_count + progress[OPEN_COUNT], np.int64)
    steps, refusals = np.empty((len(step_times), values.shape[1])), np.zeros(row_count, np.uint8)
    row = step_count = 0

    def gather(stop: int, flush: bool) -> int:
        if (stop - row) * values.shape[1] >= _MIN_COMPILED_VALUES:
            load_alignment_kernel()
        rows = times[row:stop].copy(), values[row:stop].copy(), refusals[row:stop]
        return _gather(timing, state, *rows, now, flush, step_times, steps, step_count)

    run_stops = np.array([row_count])
    if row_count > 1:
        is_regular = _is_regular(timing, times[1:], times[:-1], now)
        run_stops = np.append(np.flatnonzero(~is_regular) + 1, row_count)
    while row < row_count:
        run_stop = int(run_stops[run_stops.searchsorted(row, "right")])
        if count := _count_own_steps(timing, state, times[row:run_stop], values[row:run_stop], now):
            if progress[OPEN_COUNT]:
                step_count = gather(row, True)
            closed = slice(step_count, step_count + count)
            step_times[closed], steps[closed] = times[row : row + count], values[row : row + count]
            _close_regular_steps(timing, state, step_times[closed], steps[closed])
            row, step_count = row + count, step_count + count
        else:
            stop = row + 1
            if run_stop - row < _MIN_REGULAR_RUN:
                later = run_stops[run_stops.searchsorted(run_stop) :]
                stop = int(later[np.argmax(np.diff(later, append=np.inf) >= _MIN_REGULAR_RUN)])
            step_count, row = gather(stop, False), stop
    if flush and progress[OPEN_COUNT]:
        step_count = gather(row, True)
    return step_times[:step_count], steps[:step_count], refusals


def _is_regular(timing: Timing, times: Ints | int, previous: Ints | int, now: int) -> Flags | bool:
    """Whether a row is too far from the previous one to share its step, and is not a stray time."""
    gaps = times - previous
    is_regular = (gaps > max(timing.quick, timing.interval * 3 // 4)) & (gaps <= _YEAR)
    return is_regular if now == NEVER else is_regular & (times <= now + DAY)


def _count_own_steps(
    timing: Timing, state: AlignmentState, times: Ints, values: Floats, now: int
) -> int:
    """How many rows of a regular run are steps as they stand.

    These are all but the run's last few incomplete rows, which a late reading could still join.
    """
    newest_time, _, _, averaging_steps, _ = state.progress.tolist()
    if averaging_steps or not _is_regular(timing, times.item(0), newest_time, now):
        return 0
    count = len(times)
    while (
        count > max(len(times) - MAX_OPEN_STEPS, 0)
        and not np.isfinite(values[count - 1]).all()
        and times[-1] - times[count - 1] <= timing.lateness
    ):
        count -= 1
    return count


def _close_regular_steps(timing: Timing, state: AlignmentState, times: Ints, steps: Floats) -> None:
    """Forward-fill `steps` in place, as `_close_oldest` does for one step."""
    is_reported = np.isfinite(steps)
    state.progress[NEWEST_TIME] = state.progress[CLOSED_TIME] = times[-1]
    if is_reported.all():
        state.held[:], state.held_at[:], state.missed[:] = steps[-1], times[-1], 0
    else:
        sparse = np.flatnonzero(~is_reported.all(axis=0))
        numbers = np.arange(1, len(times) + 1)[:, np.newaxis]
        sources = np.maximum.accumulate(is_reported[:, sparse] * numbers)  # 0 is the held value
        filled = np.take_along_axis(np.vstack([state.held[sparse], steps[:, sparse]]), sources, 0)
        read_at = np.where(sources > 0, times[sources - 1], state.held_at[sparse])
        is_valid = times[:, np.newaxis] - read_at <= timing.max_age[sparse]
        last_valid = (is_valid * numbers).max(axis=0)
        missed = len(times) - last_valid + state.missed[sparse] * (last_valid == 0)
        state.held[:], state.held_at[:], state.missed[:] = steps[-1], times[-1], 0
        state.held[sparse], state.held_at[sparse] = filled[-1], read_at[-1]
        state.missed[sparse], steps[:, sparse] = missed, np.where(is_valid, filled, np.nan)
    np.maximum(state.seen_at, state.held_at, out=state.seen_at)


def _gather_rows(
    timing: Timing,
    state: AlignmentState,
    times: Ints,
    values: Floats,
    refusals: Codes,
    now: int,
    flush: bool,
    step_times: Ints,
    steps: Floats,
    step_count: int,
) -> int:
    """Append the steps that close after the first `step_count`, and return the new count."""
    progress, row = state.progress, 0
    while True:
        is_flushing = flush and row == len(times)
        if progress[OPEN_COUNT] and (is_flushing or _is_oldest_ready(timing, state)):
            step_times[step_count] = _close_oldest(timing, state, steps[step_count])
            step_count += 1
        elif row == len(times):
            return step_count
        elif _is_stray(timing, progress, times[row], now):
            refusals[row], row = _STRAY_TIME, row + 1
        else:
            if progress[OPEN_COUNT] == MAX_OPEN_STEPS:
                step_times[step_count] = _close_oldest(timing, state, steps[step_count])
                step_count += 1
            refusals[row] = _add_reading(timing, state, times[row], values[row])
            row += 1


_gather = Kernel(_gather_rows, _gather_rows)


def load_alignment_kernel() -> None:
    timing, times = Timing(1, 1, 1, 1, 1, np.ones(1), np.ones(1)), np.empty(0, np.int64)
    state, values, refusals = AlignmentState.create(timing), np.empty((0, 1)), np.empty(0, np.uint8)
    _gather.load(timing, state, times, values, refusals, NEVER, False, times, values, 0)


@jitable
def _is_stray(timing: Timing, progress: Ints, time: int, now: int) -> bool:
    if now == NEVER:
        return time < timing.earliest
    if time < timing.earliest or time > now + DAY:
        return True
    newest_time = progress[NEWEST_TIME]
    if newest_time == NEVER or time - newest_time <= _YEAR or time >= now - DAY:
        return False
    # A jump of years in replayed history is accepted once a second reading follows it.
    is_confirmed = 0 < time - progress[REFUSED_TIME] <= timing.long_gap
    progress[REFUSED_TIME] = NEVER if is_confirmed else time
    return not is_confirmed


@jitable
def _add_reading(timing: Timing, state: AlignmentState, time: int, row: Floats) -> int:
    """Add `row` to its step, opening that if necessary. Return a `Refusal` or 0."""
    progress, seen_at, interval = state.progress, state.seen_at, timing.interval
    closed_time = progress[CLOSED_TIME]
    has_value = has_new_value = was_in_closed_step = is_still_useful = False
    for j in range(len(row)):
        if np.isfinite(row[j]):
            has_value = True
            was_in_closed_step |= state.held_at[j] >= closed_time
            if time > seen_at[j]:
                has_new_value = True
                is_still_useful |= timing.max_age[j] >= interval
                if time - seen_at[j] <= timing.quick:
                    progress[AVERAGING_STEPS] = 2

    is_straggler = has_value and not was_in_closed_step and time - closed_time <= interval // 4
    in_closed_step = time - closed_time <= interval // 2
    if progress[AVERAGING_STEPS]:
        in_closed_step = time // interval == closed_time // interval
    is_resent = has_value and not has_new_value and (in_closed_step or progress[OPEN_COUNT] == 0)
    if time <= closed_time or is_straggler or is_resent:
        if not has_new_value:
            return _DUPLICATE if time >= closed_time else _LATE
        for j in range(len(row)):  # it missed its step, but may be carried into a later one
            if np.isfinite(row[j]) and time > seen_at[j]:
                state.held[j], state.held_at[j], seen_at[j] = row[j], time, time
        return _USED if is_still_useful else _LATE

    step, is_added = state.open_steps[_find_step(timing, state, time, row)], False
    for j in range(len(row)):
        if np.isfinite(row[j]) and (time > seen_at[j] or step[_COUNT, j] == 0):
            step[_SUM, j] += row[j]
            step[_COUNT, j] += 1
            seen_at[j], is_added = max(seen_at[j], time), True
    progress[NEWEST_TIME] = max(progress[NEWEST_TIME], time)
    return _USED if is_added or not has_value else _DUPLICATE


@jitable
def _find_step(timing: Timing, state: AlignmentState, time: int, row: Floats) -> int:
    """Return the index of the open step for `row`, inserting an empty one if there is none."""
    progress, steps, interval = state.progress, state.open_steps, timing.interval
    insertion_index = progress[OPEN_COUNT]
    for index in range(progress[OPEN_COUNT] - 1, -1, -1):
        step_time = int(state.open_times[index])
        belongs = -interval <= 4 * (time - step_time) < 3 * interval
        if progress[AVERAGING_STEPS]:
            belongs = time // interval == step_time // interval
        elif belongs and 2 * (time - step_time) > interval:
            for j in range(len(row)):
                if np.isfinite(row[j]) and time > state.seen_at[j] and steps[index, _COUNT, j]:
                    belongs = False
        if belongs:
            state.open_times[index] = min(step_time, time)
            return index
        if time < step_time:
            insertion_index = index

    for index in range(progress[OPEN_COUNT], insertion_index, -1):
        _move_step(state, index - 1, index)
    progress[OPEN_COUNT] += 1
    for j in range(len(row)):
        steps[insertion_index, _SUM, j] = steps[insertion_index, _COUNT, j] = 0.0
    state.open_times[insertion_index] = time
    return int(insertion_index)


@jitable
def _move_step(state: AlignmentState, source: int, target: int) -> None:
    steps = state.open_steps
    state.open_times[target] = state.open_times[source]
    for j in range(steps.shape[2]):
        steps[target, _SUM, j] = steps[source, _SUM, j]
        steps[target, _COUNT, j] = steps[source, _COUNT, j]


@jitable
def _is_oldest_ready(timing: Timing, state: AlignmentState) -> bool:
    progress = state.progress
    if progress[AVERAGING_STEPS]:
        return bool(progress[OPEN_COUNT] > 1)
    if progress[OPEN_COUNT] > 1 and progress[NEWEST_TIME] - state.open_times[0] > timing.lateness:
        return True
    for index in range(progress[OPEN_COUNT]):  # a complete step does not wait for older ones
        for j in range(len(state.held)):
            if state.open_steps[index, _COUNT, j] == 0 and timing.max_age[j] < FOREVER:
                age = state.open_times[index] - state.held_at[j]
                was_just_seen = state.held_at[j] > progress[CLOSED_TIME] - timing.interval
                is_alive = state.missed[j] <= _MAX_MISSED_STEPS or was_just_seen
                if is_alive and age >= timing.usual_gap[j] - timing.interval / 2:
                    break
        else:
            return True
    return False


@jitable
def _close_oldest(timing: Timing, state: AlignmentState, values: Floats) -> int:
    """Write the oldest open step into `values`, forward-filled, and return its time."""
    progress, step, time = state.progress, state.open_steps[0], int(state.open_times[0])
    for j in range(len(values)):
        if step[_COUNT, j]:
            state.held[j], state.held_at[j] = step[_SUM, j] / step[_COUNT, j], time
        is_valid = time - state.held_at[j] <= timing.max_age[j]
        values[j] = state.held[j] if is_valid else np.nan
        state.missed[j] = 0.0 if is_valid else state.missed[j] + 1
    progress[CLOSED_TIME] = time
    progress[OPEN_COUNT] -= 1
    progress[AVERAGING_STEPS] = max(progress[AVERAGING_STEPS] - 1, 0)
    for index in range(progress[OPEN_COUNT]):
        _move_step(state, index + 1, index)
    return time
