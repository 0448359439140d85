"""The winner search.

The winner is the unit with the least `squared_distances`, and the first of them in a tie. Each back
end screens the units with a fast, rough score whose error it can bound, and measures only those
that might win. So neither back end, block size nor threads change a winner or its error.

The score is |w|^2 / 2 - x.w, about the map's centre and in units of its radius. A missing value
counts as 0 in x, and takes its w^2 / 2 off again through one more column of the same product.
"""

from collections.abc import Iterator

import numpy as np

from somwatch.backend import wants_numba
from somwatch.readings import Floats, Ints
from somwatch.som.arrays import LARGEST, Reals, blocks, normalized, refuse_infinity
lazy from somwatch.som.kernels.winners import search


def find_winners(rows: Reals, weights: Floats, threads: int | None = None) -> tuple[Ints, Floats]:
    """Each row's winner and its distance over the features present; -1 and NaN if none is."""
    units, errors = np.empty(len(rows), np.int64), np.empty(len(rows))
    if wants_numba(numpy_seconds(len(rows), weights)):
        search(rows, weights, units, errors, threads)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            _search(rows, weights, units, errors)
    if np.fmax.reduce(errors, initial=0) > LARGEST / 2:
        refuse_infinity(rows)
    return units, errors


def numpy_seconds(rows: int, weights: Floats) -> float:
    return rows * (len(weights) + 300) * (len(weights.T) + 20) * 2e-11


def _search(rows: Reals, weights: Floats, units: Ints, errors: Floats) -> None:
    count, features = weights.shape
    centre, radius, w = normalized(weights)
    terms = np.column_stack([-w, (w**2).sum(axis=1) / 2, -(w**2) / 2]).astype(np.float32)
    for block in blocks(len(rows), max(count // 8, features), 1 << 16):
        values = np.ascontiguousarray(rows[block])
        x = np.subtract(values, centre, dtype=np.float64)
        missing = np.isnan(x)
        if gaps := missing.any():
            x[missing] = 0
        reach = np.maximum(np.sqrt(np.vecdot(x, x)) / radius, 1)
        # Dividing each row's scores by its reach keeps them all within float32.
        factors = np.empty((len(x), features + 1 + features * gaps), np.float32)
        factors[:, :features] = np.multiply(x, 1 / (radius * reach)[:, None], out=x)
        factors[:, features] = 1 / reach
        if gaps:
            factors[:, features + 1 :] = missing / reach[:, None]
        scores = terms[:, : factors.shape[1]] @ factors.T
        margins = (factors.shape[1] + 4) * (2.0**-22 + 2.0**-50 * reach)
        near = scores <= (scores.min(axis=0) + margins).astype(np.float32)
        empty = missing.all(axis=1) if gaps else np.zeros(len(x), bool)
        near[:, empty] = False
        units[block], errors[block] = _nearest(
            values, weights, *np.divmod(np.flatnonzero(near), len(x))
        )
        units[block][empty], errors[block][empty] = -1, np.nan


def _nearest(values: Reals, weights: Floats, units: Ints, rows: Ints) -> tuple[Ints, Floats]:
    """For each row, the nearest of the units that it is paired with."""
    distances = np.empty(len(rows))
    for pairs in blocks(len(rows), weights.shape[1], 1 << 17):
        distances[pairs] = squared_distances(
            values.take(rows[pairs], 0), weights.take(units[pairs], 0)
        )
    least, winners = np.full(len(values), np.inf), np.full(len(values), len(weights))
    np.minimum.at(least, rows, distances)
    tied = distances == least[rows]
    np.minimum.at(winners, rows[tied], units[tied])
    return winners, np.sqrt(least)


def squared_distances(a: Reals, b: Floats) -> Floats:
    """Row by row, without NaN. Four running sums, as in the kernel, give the same last bit."""
    count, features = a.shape
    squares = np.zeros((features + -features % 4, count))
    squares[:features] = np.subtract(a, b, dtype=np.float64).T
    np.fmax(np.square(squares, out=squares), 0, out=squares)
    sums = squares.reshape(-1, 4, count).sum(axis=0)
    return np.asarray((sums[0] + sums[2]) + (sums[1] + sums[3]))


def all_distances(rows: Reals, weights: Floats) -> Iterator[tuple[slice, Floats]]:
    """Block by block, the distance from each row to each unit; NaN for a row with no values."""
    refuse_infinity(rows)
    centre = weights.mean(axis=0)
    w = weights - centre
    squares = w**2
    for block in blocks(len(rows), max(weights.shape)):
        present = ~np.isnan(rows[block])
        x = np.where(present, rows[block] - centre, 0)
        lengths = (x**2).sum(axis=1, keepdims=True)
        table = -2 * x @ w.T
        table += lengths
        table += squares.sum(axis=1) if present.all() else present @ squares.T
        # The expanded form loses digits where a row is much nearer a unit than the centre.
        row, unit = np.divmod(np.flatnonzero(table < 1e-6 * lengths), len(weights))
        for pairs in blocks(len(row), weights.shape[1]):
            close = row[pairs], unit[pairs]
            table[close] = squared_distances(rows[block][close[0]], weights[close[1]])
        table[~present.any(axis=1)] = np.nan
        yield block, np.sqrt(table, out=table)
