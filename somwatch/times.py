"""Times and durations. Inside somwatch both are whole microseconds; times count from 1970, UTC."""

import re
from datetime import UTC, datetime, timedelta
from time import time_ns
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from somwatch.errors import InputError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
END_OF_1970 = 365 * DAY
"""A time before this comes from a clock that was never set."""
MONTH = 30 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"d": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "ms": 1000, "m": MINUTE, "w": 7 * DAY}
_PART = re.compile(r"(\d+(?:\.\d+)?) *(ms|min|[smhdw]) *")


def wall_clock() -> int:
    return time_ns() // 1000


def parse_duration(text: str | float) -> int:
    """Read `90s`, `5m`, `1h30m` or a bare number of seconds."""
    spelled = str(text).strip()
    if re.fullmatch(r"\d+(\.\d+)?", spelled):
        spelled += "s"
    if not spelled or _PART.sub("", spelled):
        raise InputError(f'"{text}" is not a duration. Write it like 30s, 5m, 1h30m or 2d.')
    return round(sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(spelled)))


def format_duration(duration: float) -> str:
    """A rounded duration for people, such as `42 min`."""
    name = next((name for name in ("d", "h", "min") if duration >= 2 * _UNITS[name]), "s")
    return f"{float(f'{duration / _UNITS[name]:.3g}'):g} {name}"


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f'"{name}" is not a time zone. Use a name like Europe/Oslo.') from None


def parse_time(text: str, zone: str | None = None) -> int:
    """Read an ISO 8601 time. One without an offset is in `zone`, or else UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f'"{text}" is not a time. Write it like 2027-01-02 09:30:00.') from None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=parse_zone(zone) if zone else UTC)
    return from_datetime(moment)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def format_time(time: int) -> str:
    """ISO 8601 in UTC, with a fraction only where there is one."""
    return (_EPOCH + timedelta(microseconds=int(time))).isoformat().replace("+00:00", "Z")
