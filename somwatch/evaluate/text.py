"""An evaluation's sentences and table rows, for the terminal and the report alike."""

from somwatch.errors import counted
from somwatch.evaluate.evaluation import Episode, Evaluation
from somwatch.evaluate.sensitivity import MISSES_ALLOWED, TRIALS, Sensitivity, Shift
from somwatch.evaluate.wording import format_moment, format_span, format_value

Table = list[tuple[str, ...]]
"""The first row is the heading."""


def describe_data(result: Evaluation) -> str:
    text = counted(result.steps, "step")
    if result.start is not None and result.end is not None:
        text += f" from {format_moment(result.start)} to {format_moment(result.end)}"
    statuses = [f"{n:,} {name.replace('_', ' ')}" for name, n in result.statuses.items() if n]
    return f"{text}: {', '.join(statuses)}" if statuses else text


def describe_coverage(result: Evaluation) -> str:
    coverage = result.coverage
    text = f"Judged {percent(coverage.judged_ratio)}"
    if coverage.stopped_ratio:
        text += f" and stopped {percent(coverage.stopped_ratio)}"
    text += f" of {format_span(coverage.span_seconds, result.timed)}"
    last = coverage.last_judged
    return text if last is None else f"{text}; last judged at {format_moment(last)}"


def describe_alarms(result: Evaluation) -> str:
    if not result.alarms:
        return "none"
    text = f"{len(result.alarms):,}, over {percent(result.in_alarm_ratio)} of the scored steps"
    if not (still_open := sum(alarm.end is None for alarm in result.alarms)):
        return text
    return f"{text}; {'one is' if still_open == 1 else f'{still_open} are'} still open at the end"


def describe_false_alarms(result: Evaluation) -> str:
    if not result.healthy_seconds:
        return "unknown: no healthy step was scored"
    text = f"{result.false_alarms:,} in {format_span(result.healthy_seconds, result.timed)}"
    if result.false_alarms_per_month is not None:
        rate = format_value(result.false_alarms_per_month)
        text += f", or {rate} a month against a budget of {result.budget_per_month:g}"
    return text if result.detection else f"{text}, if the machine was healthy throughout"


def describe_faulty_sensors(result: Evaluation) -> str:
    faults = result.faulty_sensors.items()
    return ", ".join(f"{sensor} is {health.replace('_', ' ')}" for sensor, health in faults)


def describe_sensitivity(sensitivity: Sensitivity, timed: bool) -> str:
    return (
        f"The smallest shift in one sensor that raises an alarm within "
        f"{format_span(sensitivity.horizon_seconds, timed)}, "
        f"in {TRIALS - MISSES_ALLOWED} of {TRIALS} trials on this data:"
    )


def alarm_table(result: Evaluation) -> Table:
    def row(alarm: Episode) -> tuple[str, ...]:
        length = format_span(alarm.duration_seconds, result.timed)
        remark = "false" if alarm.false else alarm.verdict
        return (
            format_moment(alarm.start),
            length if alarm.end is not None else f"{length}, open",
            format_value(alarm.peak_score),
            alarm.severity,
            f"({remark}) {alarm.summary}" if remark else alarm.summary,
        )

    return [("Alarm start", "Lasted", "Peak", "Severity", "Cause"), *map(row, result.alarms)]


def sensitivity_table(sensitivity: Sensitivity, timed: bool) -> Table:
    def row(found: Shift) -> tuple[str, ...]:
        if found.shift is None:
            return found.sensor, "none noticed", "-", "-", "-"
        delays = (found.delay_seconds, found.doubled_delay_seconds)
        return (
            found.sensor,
            f"{format_value(found.shift)} {found.unit}".rstrip(),
            *("-" if delay is None else format_span(delay, timed) for delay in delays),
            "itself" if found.blamed == found.sensor else str(found.blamed),
        )

    heading = ("Sensor", "Smallest shift", "Alarm after", "At twice the shift", "Blamed on")
    return [heading, *map(row, sensitivity.sensors)]


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
