"""A retrained model against the running one, on the same readings."""

from collections.abc import Iterator

import msgspec
import numpy as np

from somwatch.detect import Model
from somwatch.evaluate.evaluation import Evaluation, evaluate
from somwatch.evaluate.runs import Backtest, backtest
from somwatch.evaluate.wording import format_moment, format_value
from somwatch.readings import Floats, Ints, Readings

_PARTS = 10
_FEWEST_STEPS_A_PART = 50
_NOTABLE = 1.5
_NOTABLE_SHARE = 0.5  # a unit with few steps is off by some of their noise, and may alarm by itself
_MOST_UNITS, _STEPS_A_UNIT = 100, 40
_MOST_NAMED = 3


class Movement(msgspec.Struct, frozen=True):
    """What each model takes for a sensor's normal, where in the data they differ most."""

    sensor: str
    unit: str
    running: float
    candidate: float
    spread: float
    """How far the healthy sensor strays from its normal, by the running model."""
    spreads: float
    """The difference between the two normals, over that."""
    widening: float
    """The candidate's healthy spread over the running model's."""


class Comparison(msgspec.Struct, frozen=True):
    running: Evaluation
    candidate: Evaluation
    movements: list[Movement]
    """Farthest first."""
    objections: list[str]
    """What the candidate would no longer notice."""
    warnings: list[str]
    """Those, and all else that is worth a look."""


def compare(running: Model, candidate: Model, readings: Readings, machine: str = "") -> Comparison:
    old, new = backtest(running, readings), backtest(candidate, readings)
    movements = sorted(_movements(old, new), key=lambda movement: -abs(movement.spreads))
    objections = [*_gone_quiet(old, new)][:_MOST_NAMED] + losses(running, candidate)
    warnings = [*filter(None, map(_warning, movements)), *objections]
    if not movements:
        warnings.append("The two models score no step of this data in common.")
    sides = evaluate(old, machine=machine), evaluate(new, machine=machine)
    return Comparison(*sides, movements, objections, warnings)


def losses(running: Model, candidate: Model) -> list[str]:
    """How the candidate is less sensitive, as far as the two models alone can tell."""
    before, after = running.sensitivity, candidate.sensitivity
    found = []
    if lost := [sensor for sensor in before if sensor not in after]:
        found.append(f"The candidate does not score {', '.join(lost)}.")
    duller = [s for s in before if after.get(s, 0) > _NOTABLE * before[s]]
    for sensor in sorted(duller, key=lambda s: before[s] / after[s])[:_MOST_NAMED]:
        was, now = (format_value(shift[sensor], before[sensor]) for shift in (before, after))
        unit = running.units.get(sensor, "")
        found.append(
            f"The candidate has lost sensitivity in {sensor}: "
            f"it takes a shift of {f'{now} {unit}'.rstrip()}, where {was} was enough."
        )
    return found + _learned_faults(running, candidate)


def _learned_faults(running: Model, candidate: Model) -> list[str]:
    """Hold the machine at each of the candidate's units in turn, and ask the running model."""
    atlas, interval = candidate.atlas, running.interval
    units = np.argsort(-atlas.hits, kind="stable")[:_MOST_UNITS]
    values = np.repeat(atlas.means[units], _STEPS_A_UNIT, axis=0)
    # With some noise, or the sensors would count as stuck.
    noise = [running.spreads.get(name, 0.0) / 2 for name in candidate.mapped]
    values += np.random.default_rng(0).normal(size=values.shape) * noise
    values = np.column_stack([values, np.tile(candidate.rules.constants, (len(values), 1))])
    times = (running.summary.end // interval + np.arange(len(values))) * interval
    steps = backtest(running, Readings(candidate.sensors, times, values)).steps
    if not steps.scored:
        return []
    last = steps.times.searchsorted(times[_STEPS_A_UNIT - 1 :: _STEPS_A_UNIT], "right") - 1
    hits = atlas.hits[units] * (steps.score[last] > 1)
    share = hits.sum() / max(int(atlas.hits[units].sum()), 1)
    if share < _NOTABLE_SHARE:
        return []
    sensor = running.mapped[np.bincount(steps.top_sensor[last].clip(0), hits).argmax()]
    return [
        f"The running model would alarm on {share:.0%} of what the candidate takes for normal, "
        f"mostly in {sensor}."
    ]


def _gone_quiet(old: Backtest, new: Backtest) -> Iterator[str]:
    """The running model's alarms, longest first, through most of which the candidate has none."""
    for alarm in sorted(old.alarms, key=lambda alarm: alarm.start - old.end_of(alarm)):
        during = (new.steps.times >= alarm.start) & (new.steps.times < old.end_of(alarm))
        if (scored := during & new.scored).any() and new.steps.alarm[scored].mean() < 0.5:
            yield (
                f"The candidate is quiet on the alarm in {alarm.top_sensor} from "
                f"{format_moment(old.moment(alarm.start))}, which nobody called normal."
            )


def _movements(old: Backtest, new: Backtest) -> Iterator[Movement]:
    # The models may differ in their interval, so each step meets the other's next one.
    others = new.steps.times.searchsorted(old.steps.times)
    rows = np.flatnonzero(old.scored & np.append(new.scored, False)[others])
    if not len(rows):
        return
    parts = np.array_split(rows, np.clip(len(rows) // _FEWEST_STEPS_A_PART, 1, _PARTS))
    before, after = _normals(old, parts), _normals(new, [others[part] for part in parts])
    for sensor in (sensor for sensor in before if sensor in after):
        (was, spread), (now, new_spread) = before[sensor], after[sensor]
        part = abs(now - was).argmax()
        yield Movement(
            sensor=sensor,
            unit=old.model.units.get(sensor, ""),
            running=float(was[part]),
            candidate=float(now[part]),
            spread=float(spread),
            spreads=float((now - was)[part] / spread),
            widening=float(new_spread / spread),
        )


def _normals(run: Backtest, parts: list[Ints]) -> dict[str, tuple[Floats, float]]:
    """By sensor: its mean expected value in each part, and the healthy spread about that."""
    means = np.array([run.steps.expected[part].mean(axis=0) for part in parts])
    return dict(
        zip(run.model.mapped, zip(means.T, run.model.atlas.spreads, strict=True), strict=True)
    )


def _warning(movement: Movement) -> str | None:
    if abs(movement.spreads) < _NOTABLE:
        return None
    gap = movement.candidate - movement.running
    was, now = (format_value(value, gap) for value in (movement.running, movement.candidate))
    return (
        f"The normal of {movement.sensor} has moved from {was} to "
        f"{f'{now} {movement.unit}'.rstrip()}. If that is wear, the candidate hides it."
    )
