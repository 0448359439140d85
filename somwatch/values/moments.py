"""Times as numbers, and a single time as a message gives it."""

from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from somwatch.times import DAY, SECOND, from_datetime

# Within years 1 and 9999 in every zone: a time outside them cannot be printed.
EARLIEST_TIME = -62_135_596_800 * SECOND + 2 * DAY
LATEST_TIME = 253_402_300_800 * SECOND - 2 * DAY
UNIX_SIZES = (1e11, 1e14, 1e17)
"""From each of these on, a Unix time is in a unit 1,000 times finer: ms, µs and ns."""


def is_recent_unix_time(number: float) -> bool:
    return any(5e8 < number / scale < 4e9 for scale in (1, 1e3, 1e6, 1e9))


def is_day_number(number: float) -> bool:
    """Whether a spreadsheet would show it as a date from 1987 to 2050."""
    return 32_000 < number < 55_000


def read_time(value: object, zone: tzinfo = UTC, now: int = 0) -> int:
    """Microseconds from RFC 3339 text or a Unix time. Raises ValueError for anything else.

    Text without an offset is in `zone`. Of an hour that comes twice, the one nearer `now` counts.
    """
    if type(value) is str and len(value) < 64:
        first, second = _read_text(value, zone)
        return second if now > (first + second) // 2 else first
    if (type(value) is not float and type(value) is not int) or not abs(value) < 1e19:
        raise ValueError
    if EARLIEST_TIME / SECOND < value < UNIX_SIZES[0]:
        return round(value * SECOND)
    if not is_recent_unix_time(value):  # such as 202701020900
        raise ValueError
    return round(value * (SECOND / 1000.0 ** sum(value >= size for size in UNIX_SIZES)))


@lru_cache(maxsize=1024)
def _read_text(text: str, zone: tzinfo) -> tuple[int, int]:
    if text.replace(".", "").isdecimal():
        return (read_time(float(text)),) * 2
    moment = datetime.fromisoformat(text.strip().upper())
    if moment.tzinfo:
        first = second = from_datetime(moment)
    else:
        first, second = (from_datetime(moment.replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
    if not EARLIEST_TIME <= first <= second <= LATEST_TIME:  # in an hour that is skipped, too
        raise ValueError
    return first, second
