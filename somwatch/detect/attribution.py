"""From the scores of directions, and that of the error, to the scores of sensors."""

import numpy as np

from somwatch.detect import margins
from somwatch.detect.charts import ChartScores, Statistics
from somwatch.detect.gaussians import Gaussians, take_groups
from somwatch.detect.limits import Tolerances, is_tolerated
from somwatch.readings import Flags, Floats


def attribute_scores(
    gaussians: Gaussians,
    z_scores: Floats,
    statistics: Statistics,
    chart_scores: ChartScores,
    tolerances: Tolerances | None,
) -> tuple[Floats, Flags]:
    """Return each sensor's score, and whether it is calm. A group's members share its score.

    A shift too small to be masked also moves the z-scores of the directions that it helps to
    predict. The direction that has moved most takes the scores of those that it accounts for.
    """
    scores, is_calm = chart_scores.by_direction, chart_scores.is_calm
    if not is_calm.all():
        rows = np.nonzero(~is_calm.all(axis=-1))
        levels, row_scores = statistics.fast[rows] + statistics.slow[rows], scores[rows]
        is_present = ~np.isnan(z_scores[rows])
        is_candidate = is_present & (row_scores > margins.MIN_LEADER_SCORE)
        if tolerances is not None:
            is_candidate &= ~is_tolerated(levels, (tolerances[0][rows], tolerances[1][rows]))
        leaders = np.arange(len(levels)), (np.abs(levels) * is_candidate).argmax(axis=1)
        is_predicting = np.abs(z_scores[rows][leaders]) < 2 * margins.OUTLIER_Z_THRESHOLD
        leading_levels = levels[leaders] * (is_predicting & is_candidate[leaders])
        induced = gaussians.couplings[rows[1], leaders[1]] * leading_levels[:, np.newaxis]
        is_induced = is_present & (induced * levels > margins.MIN_INDUCED_SHARE * levels**2)
        is_induced[leaders] = True
        leading_scores = (row_scores * is_induced).max(axis=1)
        row_scores[is_induced] = 0.0
        row_scores[leaders] = leading_scores
        scores[rows] = row_scores
        is_calm &= scores < margins.CLEAR_SCORE
    sensor_count = gaussians.scale.shape[-1]
    tie_breaks = 1e-9 * np.abs(statistics.fast[..., :sensor_count])
    if scores.shape[-1] == sensor_count:
        return scores + tie_breaks, is_calm
    return (
        np.maximum(scores[..., :sensor_count], take_groups(gaussians, scores)) + tie_breaks,
        is_calm[..., :sensor_count] & take_groups(gaussians, is_calm),
    )


def share_error(z_scores: Floats, tolerances: Tolerances | None, sensor_count: int) -> Floats:
    """Each sensor's absolute z-score over the largest. A tolerated one hardly counts."""
    magnitudes = np.fmax(np.abs(z_scores) + 1e-12, 0.0)
    if tolerances is not None:
        magnitudes[is_tolerated(z_scores, tolerances)] *= 1e-6
    magnitudes = magnitudes[..., :sensor_count]
    return np.asarray(magnitudes / (magnitudes.max(axis=-1, keepdims=True) + 1e-300))
