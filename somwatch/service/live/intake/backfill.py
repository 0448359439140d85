"""Scoring a backlog that comes after the readings that followed it.

The machine's own detector has moved on, so each gap that is being filled has one of its own.
"""

from collections.abc import Callable

import numpy as np

from somwatch.detect import Alarm, Detector, Model, Steps
from somwatch.detect.alignment import NEVER
from somwatch.readings import Flags, Ints
from somwatch.service.live.arrivals import Arrived
from somwatch.service.live.intake.clocks import Pace
from somwatch.service.live.intake.reordering import LONGEST_DELAY, longest_delay
from somwatch.service.live.intake.rescoring import Recall, may_be_lacking, note_lacking, rescore
from somwatch.service.state.saved import Gap, Saved

FollowLate = Callable[[list[Alarm], Steps, Arrived | None, int], None]

FEWEST_STEPS = 3
"""Fewer missing steps than this make no gap, since they could hold no alarm."""
_MOST_GAPS = 16


def note_gaps(saved: Saved, after: int, times: Ints, interval: int) -> None:
    """Remember where steps are missing among these, which followed one at `after`."""
    _keep(saved, [*saved.gaps, *_gaps_among(after, times, (FEWEST_STEPS + 0.5) * interval)])


class Backfill:
    def __init__(
        self, saved: Saved, new_detector: Callable[[bytes | None], Detector], follow: FollowLate
    ) -> None:
        self.busy = any(gap.detector for gap in saved.gaps)
        self._saved = saved
        self._new_detector = new_detector
        self._follow = follow
        self._pace = Pace()

    def score(self, rows: Arrived, model: Model, recall: Recall, now: int) -> Flags:
        """Tell which of these rows served for steps that were missing, or that lacked sensors."""
        used, last = self._fill_gaps(rows, model.interval, now), rows.times.item(-1)
        # Readings that stay behind are no backlog. If near, steps will wait for them from now on.
        # If far, their clock is likely wrong, and to pair them by it would raise false alarms.
        is_far = self._saved.last_time - last > longest_delay(model)
        pause = 2 * longest_delay(model) if is_far else FEWEST_STEPS * model.interval
        if self._pace.is_a_clocks(last, model.interval, now, pause):
            return used
        wanted = ~used & may_be_lacking(self._saved, model, rows)
        if wanted.any() and (done := rescore(rows.only(wanted), recall, self._new_detector(None))):
            used[wanted] = done.used
            self._follow(done.alarms, done.steps, done.rows, now)
        return used

    def _fill_gaps(self, rows: Arrived, interval: int, now: int) -> Flags:
        used, margin = np.zeros(len(rows.times), bool), interval // 2
        for gap in [gap for gap in self._saved.gaps if gap.start != NEVER]:
            inside = (rows.times > gap.start + margin) & (rows.times < gap.end - margin)
            if inside.any():
                own, detector = rows.only(inside), self._new_detector(gap.detector)
                steps = detector.feed(own.times, own.values)
                used[np.delete(np.flatnonzero(inside), list(steps.dropped))] = True
                gap.fed_at = now
                self._advance(gap, detector, steps, own, now)
        return used

    def tick(self, now: int) -> None:
        """Close the steps of a backlog that has stopped coming."""
        idle = [g for g in self._saved.gaps if g.detector and now - g.fed_at > LONGEST_DELAY]
        for gap in idle:
            detector = self._new_detector(gap.detector)
            self._advance(gap, detector, detector.flush(), None, now, finished=True)
        self.busy = any(gap.detector for gap in self._saved.gaps)

    def _advance(
        self,
        gap: Gap,
        detector: Detector,
        steps: Steps,
        rows: Arrived | None,
        now: int,
        finished: bool = False,
    ) -> None:
        left = _gaps_among(
            gap.start, np.append(steps.times, gap.end), 1.5 * detector.model.interval
        )
        if left and left[-1].end == gap.end and not finished:
            left[-1].detector, left[-1].fed_at = detector.checkpoint(), gap.fed_at
            self.busy = True
        else:
            steps = Steps.join([steps, detector.flush()])
        _keep(self._saved, [*(other for other in self._saved.gaps if other is not gap), *left])
        note_lacking(self._saved, detector.model, steps)
        self._follow(steps.ended + detector.open_alarms, steps, rows, now)


def _gaps_among(after: int, times: Ints, longer_than: float) -> list[Gap]:
    edges = np.append(after, times)
    places = np.flatnonzero(np.diff(edges) > longer_than)
    longest = places[np.diff(edges)[places].argsort(kind="stable")[-_MOST_GAPS:]]
    return [Gap(int(edges[at]), int(edges[at + 1])) for at in sorted(longest)]


def _keep(saved: Saved, gaps: list[Gap]) -> None:
    """Those that a backlog is likeliest to fill: the long and the recent."""
    newest = max((gap.end for gap in gaps), default=0)
    gaps.sort(key=lambda gap: (bool(gap.detector), (gap.end - gap.start) / (newest - gap.end + 1)))
    saved.gaps = sorted(gaps[-_MOST_GAPS:], key=lambda gap: gap.start)
