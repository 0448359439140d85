"""How much of a machine's time was really judged. Quiet means healthy only for that part."""

import msgspec
import numpy as np

from somwatch.detect import Status
from somwatch.evaluate.runs import Backtest
from somwatch.evaluate.wording import Moment
from somwatch.readings import Ints
from somwatch.times import SECOND

STOPPED = (Status.OFF, Status.SETTLING, Status.MAINTENANCE)
STEPS_IN_A_GAP = 3

_TOLERATED_ABSENCE = 0.1
_FEWEST_STEPS_TO_COMPARE = 30


class Coverage(msgspec.Struct, frozen=True):
    """The ratios are shares of the time from the first step to the last."""

    span_seconds: float
    judged_ratio: float
    stopped_ratio: float
    unfamiliar_ratio: float
    """The part of the judged time in conditions that the training history lacks."""
    last_judged: Moment | None
    last_status: str
    ends_unfamiliar: bool
    absent_sensors: dict[str, float]
    """The share of the scored steps that lacked each, for those that were often missing."""
    doubtful_stop: str | None
    """The sensor that says the machine is stopped, while all others read as when it runs."""

    @property
    def unseen_ratio(self) -> float:
        return max(1 - self.judged_ratio - self.stopped_ratio, 0.0)


def step_lengths(times: Ints, interval: int | Ints) -> Ints:
    """The time that each step speaks for: until the next, unless a gap follows."""
    lengths = np.append(times[1:], (times + interval)[-1:]) - times
    return np.where(lengths > STEPS_IN_A_GAP * interval, interval, lengths)


def measure_coverage(run: Backtest) -> Coverage:
    steps, scored, model = run.steps, run.scored, run.model
    if not len(steps):
        return Coverage(0.0, 0.0, 0.0, 0.0, None, Status.NO_DATA.label, False, {}, None)
    lengths = step_lengths(steps.times, model.interval)
    span = int(np.ptp(steps.times)) + model.interval
    absent = np.isnan(steps.actual)[scored].sum(axis=0) / max(steps.scored, 1)
    return Coverage(
        span_seconds=span / SECOND,
        judged_ratio=int(lengths[scored].sum()) / span,
        stopped_ratio=int(lengths[np.isin(steps.status, STOPPED)].sum()) / span,
        unfamiliar_ratio=int(lengths[steps.unfamiliar].sum()) / span,
        last_judged=run.moment(steps.times[scored][-1]) if steps.scored else None,
        last_status=Status(steps.status[-1]).label,
        ends_unfamiliar=bool(steps.unfamiliar[-1]),
        absent_sensors={
            model.mapped[j]: float(absent[j]) for j in np.flatnonzero(absent > _TOLERATED_ABSENCE)
        },
        doubtful_stop=_doubt_the_stops(run),
    )


def _doubt_the_stops(run: Backtest) -> str | None:
    """A real stop takes flow, current or some other sensor far from where it runs."""
    rule, steps, readings = run.model.settings.running, run.steps, run.readings
    off = steps.status == Status.OFF
    if rule is None or min(off.sum(), steps.scored) < _FEWEST_STEPS_TO_COMPARE:
        return None
    rows = readings.times.searchsorted(steps.times).clip(max=len(readings) - 1)
    others = readings.values[rows][:, np.not_equal(readings.sensors, rule.sensor)]
    running, stopped = others[run.scored], others[off]
    low, high = np.fmin.reduce(running), np.fmax.reduce(running)
    margin = (high - low) / 10
    as_if_running = (stopped >= low - margin) & (stopped <= high + margin)
    apart = np.isfinite(stopped + margin) & ~as_if_running
    alike = as_if_running.any(axis=1) & ~apart.any(axis=1)
    return rule.sensor if alike.mean() > 0.5 else None
