"""Classification by learning vector quantization (LVQ1), starting from a labelled map."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from sklearn.utils import ClassifierTags

from somwatch.backend import Loop
from somwatch.errors import InputError
from somwatch.readings import Floats, Ints
from somwatch.som.arrays import Reals, as_labels, as_rows, blocks
from somwatch.som.estimator import Estimator
from somwatch.som.kernels.stepping import least, measure, numpy_seconds
from somwatch.som.map import SOM
from somwatch.som.options import positive
from somwatch.som.search import find_winners


@dataclass(eq=False, repr=False)
class LVQClassifier(Estimator):
    """Gives a row the class of the nearest prototype. NaN is a missing value.

    A copy of `som` is trained, and its units that win rows become the prototypes. Then each row
    draws its winner closer if their classes agree, and pushes it away if not. Once trained, it has
    `classes_`, `som_`, `prototypes_` and `prototype_labels_`.
    """

    som: SOM | None = None
    _: KW_ONLY
    epochs: int = 10
    learning_rate: float = 0.05
    """The first rate, which falls evenly to 0."""
    random_state: int | np.random.Generator | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, rng = as_rows(X), np.random.default_rng(self.random_state)
        classes, codes = as_labels(y, len(rows))
        steps = positive("epochs", self.epochs) * len(rows)
        if not 0 < self.learning_rate <= 1:
            raise InputError(f"learning_rate is {self.learning_rate}. Give one above 0, at most 1.")
        # A last radius well under 1 lets the units part, even when there are few rows.
        som = replace(self.som or SOM(sigma=(3, 0.3)))
        if som.random_state is None:
            som.random_state = int(rng.integers(2**32))
        prototypes, kinds = _first_prototypes(som.fit(rows), rows, codes)

        columns = prototypes.T.copy()
        for done in range(0, steps, len(rows)):
            order = rng.permutation(len(rows))
            rates = self.learning_rate * (1 - (done + np.arange(len(rows))) / steps)
            for block in blocks(*rows.shape):
                values = np.ascontiguousarray(rows[order[block]], np.float64)
                loop = _LVQ1.suited_to(numpy_seconds(len(values), columns))
                loop(columns, kinds, values, codes[order[block]], rates[block])
        self.classes_, self.som_, self.n_features_in_ = classes, som, rows.shape[1]
        self.prototypes_: Floats = columns.T.copy()
        self.prototype_labels_: NDArray[Any] = classes[kinds]
        return self

    def quantize(self, X: ArrayLike) -> tuple[Ints, Floats]:
        """Each row's nearest prototype and its distance, which tells how far to trust the class."""
        return find_winners(self._rows(X), self.prototypes_, self.som_._threads())

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        nearest, _ = self.quantize(X)
        if (nearest < 0).any():
            raise InputError(f"Row {nearest.argmin()} has no values to classify. Leave it out.")
        return self.prototype_labels_[nearest]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """The share of rows that are classified rightly."""
        predicted = self.predict(X)
        classes, codes = as_labels(y, len(predicted))
        return float(np.mean(predicted == classes[codes]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        tags.target_tags.required = True
        return tags


def _first_prototypes(som: SOM, rows: Reals, codes: Ints) -> tuple[Floats, Ints]:
    busy = som.hits(rows).ravel() > 0
    prototypes, kinds = som.weights_[busy], som.label_units(rows, codes)[busy]
    # A rare class can be outvoted on every unit, and could then never be predicted.
    for kind in np.setdiff1d(codes, kinds):
        mean = np.ma.masked_invalid(rows[codes == kind]).mean(axis=0, dtype=np.float64)
        prototypes = np.vstack([prototypes, mean.filled(som.weights_.mean(axis=0))])
        kinds = np.append(kinds, kind)
    return prototypes, kinds


def lvq1(weights: Floats, kinds: Ints, rows: Floats, codes: Ints, rates: Floats) -> None:
    """One step on each row, in place, on weights held as (features, prototypes)."""
    squares = np.empty(len(kinds))
    bits = squares.view(np.int64)
    for step in range(len(rows)):
        measure(weights, rows[step], squares)
        winner = least(bits)
        rate = rates[step] if kinds[winner] == codes[step] else -rates[step]
        for feature in range(len(weights)):
            if not np.isnan(rows[step, feature]):
                weights[feature, winner] += rate * (rows[step, feature] - weights[feature, winner])


_LVQ1 = Loop(lvq1)
