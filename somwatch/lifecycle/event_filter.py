"""Choosing among events, and adding them up."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import msgspec

from somwatch.lifecycle.events import Event, Level
from somwatch.lifecycle.versions import Verdict
from somwatch.times import SECOND


class EventFilter(msgspec.Struct, frozen=True):
    """None is any."""

    machine: str | None = None
    only_open: bool = False
    start: int | None = None
    end: int | None = None
    """With `start`, a span that the event must overlap."""
    severity: Level | None = None
    verdict: Literal["normal", "fault", "sensor", "none"] | None = None
    sensor: str | None = None

    def among(self, events: Iterable[Event], verdicts: Mapping[str, Verdict]) -> Iterator[Event]:
        """Applies the last three fields. The database's indexes do the others."""
        for event in events:
            if (
                self.severity in (None, event.severity)
                and self.verdict in (None, _verdict_on(event, verdicts))
                and (self.sensor is None or self.sensor in (event.top_sensor, *event.sensors))
            ):
                yield event


def add_up(events: Iterable[Event], verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
    machines: Counter[str] = Counter()
    severities = Counter(warning=0, critical=0)
    given = Counter(normal=0, fault=0, sensor=0, none=0)
    still_open = lasted = 0
    for event in events:
        machines[event.machine] += 1
        severities[event.severity] += 1
        given[_verdict_on(event, verdicts)] += 1
        still_open += event.end is None
        lasted += event.lasted
    return {
        "events": machines.total(),
        "open": still_open,
        "seconds_in_alarm": lasted / SECOND,
        "severity": dict(severities),
        "verdict": dict(given),
        "machines": dict(machines.most_common()),
    }


def _verdict_on(event: Event, verdicts: Mapping[str, Verdict]) -> str:
    return verdicts[event.id].verdict if event.id in verdicts else "none"
