"""Where the units sit, how far apart they are, and how much a winner pulls the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from somwatch.readings import Floats, Ints
from somwatch.som.arrays import blocks

Distance = Callable[[Floats, slice], Floats]
"""From all positions and a slice of them, to a row of lattice distances for each in the slice."""
Neighbourhood = Callable[[Floats, Floats], Floats]
"""From lattice distances and radii, which broadcast, to a pull between 0 and 1."""

_ALL = slice(None)
_JITTER = 0.1
_LONGEST_SIDE = 1.35  # more than jitter can stretch one to, and less than a diagonal
_RINGS_PER_UNIT = 256


def rectangular(rows: int, columns: int, rng: np.random.Generator | None = None) -> Floats:
    y, x = np.divmod(np.arange(rows * columns, dtype=np.float64), columns)
    return np.column_stack([x, y])


def hexagonal(rows: int, columns: int, rng: np.random.Generator | None = None) -> Floats:
    x, y = rectangular(rows, columns).T
    return np.column_stack([x + y % 2 / 2, y * np.sqrt(0.75)])


def jittered(rows: int, columns: int, rng: np.random.Generator) -> Floats:
    shifts = rng.uniform(-_JITTER, _JITTER, (rows * columns, 2))
    return hexagonal(rows, columns) + shifts


def euclidean(positions: Floats, sources: slice = _ALL) -> Floats:
    across, down = _offsets(positions, sources)
    return np.sqrt(across**2 + down**2)


def manhattan(positions: Floats, sources: slice = _ALL) -> Floats:
    across, down = _offsets(positions, sources)
    return across + down


def box(positions: Floats, sources: slice = _ALL) -> Floats:
    across, down = _offsets(positions, sources)
    return np.maximum(across, down)


def link(positions: Floats, sources: slice = _ALL) -> Floats:
    """The fewest steps from neighbour to neighbour."""
    links = neighbours(positions)
    steps = np.where(euclidean(positions, sources).T == 0, 0.0, np.inf)
    # Sweeps that alternate in direction settle a lattice in a few passes.
    order, before = list(range(len(links))), None
    while before is None or (steps != before).any():
        before = steps.copy()
        for unit in order:
            through_others = steps[links[unit]].min(axis=0, initial=np.inf) + 1
            np.minimum(steps[unit], through_others, out=steps[unit])
        order.reverse()
    return steps.T


def neighbours(positions: Floats) -> list[Ints]:
    """The units that share a side with each: up to four if rectangular, and otherwise six."""
    return [
        np.flatnonzero((apart > 0) & (apart < _LONGEST_SIDE))
        for block in blocks(len(positions), len(positions))
        for apart in euclidean(positions, block)
    ]


def _offsets(positions: Floats, sources: slice) -> tuple[Floats, Floats]:
    x, y = positions.T
    return np.abs(x[sources, None] - x), np.abs(y[sources, None] - y)


def gaussian(distance: Floats, sigma: Floats) -> Floats:
    exponent = 0.5 * (distance / np.maximum(sigma, 1e-9)) ** 2
    return np.where(exponent < 300, np.exp(-np.minimum(exponent, 300)), 0.0)  # denormals are slow


def bubble(distance: Floats, sigma: Floats) -> Floats:
    return (distance <= sigma + 1e-9).astype(np.float64)


def triangular(distance: Floats, sigma: Floats) -> Floats:
    """Falls to nothing one unit past the radius, so that it reaches as far as the bubble."""
    return np.maximum(1 - distance / (sigma + 1), 0)


LATTICES: dict[str, Callable[[int, int, np.random.Generator], Floats]] = {
    "rectangular": rectangular,
    "hexagonal": hexagonal,
    "random": jittered,
}
DISTANCES: dict[str, Distance] = {
    "euclidean": euclidean,
    "link": link,
    "manhattan": manhattan,
    "box": box,
}
NEIGHBOURHOODS: dict[str, Neighbourhood] = {
    "gaussian": gaussian,
    "bubble": bubble,
    "triangular": triangular,
}


@dataclass(frozen=True)
class Rings:
    """Pairs of units grouped by distance, so that a neighbourhood is computed once a ring."""

    index: NDArray[np.uint32]
    """The ring of each pair of units."""
    radii: Floats
    neighbourhood: Neighbourhood

    @classmethod
    def of(cls, positions: Floats, distance: Distance, neighbourhood: Neighbourhood) -> Self:
        count = len(positions)
        index, radii = np.empty((count, count), np.uint32), np.empty(0)
        for block in blocks(count, count, 1 << 21):
            apart = distance(positions, block)
            index[block] = keys = (apart * _RINGS_PER_UNIT + 0.5).astype(np.intp)
            radii = np.append(radii, np.full(max(int(keys.max()) + 1 - len(radii), 0), np.nan))
            radii[keys] = apart
        used = ~np.isnan(radii)
        ranks = (used.cumsum() - 1).astype(np.uint32)
        for block in blocks(count, count):
            index[block] = ranks.take(index[block])
        return cls(index, radii[used], neighbourhood)

    def pulls(self, sigmas: Floats) -> Floats:
        """A row for each radius of the neighbourhood, and a column for each ring."""
        return np.asarray(self.neighbourhood(self.radii, sigmas[:, None]), np.float64)
