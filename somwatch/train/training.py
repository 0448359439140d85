"""Healthy readings to a calibrated model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from somwatch import __version__
from somwatch.detect import Atlas, Model, Stretch, Summary
from somwatch.detect.alarms import Holds
from somwatch.detect.gaussians import Map
from somwatch.detect.instruments import Instruments
from somwatch.detect.limits import Limits, compute_tolerances
from somwatch.detect.rounding import round_mantissa
from somwatch.errors import InputError
from somwatch.readings import Flags, Floats, Readings
from somwatch.settings.training import SensorSettings, TrainSettings
from somwatch.settings.vibration import FeatureSettings
from somwatch.times import MONTH, parse_duration
from somwatch.train import calibration
from somwatch.train.cleaning import find_anomalies
from somwatch.train.fitness import grade_fitness
from somwatch.train.fitting import Partition, fit_map, partition_sample
from somwatch.train.held_out import HeldOut, cross_validate, select_stretches
from somwatch.train.instrument_changes import remove_steps
from somwatch.train.prepare.selection import Selection, select
from somwatch.train.sample import Sample, compute_quantiles, draw_sample
from somwatch.train.sensors import build_limits, learn_instruments, learn_ranges
from somwatch.train.summary import UNTIMED_STEPS_A_MONTH, compute_poisson_upper_bound

_STEPS_TO_ALARM, _STEPS_TO_CLEAR = 2, 8
_MAX_CLEANING_ROUNDS = 3  # a large fault hides its own onset, and smaller faults


class _Fit(NamedTuple):
    sample: Sample
    partition: Partition
    map: Map
    instruments: Instruments
    limits: Limits
    held_out: HeldOut


def train(
    histories: Sequence[Readings],
    settings: TrainSettings,
    *,
    source: str = "",
    features: FeatureSettings | None = None,
    progress: Callable[[str], None] | None = None,
) -> Model:
    """Learn one model from one machine's history, or from those of several sister machines."""
    progress = progress or (lambda _: None)
    progress("Aligning the readings")
    try:
        selection = select(histories, settings)
    except InputError as error:
        raise InputError(f"{source}: {error}" if source else str(error)) from error
    timed, interval = histories[0].timed, selection.timing.interval
    step_length = interval if timed else MONTH // UNTIMED_STEPS_A_MONTH
    original_count = len(selection.times)

    progress("Fitting the map")
    selection, fit, faults, findings = _fit_healthy_steps(
        selection, settings, step_length, len(histories) == 1 and timed
    )
    sensors, left_out, timing, rules, times, values, *_ = selection

    progress("Calibrating on held-out time")
    holds, held_out_count = _build_holds(settings, interval), len(fit.held_out.indices)
    month_count = held_out_count * step_length / MONTH
    stds = round_mantissa(compute_quantiles(fit.held_out.stds, 0.5)[0])
    charts = calibration.calibrate_charts(
        fit.held_out, len(times), step_length, _get_quantization(fit, stds)
    )
    tolerances = compute_tolerances(fit.map, fit.limits)
    rehearse = partial(calibration.rehearse_alarms, fit.held_out, tolerances, holds, interval)
    if settings.threshold is None:
        charts, rehearsal = calibration.meet_budget(
            charts, rehearse, settings.false_alarms_per_month, month_count
        )
    else:
        rehearsal = rehearse(charts := calibration.apply_threshold(charts, settings.threshold))

    constants = [column[np.isfinite(column)][0] for column in values.T[rules.mapped :]]
    model = Model(
        sensors=sensors,
        units={name: unit for name, unit in histories[0].units.items() if name in sensors},
        timed=timed,
        timing=timing,
        rules=rules._replace(constants=np.array(constants, float)),
        instruments=fit.instruments,
        map=fit.map,
        ranges=learn_ranges(fit.sample, bool(settings.drivers), len(times) * step_length),
        charts=charts,
        limits=fit.limits,
        holds=holds,
        atlas=_build_atlas(fit, stds),
        settings=settings,
        features=features,
        summary=Summary(
            source=source,
            somwatch_version=__version__,
            machines=len(histories),
            steps=len(times),
            start=int(times.min()),
            end=int(times.max()),
            shape=fit.partition.shape,
            left_out=left_out,
            held_out=held_out_count * interval,
            held_out_alarms=rehearsal.alarm_count,
            vouched_per_month=compute_poisson_upper_bound(rehearsal.alarm_count) / month_count,
            unhealthy=faults,
            doubts=(),
            held_out_time_in_alarm=rehearsal.time_in_alarm,
        ),
    )
    fitness, reasons = grade_fitness(model, fit.sample, 1 - len(times) / original_count, findings)
    return replace(
        model, summary=msgspec.structs.replace(model.summary, fitness=fitness, doubts=reasons)
    )


