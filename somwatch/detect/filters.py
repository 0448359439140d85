"""Causal filters along axis 0 of an array of steps. Each continues from a `state` that it updates.

A `state` has the shape of one step. Results do not depend on how the steps are cut into blocks.
"""

import numpy as np

from somwatch.backend import Kernel
from somwatch.detect.results import Codes
from somwatch.readings import Flags, Floats

_MAX_CLOSED_FORM_STEPS = (
    512  # keeps (1 - rate) ** steps above float64's minimum for rates up to 1/2
)


def compute_ewma(values: Floats, rates: Floats | float, state: Floats) -> Floats:
    """Exponentially weighted moving average. At a NaN in `values` the average stays unchanged.

    `rates`, the inverse spans, have the axes of `values` or none, and are at most 1/2.
    """
    shape, averages = (len(values), state.size), np.empty(values.shape)
    per_step = np.empty((1 if isinstance(rates, float) else len(rates), *state.shape))
    per_step[:] = rates
    inputs = np.ascontiguousarray(values).reshape(shape), per_step.reshape(-1, state.size)
    _scan(*inputs, state.ravel(), averages.reshape(shape))
    state[...] = averages[-1]
    return averages


def _scan_closed_form(values: Floats, rates: Floats, initial: Floats, averages: Floats) -> None:
    """y[t] = d[t] * (initial + cumsum(rates * values / d)[t]), where d = cumprod(1 - rates)."""
    for start in range(0, len(values), _MAX_CLOSED_FORM_STEPS):
        rows = slice(start, start + _MAX_CLOSED_FORM_STEPS)
        inputs, gains, sums = values[rows], rates[rows] if len(rates) > 1 else rates, averages[rows]
        if is_any(is_missing := np.isnan(inputs)):
            inputs, gains = np.where(is_missing, 0.0, inputs), np.where(is_missing, 0.0, gains)
        elif (gains == gains[:, :1]).all():
            gains = gains[:, :1]
        decay = np.cumprod(np.broadcast_to(1 - gains, (len(inputs), gains.shape[1])), axis=0)
        np.multiply(inputs, gains / decay, out=sums)
        sums[0] += initial
        np.cumsum(sums, axis=0, out=sums)
        sums *= decay
        initial = sums[-1]


def _scan_loop(values: Floats, rates: Floats, initial: Floats, averages: Floats) -> None:
    current = initial.copy()
    for i in range(len(values)):
        rate_row = min(i, len(rates) - 1)
        for j in range(len(current)):
            value, average = values[i, j], current[j]
            updated = average + rates[rate_row, j] * (value - average)
            averages[i, j] = current[j] = average if np.isnan(value) else updated


_scan = Kernel(_scan_closed_form, _scan_loop)


def load_scan_kernel() -> None:
    _scan.load(np.empty((0, 1)), np.empty((1, 1)), np.empty(1), np.empty((0, 1)))


def compute_rate(inputs: Floats | Flags, span: float, state: Floats) -> Floats:
    """`compute_ewma` for `inputs` that are mostly 0, which costs nothing while they have been."""
    if not (is_any(inputs) or is_any(state)):
        return np.zeros(inputs.shape)
    rates = compute_ewma(inputs.astype(float), 1 / span, state)
    state[state < 1e-12] = 0.0
    return rates


def hold_latch(is_set: Flags, is_reset: Flags, state: Floats) -> Flags:
    """True from a step that `is_set` up to the next that `is_reset`."""
    if not (is_any(is_set) or is_any(state)):
        return is_set
    switches = np.where(is_set, 1.0, np.where(is_reset, 0.0, np.nan))
    return is_set | (~is_reset & (delay_steps(switches, state) > 0))


def delay_steps(values: Floats, state: Floats) -> Floats:
    """For each step, the latest earlier value that is not NaN."""
    series = np.empty((len(values) + 1, *state.shape))
    series[0], series[1:] = state, values
    if is_any(is_missing := np.isnan(values)):
        sources = np.maximum.accumulate(~is_missing * _number_steps(values))
        series[1:] = np.take_along_axis(series, sources, axis=0)
    state[...] = series[-1]
    return series[:-1]


def count_consecutive(flags: Flags, state: Floats) -> Floats:
    """For each step, the number of consecutive true `flags` that end there."""
    if not is_any(flags):
        state[...] = 0
        return np.zeros(flags.shape)
    numbers = _number_steps(flags)
    last_false = np.maximum.accumulate(np.where(flags, -state, numbers))
    counts: Floats = numbers - last_false
    state[...] = counts[-1]
    return counts


def is_any(values: Floats | Flags | Codes) -> bool:
    """`values.any()`, which takes four times as long on the few values of one step."""
    return bool(np.count_nonzero(values))


def clip(values: Floats, lower: Floats | float, upper: Floats | float) -> Floats:
    """`np.clip`, which takes several times as long with array bounds."""
    clipped = np.maximum(values, lower)
    return np.minimum(clipped, upper, out=clipped)


def _number_steps(values: Floats | Flags) -> np.ndarray:
    return np.arange(1, len(values) + 1).reshape(-1, *[1] * (values.ndim - 1))
