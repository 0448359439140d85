"""The detector one step and one direction at a time, from the textbook formulas.

It shares only the margins with the detector, and inverts a matrix for every prediction. It covers
models without groups, accepted patterns or declared tolerances, and one gross outlier a step.
"""

from collections import defaultdict

import numpy as np

from somwatch.detect import margins

DEGREES = 4


def predict_by_unit(som, step, sensor, masked):
    """Yield a sensor's conditional mean and variance, and the fit of the known sensors."""
    degrees = DEGREES + len(step) - 1
    known = [j for j in range(len(step)) if j != sensor and j not in masked]
    means = (som.means - som.centre) / som.scale
    for mean, precision, cost in zip(means, som.precisions[som.metrics], som.costs, strict=True):
        covariance = np.linalg.inv(precision)
        inverse, offset = np.linalg.inv(covariance[np.ix_(known, known)]), (step - mean)[known]
        slopes, distance = covariance[sensor, known] @ inverse, DEGREES + offset @ inverse @ offset
        log_volume = cost + np.linalg.slogdet(precision[np.ix_(masked, masked)])[1]
        log_volume += 0 if sensor in masked else np.log(precision[sensor, sensor])
        variance = covariance[sensor, sensor] - slopes @ covariance[known, sensor]
        weight = (distance * np.exp(log_volume / degrees)) ** -4
        yield mean[sensor] + slopes @ offset, variance, distance / degrees, weight


def predict_step(som, step, masked):
    for sensor in range(len(step)):
        means, variances, inflations, weights = np.array(
            [*predict_by_unit(som, step, sensor, masked)]
        ).T
        mean = np.average(means, weights=weights)
        variance = np.average(variances, weights=weights)
        variance += min(np.average((means - mean) ** 2, weights=weights), 1)
        yield mean, np.sqrt(variance * max(np.average(inflations, weights=weights), 1))


def predict_values(som, values):
    """Return one step's expected values and z-scores."""
    step = (values - som.centre) / som.scale
    masked = np.flatnonzero(np.isnan(step)).tolist()
    for _ in range(margins.MAX_OUTLIER_COUNT + 1):
        means, stds = np.array([*predict_step(som, step, masked)]).T
        z_scores = (step - means) / stds
        magnitudes = np.where(np.isin(np.arange(len(step)), masked), 0, np.abs(z_scores))
        if magnitudes.max() <= margins.OUTLIER_Z_THRESHOLD:
            break
        masked = [*masked, int(magnitudes.argmax())]
    return means * som.scale + som.centre, z_scores


def find_winner(som, values):
    """Return the winner, and the quantization error over the sensors that have a value."""
    known = np.flatnonzero(~np.isnan(values))
    covariances = np.linalg.inv(som.precisions[som.metrics])
    marginals = covariances[:, known][:, :, known]
    offsets = ((values - som.means) / som.scale)[:, known]
    squares = np.einsum("ui,uij,uj->u", offsets, np.linalg.inv(marginals), offsets)
    costs = som.costs + np.linalg.slogdet(marginals)[1] - np.linalg.slogdet(covariances)[1]
    winner = ((DEGREES + squares) * np.exp(costs / (DEGREES + len(values) - 1))).argmin()
    return winner, np.sqrt(squares[winner])


class SensorCharts:
    def __init__(self, charts, sensor):
        self.limits = {k: v[sensor] if np.ndim(v) else v for k, v in charts._asdict().items()}
        self.averages, self.z_scores = defaultdict(float), [0.0, 0.0]

    def update_average(self, name, value, span):
        self.averages[name] += (value - self.averages[name]) / span
        return self.averages[name]

    def score_step(self, z, age):
        limits, update = self.limits, self.update_average
        bound, slow_span = limits["baseline_bound"], limits["slow_span"]
        max_level = bound + margins.MAX_INPUT * limits["fast"]
        self.z_scores.append(z := clip(z, margins.MAX_JUMP_INPUT * max_level))
        median = np.median(self.z_scores[-3:])
        despiked = median + clip(z - median, margins.MAX_SPIKE)
        jump = update("jump", despiked, 4)
        jump = subtract_baseline(jump, update("jump_baseline", clip(jump, bound), 32))
        fast = update("fast", clip(despiked, max_level), 12)
        baseline = update("baseline", clip(fast, bound), min(age + slow_span / 2, 8 * slow_span))
        fast = subtract_baseline(fast, baseline)
        gated = baseline + clip(despiked - baseline, margins.MAX_SLOW_INPUT * limits["slow"])
        gated *= abs(fast) < margins.SLOW_GATE * limits["fast"]
        medium = subtract_baseline(update("medium", gated, (12 * slow_span) ** 0.5), baseline)
        slow = subtract_baseline(update("slow", gated, slow_span), baseline)
        slow = min(abs(slow), margins.CONFIRMATION_RATIO * medium * np.sign(slow))
        change = abs(z - self.z_scores[-2]) - limits["usual_noise"]
        noise = update("noise", min(change, margins.MAX_INPUT * limits["noise"]), 12)
        statistics = {
            "jump": abs(jump),
            "fast": abs(fast),
            "medium": abs(medium),
            "slow": slow,
            "noise": noise,
        }
        return max(value / limits[name] for name, value in statistics.items())


def clip(value, bound):
    return min(max(value, -bound), bound)


def subtract_baseline(average, baseline):
    return average - min(max(average, min(baseline, 0)), max(baseline, 0))


def compute_scores(model, rows):
    """For rows without lone spikes."""
    charts, mean_error = model.charts, 0.0
    sensor_charts = [SensorCharts(charts, sensor) for sensor in range(rows.shape[1])]
    for age, values in enumerate(rows):
        z_scores = predict_values(model.map, values)[1]
        scores = [
            own.score_step(z, age)
            for own, z in zip(sensor_charts, z_scores, strict=True)
            if not np.isnan(z)
        ]
        error = find_winner(model.map, values)[1] * (len(values) / len(scores)) ** 0.5
        error -= charts.usual_error
        mean_error += (min(error, margins.MAX_ERROR_INPUT * charts.mean_error) - mean_error) / 12
        yield max(*scores, 0.3 + 0.7 * max(error / charts.error, mean_error / charts.mean_error))


def debounce_alarm(scores):
    """On at the second consecutive score above 1, and off at the eighth below 0.8."""
    is_on = False
    for end in range(1, len(scores) + 1):
        if is_on:
            is_on = not (scores[max(end - 8, 0) : end] < 0.8).all()
        else:
            is_on = end > 1 and (scores[end - 2 : end] > 1).all()
        yield is_on
