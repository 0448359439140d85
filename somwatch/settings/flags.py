"""Settings as flags spell them, for the commands and for Python's keywords alike."""

import re
from typing import Any

from somwatch.errors import InputError

_BEARING = ("balls", "ball_diameter", "pitch_diameter", "contact_angle")
ALIASES = {"shape": "map", "sound": "kind", "driver": "drivers", "channel": "channels"}
ALIASES |= {"month_first": "day_first", "from_": "start", "from": "start"}
"""The field of each flag that is called otherwise."""


def as_setting(flag: str, value: Any) -> Any:
    """The value that a config would have. One that is in that form already is left as it is."""
    match flag, value:
        case "running", str():
            parts = re.fullmatch(r"\s*(.+?)\s*>\s*([-+]?\d*\.?\d+(?:e[-+]?\d+)?)\s*", value)
            if not parts:
                raise InputError(f'--running "{value}" is not like "speed>100". Keep the quotes.')
            return {"sensor": parts[1], "above": float(parts[2])}
        case "shape", str():
            if not (sides := re.fullmatch(r"(\d+)[x,](\d+)", value)):
                raise InputError(f'--shape "{value}" is not like 20x20.')
            return {"shape": (int(sides[1]), int(sides[2]))}
        case "shape", _:
            return {"shape": value}
        case "bearing", str():
            return _numbers("--bearing", value, _BEARING)
        case "envelope_band", str():
            return [*_numbers("--envelope-band", value, ("low", "high")).values()]
        case "sound", _:
            return "sound" if value else "vibration"
        case "month_first", _:
            return not value
    return value


def _numbers(flag: str, text: str, keys: tuple[str, ...]) -> dict[str, float]:
    try:
        numbers = [int(n) if n.strip().isdecimal() else float(n) for n in text.split(",")]
        return dict(zip(keys, numbers, strict=True))
    except ValueError:
        raise InputError(
            f'{flag} "{text}" is not {len(keys)} numbers. Write it as {",".join(keys).upper()}.'
        ) from None
