"""From a report of changes, as OPC UA and Sparkplug send it, to rows on one clock."""

from collections import defaultdict
from operator import itemgetter

from somwatch.service.batch import Batch
from somwatch.times import SECOND

Tag = tuple[str, str]
"""Machine and sensor."""
Change = tuple[int, Tag, float | None]
"""When a tag took a value, or with None ceased to have one."""

_TOLERANCE = 2 * SECOND

_time_of = itemgetter(0)


def on_senders_clock(changes: list[Change], since: int, sent: int) -> list[Change]:
    """The changes of a report that was `sent`, and that followed one at `since`.

    They happened between those two times. Stamps that say otherwise come from a device with a clock
    of its own. Such a tag's changes keep their spacing, and move so that the last falls on `sent`.
    """
    earliest, latest = since - _TOLERANCE, sent + _TOLERANCE
    strays = {tag for time, tag, _ in changes if not earliest <= time <= latest}
    if not strays:
        return changes
    shifts = {tag: sent - time for time, tag, _ in sorted(changes, key=_time_of) if tag in strays}
    return [(time + shifts.get(tag, 0), tag, value) for time, tag, value in changes]


def add_changes(changes: list[Change], batch: Batch, together: int = 0) -> None:
    """One row for a machine's changes that fall within `together`, at the time of the last."""
    rows: defaultdict[str, list[tuple[list[int], dict[str, float | None]]]] = defaultdict(list)
    for time, (machine, sensor), value in sorted(changes, key=_time_of):
        own = rows[machine]
        if not own or time - own[-1][0][0] > together or sensor in own[-1][1]:
            own.append(([], {}))
        own[-1][0].append(time)
        own[-1][1][sensor] = value
    for machine, own in rows.items():
        for times, row in own:
            if good := {sensor: value for sensor, value in row.items() if value is not None}:
                batch.add(machine, times[-1], tuple(good), list(good.values()))
            if len(good) < len(row):
                batch.lapse(machine, tuple(sensor for sensor in row if sensor not in good))
