"""The self-organizing map."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from sklearn.utils import TransformerTags

from somwatch.errors import InputError
from somwatch.readings import Floats, Ints
from somwatch.som import quality
from somwatch.som.arrays import LARGEST, Reals, as_labels, as_rows, refuse_infinity
from somwatch.som.batch import train_batch
from somwatch.som.lattice import LATTICES
from somwatch.som.modes import find_modes
from somwatch.som.online import take_steps, train_online
from somwatch.som.options import MapOptions, checked_shape, choose, positive
from somwatch.som.schedule import shrink
from somwatch.som.search import all_distances, find_winners
from somwatch.som.starts import STARTS, automatic_shape, complete_sample


class SOM(MapOptions):
    """Kohonen's self-organizing map, with scikit-learn's conventions. NaN is a missing value.

    Once trained, it has:

    - `shape_`: rows and columns of units, which are numbered row by row
    - `weights_`: (units, features)
    - `positions_`: (units, 2), as x and y on the lattice
    - `history_`, `held_out_history_`: the mean error in each epoch, or round of online steps
    - `steps_`: how far along the online schedule `partial_fit` will go on
    """

    shape_: tuple[int, int]
    weights_: Floats
    positions_: Floats
    history_: list[float]
    held_out_history_: list[float]
    steps_: int

    @classmethod
    def from_weights(cls, weights: ArrayLike, shape: tuple[int, int], **options: Any) -> Self:
        """A trained map, from weights given as (units, features) or (rows, columns, features)."""
        som, shape = cls(shape, **options), checked_shape(shape)
        table = np.array(weights, np.float64, order="C")
        if table.shape[:-1] not in (shape, (shape[0] * shape[1],)) or not table.size:
            raise InputError(f"Weights of shape {table.shape} do not fit a map of shape {shape}.")
        if not (np.abs(table) <= LARGEST).all():
            raise InputError("The weights must all be finite numbers.")
        positions = choose("lattice", som.lattice, LATTICES)(
            *shape, np.random.default_rng(som.random_state)
        )
        som._adopt(shape, positions, table.reshape(len(positions), -1))
        som.steps_ = som._schedule(shape).steps
        return som

    def fit(self, X: ArrayLike, y: object = None, *, held_out: ArrayLike | None = None) -> Self:
        """Train from the start. The error on `held_out` rows is recorded, never learned from."""
        rows, rng = as_rows(X), np.random.default_rng(self.random_state)
        train = choose("method", self.method, {"batch": SOM._batch, "online": SOM._online})
        # Training a copy leaves this map as it was, should the data be refused part way.
        som = self._started(rows, rng)
        for error in train(som, rows, rng):
            som.history_.append(error)
            if held_out is not None:
                som.held_out_history_.append(som.quantization_error(held_out))
        vars(self).update(vars(som))
        return self

    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Take one online step on each row, in order, going on with the schedule."""
        if not hasattr(self, "weights_"):
            vars(self).update(
                vars(self._started(as_rows(X), np.random.default_rng(self.random_state)))
            )
        rows = self._rows(X)
        refuse_infinity(rows)
        rings, schedule = self._rings(self.positions_), self._schedule(self.shape_)
        self.history_.append(take_steps(self.weights_, rows, rings, schedule, self.steps_))
        self.steps_ += len(rows)
        return self

    def quantize(self, X: ArrayLike) -> tuple[Ints, Floats]:
        """Each row's winner, and its distance from it over the features that it has.

        A row with no values gets unit -1 and error NaN.
        """
        return find_winners(self._rows(X), self.weights_, self._threads())

    def predict(self, X: ArrayLike) -> Ints:
        """Each row's winner: its code in the codebook."""
        return self.quantize(X)[0]

    encode = predict

    def decode(self, units: ArrayLike) -> Floats:
        """The weights of these units, and NaN for unit -1."""
        self._require_fit()
        codes, count = np.asarray(units), len(self.weights_)
        if codes.size and (
            codes.dtype.kind not in "iu" or codes.min() < -1 or codes.max() >= count
        ):
            raise InputError(f"Units are whole numbers from 0 to {count - 1}, or -1 for none.")
        return np.where(codes[..., None] < 0, np.nan, self.weights_[codes.astype(np.intp)])

    def transform(self, X: ArrayLike) -> Floats:
        """The distance from each row to every unit."""
        rows = self._rows(X)
        distances = np.empty((len(rows), len(self.weights_)))
        for block, table in all_distances(rows, self.weights_):
            distances[block] = table
        return distances

    def fit_predict(self, X: ArrayLike, y: object = None) -> Ints:
        return self.fit(X).predict(X)

    def fit_transform(self, X: ArrayLike, y: object = None) -> Floats:
        return self.fit(X).transform(X)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Minus each row's error: as in scikit-learn, the lower, the more unusual."""
        return -self.quantize(X)[1]

    def score(self, X: ArrayLike, y: object = None) -> float:
        return -self.quantization_error(X)

    def quantization_error(self, X: ArrayLike) -> float:
        """The mean distance from a row to its winner."""
        units, errors = self.quantize(X)
        return float(errors.mean(where=units >= 0)) if (units >= 0).any() else np.nan

    def topographic_error(self, X: ArrayLike) -> float:
        """The share of rows whose two nearest units do not touch, at a side or a corner."""
        return quality.topographic_error(self._rows(X), self.weights_, self.positions_)

    def folds(self) -> Ints:
        """The units at which the map doubles back on itself. An ordered map has none."""
        self._require_fit()
        return quality.folds(self.weights_, self.shape_)

    def u_matrix(self) -> Floats:
        """Each unit's mean distance to those that share a side with it, as (rows, columns)."""
        self._require_fit()
        return quality.u_heights(self.weights_, self.positions_).reshape(self.shape_)

    def hits(self, X: ArrayLike) -> Ints:
        """How many rows each unit wins, as (rows, columns)."""
        units = self.predict(X)
        return np.bincount(units[units >= 0], minlength=len(self.weights_)).reshape(self.shape_)

    def component_planes(self) -> Floats:
        """Each feature's weights, as (features, rows, columns)."""
        self._require_fit()
        return self.weights_.T.reshape(-1, *self.shape_).copy()

    def modes(self, count: int | None = None, *, hits: ArrayLike | None = None) -> Ints:
        """Each unit's operating mode, from 0 for the busiest. Without a count, the map decides.

        With `hits`, the empty units between two modes have no say. Without, closeness to its
        neighbours stands in for how busy a unit is.
        """
        self._require_fit()
        if hits is None:
            heights = self.u_matrix().ravel()
            mass = 1 / (1 + (heights / (np.median(heights) or 1)) ** 2)
        else:
            mass = np.asarray(hits, np.float64).ravel()
        if len(mass) != len(self.weights_) or not (mass >= 0).all():
            raise InputError(f"hits must be a count for each of the {len(self.weights_)} units.")
        return find_modes(self.weights_, mass, None if count is None else positive("count", count))

    def label_units(self, X: ArrayLike, y: ArrayLike) -> NDArray[Any]:
        """Each unit's commonest label. One that wins no row follows the nearest that does."""
        units = self.predict(X)
        classes, codes = as_labels(y, len(units))
        votes = np.zeros((len(self.weights_), len(classes)), np.int64)
        np.add.at(votes, (units[units >= 0], codes[units >= 0]), 1)
        if not (busy := votes.any(axis=1)).any():
            raise InputError("The data has no values to label the units by.")
        nearest, _ = find_winners(self.weights_, self.weights_[busy])
        return np.asarray(classes[votes[busy].argmax(axis=1)[nearest]])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags()
        return tags

    def _started(self, rows: Reals, rng: np.random.Generator) -> Self:
        sample = complete_sample(rows, rng)
        shape = (
            automatic_shape(sample, len(rows)) if self.shape is None else checked_shape(self.shape)
        )
        positions = choose("lattice", self.lattice, LATTICES)(*shape, rng)
        som = copy(self)
        som._adopt(shape, positions, choose("start", self.start, STARTS)(sample, positions, rng))
        return som

    def _adopt(self, shape: tuple[int, int], positions: Floats, weights: Floats) -> None:
        self.shape_, self.positions_, self.weights_ = shape, positions, weights
        self.n_features_in_ = weights.shape[1]
        self.history_, self.held_out_history_, self.steps_ = [], [], 0

    def _batch(self, rows: Reals, rng: np.random.Generator) -> Iterator[float]:
        schedule = self._schedule(self.shape_)
        self.steps_ = schedule.steps
        sigmas = shrink(schedule.sigma, np.linspace(1, 0, positive("epochs", self.epochs))[::-1])
        return train_batch(
            self.weights_, rows, self._rings(self.positions_), sigmas, rng, self._threads()
        )

    def _online(self, rows: Reals, rng: np.random.Generator) -> Iterator[float]:
        refuse_infinity(rows)
        rings, schedule = self._rings(self.positions_), self._schedule(self.shape_)
        for steps, error in train_online(self.weights_, rows, rings, schedule, self.tolerance, rng):
            self.steps_ = steps
            yield error
