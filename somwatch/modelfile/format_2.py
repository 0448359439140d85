"""Format 2, whose map is today's. Its limits were for other charts, and are converted.

It corrected lagging sensors by their recent past, and widened its limits outside the training
range. Today's detector does neither, so a lagging sensor's limits are widened to cover its lag.
"""

import numpy as np

from somwatch.detect import margins
from somwatch.modelfile.schema import Fields

_KEPT_PARTS = "timing.", "rules.", "map.", "holds.", "atlas."
_KEPT_NAMES = (
    "instruments.resolution instruments.coarsest instruments.tolerated_rounding "
    "instruments.stuck_after limits.harmless_below limits.harmless_above limits.critical "
    "limits.critical_below limits.critical_above"
)
_MIN_FAST_LIMIT, _MIN_SLOW_LIMIT = 1.4, 0.6
"""What training gives white noise. The old averages were longer, and so allowed less."""
_LAG_LIMITS = 6.0, 5.0, 3.0, 1.5
"""For jump, fast, medium and slow: what training gives a sensor whose residual is all lag."""


def from_format_2(old: Fields) -> Fields:
    new = {
        name: value
        for name, value in old.items()
        if "." not in name or name.startswith(_KEPT_PARTS) or name in _KEPT_NAMES.split()
    }
    groups, narrowing = new.pop("map.twins"), old["dynamics.narrowing"]
    recent, slow = old["limits.lasting"] * narrowing
    fast, slow = np.maximum(1.25 * recent, _MIN_FAST_LIMIT), np.maximum(slow, _MIN_SLOW_LIMIT)
    limits = np.array(
        [
            np.maximum(old["limits.step"] * narrowing / 2, 1.5 * fast),
            fast,
            np.maximum(fast, slow),
            slow,
        ]
    )
    limits = np.maximum(limits, np.outer(_LAG_LIMITS, np.sqrt(1 - narrowing.clip(0, 1) ** 2)))
    stds = old["atlas.spreads"] / narrowing
    noise = 2 * old["instruments.most_noise"] / stds
    by_sensor = np.vstack(
        [limits, noise.clip(1.5, 10), np.ones(len(noise)), old["averaging.drift"][1]]
    )
    # A group's common shift was never measured. It is slow, like a lag.
    by_group = np.reshape(
        [by_sensor[:, members].max(axis=1) for members in groups], (-1, len(by_sensor))
    ).T
    by_group[:4] = np.maximum(by_group[:4], np.reshape(_LAG_LIMITS, (-1, 1)))
    names = "jump", "fast", "medium", "slow", "noise", "usual_noise", "baseline_bound"
    new |= {
        f"charts.{name}": row
        for name, row in zip(names, np.hstack([by_sensor, by_group]), strict=True)
    }
    error = old["limits.error"] - old["limits.usual_error"]
    return new | {
        "charts.error": error,
        "charts.mean_error": error,
        "charts.usual_error": old["limits.usual_error"],
        "charts.slow_span": max(float(old["averaging.spans"][1]), margins.MIN_SLOW_SPAN),
        "map.groups": groups,
        "atlas.spreads": stds,
        "instruments.dropped_after": old.get(
            "instruments.dropped_after", np.full(len(stds), np.inf)
        ),
        "instruments.min_noise": 8 * old["instruments.least_noise"],
        "instruments.max_repeating": 0.0,
        "ranges.low": old["dynamics.low"],
        "ranges.high": old["dynamics.high"],
        "ranges.gap_low": old.get("dynamics.gap_low", old["dynamics.low"]),
        "ranges.gap_high": old.get("dynamics.gap_high", old["dynamics.low"]),
        "ranges.max_residual_ratio": margins.MAX_RESIDUAL_RATIO * (old["dynamics.caution"] > 0),
    }
