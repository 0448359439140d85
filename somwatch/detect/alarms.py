"""One machine's scores to alarms. Each alarm owns some sensors, so a standing one hides no other.

This is the one sequential stage. It finds the next transition with array operations, accounts for
all steps up to it at once, and applies it. The transitions are:

- Raise: a sensor without an owner, or the error while no alarm is open, stays above 1.
- Clear: all of an alarm's sensors stay calm.
- Review: an alarm's age has doubled, and its growth is assessed.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from math import inf, isfinite
from typing import NamedTuple

import msgspec
import numpy as np

from somwatch.detect import margins
from somwatch.detect.alignment import NEVER
from somwatch.detect.filters import count_consecutive, delay_steps
from somwatch.detect.gaussians import Gaussians
from somwatch.detect.results import Alarm, Cause, Codes, Severity
from somwatch.detect.rounding import round_mantissa
from somwatch.detect.scoring import Scores
from somwatch.readings import Flags, Floats, Ints

FIRST_VALUE, PEAK_SCORE, PEAK_VALUE, PEAK_EXPECTED, RESIDUAL_SUM, ABSOLUTE_SUM, STEP_COUNT = range(
    7
)
"""The rows of `OpenAlarm.evidence`."""
_LOOKAHEAD_STEPS = 512


class Holds(NamedTuple):
    """For how many microseconds a score must stay high to raise an alarm, and low to clear it."""

    alarm_after: int
    clear_after: int


class OpenAlarm(msgspec.Struct, array_like=True):
    start: int
    is_owned: np.ndarray
    """(sensor_count,)"""
    evidence: np.ndarray
    """(7, sensor_count), since `start`."""
    severity: Severity = Severity.WARNING
    peak_score: float = 0.0
    calm_since: int = NEVER
    age: int = 0
    """In scored steps."""
    review_age: int = margins.FAST_SPAN
    size_sum: float = 0.0
    """The sum since the last review of its largest absolute residual, in standard deviations."""
    previous_size: float = inf
    is_growing: bool = False
    hold_factor: int = 1
    """On `clear_after`. It is above 1 for an alarm that keeps returning."""

    @property
    def mean_residuals(self) -> Floats:
        return np.asarray(self.evidence[RESIDUAL_SUM] / self.evidence[STEP_COUNT].clip(1))


class AlarmState(NamedTuple):
    clock: Ints
    """The last scored time, the operating time until then, and since when a score is high."""
    elevated_steps: Floats
    """(sensor_count,): for how many steps a sensor has not been calm."""
    previous_urgency: Floats
    flapping_until: Floats
    """A new alarm in the sensor up to this time continues its last one."""
    hold_factors: Floats

    @classmethod
    def create(cls, sensor_count: int) -> AlarmState:
        return cls(np.array([NEVER, 0, NEVER]), *np.zeros((4, sensor_count)))


class _Block(NamedTuple):
    times: Ints
    operating_times: Ints
    values: Floats
    scores: Scores
    urgency: Floats
    """What this step and the previous one both reach, in the same direction."""
    elevated_steps: Floats

    def select(self, steps: slice) -> _Block:
        scores = Scores._make(column[steps] for column in self.scores)
        return _Block(*(c[steps] for c in self[:3]), scores, *(c[steps] for c in self[4:]))  # type: ignore


class AlarmTracker:
    def __init__(
        self, sensors: Sequence[str], holds: Holds, max_gap: int, stds: Floats, gaussians: Gaussians
    ) -> None:
        """A gap between scored steps counts as at most `max_gap`. `stds`: in real units."""
        self.state = AlarmState.create(len(sensors))
        self.open_alarms: list[OpenAlarm] = []
        self._gaussians = gaussians
        self._sensors, self._holds, self._max_gap, self._stds = sensors, holds, max_gap, stds

    @property
    def last_time(self) -> int:
        return int(self.state.clock[0])

    @property
    def severity(self) -> Severity:
        return max((alarm.severity for alarm in self.open_alarms), default=Severity.NONE)

    def update(self, times: Ints, values: Floats, scores: Scores) -> tuple[Codes, list[Alarm]]:
        """Return each step's severity and the alarms that ended. Arrays have no machine axis.

        While an alarm is open, `scores.top_sensors` is changed to name one of its sensors.
        """
        state, severities, ended = self.state, np.zeros(len(times), np.uint8), list[Alarm]()
        if not self.open_alarms and scores.score.max() <= 1:
            state.clock[:], state.previous_urgency[:] = (times[-1], 0, NEVER), 0.0
            count_consecutive(~scores.is_calm, state.elevated_steps)
            return severities, ended
        gaps = np.minimum(np.abs(np.diff(times, prepend=state.clock[0])), self._max_gap)
        operating_times = state.clock[1] + gaps.cumsum()
        state.clock[:2] = times[-1], operating_times[-1]
        previous = delay_steps(scores.urgency, state.previous_urgency) * np.sign(scores.urgency)
        elevated_steps = count_consecutive(~scores.is_calm, state.elevated_steps)
        urgency = np.minimum(np.abs(scores.urgency), previous)
        block, start = _Block(times, operating_times, values, scores, urgency, elevated_steps), 0
        while start < len(times):
            steps = slice(start, start + _LOOKAHEAD_STEPS)
            start += self._advance(block.select(steps), severities[steps], ended)
        return severities, ended

    def _advance(self, block: _Block, severities: Codes, ended: list[Alarm]) -> int:
        """Process the steps up to and including the next transition, and return their count."""
        scores, clock, alarms = block.scores, block.operating_times, self.open_alarms
        is_owned = self._get_owned_sensors()
        is_high = ((scores.alarm_scores > 1) & ~is_owned).any(axis=1)
        if not alarms:
            is_high |= scores.error_alarm_scores > 1
        high_since, raise_index = _time_runs(
            is_high, clock, self.state.clock[2], self._holds.alarm_after
        )
        last, calm_runs = min(raise_index, len(clock) - 1), []
        for alarm in alarms:
            is_calm = scores.is_calm[:, alarm.is_owned].all(axis=1)
            if len(alarms) == 1:
                is_calm &= scores.error_alarm_scores < margins.CLEAR_SCORE
            calm_runs.append(
                _time_runs(
                    is_calm, clock, alarm.calm_since, self._holds.clear_after * alarm.hold_factor
                )
            )
            last = min(last, calm_runs[-1][1], alarm.review_age - alarm.age - 1)

        self.state.clock[2], steps = high_since[last], block.select(slice(last + 1))
        if alarms:
            scores.top_sensors[: last + 1] = np.where(
                is_owned, steps.scores.contributions, -1
            ).argmax(axis=1)
        for alarm, (calm_since, clear_index) in zip([*alarms], calm_runs, strict=True):
            alarm.calm_since = int(calm_since[last])
            np.maximum(
                severities[: last + 1], self._accumulate(alarm, steps), out=severities[: last + 1]
            )
            if clear_index == last:
                ended.append(self.end_alarm(alarm, int(block.times[last])))
                self.state.flapping_until[alarm.is_owned] = (
                    block.times[last] + 2 * self._holds.clear_after * alarm.hold_factor
                )
                self.state.hold_factors[alarm.is_owned] = alarm.hold_factor
        if raise_index == last:
            self._raise_alarm(block.select(slice(last, last + 1)), ~is_owned)
        severities[last] = self.severity
        return last + 1

    def _get_owned_sensors(self) -> Flags:
        is_owned = np.zeros(len(self._sensors), np.bool_)
        for alarm in self.open_alarms:
            is_owned |= alarm.is_owned
        return is_owned

    def _raise_alarm(self, step: _Block, is_free: Flags) -> None:
        """The leading sensors start an alarm, or join one whose fault they are part of."""
        scores, values, expected = step.scores, step.values[0], step.scores.expected[0]
        candidates = scores.alarm_scores[0] * is_free
        if candidates.max() <= 1:
            candidates = scores.contributions[0]
        is_leading = (
            (candidates > 1)
            if self.open_alarms
            else (candidates >= margins.LEADING_SHARE * candidates.max())
        )
        is_leading |= scores.alarm_scores[0] * is_free > 1
        evidence = np.zeros((7, len(values)))
        evidence[:RESIDUAL_SUM] = values, scores.contributions[0], values, expected
        self.state.clock[2] = NEVER
        if alarm := self._find_same_fault(step, int(candidates.argmax())):
            alarm.is_owned |= is_leading
            alarm.evidence[:, is_leading], alarm.calm_since = evidence[:, is_leading], NEVER
        else:
            is_flapping = is_leading & (step.times[0] <= self.state.flapping_until)
            factor = margins.FLAPPING_FACTOR * self.state.hold_factors[is_flapping].max(initial=0)
            hold_factor = int(np.clip(factor, 1, margins.MAX_FLAPPING_FACTOR))
            self.open_alarms.append(
                OpenAlarm(int(step.times[0]), is_leading, evidence, hold_factor=hold_factor)
            )
            self._accumulate(self.open_alarms[-1], step)
        scores.top_sensors[0] = np.where(
            self._get_owned_sensors(), scores.contributions[0], -1
        ).argmax()

    def _find_same_fault(self, step: _Block, sensor: int) -> OpenAlarm | None:
        """The open alarm, if any, of whose fault a new high score in `sensor` is a symptom."""
        groups, residual = (
            self._gaussians.group_indices[0],
            (step.values - step.scores.expected)[0, sensor],
        )
        for alarm in self.open_alarms:
            # A fault in one of two sensors that predict each other can look like one in the other.
            own = np.flatnonzero(alarm.is_owned)
            couplings = self._gaussians.couplings[0][
                np.ix_([sensor, groups[sensor]], [*own, *groups[own]])
            ]
            signs = np.sign(np.tile(alarm.mean_residuals[own], 2) * residual)
            if (couplings * signs).max() > margins.MIN_INDUCED_SHARE:
                return alarm
            # A gross fault inflates every variance, so that its smaller symptoms score high late.
            mean = alarm.mean_residuals[sensor] * np.sign(residual)
            if mean > max(
                margins.MIN_INDUCED_SHARE * abs(residual),
                margins.OUTLIER_Z_THRESHOLD * self._stds[sensor],
            ):
                return alarm
        newest = self.open_alarms[-1] if self.open_alarms else None
        if newest and (
            newest.age < margins.ONSET_STEPS
            or step.elevated_steps[0, sensor] > margins.MIN_SHARE_ALONGSIDE * newest.age
            or newest.is_owned.sum() >= margins.UPSET_SENSOR_COUNT
        ):
            return newest
        return None

    def _accumulate(self, alarm: OpenAlarm, steps: _Block) -> Codes:
        """Add `steps` to the alarm's evidence, and return its severity at each."""
        values, expected, evidence = steps.values, steps.scores.expected, alarm.evidence
        own, residuals = np.flatnonzero(alarm.is_owned), values - expected
        is_present = ~np.isnan(residuals)
        residuals[~is_present] = 0.0
        sizes, scores = np.abs(residuals), steps.scores.contributions[:, own].max(axis=1)
        weights = (scores > 1).astype(float)
        evidence[RESIDUAL_SUM:] += weights @ residuals, weights @ sizes, weights @ is_present

        # Its own sensors keep their worst reading, and the others theirs at its highest score.
        peak, rows = scores.argmax(), np.full(len(self._sensors), -1)
        if scores[peak] > alarm.peak_score:
            alarm.peak_score, evidence[PEAK_SCORE] = (
                float(scores[peak]),
                steps.scores.contributions[peak],
            )
            rows[:] = peak
        is_worse = (
            sizes[:, own].max(axis=0)
            > np.fmax(np.abs(evidence[PEAK_VALUE] - evidence[PEAK_EXPECTED]), 0)[own]
        )
        rows[own] = np.where(is_worse, sizes[:, own].argmax(axis=0), -1)
        changed = np.flatnonzero(rows >= 0)
        evidence[PEAK_VALUE, changed] = values[rows[changed], changed]
        evidence[PEAK_EXPECTED, changed] = expected[rows[changed], changed]

        min_urgency = margins.CRITICAL_SHARE_IF_GROWING if alarm.is_growing else 1.0
        is_critical = np.logical_or.accumulate((steps.urgency[:, own] >= min_urgency).any(axis=1))
        severities = np.where(is_critical, Severity.CRITICAL, alarm.severity).astype(np.uint8)
        alarm.severity = Severity(int(severities[-1]))
        alarm.age += len(values)
        alarm.size_sum += float((sizes[:, own] / self._stds[own]).max(axis=1).sum())
        if alarm.age == alarm.review_age:
            if steps.scores.alarm_scores[-1, own].max() <= 1 and len(self.open_alarms) == 1:
                # The error alone holds it, and one step could not show all the sensors behind that.
                mean_sizes = evidence[ABSOLUTE_SUM] / self._stds
                alarm.is_owned |= (mean_sizes > margins.LEADING_SHARE * mean_sizes.max()) & (
                    steps.scores.error_alarm_scores[-1] > 1
                )
            size = alarm.size_sum / max(alarm.age / 2, margins.FAST_SPAN)
            alarm.is_growing = size > margins.GROWTH_FACTOR * alarm.previous_size + 0.5
            alarm.previous_size, alarm.size_sum, alarm.review_age = size, 0.0, 2 * alarm.age
        return severities

    def end_alarm(self, alarm: OpenAlarm, time: int) -> Alarm:
        described = self.describe_alarm(alarm, alarm.evidence[PEAK_SCORE:RESIDUAL_SUM])
        self.open_alarms[:] = [other for other in self.open_alarms if other is not alarm]
        return msgspec.structs.replace(described, end=max(time, alarm.start), growing=False)

    def describe_alarm(self, alarm: OpenAlarm, step: Floats) -> Alarm:
        """`step`: (3, sensor_count), the scores, values and expected values to report."""
        scores, values, expected = step
        is_owned, evidence = alarm.is_owned, alarm.evidence
        is_silent = is_owned & np.isnan(values)  # its peak is then the last that is known
        values = np.where(is_silent, evidence[PEAK_VALUE], values)
        expected = np.where(is_silent, evidence[PEAK_EXPECTED], expected)
        # While it clears, or before another starts, a sensor without an owner may score higher.
        max_other_score = 0.99 * scores[is_owned].max(initial=0.0)
        scores = np.where(is_owned, scores + 1e-9, np.minimum(scores, max_other_score))
        means = evidence[[ABSOLUTE_SUM, RESIDUAL_SUM]] / evidence[STEP_COUNT].clip(1)
        scores, residuals, *means = round_mantissa(np.vstack([scores, values - expected, means]))
        table = np.array(
            [scores, values, values - residuals, *means, *evidence[[FIRST_VALUE, PEAK_VALUE]]]
        )
        is_listed = is_owned | ~self._get_owned_sensors()
        causes = tuple(
            rank_causes(
                Cause(name, *row[:5], *(value if isfinite(value) else None for value in row[5:]))
                for name, row in compress(
                    zip(self._sensors, table.T.tolist(), strict=True), is_listed
                )
            )
        )
        owned = set(compress(self._sensors, is_owned))
        sensors = tuple(cause.sensor for cause in causes if cause.sensor in owned)
        peak_score = float(
            round_mantissa(alarm.peak_score * (1 + 1e-6))
        )  # never under a step's score
        return Alarm(
            alarm.start, None, peak_score, causes, alarm.severity, sensors, alarm.is_growing
        )


