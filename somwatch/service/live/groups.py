"""Alarms of different machines that begin in the same sensors within an hour share a group.

A common cause, such as the weather or the grid, then makes one notification.
"""

from collections import deque

from somwatch.lifecycle.events import Event
from somwatch.times import HOUR, format_time

_MOST_GROUPS = 1000


class Groups:
    def __init__(self) -> None:
        self._founders: deque[tuple[str, int, frozenset[str]]] = deque(maxlen=_MOST_GROUPS)

    def join(self, event: Event) -> str:
        for name, start, sensors in reversed(self._founders):
            if abs(event.start - start) <= HOUR and not sensors.isdisjoint(event.sensors):
                return name
        # Named by the hour, so that daemons that share a fleet mostly agree.
        name = f"{event.top_sensor} {format_time(event.start // HOUR * HOUR)}"
        self.remember(name, event)
        return name

    def remember(self, name: str, event: Event) -> None:
        if all(name != known for known, _, _ in self._founders):
            self._founders.append((name, event.start, frozenset(event.sensors)))
