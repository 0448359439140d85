"""How one machine's readings get into its detector.

Steps are in reading time, and silence is in arrival time. Readings that are ahead of the latest
step go to the detector, after waiting for any sensor that runs behind. Those that are not may show
a corrected clock or be a backlog, and are otherwise refused.
"""

from collections import Counter
from collections.abc import Callable
from typing import cast

import numpy as np

from somwatch.detect import Detector, Model, Steps
from somwatch.detect.alignment import NEVER, turn_back
from somwatch.service.batch import Batch, Block, Reason, Receipt, count_rows, in_parts
from somwatch.service.live.arrivals import Arrivals, Arrived
from somwatch.service.live.intake.backfill import FEWEST_STEPS, Backfill, FollowLate, note_gaps
from somwatch.service.live.intake.clocks import (
    SKEW,
    Pace,
    drop_misdated,
    in_order,
    leap_into_the_future,
    set_back_to,
)
from somwatch.service.live.intake.missed_steps import MissedSteps
from somwatch.service.live.intake.offsets import ClockOffsets, ClocksDiffer
from somwatch.service.live.intake.on_change import OnChangeSources
from somwatch.service.live.intake.reordering import (
    learn_delays,
    longest_wait,
    release_all,
    reorder,
)
from somwatch.service.live.intake.rescoring import Recall, note_lacking
from somwatch.service.state.saved import Saved
from somwatch.settings.service import ServeSettings
from somwatch.times import DAY, MINUTE, format_time, parse_duration
from somwatch.values.moments import EARLIEST_TIME

Follow = Callable[[Steps, Arrived | None, int], None]
"""Takes the steps that were closed, the readings that closed them if any did, and the time."""

_MOST_CELLS = 1 << 17
_DROPPED = {
    "duplicate": "repeats one that has arrived before",
    "late": "is older than steps already scored. Send a machine's readings in order",
    "stray_time": "is too far from the present and from its neighbours. Check the sender's clock",
}


