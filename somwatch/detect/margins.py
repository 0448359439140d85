"""Every tuned constant of the detector and of its calibration. One set serves all machines.

docs/benchmarks.md gives the data that they were chosen on, and the effect of removing each chart.
"""

from typing import NamedTuple

# The map. Variances are those of standardized values.
MAP_SIDE = 4
MIN_ROWS_PER_UNIT = 100
PRIOR_ROW_COUNT = 10
"""With the sensor count, the weight of the pooled covariance in each unit's own."""
RIDGE = 0.015
GROUP_CORRELATION = 0.9
"""Sensors that correlate more than this within the units form a redundant group."""
DRIFT_VARIANCE_GAIN = 4.0
"""The variance that a drifting sensor has yet to show, per decade that a history lacks of a day."""
OUTLIER_Z_THRESHOLD = 5.0
MAX_OUTLIER_COUNT = 3
GROSS_DISTANCE = 8.0
TRIAL_DISTANCE_RATIO = 0.25
"""A direction's part of a gross squared distance over the rest, for it to be masked on trial."""

# The charts. Spans are in steps.
JUMP_SPAN = 4
FAST_SPAN = 12
MIN_SLOW_SPAN = 24
MIN_SLOW_SPANS_PER_HISTORY = 10
BASELINE_SPANS = 8
"""A baseline's span, in spans of its chart."""
MAX_SPIKE = 4.0
"""How far a z-score may differ from the median of the last three."""
MAX_INPUT = 3.5
"""The largest input of the fast and noise charts, in their limits. The next three are alike."""
MAX_JUMP_INPUT = 16.0
MAX_SLOW_INPUT = 2.0
MAX_ERROR_INPUT = 3.0
SLOW_GATE = 1.5
"""The fast score from which a step stays out of the medium and slow charts."""
CONFIRMATION_RATIO = 1.2
SPIKE_SPAN = 100
MAX_SPIKE_COUNT = 5.0
USUAL_ERROR_SCORE = 0.3


class Margin(NamedTuple):
    """A limit is `factor` times its held-out level, and at least `factor` times `floor`."""

    factor: float
    floor: float
    """In standard deviations of the chart on white noise. """
    widening_exponent: float = 0.0
    """How much of the widening for a short history applies."""


JUMP_MARGIN = Margin(2.2, 1.2)
FAST_MARGIN = Margin(1.9, 2.2, 0.7)
MEDIUM_MARGIN = Margin(6.0, 2.75, 0.7)
SLOW_MARGIN = Margin(4.0, 2.75, 1.0)
BASELINE_MARGIN = Margin(6.0, 2.0, 1.0)
NOISE_MARGIN = Margin(3.5, 1.7)
ERROR_MARGIN = Margin(1.4, 3.0, 0.7)
MEAN_ERROR_MARGIN = Margin(1.4, 3.0, 0.7)
LEVEL_QUANTILE = 0.9
"""The held-out level of the slower charts. A higher one would let one bad week blind a sensor."""
PEAK_PERIOD_COUNT = 20
PEAK_EXPONENT = 1.6
"""The other charts' level is m * (p / m) ** PEAK_EXPONENT, where m is the median of the periods'
peaks and p the second highest. So it is tight where all periods are alike."""
SHORT_HISTORY_GAIN = 0.43
"""The widening for a sensor that wanders, per decade that a history lacks of a month."""

# Alarms.
CLEAR_SCORE = 0.8
SLOW_CLEAR_SCORE = 0.6
MEDIUM_CLEAR_RATIO = 1.5
"""The medium average over the slow limit. Above it, the slow average is only yet to follow."""
RESTORED_BASELINE_SHARE = 0.5
FLAPPING_FACTOR, MAX_FLAPPING_FACTOR = 8, 16
"""An alarm that returns within twice its clearing time takes this much longer to clear."""
MIN_LEADER_SCORE = 0.4
MIN_INDUCED_SHARE = 0.3
"""How much of a direction's shift the leading one must account for, to take its score."""
LEADING_SHARE = 0.7
"""A new alarm owns the sensors that score at least this share of the highest."""
ONSET_STEPS = 36
MIN_SHARE_ALONGSIDE = 0.15
UPSET_SENSOR_COUNT = 8
CRITICAL_SCORE = 2.0
CRITICAL_SHARE_IF_GROWING = 0.7
GROWTH_FACTOR = 1.3
MIN_VIOLATION_RATE = 0.12
"""Two values beyond a declared limit within about ten steps count as a lasting violation."""

# Classification.
DROPOUT_Z = 4.0
ERRATIC_SCORE = 0.5
ERRATIC_RATIO = 0.7
"""Of the mean square z-score. An erratic sensor's changes are more, its signed square less."""
ERRATIC_SPAN = 24
MAX_ERRATIC_Z = 20.0
QUIET_DEFICIT = 0.75
MIN_FAULTY_SHARE = 0.05
"""Of the squared error, for failed instruments to explain it."""
RECOVERED_SHARE = 0.05
MIN_EXTRAPOLATION = 0.4
"""In standardized values, as is the next: a quarter of a sensor's working range is 1."""
MAX_RESIDUAL = 100.0
MAX_RESIDUAL_RATIO = 1.15
SENSOR_RESIDUAL_SHARE = 0.4
"""How much of that also excuses a high score in the sensor's own charts."""
