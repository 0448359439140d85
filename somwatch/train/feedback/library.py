"""Nearest-prototype classification of alarms into named faults.

A signature holds each sensor's mean residual and oscillation. Signatures are compared by cosine
similarity, so the magnitude of a fault has little effect.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from somwatch.detect import Cause, Model
from somwatch.readings import Floats
from somwatch.som.lvq import lvq1

NEW = "new"
Signature = Mapping[str, tuple[float, float]]
"""By sensor, as z-scores: the mean residual, and the mean absolute residual in excess of it."""

_MIN_MATCH_COSINE = 0.72
_COMPRESSION_Z_SCALE = 3.0
_MIN_MERGE_COSINE = 0.9
_MIN_SENSOR_OVERLAP = 0.75
_LEARNING_RATES = (0.2, 0.1, 0.05)


def signature_of(causes: Sequence[Cause], model: Model) -> dict[str, tuple[float, float]]:
    residual_stds = model.spreads
    signature = {}
    for cause in causes:
        if residual_std := float(residual_stds.get(cause.sensor, 0)):
            shift = cause.mean_shift
            components = shift / residual_std, (cause.swing - abs(shift)) / residual_std
            # A broken transmitter's readings can overflow, and JSON has no infinity.
            signature[cause.sensor] = tuple(np.nan_to_num(components).clip(-1e9, 1e9).tolist())
    return signature


class Library:
    """Labelled prototypes for machines with these sensors, learned by LVQ."""

    def __init__(self, sensors: Sequence[str], faults: Sequence[tuple[str, Signature]]) -> None:
        """Skip `faults` whose Jaccard index with `sensors` is below `_MIN_SENSOR_OVERLAP`."""
        self._sensors = sensors
        sensor_set = set(sensors)
        faults = [
            (name, signature)
            for name, signature in faults
            if len(sensor_set & signature.keys())
            >= _MIN_SENSOR_OVERLAP * len(sensor_set | signature.keys())
        ]
        self._names = sorted({name for name, _ in faults})
        rows = np.array([self._compute_unit_vector(signature) for _, signature in faults])
        codes = np.array([self._names.index(name) for name, _ in faults], np.int64)
        prototype_indices: list[int] = []
        for index, row in enumerate(rows):
            is_duplicate = (rows[prototype_indices] @ row > _MIN_MERGE_COSINE) & (
                codes[prototype_indices] == codes[index]
            )
            prototype_indices += [] if is_duplicate.any() else [index]
        self._codes, self._prototypes = codes[prototype_indices], rows[prototype_indices].T.copy()
        for rate in _LEARNING_RATES:
            lvq1(self._prototypes, self._codes, rows, codes, np.full(len(rows), rate))

    def recognize(self, causes: Sequence[Cause], model: Model) -> str | None:
        """Return the nearest fault's name, `NEW` if none matches, or None for an empty library."""
        if not self._names:
            return None
        cosines = self._compute_unit_vector(signature_of(causes, model)) @ self._prototypes
        cosines /= np.linalg.norm(self._prototypes, axis=0).clip(1e-12)
        return (
            self._names[self._codes[cosines.argmax()]] if cosines.max() > _MIN_MATCH_COSINE else NEW
        )

    def _compute_unit_vector(self, signature: Signature) -> Floats:
        components: Floats = np.ravel(
            [signature.get(sensor, (0.0, 0.0)) for sensor in self._sensors]
        )
        # Compress large components, which would otherwise dominate the cosine.
        components = np.arcsinh(components / _COMPRESSION_Z_SCALE)
        return components / (float(np.linalg.norm(components)) or 1.0)
