"""What the history and the settings say of each sensor by itself."""

from collections.abc import Sequence

import numpy as np

from somwatch.detect import margins
from somwatch.detect.classification import MIN_STUCK_STEPS, Ranges, find_repeating
from somwatch.detect.filters import compute_ewma, count_consecutive
from somwatch.detect.gaussians import Map
from somwatch.detect.instruments import Instruments
from somwatch.detect.limits import Limits
from somwatch.detect.rounding import round_mantissa
from somwatch.readings import Flags, Floats, find_runs
from somwatch.settings.training import SensorSettings
from somwatch.times import DAY
from somwatch.train.sample import Sample, compute_quantiles

_STUCK_FACTOR = 3
_RANGE_TAIL, _GAP_SHARE = 0.002, 0.005  # shares of the values
_MIN_GAP_WIDTH = 0.25  # of the range
_MIN_DURATION_FOR_RANGES = 2 * DAY  # a fault leaves the range of a shorter history as a load does


def learn_instruments(values: Floats, excerpt: Floats, sample: Sample, som: Map) -> Instruments:
    """`values`: the whole history. `excerpt`: long stretches from across it."""
    repeats = np.ascontiguousarray((values[1:] == values[:-1]).T)
    longest_rests = np.array([np.diff(find_runs(row)).max(initial=0) for row in repeats], float)
    stuck_after = np.maximum(_STUCK_FACTOR * longest_rests, MIN_STUCK_STEPS)
    rests_at_zero = (repeats & (values[1:] == 0).T).any(axis=1)
    changes = np.abs(np.diff(excerpt, axis=0))
    noise = compute_ewma(changes, 1 / margins.FAST_SPAN, compute_quantiles(changes, 0.5)[0])
    min_variances = 1 / np.einsum("mjj->mj", som.precisions).max(axis=0)
    instruments = Instruments(
        resolution=sample.resolution,
        coarsest=10 ** np.floor(np.log10(5 * sample.scale)),
        tolerated_rounding=round_mantissa(np.sqrt(min_variances) * sample.scale),
        stuck_after=stuck_after,
        dropped_after=np.where(rests_at_zero, np.inf, stuck_after / _STUCK_FACTOR),
        min_noise=round_mantissa(noise.min(axis=0), 1e-9),
        max_repeating=0.0,
    )
    repeat_counts = count_consecutive(changes == 0, np.zeros(len(stuck_after)))
    repeating_counts = find_repeating(instruments, excerpt[1:], repeat_counts).sum(axis=1)
    return instruments._replace(max_repeating=float(np.quantile(repeating_counts, 0.99)))


def learn_ranges(sample: Sample, has_drivers: bool, duration: int) -> Ranges:
    """Each sensor's range, and the widest gap within it, which may be empty."""
    values = sample.rows * sample.scale + sample.centre
    low, high = compute_quantiles(values, _RANGE_TAIL, 1 - _RANGE_TAIL)
    low, high = np.where(high > low, [low, high], sample.centre + np.outer([-2, 2], sample.scale))
    # The few values on the way through a gap do not fill it, and a thin tail makes none.
    stride = int(np.ceil(_GAP_SHARE * len(values)))
    ranked = np.sort(values, axis=0)[2 * stride : -2 * stride]
    widths, columns = ranked[stride:] - ranked[:-stride], np.arange(len(low))
    widest = widths.argmax(axis=0)
    gap = ranked[widest, columns], ranked[widest + stride, columns]
    gap_low, gap_high = np.where(widths.max(axis=0) > _MIN_GAP_WIDTH * (high - low), gap, low)
    is_known = has_drivers or duration >= _MIN_DURATION_FOR_RANGES
    return Ranges(low, high, gap_low, gap_high, margins.MAX_RESIDUAL_RATIO * is_known)


def build_limits(declared: Sequence[SensorSettings], sample: Sample, is_unwatched: Flags) -> Limits:
    """Only a declared critical limit applies to a sensor that `is_unwatched`, such as a driver."""

    def get_declared(field: str, default: Floats | float) -> Floats:
        values = np.array([getattr(settings, field) for settings in declared], float)
        return np.where(np.isnan(values), default, values)

    def get_harmless(watched_direction: str) -> Floats:
        is_ignored = np.array([settings.direction == watched_direction for settings in declared])
        return np.where(is_ignored | is_unwatched, np.inf, get_declared("min_deviation", 0.0))

    # Half the working range. A sensor that hardly moves, as on a machine at one load, needs more:
    # a share of its usual value, unless that is no true measure, as in kelvins.
    working_range = 4 * sample.scale
    critical = np.clip(0.3 * np.abs(sample.centre), 0.5 * working_range, 5 * working_range)
    return Limits(
        harmless_below=get_harmless("high"),
        harmless_above=get_harmless("low"),
        critical=get_declared("critical_deviation", critical),
        critical_below=get_declared("critical_below", -np.inf),
        critical_above=get_declared("critical_above", np.inf),
    )
