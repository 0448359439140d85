"""What the drifts come to: a rate, a date, and a comparison with sister machines."""

from collections.abc import Iterable, Mapping, Sequence
from math import copysign, isfinite
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from somwatch.detect import Model
from somwatch.errors import InputError, suggest
from somwatch.evaluate.wording import Moment
from somwatch.readings import Floats
from somwatch.settings.training import SensorSettings
from somwatch.times import DAY, MINUTE, SECOND, format_time
from somwatch.trends.drift import WEEK, Deviations, find_drifts
from somwatch.trends.ramps import Ramp

WINDOW = 90 * DAY

_FARTHEST_WEEKS = 520
_LEAST_SPREADS = 0.25
_USUAL_PEAK = 0.9
_SCATTERS_IN_THE_LEVEL = 2.0

LimitKind = Literal["declared", "critical"]


class Sisters(msgspec.Struct, frozen=True):
    """The medians of the other machines that have the same sensors."""

    machines: int
    deviation: float
    per_week: float


class SensorTrend(msgspec.Struct, frozen=True):
    name: str
    unit: str
    deviation: float | None = None
    """Now, from expected. None, as the rates are, for a sensor that was never scored."""
    per_week: float | None = None
    per_week_range: tuple[float, float] | None = None
    trending: bool = False
    since: Moment | None = None
    limit: float | None = None
    """A reading, if it is declared. The critical level is a deviation."""
    limit_kind: LimitKind | None = None
    weeks_left: float | None = None
    reaches_limit: Moment | None = None
    reaches_limit_range: tuple[Moment, Moment | None] | None = None
    sisters: Sisters | None = None


class MachineTrends(msgspec.Struct, frozen=True):
    """Where the data has no times, moments are step numbers and a second stands for a step."""

    machine: str
    timed: bool
    start: Moment | None
    end: Moment | None
    """The last scored step, which is the "now" of the figures."""
    sensors: list[SensorTrend]


def find_trends(
    machine: str,
    model: Model,
    deviations: Deviations,
    window: int = WINDOW,
    limits: Mapping[str, float] = frozendict(),
) -> MachineTrends:
    """`limits` are readings by sensor, and take the place of those in the model."""
    names, dated = deviations.sensors, deviations.dated
    trends = [SensorTrend(name, model.units.get(name, "")) for name in names]
    if not len(scored := deviations.times[np.isfinite(deviations.deviation).any(axis=1)]):
        return MachineTrends(machine, dated, None, None, trends)
    end = int(scored[-1])
    deviations = deviations.between(end - window, end)

    def moment(weeks: float) -> Moment:
        time = end + round(weeks * WEEK)
        # A date that is weeks away is not known to the second.
        rounded = time // MINUTE * MINUTE if abs(time - end) > DAY else time // SECOND * SECOND
        return format_time(rounded) if dated else time // SECOND

    def describe(trend: SensorTrend, ramp: Ramp, column: int) -> SensorTrend:
        slope, doubt = ramp.slope, ramp.slope_doubt
        rates = (slope - doubt, slope + doubt) if isfinite(doubt) else None
        trend = replace(trend, deviation=ramp.now, per_week=slope, per_week_range=rates)
        if not ramp.evident or not _matters(model, trend.name, slope):
            return trend
        trend = replace(trend, trending=True, since=moment(ramp.start))
        usual = _without_the_ramp(deviations, column, ramp)
        kind, limit, nearest, farthest = _find_goal(model, trend.name, slope, usual, limits)
        earliest, weeks, latest = _weeks_until(ramp, nearest, farthest)
        trend = replace(trend, limit=limit, limit_kind=kind)
        if weeks > _FARTHEST_WEEKS:
            return trend
        dates = moment(earliest), moment(latest) if latest <= _FARTHEST_WEEKS else None
        return replace(
            trend, weeks_left=weeks, reaches_limit=moment(weeks), reaches_limit_range=dates
        )

    ramps = find_drifts(deviations, _least_rises(model))
    found = zip(trends, ramps, range(len(names)), strict=True)
    sensors = [describe(trend, ramp, column) if ramp else trend for trend, ramp, column in found]
    start = moment((int(deviations.times[0]) - end) / WEEK)
    return MachineTrends(machine, dated, start, moment(0), sensors)


def check_limits(limits: Iterable[str], machines: Sequence[MachineTrends]) -> None:
    known = dict.fromkeys(trend.name for each in machines for trend in each.sensors)
    for name in (name for name in limits if name not in known):
        raise InputError(
            f'There is a limit for "{name}", but no such sensor. {suggest(name, known)}'
        )


def soonest_first(machines: Iterable[MachineTrends]) -> list[tuple[MachineTrends, SensorTrend]]:
    """The sensors that are trending. Those that reach no limit come last."""
    trending = ((each, trend) for each in machines for trend in each.sensors if trend.trending)
    return sorted(
        trending,
        key=lambda found: (found[1].reaches_limit is None, str(found[1].reaches_limit).zfill(20)),
    )


def _least_rises(model: Model) -> Floats:
    """A small part of a healthy reading's spread is no drift. A driver is chosen, not worn."""
    rises = {name: _LEAST_SPREADS * spread for name, spread in model.spreads.items()}
    rises |= dict.fromkeys(model.settings.drivers, np.inf)
    for name, own in model.settings.sensors.items():
        rises[name] = max(rises.get(name, 0), own.min_deviation)
    return np.array([rises[name] for name in model.mapped])


def _matters(model: Model, sensor: str, slope: float) -> bool:
    own = model.settings.sensors.get(sensor)
    return not own or own.direction != ("low" if slope > 0 else "high")


def _without_the_ramp(deviations: Deviations, column: int, ramp: Ramp) -> Floats:
    """What the sensor would have read since the ramp began, had it kept to what is expected."""
    weeks = (deviations.times - deviations.times[-1]) / WEEK
    actual = deviations.expected[:, column] + deviations.deviation[:, column]
    usual: Floats = (actual - ramp.now - ramp.slope * weeks)[weeks >= ramp.start]
    return usual


def _find_goal(
    model: Model, sensor: str, slope: float, usual: Floats, limits: Mapping[str, float]
) -> tuple[LimitKind, float, float, float]:
    """The limit ahead, and the deviations that reach it at peak and at middling load."""
    peak = _USUAL_PEAK if slope > 0 else 1 - _USUAL_PEAK
    usual_peak, middle = np.nanquantile(usual, [peak, 0.5]).tolist()
    own = model.settings.sensors.get(sensor) or SensorSettings()
    limit = limits.get(sensor)
    if limit is None or (limit - middle) * slope < 0:
        limit = own.critical_above if slope > 0 else own.critical_below
    if limit is not None:
        return "declared", limit, limit - usual_peak, limit - middle
    critical = copysign(model.critical[sensor], slope)
    return "critical", critical, critical, critical


def _weeks_until(ramp: Ramp, nearest: float, farthest: float) -> tuple[float, float, float]:
    """The earliest, the likeliest and the latest. A limit that is passed is 0 weeks away."""
    speed, margin = abs(ramp.slope), _SCATTERS_IN_THE_LEVEL * ramp.scatter
    near, far = ((goal - ramp.now) * ramp.slope / speed for goal in (nearest, farthest))
    # An evident slope is well above its doubt.
    return (
        max(near - margin, 0) / (speed + ramp.slope_doubt),
        max(near, 0) / speed,
        max(far + margin, 0) / (speed - ramp.slope_doubt),
    )