def _time_runs(flags: Flags, clock: Ints, since: int, duration: int) -> tuple[Ints, int]:
    """Return when each step's run of true `flags` began, and the first index at which one has
    lasted `duration`, or `len(flags)`. `since` is the start of the run before the first step.
    """
    is_start = flags.copy()
    is_start[1:] &= ~flags[:-1]
    is_start[0] &= since == NEVER
    starts = np.where(flags, np.maximum.accumulate(np.where(is_start, clock, since)), NEVER)
    is_due = flags & (clock - starts >= duration)
    return starts, int(is_due.argmax()) if is_due.any() else len(flags)


def rank_causes(causes: Iterable[Cause]) -> list[Cause]:
    """Replace the score in each cause's `share` by its share of their squares, largest first."""
    known = [(cause.share**2 + 1e-300, cause) for cause in causes if isfinite(cause.actual)]
    total = sum(square for square, _ in known)
    ranked = [msgspec.structs.replace(cause, share=square / total) for square, cause in known]
    return sorted(ranked, key=lambda cause: -cause.share)


def find_alarm_steps(is_high: Flags, is_calm: Flags, holds: Holds, interval: int) -> Flags:
    """For regular steps and all sensors as one: whether an alarm is open at each."""
    clock = np.arange(len(is_high)) * interval
    raised, cleared = (
        np.maximum.accumulate(
            (flags & (clock - _time_runs(flags, clock, NEVER, hold)[0] >= hold)) * (clock + 1)
        )
        for flags, hold in ((is_high, holds.alarm_after), (is_calm, holds.clear_after))
    )
    return np.asarray(raised > cleared)
