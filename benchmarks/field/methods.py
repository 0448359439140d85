"""somwatch with its defaults, and four peers that share one alarm rule.

Every peer trains on standardized rows. Its output is smoothed by an exponentially weighted moving
average (EWMA) over a day, or over `MAX_SMOOTHING_STEPS` if that is shorter. Its limit is a multiple
of the 98th percentile of that average in a blocked three-fold cross-validation of the history.

AAKR and boosting apply the rule to each sensor's residual. PyOD's detectors apply it to their own
outlier score, less its held-out median. PyOD names no sensor, so their `top_sensor` comes from
residuals that are derived from the fitted detector.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor
lazy import faiss
lazy from pyod.models.gmm import GMM
lazy from pyod.models.knn import KNN

import somwatch
from benchmarks.field.months import DAY, Method, Scorer

MAX_AAKR_ROWS, AAKR_NEIGHBOUR_COUNT = 1500, 32
MAX_TRAINING_ROWS = 5000
MAX_MIXTURE_ROWS, MIXTURE_COMPONENT_COUNT = 2000, 8
# A day of 10-minute steps. At 1 s, a day's average would be longer than a whole test run.
MAX_SMOOTHING_STEPS = 144
LIMIT_QUANTILE, CLEAR_THRESHOLD = 0.98, 0.8
# A single outlier score exceeds its limit less often than the maximum over all sensors does.
# OUTLIER_LIMIT_FACTOR gives about 4% of time in alarm on field months without injected faults.
RESIDUAL_LIMIT_FACTOR, OUTLIER_LIMIT_FACTOR = 2.5, 1.0


class Deviations(NamedTuple):
    residuals: np.ndarray  # (row_count, sensor_count), in standard deviations
    outlier_scores: np.ndarray | None = None  # (row_count,), in the detector's own unit


# Both take standardized rows: (row_count, sensor_count).
type Evaluator = Callable[[np.ndarray], Deviations]
type Trainer = Callable[[np.ndarray], Evaluator]


def ours(history: pl.DataFrame) -> Scorer:
    return somwatch.fit(history).score


def subsample_rows(rows: np.ndarray, max_row_count: int) -> np.ndarray:
    return rows[:: len(rows) // max_row_count + 1]


def fit_kernel_regression(training_rows: np.ndarray) -> Evaluator:
    """AAKR: predict the Gaussian-weighted mean of the nearest training rows."""
    memory = subsample_rows(training_rows, MAX_AAKR_ROWS).astype(np.float32)
    index, variance = faiss.IndexFlatL2(memory.shape[1]), 0.04 * memory.shape[1]
    index.add(memory)
    neighbour_count = min(AAKR_NEIGHBOUR_COUNT, len(memory))

    def evaluate_rows(rows: np.ndarray) -> Deviations:
        squared_distances, indices = index.search(rows.astype(np.float32), neighbour_count)
        weights = np.exp(((squared_distances[:, :1] - squared_distances) / 2 / variance).clip(-60))
        expected = (weights[:, None] @ memory[indices])[:, 0] / weights.sum(axis=1, keepdims=True)
        return Deviations(rows - expected)

    return evaluate_rows


def fit_gradient_boosting(training_rows: np.ndarray) -> Evaluator:
    """Predict each sensor from all the others."""
    sample = subsample_rows(training_rows, MAX_TRAINING_ROWS)
    options = {"max_iter": 30, "learning_rate": 0.2, "max_leaf_nodes": 15, "max_bins": 63}
    regressors = [
        HistGradientBoostingRegressor(**options).fit(np.delete(sample, index, 1), sample[:, index])
        for index in range(sample.shape[1])
    ]

    def evaluate_rows(rows: np.ndarray) -> Deviations:
        expected = [
            regressor.predict(np.delete(rows, index, 1))
            for index, regressor in enumerate(regressors)
        ]
        return Deviations(rows - np.column_stack(expected))

    return evaluate_rows


def fit_gaussian_mixture(training_rows: np.ndarray) -> Evaluator:
    """A residual is conditional on all other sensors, in the row's most probable component."""
    detector = GMM(n_components=MIXTURE_COMPONENT_COUNT, reg_covar=1e-3, random_state=0)
    mixture = detector.fit(subsample_rows(training_rows, MAX_MIXTURE_ROWS)).detector_

    def evaluate_rows(rows: np.ndarray) -> Deviations:
        components, residuals = mixture.predict(rows), np.empty_like(rows)
        for index, precision in enumerate(mixture.precisions_):
            mask = components == index
            residuals[mask] = (rows[mask] - mixture.means_[index]) @ precision / np.diag(precision)
        return Deviations(residuals, detector.decision_function(rows))

    return evaluate_rows


