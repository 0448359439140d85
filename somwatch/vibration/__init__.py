"""Waveforms to features, on arrays. Only `features` needs SciPy."""

from somwatch.vibration.diagnosis import diagnose, is_defect_frequency
from somwatch.vibration.redundancy import redundant_features

__all__ = ["diagnose", "is_defect_frequency", "redundant_features"]
