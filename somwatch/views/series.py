"""Long series made short enough to draw, without losing a peak or hiding a gap."""

import msgspec
import numpy as np

from somwatch.detect import Status
from somwatch.detect.results import Codes
from somwatch.evaluate.coverage import STEPS_IN_A_GAP, STOPPED
from somwatch.readings import Flags, Floats, Ints, find_runs
from somwatch.times import SECOND

Band = tuple[float, float]


class Series(msgspec.Struct, frozen=True):
    times: list[float]
    """Unix seconds."""
    values: list[float]
    """NaN, which JSON writes as null, breaks the line."""


class Bands(msgspec.Struct, frozen=True):
    """Stretches of time, each from its start to its end in Unix seconds."""

    alarms: list[Band]
    stops: list[Band]
    """The machine was off, settling or in maintenance."""
    outages: list[Band]
    """Nothing arrived, or too little to score."""
    unfamiliar: list[Band]


def pick_extremes(values: Floats, points: int) -> Ints:
    """Indexes, about `points` in all, of the lowest and highest value in each equal part."""
    present = np.flatnonzero(np.isfinite(values))
    if len(present) <= points:
        return present
    size = -(-2 * len(present) // points)
    parts = np.pad(present, (0, -len(present) % size), mode="edge").reshape(-1, size)
    extremes = np.column_stack([values[parts].argmin(axis=1), values[parts].argmax(axis=1)])
    return np.union1d(np.take_along_axis(parts, extremes, axis=1), present[[0, -1]])


def pick_rows(lines: list[Floats], points: int) -> Ints:
    """The rows, about `points` at most, that show each line's extremes and its longest holes."""
    if len(lines[0]) <= points:
        return np.arange(len(lines[0]))
    share, kept = points // len(lines), []
    for line in lines:
        holes = find_runs(np.isnan(line))
        kept += [
            pick_extremes(line, share * 3 // 4),
            _longest(holes[:, 0], np.ptp(holes, 1), share // 4),
        ]
    return np.unique(np.concatenate(kept))


def thin(times: Ints, values: Floats, points: int, interval: int) -> Series:
    """The line breaks at each gap, or at the longest where there are too many for `points`."""
    present = np.flatnonzero(np.isfinite(values))
    if not len(present):
        return Series([], [])
    apart = np.diff(times[present])
    gaps = np.flatnonzero((apart > STEPS_IN_A_GAP * interval) | (np.diff(present) > 1))
    gaps = _longest(gaps, apart[gaps], points if len(present) <= points else points // 4)
    before, after = present[gaps], present[gaps + 1]
    kept = np.union1d(pick_extremes(values, points), [*before, *after]).astype(np.int64)
    breaks = kept.searchsorted(after)
    return Series(
        (np.insert(times[kept], breaks, times[before]) / SECOND).tolist(),
        np.insert(values[kept], breaks, np.nan).tolist(),
    )


def find_bands(
    times: Ints, lengths: Ints, status: Codes, alarm: Flags, unfamiliar: Flags, most: int
) -> Bands:
    """Each step lasts its length. Of each kind there are at most `most`: the nearest are joined."""
    # Each step is followed by its gap, which is mostly of no length.
    edges = np.column_stack([times, times + lengths]).ravel()
    gap = np.diff(edges)[1::2] > 0

    def bands(steps: Flags, gaps: Flags) -> list[Band]:
        flags = np.zeros(max(len(edges) - 1, 0), np.bool_)
        flags[::2], flags[1::2] = steps, np.where(gap, gaps, steps[:-1] & steps[1:])
        starts, ends = edges[find_runs(flags)].T / SECOND
        breaks = _longest(np.arange(len(starts) - 1), starts[1:] - ends[:-1], most - 1)
        joined = np.append(starts[:1], starts[breaks + 1]), np.append(ends[breaks], ends[-1:])
        return list(zip(*(column.tolist() for column in joined), strict=True))

    scored = status == Status.SCORED
    return Bands(
        bands(alarm & scored, np.zeros_like(gap)),
        bands(np.isin(status, STOPPED), np.zeros_like(gap)),
        bands(status == Status.NO_DATA, gap),
        bands(unfamiliar & ~alarm, np.zeros_like(gap)),
    )


def _longest(gaps: Ints, lengths: Ints | Floats, most: int) -> Ints:
    return np.sort(gaps[np.argsort(-lengths, kind="stable")[:most]])
