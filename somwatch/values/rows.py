"""One row of a message: which field is its time, and which give the quality of the others."""

from contextlib import suppress
from typing import Any, NamedTuple

from somwatch.values.conventions import Conventions
from somwatch.values.moments import is_recent_unix_time
from somwatch.values.quality import is_of_whole_row, sensor_marked_by, spelled
from somwatch.values.vocabulary import TIME, is_called

_MAX_DEPTH = 4


class Roles(NamedTuple):
    """What a row's keys suggest. Only its values can tell, as `Ts` may be a temperature."""

    times: tuple[str, ...]
    qualities: tuple[tuple[str, str | None], ...]
    """Each such key, and the sensor that it is of; None for all."""

    @classmethod
    def of(cls, keys: tuple[str, ...]) -> Roles:
        known = set(keys)
        marked = ((key, sensor_marked_by(key, known)) for key in keys)
        return cls(
            tuple(key for key in keys if is_called(TIME, key)),
            tuple((key, sensor) for key, sensor in marked if sensor or is_of_whole_row(key)),
        )

    def pop_time(self, row: dict[str, Any]) -> Any:
        """The time of a row that has no `time`. One with a time of day is better than a date."""
        keys = [key for key in self.times if _could_be_time(row[key])]
        return row.pop(max(keys, key=lambda key: len(str(row[key])))) if keys else None

    def drop_bad(self, row: dict[str, Any], conventions: Conventions) -> str | None:
        """Blank the values of bad quality. If that is all of them, say what marked them."""
        for key, sensor in self.qualities:
            if conventions.is_bad(row[key], key):
                if sensor is None:
                    return describe_mark(key, row[key])
                row[sensor] = None
        return None


def describe_mark(key: str, mark: object) -> str:
    hint = " If that means good, as in OPC UA, set `data.good_quality`." * (spelled(mark) == "0")
    return f'"{key}" is {str(mark)[:40]}.{hint}'


def _could_be_time(value: Any) -> bool:
    with suppress(TypeError, ValueError, OverflowError):
        return is_recent_unix_time(float(value))
    return type(value) is str and ":" in value


def flattened(item: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """`{"motor": {"speed": 1}}` becomes `{"motor.speed": 1}`. A list is no reading."""
    flat: dict[str, Any] = {}
    for key, value in item.items():
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            flat |= {f"{key}.{name}": cell for name, cell in flattened(value, depth + 1).items()}
        else:
            flat[key] = "[...]" if isinstance(value, list | dict) else value
    return flat
