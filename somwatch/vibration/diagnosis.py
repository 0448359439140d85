"""A feature's departure from normal, in a vibration analyst's words."""

import re
from functools import lru_cache

_DEFECTS = {
    "outer_race": "outer-race frequency",
    "inner_race": "inner-race frequency",
    "ball": "ball frequency",
    "cage": "cage frequency",
}
_PHRASES = {
    "rms": "RMS",
    "peak": "peak",
    "crest_factor": "crest factor",
    "kurtosis": "kurtosis",
    "velocity_rms": "velocity RMS",
    "envelope_rms": "envelope RMS",
    "envelope_modulation": "envelope modulation",
    r"order_(\d)": r"\1x shaft speed",
    r"band_(\d+)_(\d+)hz": r"\1 to \2 Hz band",
    r"mel_(\d+)hz_db": r"sound near \1 Hz",
    **_DEFECTS,
}


def diagnose(sensor: str, actual: float, expected: float) -> str | None:
    """Such as "bearing 1, outer-race frequency, 6 times its normal". None if not a feature."""
    channel, _, feature = sensor.rpartition(".")
    if not channel or not (match := _match(feature)):
        return None
    place = re.sub(r"^ch(\d+)$", r"bearing \1" if feature in _DEFECTS else r"channel \1", channel)
    what = match.expand(_PHRASES[match.re.pattern])
    return f"{place}, {what}, {_departure(feature, actual, expected)}"


def is_defect_frequency(sensor: str) -> bool:
    return sensor.rpartition(".")[2] in _DEFECTS


@lru_cache(maxsize=1024)
def _match(feature: str) -> re.Match[str] | None:
    return next(filter(None, (re.fullmatch(pattern, feature) for pattern in _PHRASES)), None)


def _departure(feature: str, actual: float, expected: float) -> str:
    side = "above" if actual > expected else "below"
    if feature.endswith("_db"):
        return f"{abs(actual - expected):.1f} dB {side} its normal"
    if not (expected > 0 and actual >= 0):
        return f"{actual:.3g} where {expected:.3g} is normal"
    ratio = actual / expected
    if ratio < 2:
        return f"{abs(ratio - 1):.0%} {side} its normal"
    return f"{round(ratio, 1 if ratio < 5 else 0):g} times its normal"
