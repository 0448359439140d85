"""What a sensor's own readings show: how coarsely the feed rounds them, and how long they repeat.

Arrays are (step_count, machine_count, sensor_count).
"""

from typing import NamedTuple

import numpy as np

from somwatch.detect.filters import compute_ewma, count_consecutive, delay_steps, is_any
from somwatch.detect.margins import FAST_SPAN
from somwatch.readings import Floats

_MAX_DECIMALS = 16


class Instruments(NamedTuple):
    """How each mapped sensor behaved in training. Arrays are (sensor_count,), in its own units."""

    resolution: Floats
    coarsest: Floats
    """The power of ten that a feed is assumed to round to, until its readings show a finer one."""
    tolerated_rounding: Floats
    """A sensor that is rounded by more than this is masked."""
    stuck_after: Floats
    """The number of scored steps for which it may repeat one value."""
    dropped_after: Floats
    """The same for the value 0. Infinite if it rested there in training, as a standby pump does."""
    min_noise: Floats
    """Its lowest average absolute change in any period of the history."""
    max_repeating: float
    """The usual maximum number of sensors that repeat their values at once."""


class InstrumentState(NamedTuple):
    """(machine_count, sensor_count), and 0 at the start."""

    last_value: Floats
    repeat_count: Floats
    decimal_count: Floats
    """How many more decimals than `coarsest` the feed has shown."""
    noise_deficit: Floats
    """The average of 1 - absolute change / `min_noise`, less than 1 and at least -1."""


def compute_rounding(
    instruments: Instruments, state: InstrumentState, values: Floats
) -> Floats | None:
    """The error that the feed's rounding adds to that of the training export. None if it is 0."""
    if (instruments.coarsest <= 2 * instruments.resolution * 10**state.decimal_count).all():
        return None
    decimal_counts = np.broadcast_to(state.decimal_count, values.shape)
    for _ in range(_MAX_DECIMALS):
        resolutions = instruments.coarsest / 10**decimal_counts
        is_coarse, multiples = resolutions > 2 * instruments.resolution, values / resolutions
        is_finer = (np.abs(multiples - np.rint(multiples)) > 1e-3) & is_coarse
        if not is_any(is_finer):
            break
        decimal_counts = np.maximum.accumulate(decimal_counts + is_finer)
    state.decimal_count[:] = decimal_counts[-1]
    return np.where(is_coarse, resolutions / 2 - instruments.resolution, 0.0)


def count_repeats(instruments: Instruments, state: InstrumentState, values: Floats) -> Floats:
    """Return for how many consecutive steps each value has repeated, and track the noise."""
    changes = np.abs(values - delay_steps(values, state.last_value))
    min_noise = instruments.min_noise + 1e-300
    deficits = 1 - np.minimum(changes + 1e-300, 2 * min_noise) / min_noise
    compute_ewma(deficits, 1 / FAST_SPAN, state.noise_deficit)
    return count_consecutive(changes == 0, state.repeat_count)
