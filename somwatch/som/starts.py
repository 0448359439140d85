"""A map's first weights, and its size when none is given."""

import numpy as np

from somwatch.errors import InputError
from somwatch.readings import Floats
from somwatch.som.arrays import LARGEST, Reals, blocks, draw, refuse_infinity

_SAMPLE_ROWS = 2000
_MOST_AUTOMATIC_UNITS = 900


def complete_sample(rows: Reals, rng: np.random.Generator) -> Floats:
    """Enough of the rows to start from, with each gap filled by its feature's mean."""
    if not len(rows):
        raise InputError("The data has no rows to learn from.")
    sample = draw(rows, _SAMPLE_ROWS, rng).astype(np.float64, order="C")
    if not (np.abs(sample) <= LARGEST).all():
        refuse_infinity(rows)
        sample = np.where(np.isnan(sample), _means(rows), sample)
    return sample


def _means(rows: Reals) -> Floats:
    sums, counts = np.zeros((2, rows.shape[1]))
    for block in blocks(*rows.shape):
        sums += np.nansum(rows[block], axis=0, dtype=np.float64)
        counts += (~np.isnan(rows[block])).sum(axis=0)
    if not counts.all():
        raise InputError(f"Column {counts.argmin()} of the data has no values. Leave it out.")
    return np.asarray(sums / counts)


def automatic_shape(sample: Floats, rows: int) -> tuple[int, int]:
    """Five units for each square root of the rows, in the proportions of the data."""
    units = min(5 * rows**0.5, rows, _MOST_AUTOMATIC_UNITS)
    long, short = np.linalg.norm(_principal_axes(sample), axis=1)
    height = max(1, round((units * short / long) ** 0.5)) if long else 1
    return height, max(1, int(units / height))


def principal(sample: Floats, positions: Floats, rng: np.random.Generator) -> Floats:
    """The lattice laid on the plane of most variance, its longer side along the first axis."""
    grid = positions - positions.mean(axis=0)
    reach = np.abs(grid).max(axis=0)
    grid = (grid / np.maximum(reach, 0.5))[:, np.argsort(-reach, kind="stable")]
    return np.asarray(sample.mean(axis=0) + grid @ _principal_axes(sample))


def sampled(sample: Floats, positions: Floats, rng: np.random.Generator) -> Floats:
    return sample[np.resize(rng.permutation(len(sample)), len(positions))]


def small_random(sample: Floats, positions: Floats, rng: np.random.Generator) -> Floats:
    noise = rng.uniform(-0.1, 0.1, (len(positions), sample.shape[1]))
    return np.asarray(sample.mean(axis=0) + noise * sample.std(axis=0))


def _principal_axes(sample: Floats) -> Floats:
    """The first two, each as long as the standard deviation along it."""
    centred = sample - sample.mean(axis=0)
    if centred.shape[1] <= 32:
        basis = np.eye(centred.shape[1])
    else:  # Subspace iteration: a full decomposition is cubic in the features.
        basis = np.random.default_rng(0).standard_normal((centred.shape[1], 8))
        for _ in range(4):
            basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    reduced = centred @ basis
    variances, directions = np.linalg.eigh(reduced.T @ reduced / len(sample))
    found = (basis @ directions * np.sqrt(variances.clip(0))).T[:-3:-1]
    axes = np.zeros((2, sample.shape[1]))
    for axis, vector in zip(axes, found, strict=False):
        axis[:] = vector * np.sign(vector[np.abs(vector).argmax()])  # LAPACK's sign is arbitrary
    return axes


STARTS = {"principal": principal, "sample": sampled, "random": small_random}