class Intake:
    recall: Recall

    def __init__(
        self, name: str, model: Model, saved: Saved, now: int, follow: Follow, late: FollowLate
    ) -> None:
        self.name = name
        self.model = model
        self.watched_since = now
        self.allowed_silence = 0
        self.arrivals = Arrivals(name, model.sensors, model.usual)
        self.missed = MissedSteps()
        self.accepted = 0
        self.rejected: Counter[Reason] = Counter()
        self.last_rejection: tuple[int, Reason] | None = None
        self._saved = saved
        self._follow, self._follow_late = follow, late
        self._on_change = OnChangeSources(saved)
        self._pace = Pace()
        self.restart_detector()

    def configure(self, model: Model, settings: ServeSettings) -> None:
        """Take up new settings or a new model. The clock and open alarms carry over."""
        previous, self.model = self.model, model
        if model.id != previous.id:
            self.restart_detector()
            self.missed = MissedSteps()
        if model.sensors != previous.sensors:
            self.arrivals = Arrivals(self.name, model.sensors, model.usual)
        self.arrivals.usual = model.usual
        silence = settings.no_data_after
        self.allowed_silence = (
            max(3 * model.interval, MINUTE) if silence is None else parse_duration(silence)
        )
        self.heartbeat = parse_duration(settings.heartbeat or 0)
        self._on_change.configure(model, max(self.allowed_silence, self.heartbeat * 3 // 2))
        self._offsets = ClockOffsets(model, parse_duration(settings.expected_delay or 0))

    def restart_detector(self) -> None:
        """Restore the last checkpoint, and replay `fed`."""
        self.detector = self._new_detector(self._saved.detector)
        for fed in (fed for fed in self._saved.fed if fed.model_id == self.model.id):
            times = np.frombuffer(fed.times, np.int64)
            self.detector.feed(times, np.frombuffer(fed.values).reshape(len(times), -1), fed.now)
        self._closed = self.detector.closed_time
        self._backfill = Backfill(self._saved, self._new_detector, self._follow_late)

    def _new_detector(self, checkpoint: bytes | None) -> Detector:
        detector = Detector(self.model, checkpoint)
        detector.maintenance = [(w.start, w.end) for w in self._saved.maintenance]
        detector.muted = [(mute.sensor, EARLIEST_TIME, mute.until) for mute in self._saved.mutes]
        return detector

    @property
    def wait(self) -> int:
        """How long steps are being kept back for readings that are known to come late."""
        repeaters = self._on_change.repeaters.values()
        lag = max(repeater.lag for repeater in repeaters) if repeaters else 0
        return lag + (longest_wait(self._saved, self.model) if self._saved.waiting else 0)

    @property
    def withdraws_values(self) -> bool:
        """Whether the detector is being changed otherwise than by feeding it."""
        return bool(self._on_change.lapsed)

    def clocks_differ(self, now: int) -> ClocksDiffer | None:
        return self._offsets.differing(since=now - self.allowed_silence - self.wait)

    def assumed_steady(self) -> dict[str, int]:
        """The sensors whose silence is taken for "unchanged", each with its latest report."""
        return self._on_change.assumed_steady(self.detector)

    def take(
        self, blocks: list[Block], batch: Batch, receipt: Receipt, source: str, now: int
    ) -> None:
        """Score this machine's blocks of a batch."""
        accepted, rejected = receipt.accepted, receipt.rejected.copy() if receipt.rejected else None
        if filling := batch.by_exception or batch.on_change or self._on_change.every_source:
            self._take_changes(blocks, batch, receipt, source, now)
        else:
            self._offsets.note(blocks, now)
            self._take(blocks, batch, receipt, source, now)
        own = receipt.rejected - rejected if rejected else receipt.rejected
        if filling:  # the receipt is for the sender's readings, and not for our repeats
            receipt.accepted = accepted + max(count_rows(blocks) - own.total(), 0)
        self.accepted += receipt.accepted - accepted
        if own:
            self.rejected += own
            self.last_rejection = now, own.most_common(1)[0][0]

    def lapse(self, source: str) -> None:
        """Stop repeating what this source last reported."""
        self._on_change.lapse(source)

    def tick(self, now: int) -> None:
        """Do what the passing of time asks for."""
        for source, repeater in self._on_change.repeaters.items():
            if repeats := repeater.repeats_due(now):
                self._take(repeats, Batch(), Receipt(), source, now)
        if self._backfill.busy:
            self._backfill.tick(now)
        waited = now - max(self._saved.heard_at, self.watched_since) - self.detector.flush_timeout
        if waited > 0 and self._has_unscored_readings() and waited > self.wait:
            self._flush(now)

    def _has_unscored_readings(self) -> bool:
        waiting = self._saved.waiting
        return self.detector.has_open_step or bool(waiting and waiting.cells)

    def _take_changes(
        self, blocks: list[Block], batch: Batch, receipt: Receipt, source: str, now: int
    ) -> None:
        if batch.historical:
            self._take_stored_changes(blocks, receipt, now)
            return
        self._offsets.note(blocks, now)
        filled, stored = self._on_change.fill(blocks, batch, source, now)
        self._take(filled, batch, receipt, source, now)
        if not filled:  # a change that only the next repeat will show must be saved all the same
            nothing = np.empty(0, np.int64), np.empty((0, len(self.model.sensors)))
            self._feed(Arrived(*nothing, True), receipt, source, now)
        self._take_stored_changes(stored, receipt, now)

    def _take(
        self, blocks: list[Block], batch: Batch, receipt: Receipt, source: str, now: int
    ) -> None:
        # In parts, because a row with one tag takes as much room here as a row with all of them.
        for part in in_parts(blocks, _MOST_CELLS // len(self.model.sensors) + 1):
            if not (rows := self.arrivals.arrange(part, receipt, now)) or not len(rows.times):
                continue
            if batch.stamped and not self.model.timed:
                # Such a model takes each row as the next step, however soon it comes.
                steps_on = self.model.interval * np.arange(1, len(rows.times) + 1)
                rows = rows._replace(times=(self._saved.last_time or now) + steps_on)
                self._feed(rows, receipt, source, now, is_dated=False)
            else:
                for run in in_order(rows, self.model, has_begun=self._closed != NEVER):
                    self._route(run, receipt, source, now)
            if batch.complete:
                self._flush(now)

    def _route(self, rows: Arrived, receipt: Receipt, source: str, now: int) -> None:
        saved = self._saved
        if saved.waiting and saved.waiting.newest > now + SKEW:
            drop_misdated(saved.waiting, self.model, rows, now)
        first = rows.times.item(0)
        is_overdue = (
            first < saved.last_time and first < saved.last_time - self.detector.flush_timeout
        )
        if is_overdue and rows.times.item(-1) > self._closed and self._is_open_after_a_gap():
            self._score(self.detector.flush(), None, now)  # or these would slip in before it
        if first <= self._closed:
            rows = self._after_those_behind(rows, receipt, source, now)
            if not len(rows.times):
                return
        if rows.times.item(-1) > now + SKEW:
            rows = self._without_leaps(rows, receipt, now)
        if saved.waiting and len(rows.times):
            receipt.accepted += len(rows.times)
            self._note_arrival(source, now)
            rows, receipt = reorder(saved, self.model, rows), Receipt()
        self._feed(rows, receipt, source, now)

    def _is_open_after_a_gap(self) -> bool:
        unscored = self._saved.last_time - self._closed
        return self.detector.has_open_step and unscored > 2 * self.model.interval

    def _after_those_behind(
        self, rows: Arrived, receipt: Receipt, source: str, now: int
    ) -> Arrived:
        """Deal with the rows that are no later than the latest step, and give the others."""
        saved, is_behind = self._saved, rows.times <= self._closed
        behind = rows.only(is_behind)
        if (time := set_back_to(saved, self.detector, behind, self._pace, now)) is not None:
            self._feed(rows.only(rows.times < time), receipt, source, now)
            self._turn_back(time, now)
            return rows.only(rows.times >= time)
        learn_delays(saved, self.detector, behind)
        used = self._backfill.score(behind, self.model, self.recall, now)
        receipt.accepted += int(used.sum())
        self._feed(behind.only(~used), receipt, source, now)
        return rows.only(~is_behind)

    def _take_stored_changes(self, blocks: list[Block], receipt: Receipt, now: int) -> None:
        """Changes from an outage of their sender, who has told us its present values already."""
        filled, used = self._on_change.fill_outage(blocks), False
        for part in in_parts(filled, _MOST_CELLS // len(self.model.sensors) + 1):
            if rows := self.arrivals.arrange(part, Receipt(), now):
                if rows.times.max() > self._closed:
                    self._flush(now)  # the outage becomes a gap when the step after it closes
                rows = rows.only(rows.times.argsort(kind="stable"))
                used |= bool(self._backfill.score(rows, self.model, self.recall, now).any())
        if filled and not used:
            message = f'Stored changes of "{self.name}" are for steps that were scored already.'
            receipt.reject("late", message, count_rows(blocks))

    def _turn_back(self, time: int, now: int) -> None:
        self._flush(now)
        turn_back(self.model.timing, self.detector.aligner, time)
        for repeater in self._on_change.repeaters.values():
            repeater.start_over(time, now)
        saved, self._closed = self._saved, NEVER
        saved.gaps = [gap for gap in saved.gaps if gap.end <= time]
        saved.waiting, saved.last_time = None, time

    def _without_leaps(self, rows: Arrived, receipt: Receipt, now: int) -> Arrived:
        """With nobody on time, a leap is followed, since it then locks nobody out."""
        stray = rows.times > now + DAY
        if now - self._saved.heard_at <= self.allowed_silence:
            stray |= leap_into_the_future(self._saved, self.detector, rows, now)
        dropped = dict.fromkeys(np.flatnonzero(stray).tolist(), "stray_time")
        return self._without_dropped(rows, dropped, receipt)

    def _feed(
        self, rows: Arrived, receipt: Receipt, source: str, now: int, is_dated: bool = True
    ) -> None:
        if self._on_change.lapsed:
            self._on_change.withdraw_lapsed(self.detector)
        steps = self.detector.feed(rows.times, rows.values, now if is_dated else None)
        if steps.dropped:
            rows = self._without_dropped(rows, steps.dropped, receipt)
        if len(rows.times) and (rows.whole or not np.isnan(rows.values).all()):
            self._note_arrival(source, now)
            self._saved.last_time = max(rows.times.item(-1), self._saved.last_time)
        self._score(steps, rows, now)
        receipt.accepted += len(rows.times)

    def _note_arrival(self, source: str, now: int) -> None:
        self._saved.heard_at, self._saved.source, self._pace.began = now, source, None

    def _flush(self, now: int) -> None:
        saved = self._saved
        if saved.waiting and saved.waiting.cells:
            heard_at = saved.heard_at
            self._feed(release_all(saved.waiting, self.model), Receipt(), saved.source, now)
            saved.heard_at = heard_at
        self._score(self.detector.flush(), None, now)

    def _score(self, steps: Steps, rows: Arrived | None, now: int) -> None:
        if count := len(steps):
            previous, self._closed = self._closed, steps.times.item(-1)
            if previous == NEVER and steps.times.item(0) <= now + SKEW:
                previous = steps.times.item(0)  # only a clock that is ahead can go back from here
            if self._closed - previous > (count + FEWEST_STEPS - 1) * self.model.interval:
                note_gaps(self._saved, previous, steps.times, self.model.interval)
            self._saved.stepped_at = now
            complete = rows is not None and rows.whole and len(rows.times) == count
            self.missed.add(steps, previous, self.model.interval, complete)
            if not complete:
                note_lacking(self._saved, self.model, steps)
        self._follow(steps, rows, now)

    def _without_dropped(self, rows: Arrived, dropped: dict[int, str], receipt: Receipt) -> Arrived:
        firsts = {reason: row for row, reason in reversed(dropped.items())}
        for reason, count in Counter(dropped.values()).items():
            time = format_time(rows.times[firsts[reason]])
            message = f'The reading of "{self.name}" at {time} {_DROPPED[reason]}.'
            receipt.reject(cast(Reason, reason), message, count)
        return rows.only(np.delete(np.arange(len(rows.times)), list(dropped)))
