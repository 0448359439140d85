"""Operating modes: clusters of units, by Ward's method."""

from collections.abc import Iterator

import numpy as np

from somwatch.readings import Floats, Ints
from somwatch.som.search import all_distances

_MOST_MODES = 12
_CLEAR_SILHOUETTE = 0.65  # an even line, cut in two, scores 0.63


def find_modes(weights: Floats, mass: Floats, count: int | None) -> Ints:
    """Each unit's mode, numbered from the heaviest. With no count, the clearest split wins."""
    mass = mass / mass.sum() + 1e-12 if mass.any() else np.ones(len(mass))
    distances = np.vstack([table for _, table in all_distances(weights, weights)])
    splits = _ward(distances, mass)
    if count is None:
        few = [modes for left, modes in splits if left <= _MOST_MODES]
        modes = max(reversed(few), key=lambda modes: _silhouette(distances, mass, modes))
    else:
        modes = next(modes for left, modes in splits if left <= count)
    _, modes = np.unique(modes, return_inverse=True)
    return np.argsort(np.argsort(-np.bincount(modes, mass), kind="stable"))[modes]


def _ward(distances: Floats, mass: Floats) -> Iterator[tuple[int, Ints]]:
    """Merge the pair that adds least variance, again and again, from single units to one mode."""
    mass, modes = mass.copy(), np.arange(len(mass))
    costs = distances**2 * np.outer(mass, mass) / np.add.outer(mass, mass)
    np.fill_diagonal(costs, np.inf)
    partners = costs.argmin(axis=1)
    for left in range(len(mass), 1, -1):
        yield left, modes
        kept = np.take_along_axis(costs, partners[:, None], axis=1).argmin()
        gone = partners[kept]
        merged = (mass[kept] + mass) * costs[kept] + (mass[gone] + mass) * costs[gone]
        mass[kept] += mass[gone]
        costs[kept] = costs[:, kept] = (merged - mass * costs[kept, gone]) / (mass[kept] + mass)
        costs[gone] = costs[:, gone] = np.inf
        modes = np.where(modes == gone, kept, modes)
        stale = np.isin(partners, (kept, gone)) & (modes == np.arange(len(modes)))
        partners[stale] = costs[stale].argmin(axis=1)
    yield 1, modes


def _silhouette(distances: Floats, mass: Floats, modes: Ints) -> float:
    members = modes[:, None] == np.unique(modes)
    if members.shape[1] == 1:
        return _CLEAR_SILHOUETTE  # what a split has to beat
    shares = members * mass[:, None]
    means = distances @ (shares / shares.sum(axis=0))
    own, other = means[members], np.where(members, np.inf, means).min(axis=1)
    # A unit that is a mode by itself says nothing of how tight the mode is.
    alone = mass > 0.99 * (members @ shares.sum(axis=0))
    widths = np.where(alone, 0, (other - own) / np.maximum(own, other).clip(1e-300))
    return float(np.average(widths, weights=mass))
