"""Migration from format 1 to format 2. In format 1, all units share one covariance.

Format 1 has only multivariate limits. Each sensor's limit becomes the shift in that sensor alone
that reaches them.
"""

from hashlib import sha256

import msgspec
import numpy as np

from somwatch.modelfile.schema import Fields

# The fields that a format 1 id is a digest of, in order. Stored ids depend on this.
_ID_FIELDS = {
    "timing": "interval quick lateness long_gap earliest usual_gap max_age dead_after",
    "rules": "mapped running_sensor on_above off_below settle lowest highest markers stuck_after "
    "constants",
    "map": "centre scale means whitening drivers often_flat slack harmless_below harmless_above",
    "views": "spread widening leeway level_spread persistence inertia surprise_spread "
    "deviation_spread medians limits",
    "holds": "alarm_after clear_after warm_up",
}


def format_1_id(fields: Fields) -> str:
    parts = [
        [fields[f"{part}.{name}"] for name in names.split()] for part, names in _ID_FIELDS.items()
    ]
    content = msgspec.msgpack.encode(
        (fields["sensors"], fields["features"], parts),
        enc_hook=lambda array: array.astype("<f8").tobytes(),
    )
    return sha256(content).hexdigest()[:16]


def from_format_1(old: Fields) -> Fields:
    dropped_prefixes = ("map.", "views.", "timing.dead_after", "rules.stuck_after", "holds.warm_up")
    kept = {name: value for name, value in old.items() if not name.startswith(dropped_prefixes)}
    summary = old["summary"] | {"fitness": "review", "unhealthy": []}
    summary["doubts"] = [
        "An earlier somwatch trained it, with one limit for all sensors. Train it again to see "
        "smaller faults with fewer false alarms.",
        *summary["doubts"],
    ]
    som = _convert_map(old)
    return (
        kept | som | _convert_limits(old, np.diag(som["map.precisions"][0])) | {"summary": summary}
    )


def _convert_map(old: Fields) -> Fields:
    """Each accepted unit becomes one pattern, whose standard deviations `map.slack` scales."""
    means, accepted_scales = old["map.means"], old["map.slack"]
    whitening = old["map.whitening"] / (old["views.spread"] * old["views.widening"])
    trained_count = len(means) - len(accepted_scales)
    metric_scales, metrics = np.unique(
        np.append(np.ones(trained_count), accepted_scales), return_inverse=True
    )
    return {
        "map.centre": old["map.centre"],
        "map.scale": old["map.scale"],
        "map.means": means,
        "map.precisions": (whitening @ whitening.T) / metric_scales[:, None, None] ** 2,
        "map.metrics": metrics,
        "map.costs": 2 * means.shape[1] * np.log(metric_scales[metrics]),
        "map.patterns": (np.arange(len(means)) - trained_count + 1).clip(0),
        "map.offsets": np.zeros(means.shape),
        "map.drivers": old["map.drivers"],
        "map.twins": np.empty((0, means.shape[1]), np.bool_),
    }


def _convert_limits(old: Fields, precision: np.ndarray) -> Fields:
    scale, sensor_count = old["map.scale"], len(precision)
    (usual_error, _, usual_level), (error, _, level) = old["views.medians"], old["views.limits"]
    level_whitening = old["map.whitening"] / (old["views.spread"] * old["views.level_spread"])
    level_gain = np.linalg.norm(level_whitening, axis=1) / np.sqrt(precision)
    drift = old["views.leeway"] / old["views.widening"]
    average_limits = np.sqrt(level**2 - usual_level**2) / level_gain
    residual_stds = scale / np.sqrt(precision)
    marginal_stds = scale * np.linalg.norm(np.linalg.inv(old["map.whitening"]), axis=0)
    unit_means = np.vstack([old["map.means"], old["atlas.means"]])
    low, high = (
        unit_means.min(axis=0) - 2 * marginal_stds,
        unit_means.max(axis=0) + 2 * marginal_stds,
    )
    infinite = np.full(sensor_count, np.inf)
    return {
        "instruments.resolution": residual_stds / 10,
        "instruments.coarsest": 10 ** np.floor(np.log10(5 * scale)),
        "instruments.tolerated_rounding": 2 * residual_stds,
        "instruments.least_noise": np.zeros(sensor_count),
        "instruments.most_noise": np.maximum(
            old["views.limits"][1] * old["views.surprise_spread"] * scale, residual_stds
        ),
        "instruments.stuck_after": old["rules.stuck_after"][:sensor_count],
        "dynamics.narrowing": np.ones(sensor_count),
        "dynamics.low": low,
        "dynamics.high": high,
        "dynamics.caution": 0.0,
        "averaging.spans": np.full(2, 12.0),
        "averaging.drift": np.array([drift, drift]),
        "limits.step": np.full(sensor_count, error),
        "limits.lasting": np.array([average_limits, average_limits]),
        "limits.usual_error": float(usual_error),
        "limits.error": float(error),
        "limits.harmless_below": np.where(old["map.drivers"], np.inf, old["map.harmless_below"]),
        "limits.harmless_above": np.where(old["map.drivers"], np.inf, old["map.harmless_above"]),
        "limits.critical": np.clip(0.3 * np.abs(old["map.centre"]), 2 * scale, 20 * scale),
        "limits.critical_below": -infinite,
        "limits.critical_above": infinite,
        "atlas.spreads": residual_stds,
        "atlas.lowest": old["atlas.means"].min(axis=0),
        "atlas.highest": old["atlas.means"].max(axis=0),
    }
