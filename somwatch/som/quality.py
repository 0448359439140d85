"""How well a map keeps the order of the data, and where its units lie close together."""

import numpy as np

from somwatch.readings import Floats, Ints
from somwatch.som.arrays import Reals
from somwatch.som.lattice import neighbours
from somwatch.som.search import all_distances

_LONGEST_DIAGONAL = 1.42


def topographic_error(rows: Reals, weights: Floats, positions: Floats) -> float:
    torn = scored = 0
    for _, table in all_distances(rows, weights):
        distances = table[~np.isnan(table[:, 0])]
        first = distances.argmin(axis=1)
        distances[np.arange(len(first)), first] = np.inf
        apart = np.linalg.norm(positions[first] - positions[distances.argmin(axis=1)], axis=1)
        torn += int((apart > _LONGEST_DIAGONAL).sum())
        scored += len(apart)
    return torn / scored if scored else np.nan


def u_heights(weights: Floats, positions: Floats) -> Floats:
    return np.array(
        [
            np.linalg.norm(weights[beside] - weight, axis=1).sum() / max(len(beside), 1)
            for weight, beside in zip(weights, neighbours(positions), strict=True)
        ]
    )


def folds(weights: Floats, shape: tuple[int, int]) -> Ints:
    """The units at which a chain turns back, or a sheet turns over, by more than a right angle."""
    if 1 in shape:
        links = np.diff(weights, axis=0)
        return np.flatnonzero(np.vecdot(links[:-1], links[1:]) < 0) + 1
    grid = weights.reshape(*shape, -1)
    # The diagonals of a cell span its plane. Two cells face opposite ways when the products of
    # their diagonals have a negative determinant, in any number of dimensions.
    cells = np.stack([grid[1:, 1:] - grid[:-1, :-1], grid[1:, :-1] - grid[:-1, 1:]], axis=2)
    turned = np.zeros(shape, bool)
    turned[1:-1, :-1] |= np.linalg.det(cells[:-1] @ cells[1:].mT) < 0
    turned[:-1, 1:-1] |= np.linalg.det(cells[:, :-1] @ cells[:, 1:].mT) < 0
    return np.flatnonzero(turned)
