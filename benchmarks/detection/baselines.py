"""The usual methods, as textbooks give them: z-score, then alarm above a training percentile."""

from collections.abc import Callable, Sequence

import numpy as np
from minisom import MiniSom
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from benchmarks.detection.datasets import History
from benchmarks.detection.protocols import Method, Verdicts

PERCENTILE = 99

Scorer = Callable[[np.ndarray], np.ndarray]
Fitted = tuple[Scorer, np.ndarray]  # and the training rows' scores


def textbook_som(rows: np.ndarray) -> Fitted:
    side = round((5 * len(rows) ** 0.5) ** 0.5)  # Vesanto's rule: 5 sqrt(n) units
    som = MiniSom(side, side, rows.shape[1], sigma=side / 4, random_seed=0)
    som.random_weights_init(rows)
    som.train(rows, 5000, random_order=True)
    units = som.get_weights().reshape(side * side, -1)

    def score(new: np.ndarray) -> np.ndarray:
        return pairwise_distances_argmin_min(new, units)[1]

    return score, score(rows)


def pca_t2_q(rows: np.ndarray) -> Fitted:
    pca = PCA(0.9).fit(rows)

    def t2_and_q(new: np.ndarray) -> np.ndarray:
        components = pca.transform(new)
        t2 = (components**2 / pca.explained_variance_).sum(axis=1)
        q = ((new - pca.inverse_transform(components)) ** 2).sum(axis=1)
        return np.column_stack([t2, q])

    # Q is all rounding error when every component is kept.
    limits = np.percentile(t2_and_q(rows), PERCENTILE, axis=0).clip(min=1e-9)

    def score(new: np.ndarray) -> np.ndarray:
        return (t2_and_q(new) / limits).max(axis=1)

    return score, score(rows)


def isolation_forest(rows: np.ndarray) -> Fitted:
    forest = IsolationForest(random_state=0).fit(rows)
    return lambda new: -forest.score_samples(new), -forest.score_samples(rows)


def nearest_neighbours(rows: np.ndarray) -> Fitted:
    index = NearestNeighbors(n_neighbors=5, algorithm="brute").fit(rows)
    among_themselves, _ = index.kneighbors()  # a row is not its own neighbour
    return lambda new: index.kneighbors(new)[0].mean(axis=1), among_themselves.mean(axis=1)


def thresholded(fit: Callable[[np.ndarray], Fitted]) -> Method:
    def method(training: Sequence[History], tests: Sequence[History]) -> list[Verdicts]:
        rows = np.concatenate([history.values for history in training])
        scaler = StandardScaler().fit(rows)
        score, training_scores = fit(scaler.transform(rows))
        limit = np.percentile(training_scores, PERCENTILE)
        scores = (score(scaler.transform(history.values)) for history in tests)
        return [Verdicts(each, each > limit) for each in scores]

    return method


BASELINES = {
    "Textbook SOM": thresholded(textbook_som),
    "PCA T2+Q": thresholded(pca_t2_q),
    "Isolation forest": thresholded(isolation_forest),
    "Nearest neighbours": thresholded(nearest_neighbours),
}
