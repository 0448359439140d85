"""Cross-validation: the history's z-scores, each from a map that was fitted without its step."""

from typing import NamedTuple

import numpy as np

from somwatch.detect.gaussians import Map, build_gaussians
from somwatch.detect.instruments import Instruments, InstrumentState
from somwatch.detect.limits import Limits, compute_tolerances
from somwatch.detect.scoring import predict_for_charts
from somwatch.readings import Flags, Floats, Ints
from somwatch.train.fitting import Partition, fit_map
from somwatch.train.sample import Sample

FOLD_COUNT = 5
_MAX_VALUES, _MIN_STEPS, _STRETCH_STEPS = 1_000_000, 4096, 2048
_CHUNK_SIZE = 2**15


class HeldOut(NamedTuple):
    indices: Ints
    """Of its steps in the history."""
    z_scores: Floats
    """(step_count, direction_count). NaN where the value is missing."""
    stds: Floats
    """(step_count, direction_count), standardized."""
    errors: Floats


def select_stretches(step_count: int, sensor_count: int) -> Ints:
    """The indices of the steps to calibrate on: all, or stretches from across a long history."""
    stride = -(-step_count // max(_MAX_VALUES // sensor_count, _MIN_STEPS))
    return np.flatnonzero(np.arange(step_count) // _STRETCH_STEPS % stride == 0)


def cross_validate(
    values: Floats,
    indices: Ints,
    sample: Sample,
    partition: Partition,
    instruments: Instruments,
    limits: Limits,
    is_rare: Flags,
) -> HeldOut:
    """Folds are contiguous, since a step is much like its neighbours.

    A state that `is_rare`, such as the only stop, is in no other fold. The whole map judges it.
    """
    step_count, sensor_count = values.shape
    folds = np.where(is_rare[indices], FOLD_COUNT, indices * FOLD_COUNT // step_count)
    z_scores, stds = np.empty((2, len(indices), sensor_count + len(partition.groups)))
    errors = np.empty(len(indices))
    state = InstrumentState._make(np.zeros((len(InstrumentState._fields), 1, sensor_count)))
    state.decimal_count[:] = np.ceil(np.log10(instruments.coarsest / instruments.resolution))
    for fold in np.unique(folds):
        som: Map = fit_map(sample, partition, sample.indices * FOLD_COUNT // step_count != fold)
        gaussians, tolerances = build_gaussians(som), compute_tolerances(som, limits)
        rows = np.flatnonzero(folds == fold)
        for chunk in np.array_split(rows, -(-len(rows) // max(_CHUNK_SIZE // sensor_count, 64))):
            steps = values[indices[chunk], np.newaxis]
            prediction, chart_errors = predict_for_charts(
                gaussians, instruments, tolerances, state, steps, np.isnan(steps)
            )
            z_scores[chunk], stds[chunk] = prediction.z_scores[:, 0], prediction.stds[:, 0]
            errors[chunk] = chart_errors[:, 0]
    return HeldOut(indices, z_scores, stds, errors)