def fit_nearest_neighbours(training_rows: np.ndarray) -> Evaluator:
    """A residual is relative to the mean of the row's five nearest training rows."""
    sample = subsample_rows(training_rows, MAX_TRAINING_ROWS)
    detector = KNN(n_neighbors=5, method="largest").fit(sample)

    def evaluate_rows(rows: np.ndarray) -> Deviations:
        # The last distance equals `decision_function(rows)`, which would repeat the search.
        distances, indices = detector.neigh_.kneighbors(rows)
        return Deviations(rows - sample[indices].mean(axis=1), distances[:, -1])

    return evaluate_rows


def fit_peer(train: Trainer, history: pl.DataFrame) -> Scorer:
    """Fit `train` and its cross-validated limits, as the module's docstring specifies."""
    sensors = history.drop("time").cast(pl.Float64).fill_nan(None)
    names = [s.name for s in sensors if s.null_count() < 0.8 * len(s) and s.std() > 0]
    mean, std = (np.array(part[names].row(0)) for part in (sensors.mean(), sensors.std()))
    alpha = np.clip(history["time"].diff().median() / DAY, 1 / MAX_SMOOTHING_STEPS, 1.0)

    def standardize_frame(frame: pl.DataFrame) -> np.ndarray:
        filled = frame[names].cast(pl.Float64).fill_nan(None).fill_null(strategy="forward")
        return np.nan_to_num((filled.to_numpy() - mean) / std).clip(-30, 30)

    def compute_ewma(values: np.ndarray) -> np.ndarray:
        return lfilter([alpha], [1, alpha - 1], values, axis=0)

    def compute_limit(values: np.ndarray, factor: float) -> np.ndarray:
        return factor * np.quantile(abs(compute_ewma(values)), LIMIT_QUANTILE, axis=0) + 1e-9

    rows = standardize_frame(history)
    folds = np.array_split(np.arange(len(rows)), 3)
    held_out = [train(np.delete(rows, fold, 0))(rows[fold]) for fold in folds]
    held_out_residuals = np.vstack([fold.residuals for fold in held_out])
    residual_limits = compute_limit(held_out_residuals, RESIDUAL_LIMIT_FACTOR)
    if held_out[0].outlier_scores is not None:
        held_out_scores = np.concatenate([fold.outlier_scores for fold in held_out])
        score_median = np.median(held_out_scores)
        score_limit = compute_limit(held_out_scores - score_median, OUTLIER_LIMIT_FACTOR)
    evaluate_rows = train(rows)

    def score_frame(frame: pl.DataFrame) -> pl.DataFrame:
        residuals, outlier_scores = evaluate_rows(standardize_frame(frame))
        sensor_scores = abs(compute_ewma(residuals)) / residual_limits
        if outlier_scores is None:
            scores = pl.Series(sensor_scores.max(axis=1))
        else:
            scores = pl.Series(compute_ewma(outlier_scores - score_median) / score_limit)
        alarm = pl.when(scores > 1).then(1).when(scores < CLEAR_THRESHOLD).then(0).forward_fill()
        top_sensor = pl.Series(names).gather(sensor_scores.argmax(axis=1))
        return frame.select("time", alarm=alarm.fill_null(0), top_sensor=top_sensor)

    return score_frame


METHODS: dict[str, Method] = {
    "somwatch": ours,
    "AAKR": partial(fit_peer, fit_kernel_regression),
    "boosting": partial(fit_peer, fit_gradient_boosting),
    "GMM": partial(fit_peer, fit_gaussian_mixture),
    "KNN": partial(fit_peer, fit_nearest_neighbours),
}
