"""The parts of a step on one row, for loops that run with Numba or without.

The weights are held as (features, units), so that the inner loops run along memory. Both forms
do the same arithmetic in the same order.
"""

import numpy as np
from numpy.typing import DTypeLike

from somwatch.backend import compiled_form_of
from somwatch.som.arrays import Reals

Workspace = tuple[Reals, Reals, Reals, Reals]


def measure(weights: Reals, row: Reals, squares: Reals) -> None:
    """Write each unit's squared distance from the row."""
    terms = np.square(row[:, None] - weights)
    np.fmax(terms, 0, out=terms).sum(axis=0, out=squares)


@compiled_form_of(measure)
def _measure(weights: Reals, row: Reals, squares: Reals) -> None:
    for unit in range(len(squares)):
        squares[unit] = 0
    for feature in range(len(row)):
        value = row[feature]
        if not np.isnan(value):
            for unit in range(len(squares)):
                gap = value - weights[feature, unit]
                squares[unit] += gap * gap


def adapt(
    space: Workspace,
    row: Reals,
    rate: float,
    pulls: Reals,
    rings: Reals,
    following: Reals,
) -> None:
    """Move each unit toward the row by rate times its ring's pull; measure the following row."""
    weights, shares, squares, _ = space
    moves = (row[:, None] - weights) * np.multiply(pulls.take(rings), rate, out=shares)
    moves[np.isnan(row)] = 0
    weights += moves
    measure(weights, following, squares)


@compiled_form_of(adapt)
def _adapt(
    space: Workspace,
    row: Reals,
    rate: float,
    pulls: Reals,
    rings: Reals,
    following: Reals,
) -> None:
    weights, shares, squares, _ = space
    for unit in range(len(shares)):
        shares[unit], squares[unit] = pulls[rings[unit]] * rate, 0
    for feature in range(len(row)):  # one pass for both jobs: memory is what a step waits for
        value, next_value = row[feature], following[feature]
        for unit in range(len(shares)):
            weight = weights[feature, unit]
            if not np.isnan(value):
                weights[feature, unit] = weight = weight + (value - weight) * shares[unit]
            if not np.isnan(next_value):
                gap = next_value - weight
                squares[unit] += gap * gap


def least(bits: Reals) -> int:
    """The winner, from the squares viewed as integers: the same order, and it vectorizes."""
    return int(bits.argmin())


@compiled_form_of(least)
def _least(bits: Reals) -> int:
    lowest, winner = bits[0], 0
    for unit in range(len(bits)):
        lowest = min(lowest, bits[unit])
    while bits[winner] != lowest:
        winner += 1
    return winner


def workspace(weights: Reals, dtype: DTypeLike) -> Workspace:
    """The weights as (features, units); room for shares and for squares; and the squares' bits."""
    # NumPy aligns to 16 bytes, and a vector store that straddles 32 takes twice as long.
    count, size = len(weights), np.dtype(dtype).itemsize
    spare = np.empty(weights.size + 2 * count + 16, dtype)
    table = spare[-spare.ctypes.data % 64 // size :][: weights.size + 2 * count].reshape(-1, count)
    table[2:] = weights.T
    return table[2:], table[0], table[1], table[1].view(f"i{size}")


def numpy_seconds(steps: int, weights: Reals) -> float:
    return steps * (1e-5 + 3e-9 * weights.size)
