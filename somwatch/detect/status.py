"""Which steps can be scored: markers, declared ranges, the running condition and maintenance."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from somwatch.detect.alignment import NEVER
from somwatch.detect.filters import delay_steps, hold_latch, is_any
from somwatch.detect.results import Codes, Status
from somwatch.readings import Flags, Floats, Ints


class Rules(NamedTuple):
    mapped: int
    """How many of the sensors, from the first, are in the map. The rest were constant."""
    running_sensor: int
    """-1 if the machine always runs."""
    on_above: float
    off_below: float
    settle: int
    lowest: Floats
    """(sensor_count,): the declared `min`, as `highest` is the declared `max`."""
    highest: Floats
    markers: Floats
    """(marker_count, sensor_count): numbers that stand for "missing", padded with NaN."""
    constants: Floats
    """The value in training of each sensor that is not in the map."""


class StatusState(NamedTuple):
    is_off: Floats
    """0-dimensional, as is `settled_at`."""
    settled_at: Floats
    is_out_of_range: Floats
    """(sensor_count,), at the last step."""

    @classmethod
    def create(cls, rules: Rules) -> Self:
        return cls(np.zeros(()), np.array(float(NEVER)), np.zeros(len(rules.lowest)))


def remove_markers(rules: Rules, values: Floats) -> Floats:
    for markers in rules.markers:
        values = np.where(values == markers, np.nan, values)
    return values


def compute_status(
    rules: Rules,
    state: StatusState,
    times: Ints,
    values: Floats,
    violations: Flags | None = None,
    maintenance: Sequence[tuple[int, int]] = (),
) -> Codes:
    """Return each step's `Status`, and set `values` outside their declared range to NaN in place.

    `violations`: (step_count, mapped), true beyond a declared critical limit. Such a value is
    kept, and its step is scored however many other values are missing.
    """
    is_out_of_range = (values < rules.lowest) | (values > rules.highest)
    state.is_out_of_range[:] = is_out_of_range[-1]
    is_optional: Flags | np.bool_ = np.True_
    if violations is not None:
        is_out_of_range[:, : rules.mapped] &= ~violations
        is_optional = ~violations.any(axis=1)
    values[is_out_of_range] = np.nan

    status = np.zeros(len(times), np.uint8)
    if is_any(is_missing := np.isnan(values[:, : rules.mapped])):
        status[(2 * is_missing.sum(axis=1) > rules.mapped) & is_optional] = Status.NO_DATA
    if rules.running_sensor >= 0:
        level = values[:, rules.running_sensor]
        was_off = np.array([state.is_off > 0])
        is_off = hold_latch(level <= rules.off_below, level > rules.on_above, state.is_off)
        was_off = np.append(was_off, is_off[:-1])
        settled_at = np.where(was_off & ~is_off, times + rules.settle, np.nan)
        status[times < np.fmax(settled_at, delay_steps(settled_at, state.settled_at))] = (
            Status.SETTLING
        )
        status[is_off] = Status.OFF
        status[np.isnan(level) & (is_off | is_optional)] = Status.NO_DATA
    for start, end in maintenance:
        status[(times >= start) & (times < end)] = Status.MAINTENANCE
    return status
