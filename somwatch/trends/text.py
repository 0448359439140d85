"""Trends as table rows, for the terminal, the report and the page alike."""

from collections.abc import Sequence

from somwatch.evaluate.text import Table
from somwatch.evaluate.wording import Moment, format_moment, format_value
from somwatch.times import DAY, HOUR, MINUTE, SECOND, parse_time
from somwatch.trends.drift import WEEK
from somwatch.trends.outlook import MachineTrends, SensorTrend, soonest_first

_HEADING = "Sensor", "From expected", "Rate", "Sisters", "Outlook"
_DAYS_WORTH_THE_HOUR = 3


def sensor_table(machine: MachineTrends) -> Table:
    """Every sensor, with those that are trending first."""
    trending = [trend for _, trend in soonest_first([machine])]
    trends = trending + [trend for trend in machine.sensors if not trend.trending]
    return _without_empty_columns([_HEADING, *(_row(trend, machine) for trend in trends)])


def watch_list(machines: Sequence[MachineTrends]) -> Table:
    rows = [(each.machine, *_row(trend, each)) for each, trend in soonest_first(machines)]
    return _without_empty_columns([("Machine", *_HEADING), *rows])


def describe_trend(trend: SensorTrend, machine: MachineTrends) -> dict[str, str]:
    _, deviation, rate, sisters, outlook = _row(trend, machine)
    return {"deviation": deviation, "rate": rate, "sisters": sisters, "outlook": outlook}


def _row(trend: SensorTrend, machine: MachineTrends) -> tuple[str, ...]:
    if trend.deviation is None or trend.per_week is None:
        return trend.name, "-", "-", "", "not scored"
    length, period = _period(machine)
    scale = length / WEEK
    rate = f"{_amount(trend.per_week * scale, trend.unit)} {period}"
    if trend.per_week_range is None:
        rate = "too little to tell"
    elif trend.trending:
        rate += " ({} to {})".format(*(_amount(end * scale) for end in trend.per_week_range))
    sisters = ""
    if rest := trend.sisters:
        sisters = f"{_amount(rest.deviation)}, {_amount(rest.per_week * scale)} {period}"
    return trend.name, _amount(trend.deviation, trend.unit), rate, sisters, _outlook(trend)


def _period(machine: MachineTrends) -> tuple[int, str]:
    """What rates are given for: no more than has been seen."""
    if not (isinstance(machine.start, str) and isinstance(machine.end, str)):
        return SECOND, "a step"
    seen = parse_time(machine.end) - parse_time(machine.start)
    periods = (WEEK, "a week"), (DAY, "a day"), (HOUR, "an hour")
    return next((period for period in periods if period[0] <= seen), (MINUTE, "a minute"))


def _outlook(trend: SensorTrend) -> str:
    if trend.limit is None:
        return "no trend" if trend.per_week_range else "unknown"
    limit = f"its limit of {trend.limit:g} {trend.unit}".rstrip()
    if trend.limit_kind == "critical":
        limit = f"its critical level, {_amount(trend.limit, trend.unit)},"
    if trend.reaches_limit_range is None:
        return f"reaches {limit} in over ten years"
    if not trend.weeks_left:
        return f"has reached {limit.rstrip(',')}"
    earliest, latest = trend.reaches_limit_range
    soon = trend.weeks_left * 7 < _DAYS_WORTH_THE_HOUR
    if latest is None:
        return f"reaches {limit} after {_date(earliest, soon)}"
    return f"reaches {limit} between {_date(earliest, soon)} and {_date(latest, soon)}"


def _date(moment: Moment, with_time: bool) -> str:
    return moment[:10] if isinstance(moment, str) and not with_time else format_moment(moment)


def _amount(value: float, unit: str = "") -> str:
    return f"{'+' if value > 0 else ''}{format_value(value)} {unit}".rstrip()


def _without_empty_columns(table: Table) -> Table:
    columns = [column for column in zip(*table, strict=True) if any(column[1:]) or not column[1:]]
    return list(zip(*columns, strict=True))
