"""Features that people want to read, but that a model is better off without.

Each follows, or nearly, from others of its channel: the RMS and the envelope's RMS from the bands,
and the peak and crest factor from those and the kurtosis. A model would learn that arithmetic as
if it were the machine's behaviour, and blame whichever of them a real fault bends it at.
"""

from collections.abc import Collection

_REDUNDANT = ("rms", "peak", "crest_factor", "envelope_rms")


def redundant_features(sensors: Collection[str]) -> set[str]:
    """Among any sensors. A column counts only beside its channel's `envelope_modulation`."""
    marker = ".envelope_modulation"
    channels = [name.removesuffix(marker) for name in sensors if name.endswith(marker)]
    return {f"{channel}.{name}" for channel in channels for name in _REDUNDANT} & set(sensors)
