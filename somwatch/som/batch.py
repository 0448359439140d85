"""Batch training: each weight becomes the neighbourhood-weighted mean of the data."""

from collections.abc import Iterator

import numpy as np

from somwatch.backend import Loop, wants_numba
from somwatch.errors import InputError
from somwatch.readings import Floats, Ints
from somwatch.som.arrays import Reals, as_floats, blocks, draw, refuse_infinity
from somwatch.som.lattice import Rings
from somwatch.som.search import find_winners

_ROWS_PER_UNIT = 16
_FEWEST_ROWS = 2000


def train_batch(
    weights: Floats,
    rows: Reals,
    rings: Rings,
    sigmas: Floats,
    rng: np.random.Generator,
    threads: int | None,
) -> Iterator[float]:
    """Run an epoch for each radius, in place. Yields its mean error before it moves a weight.

    A sample is enough to order the map, so only the last epoch is sure to see every row.
    """
    count, features = weights.shape
    enough = max(_ROWS_PER_UNIT * count, _FEWEST_ROWS)
    for epoch in range(len(sigmas)):
        seen = rows if epoch == len(sigmas) - 1 else draw(rows, enough, rng)
        try:
            totals, error = _total_by_winner(seen, weights, threads)
        except InputError:
            refuse_infinity(rows)  # names the row by its place in the whole
            raise
        yield error
        if (totals[:, features:] == totals[:, -1:]).all():  # without gaps, one count serves all
            totals = totals[:, : features + 1]
        pulls = rings.pulls(sigmas[epoch : epoch + 1])[0]
        for block in blocks(count, count):
            smoothed = pulls.take(rings.index[block]) @ totals
            sums, mass = smoothed[:, :features], smoothed[:, features:]
            np.divide(sums, mass, out=weights[block], where=mass > 0)


def _total_by_winner(rows: Reals, weights: Floats, threads: int | None) -> tuple[Floats, float]:
    """For each unit, the sums and then the counts of the values it wins; and the mean error."""
    totals = np.zeros((len(weights), 2 * weights.shape[1]))
    error, scored = 0.0, 0
    for block in blocks(len(rows), weights.shape[1] + 4, 1 << 21):
        values = as_floats(rows[block])
        units, errors = find_winners(values, weights, threads)
        add = _ADD_ROWS.compiled if wants_numba(values.size * 1e-8) else _add_rows_numpy
        add(totals, values, units)
        error += errors.sum(where=units >= 0)
        scored += int(np.count_nonzero(units >= 0))
    return totals, float(error / scored) if scored else np.nan


def _add_rows_numpy(totals: Floats, rows: Reals, units: Ints) -> None:
    """Adds row after row, as the compiled form does, so that both round alike."""
    features = rows.shape[1]
    for block in blocks(len(rows), features, 1 << 16):
        present = ~np.isnan(rows[block])
        cells = (units[block, None] * 2 * features + np.arange(features)).ravel()
        values = rows[block].astype(np.float64).ravel()
        if not present.all():
            cells, values = cells[present.ravel()], values[present.ravel()]
        np.add.at(totals.ravel(), cells, values)
        np.add.at(totals.ravel()[features:], cells, 1.0)


def _add_rows(totals: Floats, rows: Reals, units: Ints) -> None:
    features = rows.shape[1]
    for row in range(len(rows)):
        unit = max(units[row], 0)  # a row without a winner has nothing to add
        sums, counts = totals[unit, :features], totals[unit, features:]
        for feature in range(features):
            present = not np.isnan(rows[row, feature])
            sums[feature] += rows[row, feature] if present else 0.0
            counts[feature] += present


_ADD_ROWS = Loop(_add_rows)
