"""Estimation of the sampling interval, and of how long each sensor is forward-filled."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from somwatch.detect.alignment import FOREVER, NEVER, Timing
from somwatch.errors import InputError
from somwatch.readings import Flags, Floats, Ints, Readings, usual_interval, without_jitter
from somwatch.settings.training import SensorSettings, TrainSettings
from somwatch.times import END_OF_1970, MINUTE, SECOND, parse_duration

_LONG_GAP_STEPS = 30
_LATENESS = 10 * SECOND
_MAX_SAMPLE_ROWS = 50_000
_MAX_STEPS_PER_CHANGE = 10
_MIN_DEADBAND_CHANGES = 12  # a false positive rate of 1 in 2,000 sensors


def learn_timing(histories: Sequence[Readings], settings: TrainSettings) -> Timing:
    """Estimate `interval`, and each sensor's `usual_gap` and `max_age`."""
    longest_history = max(histories, key=len)
    sample = longest_history.rows(slice(_MAX_SAMPLE_ROWS))
    on_change = _find_on_change(sample, settings)
    native_interval = default_interval = (
        _estimate_scan_interval(sample) if on_change.all() else usual_interval(sample)
    )
    if on_change.all():  # limit the number of rows that `with_quiet_steps` inserts
        default_interval *= (
            int(np.diff(sample.times).mean() / _MAX_STEPS_PER_CHANGE / native_interval) + 1
        )
    interval = default_interval if settings.interval is None else parse_duration(settings.interval)
    if interval < 0.75 * native_interval and longest_history.timed:
        raise InputError(
            f"The interval {settings.interval} is shorter than the "
            f"{native_interval / SECOND:g} s between the readings. "
            "Leave it out, or give a longer one."
        )
    gap_quantiles = np.array(
        [_compute_gap_quantiles(sample, j, interval) for j in range(len(sample.sensors))]
    )
    usual_gaps, long_gaps, max_gaps = gap_quantiles.T
    max_age = np.where(long_gaps > 1.5 * interval, 1.5 * max_gaps, 0.9 * interval)
    for j in np.flatnonzero(on_change).tolist():
        usual_gaps[j] = np.quantile(
            np.append(_compute_gaps(sample, j), interval), 0.995, method="lower"
        )
        max_age[j] = FOREVER
    return Timing(
        interval=interval,
        quick=interval * 9 // 10 if interval > 1.25 * native_interval else interval // 2,
        lateness=_LATENESS if settings.lateness is None else parse_duration(settings.lateness),
        long_gap=_LONG_GAP_STEPS * interval,
        earliest=END_OF_1970
        if longest_history.times[len(longest_history) // 2] > END_OF_1970
        else NEVER,
        usual_gap=np.ascontiguousarray(usual_gaps),
        max_age=max_age,
    )


def with_quiet_steps(readings: Readings, timing: Timing, until: int | None = None) -> Readings:
    """If all sensors report on change, insert a NaN row for each step without a reading.

    The daemon inserts the same steps. A gap is filled for at most the smallest `usual_gap`;
    the remainder is an outage.
    `until` is the time of the next reading after these.
    """
    if not (len(readings) and (timing.max_age >= FOREVER).all()):
        return readings
    gaps = np.diff(readings.times, append=until or readings.times[-1])
    fill_durations = np.minimum(gaps - timing.interval * 3 // 4 - 1, timing.usual_gap.min())
    counts = 1 + np.maximum(fill_durations // timing.interval, 0).astype(np.int64)
    row_indices = np.cumsum(counts) - counts
    step_offsets = np.arange(counts.sum()) - np.repeat(row_indices, counts)
    values = np.full((len(step_offsets), len(readings.sensors)), np.nan)
    values[row_indices] = readings.values
    times = np.repeat(readings.times, counts) + step_offsets * timing.interval
    return replace(readings, times=times, values=values)


def _find_on_change(readings: Readings, settings: TrainSettings) -> Flags:
    declared = [settings.sensors.get(name, SensorSettings()).on_change for name in readings.sensors]
    is_on_change = np.array([_has_deadband(column) for column in readings.values.T])
    if 2 * is_on_change.sum() > len(is_on_change):
        # A switch or a set-point has no detectable deadband: test for few or irregular gaps.
        for j in np.flatnonzero(~is_on_change).tolist():
            gaps = _compute_gaps(readings, j)
            is_on_change[j] = len(gaps) < _MIN_DEADBAND_CHANGES or (
                np.quantile(gaps, 0.8) > 1.5 * np.quantile(gaps, 0.2)
            )
    return np.array(
        [
            detected if override is None else override
            for detected, override in zip(is_on_change, declared, strict=True)
        ]
    )


def _estimate_scan_interval(readings: Readings) -> int:
    """Estimate the polling interval from the shortest gaps between changes.

    One scan may give each sensor its own time, so gaps between sensors count as at least a minute.
    """

    def estimate_min_gap(gaps: Ints) -> int:
        gaps = gaps[gaps > 0]
        return int(np.quantile(gaps, 0.02, method="lower")) if len(gaps) else SECOND

    sensor_gaps = np.concatenate([_compute_gaps(readings, j) for j in range(len(readings.sensors))])
    return without_jitter(
        min(estimate_min_gap(sensor_gaps), max(estimate_min_gap(np.diff(readings.times)), MINUTE))
    )


def _compute_gaps(readings: Readings, sensor: int) -> Ints:
    return np.diff(readings.times[np.isfinite(readings.values[:, sensor])])


def _compute_gap_quantiles(readings: Readings, sensor: int, interval: int) -> Floats:
    """Return the 0.5, 0.8 and 0.995 quantiles of the gaps of `sensor`, in microseconds."""
    is_reported, times = np.isfinite(readings.values[:, sensor]), readings.times
    if is_reported.all() or is_reported.sum() < 2:
        return np.full(3, float(interval))
    # A gap in all sensors is an outage, and counts as one `interval`.
    running_time = np.cumsum(np.minimum(np.diff(times, prepend=times[0]), interval))
    gaps = np.maximum(np.diff(running_time[is_reported]), interval)
    return np.quantile(gaps, [0.5, 0.8, 0.995], method="lower").astype(float)


def _has_deadband(values: Floats) -> bool:
    """Whether a sensor reports only when it changes.

    Its absolute changes then cluster between one and two times the deadband, with almost none
    below. A slow or sparse sensor has about as many below any small threshold as just above it.
    """
    changes = np.abs(np.diff(values[np.isfinite(values)]))
    if not _MIN_DEADBAND_CHANGES <= len(changes) < 0.95 * len(values):
        return False
    deadband = np.quantile(changes, 0.02, method="lower")  # a reconnection repeats a value
    below_count = np.count_nonzero(changes < deadband * 0.999)
    above_count = np.count_nonzero(changes < deadband * 1.999) - below_count
    return bool(above_count >= _MIN_DEADBAND_CHANGES + 4 * below_count)
