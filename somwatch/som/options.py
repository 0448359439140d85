"""A map's options, and the checks that turn them into what training needs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from somwatch.errors import InputError, suggest
from somwatch.readings import Floats
from somwatch.settings.som import (
    DistanceName,
    LatticeName,
    MethodName,
    NeighbourhoodName,
    StartName,
)
from somwatch.som.estimator import Estimator
from somwatch.som.lattice import DISTANCES, NEIGHBOURHOODS, Distance, Neighbourhood, Rings
from somwatch.som.schedule import Schedule

MOST_UNITS = 128 * 128  # training keeps four bytes for each pair of units
# Ending at 1 fits about 3% closer, and has up to half as much topographic error again.
_LAST_BATCH_RADIUS = 1.15


@dataclass(eq=False, repr=False)
class MapOptions(Estimator):
    """`settings.som.MapSettings` describes each. As in scikit-learn, `fit` checks them."""

    shape: tuple[int, int] | None = None
    _: KW_ONLY
    lattice: LatticeName = "rectangular"
    distance: DistanceName | Distance = "euclidean"
    neighbourhood: NeighbourhoodName | Neighbourhood = "gaussian"
    sigma: tuple[float, float] | float | None = None
    start: StartName = "principal"
    method: MethodName = "batch"
    epochs: int = 10
    steps: int | None = None
    learning_rate: tuple[float, float] | float = (0.1, 0.01)
    tolerance: float = 1e-3
    random_state: int | np.random.Generator | None = None
    n_jobs: int | None = None

    def _rings(self, positions: Floats) -> Rings:
        rings_of = _recent_rings if len(positions) <= 1024 else _recent_rings.__wrapped__
        return rings_of(
            positions.tobytes(),
            choose("distance", self.distance, DISTANCES),
            choose("neighbourhood", self.neighbourhood, NEIGHBOURHOODS),
        )

    def _schedule(self, shape: tuple[int, int]) -> Schedule:
        first, last = max(*shape, 2) / 2, _LAST_BATCH_RADIUS if self.method == "batch" else 1
        sigma = (first, min(first, last)) if self.sigma is None else self.sigma
        steps = 1000 + 500 * shape[0] * shape[1] if self.steps is None else self.steps
        return Schedule(
            _falling("sigma", sigma, "0 or more", 0, 1e9),
            _falling("learning_rate", self.learning_rate, "above 0 and at most 1", 1e-300, 1),
            positive("steps", steps),
        )

    def _threads(self) -> int | None:
        return None if self.n_jobs in (None, -1) else positive("n_jobs", self.n_jobs)


@lru_cache(maxsize=8)  # for `partial_fit` on a few rows at a time, and for many small fits
def _recent_rings(positions: bytes, distance: Distance, neighbourhood: Neighbourhood) -> Rings:
    return Rings.of(np.frombuffer(positions).reshape(-1, 2), distance, neighbourhood)


def choose[Choice](option: str, value: Any, choices: Mapping[str, Choice]) -> Choice:
    """The named one of the choices, or a function of the caller's own."""
    chosen: Choice | None = value if callable(value) else choices.get(str(value))
    if chosen is None:
        raise InputError(f'There is no {option} "{value}". {suggest(str(value), choices)}')
    return chosen


def positive(option: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{option} is {value!r}. Give a whole number, 1 or more.")
    return int(value)


def checked_shape(shape: Any) -> tuple[int, int]:
    if np.shape(shape) != (2,):
        raise InputError(f"shape is {shape!r}. Give (rows, columns), or (1, units) for a chain.")
    rows, columns = positive("shape[0]", shape[0]), positive("shape[1]", shape[1])
    if rows * columns > MOST_UNITS:
        raise InputError(f"shape is {shape!r}. A map can have {MOST_UNITS:,} units at most.")
    return rows, columns


def _falling(
    option: str, value: Any, bounds: str, least: float, most: float
) -> tuple[float, float]:
    try:
        first, last = np.broadcast_to(np.asarray(value, np.float64), 2).tolist()
        if least <= last <= first <= most:
            return first, last
    except TypeError, ValueError:
        pass
    raise InputError(
        f"{option} is {value!r}. Give a number that is {bounds}, "
        "or a first and a last, the larger first."
    )
