"""The life of one machine's alarms, after ISA-18.2: raised, acknowledged or shelved, and ended.

An event makes a notice, which is a call for attention, when it starts, when it becomes critical,
and whenever it stops being acknowledged or shelved. Both last only while the event is no worse,
and in no other sensor, than it was.
"""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from somwatch.detect import Alarm, Cause, Detector, Model, Status, Steps
from somwatch.errors import Conflict
from somwatch.lifecycle.events import Acknowledgement, Event
from somwatch.service.live.arrivals import Arrived
from somwatch.service.live.groups import Groups
from somwatch.service.live.recorder import Recorder
from somwatch.service.state.saved import Followed, Saved
from somwatch.service.state.store import Changes
from somwatch.times import HOUR, MINUTE

log = logging.getLogger(__name__)

RECENT = 15 * MINUTE
"""How long an ended event keeps its series."""
# An alarm that starts and ends between two scrapes must still notify.
_SHORTEST_NOTICE = 3 * MINUTE
_MOST_ENDED = 5
_MOST_SHELVES = 20
_NOT_THE_DETECTORS = ("time_in_alarm", "acknowledged", "shelved")


class Alarms:
    def __init__(self, machine: str, saved: Saved, groups: Groups, changes: Changes) -> None:
        self.machine = machine
        self.recognize: Callable[[Sequence[Cause], Model], str | None] = lambda *_: None
        self._saved = saved
        self._groups = groups
        self._changes = changes
        for followed in saved.followed:
            if followed.event.end is None:
                groups.remember(followed.group, followed.event)

    def follow(
        self, detector: Detector, steps: Steps, rows: Arrived | None, recorder: Recorder, now: int
    ) -> bool:
        """Bring the events and their recordings up to date with a block, if it concerns any."""
        saved = self._saved
        if not (steps.ended or detector.in_alarm or self._is_following(rows, recorder)):
            return False
        known = len(saved.followed)
        were_open = [each for each in saved.followed if each.event.end is None]
        if len(steps) and (steps.ended or detector.in_alarm or were_open):
            self.update([*steps.ended, *detector.open_alarms], detector.model, now)
            for followed in were_open:
                self._count_time(followed, steps, 0, detector.model.interval, now)
            for followed in saved.followed[known:]:
                after_start = int(np.argmax(steps.times == followed.event.start)) + 1
                self._count_time(followed, steps, after_start, detector.model.interval, now)
        for at, each in enumerate(saved.followed):
            if at >= known:
                each.recorded_bytes = recorder.begin(each.event, rows)
            elif rows and not each.event.late:
                size = each.recorded_bytes
                each.recorded_bytes = recorder.extend(each.event, rows.times, rows.values, size)
        if len(saved.followed) > 1:
            self._let_go(recorder, now)
        return True

    def _is_following(self, rows: Arrived | None, recorder: Recorder) -> bool:
        """Not if all that is left is the latest event, which is over and fully recorded."""
        if len(followed := self._saved.followed) != 1:
            return bool(followed)
        if (end := followed[0].event.end) is None:
            return True
        return rows is not None and len(rows.times) > 0 and rows.times[0] <= recorder.until(end)

    def follow_late(
        self, alarms: list[Alarm], last: int, rows: Arrived | None, recorder: Recorder, now: int
    ) -> None:
        """The same for a backlog. Its events are never open: each ends by its `last` step."""
        saved, model = self._saved, recorder.model
        for alarm in alarms:
            event = Event.of(self.machine, alarm, model, self.recognize(alarm.causes, model))
            end = last if event.end is None else event.end
            event = replace(event, end=end, time_in_alarm=end - event.start, late=True)
            if followed := next((f for f in saved.followed if _is_part_of(event, f.event)), None):
                if not followed.event.late:
                    continue
                event = _continued(followed.event, event)
                self._change(followed, event, now)
            else:
                self._raise(event, now)
                followed = saved.followed[-1]
            followed.last_step = end
            if rows:
                first = np.searchsorted(rows.times, event.start) - recorder.rows_before
                lead = 0 if followed.recorded_bytes else max(int(first), 0)
                followed.recorded_bytes = recorder.extend(
                    event, rows.times[lead:], rows.values[lead:], followed.recorded_bytes
                )

    def update(self, alarms: list[Alarm], model: Model, now: int) -> None:
        """Take the detector's word: these have just ended or are open, and no other is open."""
        by_start = {each.event.start: each for each in self._saved.followed}
        for alarm in sorted(alarms, key=lambda alarm: alarm.start):
            event = Event.of(self.machine, alarm, model, self.recognize(alarm.causes, model))
            if followed := by_start.pop(alarm.start, None):
                before = followed.event
                kept = {name: getattr(before, name) for name in _NOT_THE_DETECTORS}
                self._change(followed, replace(event, **kept), now)
            else:
                self._raise(event, now)
        for followed in by_start.values():
            if followed.event.end is None:
                self._change(followed, replace(followed.event, end=followed.last_step), now)

    def recognize_again(self, model: Model, now: int) -> None:
        """An open event may resemble a fault that has just been named."""
        for followed in self._saved.followed:
            if (event := followed.event).end is None:
                resembles = self.recognize(event.causes, model)
                self._change(followed, replace(event, resembles=resembles), now)

    def acknowledge(self, key: str, note: str, now: int) -> None:
        followed = self._find(key)
        event = followed.event
        given = Acknowledgement(now, note, event.severity, event.sensors)
        self._change(followed, replace(event, acknowledged=given), now)

    def unacknowledge(self, key: str, now: int) -> None:
        followed = self._find(key)
        self._change(followed, replace(followed.event, acknowledged=None), now)

    def shelve(self, key: str, until: int, note: str, now: int) -> None:
        """The shelf also takes later alarms like this one, since a nuisance comes and goes."""
        followed, saved = self._find(key), self._saved
        event = followed.event
        others = [shelf for shelf in saved.shelves if shelf != event.shelved]
        if len(others) >= _MOST_SHELVES:
            raise Conflict(f"{_MOST_SHELVES} alarms are shelved already. Unshelve one first.")
        shelf = Acknowledgement(now, note, event.severity, event.sensors, until)
        saved.shelves = (*others, shelf)
        self._change(followed, replace(event, acknowledged=None, shelved=shelf), now)

    def unshelve(self, key: str, now: int) -> None:
        shelf = self._find(key).event.shelved
        self._keep_shelves([other for other in self._saved.shelves if other != shelf], now)

    def expire_shelves(self, now: int) -> bool:
        """Whether any had run out."""
        shelves = self._saved.shelves
        kept = [shelf for shelf in shelves if now < (shelf.until or 0)]
        if expired := len(kept) < len(shelves):
            self._keep_shelves(kept, now)
        return expired

    def _keep_shelves(self, shelves: list[Acknowledgement], now: int) -> None:
        self._saved.shelves = tuple(shelves)
        for followed in self._saved.followed:
            if followed.event.end is None:
                self._change(followed, followed.event, now)

    def _find(self, key: str) -> Followed:
        for followed in self._saved.followed:
            if followed.event.id == key:
                return followed
        raise Conflict(f"Event {key} is over, and calls for no attention.")

    def _raise(self, event: Event, now: int) -> None:
        event = replace(
            event, time_in_alarm=event.time_in_alarm or 0, shelved=self._shelf_for(event)
        )
        group = self._groups.join(event)
        self._saved.followed.append(Followed(event, group, [event.severity], now, now, event.start))
        self._saved.alarms += 1
        self._changes.events[event.id] = event
        log.warning("%s: alarm %s, %s: %s", self.machine, event.id, event.severity, event.summary)

    def _change(self, followed: Followed, event: Event, now: int) -> None:
        before = followed.event
        if event.acknowledged and not event.acknowledged.covers(event):
            event = replace(event, acknowledged=None)
        if before.end is None and event.shelved != (shelf := self._shelf_for(event)):
            event = replace(event, shelved=shelf)
        unsilenced = before.is_silenced and not event.is_silenced
        if before.end is None and (unsilenced or event.severity != before.severity):
            followed.notices.append(event.severity)
            followed.raised_at = now
            log.warning("%s: alarm %s, %s, needs attention", self.machine, event.id, event.severity)
        if before.end is None and event.end is not None:
            log.info("%s: alarm %s has ended", self.machine, event.id)
        followed.event = self._changes.events[event.id] = event

    def _shelf_for(self, event: Event) -> Acknowledgement | None:
        return next((shelf for shelf in reversed(self._saved.shelves) if shelf.covers(event)), None)

    def _count_time(
        self, followed: Followed, steps: Steps, first: int, interval: int, now: int
    ) -> None:
        """Each scored step adds the time since the step before, unless that was an outage."""
        event, lasted, longest = followed.event, followed.event.lasted, max(3 * interval, HOUR)
        for time, status in zip(
            steps.times[first:].tolist(), steps.status[first:].tolist(), strict=True
        ):
            if followed.last_step == event.end:
                break
            if status == Status.SCORED:
                gap = time - followed.last_step
                lasted += gap if 0 < gap <= longest else interval
            followed.last_step = time
        if event.end is None:
            followed.seen_at = now
        followed.event = self._changes.events[event.id] = replace(event, time_in_alarm=lasted)

    def _let_go(self, recorder: Recorder, now: int) -> None:
        saved = self._saved
        recent = [
            each
            for each in saved.followed
            if each.event.end is not None
            and (now - each.seen_at < RECENT or saved.last_time < recorder.until(each.event.end))
        ]
        kept = {each.event.id for each in (*recent[-_MOST_ENDED:], saved.followed[-1])}
        saved.followed = [f for f in saved.followed if f.event.end is None or f.event.id in kept]


def _is_part_of(late: Event, known: Event) -> bool:
    """Whether an alarm that was open at the time has told of this fault already."""
    across = known.start <= late.start and (known.end is None or known.end >= late.start)
    return late.id == known.id or (across and late.top_sensor in (known.top_sensor, *known.sensors))


def _continued(known: Event, part: Event) -> Event:
    """A late event, with what the next part of its backlog has shown."""
    worse = max(part, known, key=lambda event: event.peak_score)
    end = known.start + max(known.lasted, part.start + part.lasted - known.start)
    return replace(
        worse,
        id=known.id,
        start=known.start,
        end=end,
        time_in_alarm=end - known.start,
        severity="critical" if "critical" in (known.severity, part.severity) else "warning",
        acknowledged=known.acknowledged,
        shelved=known.shelved,
    )


def is_alerting(followed: Followed, saved: Saved, now: int) -> bool:
    """From the start of maintenance, an alarm waits for a step after it to find it still open."""
    if any(window.start <= now and followed.seen_at < window.end for window in saved.maintenance):
        return False
    return followed.event.end is None or now - followed.raised_at < _SHORTEST_NOTICE
