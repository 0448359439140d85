"""Kohonen's online training: the winner and its neighbours move toward one row at a time."""

from collections.abc import Iterator

import numpy as np

from somwatch.backend import Loop
from somwatch.readings import Floats, Ints
from somwatch.som.arrays import Reals, blocks, pick
from somwatch.som.kernels.stepping import Workspace, adapt, least, measure, numpy_seconds, workspace
from somwatch.som.lattice import Rings
from somwatch.som.schedule import Schedule

_ROUND_STEPS_PER_UNIT = 20
_FAINTEST_PULL = 1e-15  # any less moves nothing, and would be slow as a float32 denormal


def train_online(
    weights: Floats,
    rows: Reals,
    rings: Rings,
    schedule: Schedule,
    tolerance: float,
    rng: np.random.Generator,
) -> Iterator[tuple[int, float]]:
    """Step on random rows, in place. Each round yields the steps so far and its mean error."""
    length = max(_ROUND_STEPS_PER_UNIT * len(weights), 1000)
    for done in range(0, schedule.steps, length):
        before = weights.copy()
        order = rng.integers(len(rows), size=min(length, schedule.steps - done))
        yield done + len(order), take_steps(weights, pick(rows, order), rings, schedule, done)
        drift, spread = (
            np.linalg.norm(weights - before),
            np.linalg.norm(weights - weights.mean(axis=0)),
        )
        if done >= schedule.ordering_steps and drift < tolerance * spread:
            return


def take_steps(weights: Floats, rows: Reals, rings: Rings, schedule: Schedule, done: int) -> float:
    """One step on each row in turn, after `done` earlier ones. Returns their mean error."""
    dtype = np.float32 if rows.dtype == np.float32 else np.float64
    # In float32, only values near 1 have the digits for small moves and the range for squares.
    centre, scale = (
        (weights.mean(axis=0), _magnitude(weights, rows)) if dtype is np.float32 else (0.0, 1.0)
    )
    space = workspace((weights - centre) / scale, dtype)
    error, scored = 0.0, 0
    for block in blocks(len(rows), max(32 * rows.shape[1], len(rings.radii)), 1 << 20):
        steps = np.arange(done + block.start, done + block.stop)
        stages = schedule.stages(steps)
        pulls = rings.pulls(schedule.sigmas(np.arange(stages[0], stages[-1] + 1)))
        pulls = np.where(np.abs(pulls) < _FAINTEST_PULL, 0, pulls).astype(dtype)
        values = (rows[block] - centre) * (1 / scale) if dtype is np.float32 else rows[block]
        values = np.require(values, dtype, ["C", "W"])  # read-only would be compiled afresh
        loop = _STEPS.suited_to(numpy_seconds(len(values), weights))
        error += loop(
            space,
            values,
            schedule.rates(steps).astype(dtype),
            stages - stages[0],
            pulls,
            rings.index,
        )
        gaps = np.isnan(values)
        scored += len(values) - (int(gaps.all(axis=1).sum()) if gaps.any() else 0)
    weights[:] = space[0].T.astype(np.float64) * scale + centre
    return error * scale / scored if scored else np.nan


def _magnitude(weights: Floats, rows: Reals) -> float:
    highest = np.fmax.reduce(rows, axis=None, initial=weights.max())
    lowest = np.fmin.reduce(rows, axis=None, initial=weights.min())
    return float(highest) - float(lowest) or 1.0


def _steps(
    space: Workspace,
    rows: Reals,
    rates: Reals,
    stages: Ints,
    pulls: Reals,
    rings: Reals,
) -> float:
    weights, _, squares, bits = space
    measure(weights, rows[0], squares)
    error = 0.0
    for step in range(len(rows)):
        winner, following = least(bits), rows[min(step + 1, len(rows) - 1)]
        error += float(np.sqrt(squares[winner]))
        adapt(space, rows[step], rates[step], pulls[stages[step]], rings[winner], following)
    return error


_STEPS = Loop(_steps)
