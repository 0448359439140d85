"""Tells a ramp from a step and from wander, in a few dozen points of one sensor."""

from typing import NamedTuple

import numpy as np

from somwatch.readings import Flags, Floats

FEWEST_POINTS = 7

_UPSET = 10.0  # median misses
_REWEIGHTINGS = 6
_BREAK_GAIN = 4.0
_GAIN_OVER_A_STEP = 1.3
# Under 1, since two steps have the freedom to fit much of the noise too.
_GAIN_OVER_TWO_STEPS = 0.6
_SIGNIFICANT = 5.0
_STANDARD_ERRORS = 2.0
_MOST_CORRELATION = 0.8
# The expected values have errors that do not average out, whatever the scatter says.
_LEAST_DOUBT = 0.2


class Ramp(NamedTuple):
    """Level until `start`, and a straight line from then on."""

    start: float
    slope: float
    slope_doubt: float
    """Half the width of the slope's interval."""
    now: float
    """The line's value at the last point."""
    scatter: float
    evident: bool


def find_ramp(times: Floats, values: Floats) -> Ramp:
    """What came before the last jump or change of course has no say in the present slope."""
    usual = _without_upsets(times, values)
    times, values = times[usual], values[usual]
    while (cut := _find_break(times, values)) is not None:
        times, values = times[cut:], values[cut:]
    if (count := len(times)) < FEWEST_POINTS:
        return Ramp(float(times[0]), 0.0, np.inf, float(values[-1]), float(values.std()), False)
    shapes = _hinges(times)
    errors, slopes = _fit_each(shapes, values)
    best = int(errors.argmin())
    shape, slope = shapes[best] - shapes[best].mean(), float(slopes[best])
    line = values.mean() + slope * shape
    scatter = float(np.sqrt(errors[best] / (count - 3)))
    error = scatter / float(np.linalg.norm(shape)) * _widening(values - line)
    evident = abs(slope) > _SIGNIFICANT * error and _beats_steps(float(errors[best]), values)
    doubt = float(np.hypot(_STANDARD_ERRORS * error, _LEAST_DOUBT * slope))
    return Ramp(float(times[best]), slope, doubt, float(line[-1]), scatter, bool(evident))


def _without_upsets(times: Floats, values: Floats) -> Flags:
    """Leave out points that are far from the course, if the sensor has come back to it."""
    if len(times) < 2 * FEWEST_POINTS:
        return np.ones(len(times), np.bool_)
    shapes, weights = _hinges(times), np.ones(len(times))
    # Least squares, weighted again and again by the inverse misses, comes to the least distances.
    for _ in range(_REWEIGHTINGS):
        centred = shapes - (shapes @ weights / weights.sum())[:, None]
        level = values - values @ weights / weights.sum()
        products = centred @ (weights * level)
        factors = products / (centred**2 @ weights)
        best = (factors * products).argmax()
        misses = abs(level - factors[best] * centred[best])
        typical = np.median(misses) + 1e-9 * np.ptp(values) or 1.0
        weights = typical / np.maximum(misses, typical)
    usual: Flags = misses < _UPSET * typical
    usual[np.flatnonzero(usual)[-1] :] = True
    return usual


def _hinges(times: Floats) -> Floats:
    """A row for each point at which a ramp may start."""
    return np.maximum(times - times[: len(times) - FEWEST_POINTS + 1, None], 0)


def _fit_each(shapes: Floats, values: Floats) -> tuple[Floats, Floats]:
    """For each row, the squared error and the factor of a constant plus a multiple of it."""
    shapes, values = shapes - shapes.mean(axis=1, keepdims=True), values - values.mean()
    products = shapes @ values
    factors = products / (shapes**2).sum(axis=1)
    return np.maximum(values @ values - factors * products, 0), factors


def _beats_steps(ramp_error: float, values: Floats) -> bool:
    values = values - values.mean()
    sums, ends = np.append(0, values.cumsum()), np.arange(len(values) + 1)
    # What a level of its own explains of the points from each row's number up to each column's.
    levels = np.triu((sums - sums[:, None]) ** 2 / np.maximum(ends - ends[:, None], 1))
    one, two = (
        (levels[0] + levels[:, -1]).max(),
        np.triu(levels[0, :, None] + levels + levels[:, -1]).max(),
    )
    errors = values @ values - np.array([one, two])
    return bool((ramp_error * np.array([_GAIN_OVER_A_STEP, _GAIN_OVER_TWO_STEPS]) < errors).all())


def _widening(residuals: Floats) -> float:
    """Points that wander together are worth fewer. A fit hides about 3 / n of the correlation."""
    seen = float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1))
    correlation = min(max(seen + 3 / len(residuals), 0), _MOST_CORRELATION)
    return float(np.sqrt((1 + correlation) / (1 - correlation)))


def _find_break(times: Floats, values: Floats) -> int | None:
    """Where to part two separate lines, if they fit far better than any one ramp."""
    if len(times) < FEWEST_POINTS:
        return None
    errors = _line_errors(times, values)[:-1] + _line_errors(times[::-1], values[::-1])[-2::-1]
    ramp_error = _fit_each(_hinges(times), values)[0].min()
    rounding = 1e-9 * len(values) * values.var()
    return int(errors.argmin()) + 1 if _BREAK_GAIN * errors.min() + rounding < ramp_error else None


def _line_errors(times: Floats, values: Floats) -> Floats:
    """The squared error of a straight line through the first point, the first two, and so on."""
    t, v, count = times - times[0], values - values[0], np.arange(1, len(times) + 1)
    pairs = (t, t), (t, v), (v, v)
    tt, tv, vv = ((a * b).cumsum() - a.cumsum() * b.cumsum() / count for a, b in pairs)
    errors: Floats = np.maximum(vv - tv**2 / np.where(tt > 0, tt, 1), 0)
    return errors