def _fit_healthy_steps(
    selection: Selection, settings: TrainSettings, step_length: int, is_one_timeline: bool
) -> tuple[Selection, _Fit, tuple[Stretch, ...], list[str]]:
    """Also return the faults that were left out, and other findings that need a review."""
    findings, faults = list(selection.findings), list[Stretch]()
    if is_one_timeline:
        width = selection.rules.mapped
        mapped = Readings(selection.sensors[:width], selection.times, selection.values[:, :width])
        selection.values[:, :width], descriptions = remove_steps(mapped, settings.seed)
        findings += descriptions
    is_rare = np.zeros(len(selection.times), np.bool_)
    fit = _fit_once(selection, settings, is_rare, step_length)
    for _ in range(_MAX_CLEANING_ROUNDS):
        count, width, held_out = len(is_rare), selection.rules.mapped, fit.held_out
        is_kept, rare_count, new_faults = np.ones(count, np.bool_), is_rare.sum(), []
        indices, values = (
            np.append(held_out.indices, count),
            selection.values[held_out.indices, :width],
        )
        stride = count / len(values)
        for steps, sensor, kind in find_anomalies(
            values, held_out.z_scores[:, :width], step_length * stride
        ):
            rows = slice(indices[steps.start], indices[steps.stop])
            is_kept[rows], is_rare[rows] = kind != "fault", True
            if kind == "fault":
                times = selection.times[rows]
                new_faults.append(
                    Stretch(int(times.min()), int(times.max()), selection.sensors[sensor])
                )
        if is_rare.sum() == rare_count and is_kept.all():
            break
        # A sensor that moved or reported only then would be left with nothing to learn from.
        kept_values = selection.values[is_kept]
        low, high = np.fmin.reduce(kept_values), np.fmax.reduce(kept_values)
        if ((high > low)[:width] | (fit.sample.mode_share == 1)).all() and np.isfinite(low).all():
            selection = selection._replace(times=selection.times[is_kept], values=kept_values)
            is_rare, faults = is_rare[is_kept], faults + new_faults
        fit = _fit_once(selection, settings, is_rare, step_length)
    return selection, fit, tuple(sorted(faults, key=lambda fault: fault.start)), findings


def _fit_once(
    selection: Selection, settings: TrainSettings, is_rare: Flags, step_length: int
) -> _Fit:
    mapped = selection.sensors[: selection.rules.mapped]
    values, drivers = selection.values[:, : len(mapped)], np.isin(mapped, settings.drivers)
    if (is_unmodelled := np.isin(mapped, selection.unmodelled)).any():
        values = np.where(is_unmodelled, 0.0, values)
    sample, indices = draw_sample(values, settings.seed), select_stretches(*values.shape)
    partition = partition_sample(sample, drivers, settings, len(values) * step_length)
    som = fit_map(sample, partition, np.ones(len(sample.rows), np.bool_))
    instruments = learn_instruments(values, values[indices], sample, som)
    limits = build_limits(
        [settings.sensors.get(name, SensorSettings()) for name in mapped],
        sample,
        drivers | is_unmodelled,
    )
    if is_unmodelled.any():
        values[:, is_unmodelled] = np.nan  # as the detector ignores them
    held_out = cross_validate(values, indices, sample, partition, instruments, limits, is_rare)
    return _Fit(sample, partition, som, instruments, limits, held_out)


def _get_quantization(fit: _Fit, stds: Floats) -> Floats:
    """One quantization step of each direction, as a z-score."""
    steps = fit.sample.quantization_step / fit.sample.scale
    return np.asarray((fit.map.loadings * steps).max(axis=1) / stds)


def _build_atlas(fit: _Fit, stds: Floats) -> Atlas:
    sample, hits = fit.sample, np.bincount(fit.partition.winners, minlength=len(fit.map.means))
    lowest, highest = compute_quantiles(sample.rows, 0, 1) * sample.scale + sample.centre
    spreads = stds[: len(sample.scale)] * sample.scale
    return Atlas(*fit.partition.shape, sample.scale, fit.map.means, hits, spreads, lowest, highest)


def _build_holds(settings: TrainSettings, interval: int) -> Holds:
    def get_hold(declared: str | float | None, default_steps: int) -> int:
        duration = (default_steps - 1) * interval if declared is None else parse_duration(declared)
        return duration - interval // 2  # so that jitter cannot cost a step

    return Holds(
        get_hold(settings.alarm_after, _STEPS_TO_ALARM),
        get_hold(settings.clear_after, _STEPS_TO_CLEAR),
    )
