"""Frames that tell of the sensor and not of the machine."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Shares of a frame's range: samples this close to an extreme are on it, or at the next level.
_ON_THE_RAIL = 1e-5
_SAME_LEVEL = 1e-3
_CLIPPED_SHARE = 0.001
# No converter gives such values, and their squares would overflow single precision.
_WIDEST = 1e15


def find_faults(frames: NDArray[Any]) -> dict[int, str]:
    """What is wrong with each faulty row of (frames, samples)."""
    low, high = frames.min(axis=1), frames.max(axis=1)
    faults = {}
    for row, frame in enumerate(frames):
        span = float(high[row]) - float(low[row])
        if not span < _WIDEST:
            faults[row] = "not all numbers"
        elif span == 0:
            faults[row] = "flat"
        elif any(_piles_up(frame, rail, span) for rail in (low[row], high[row])):
            faults[row] = "clipped"
    return faults


def _piles_up(frame: NDArray[Any], rail: float, span: float) -> bool:
    distance = np.abs(frame - rail)
    on_rail = distance <= _ON_THE_RAIL * span
    count = np.count_nonzero(on_rail)
    if count < max(8, _CLIPPED_SHARE * len(frame)):
        return False
    if distance.mean() < frame.std() / 2:  # the rest level between one-sided pulses
        return False
    # A steady tone also meets its extreme in every cycle, but meets the next level as often.
    others = distance[~on_rail]
    return bool(count > 3 * np.count_nonzero(others <= others.min() + _SAME_LEVEL * span))
