"""Evaluations laid out for a terminal."""

from collections.abc import Sequence

from somwatch.cli.printing import tabulate
from somwatch.evaluate import Evaluation, Total, add_up
from somwatch.evaluate.labels import Detection, Finding
from somwatch.evaluate.text import (
    Table,
    alarm_table,
    describe_alarms,
    describe_coverage,
    describe_data,
    describe_false_alarms,
    describe_faulty_sensors,
    describe_sensitivity,
    percent,
    sensitivity_table,
)
from somwatch.evaluate.wording import format_moment, format_span, format_value


def format_evaluation(result: Evaluation) -> str:
    facts: Table = [
        ("Data", describe_data(result)),
        ("Coverage", describe_coverage(result)),
        ("Alarms", describe_alarms(result)),
        ("False alarms", describe_false_alarms(result)),
    ]
    if result.detection:
        facts.append(("Faults", _describe_findings(result.detection, result.timed)))
        facts.append(("By step", _describe_rates(result.detection)))
    if result.faulty_sensors:
        facts.append(("Sensor faults", describe_faulty_sensors(result)))
    parts = [_lay_out(facts + [("Note", note) for note in result.notes])]
    if result.alarms:
        parts.append(_lay_out(alarm_table(result)))
    if result.detection and result.detection.faults:
        parts.append(_lay_out(_fault_table(result.detection, result.timed)))
    if result.sensitivity:
        caption = describe_sensitivity(result.sensitivity, result.timed)
        parts.append(f"{caption}\n{_lay_out(sensitivity_table(result.sensitivity, result.timed))}")
    return "\n\n".join(parts)


def format_fleet(results: Sequence[Evaluation]) -> str:
    """A line for each machine, in the order given, and then each machine in full."""
    total = add_up(results)
    heading = ("Machine", "Alarms", "In alarm", "False", "False a month", "Detected", "F1")
    rows = [
        heading,
        *(_fleet_row(r.machine, add_up([r])) for r in results),
        _fleet_row("All", total),
    ]
    overview = _lay_out([row if total.faults is not None else row[:-2] for row in rows])
    details = (f"== {result.machine}\n{format_evaluation(result)}" for result in results)
    return "\n\n".join([overview, *details])


def _fleet_row(name: str, total: Total) -> tuple[str, ...]:
    rate = total.false_alarms_per_month
    return (
        name,
        f"{total.alarms:,}" + (f", {total.open_alarms:,} open" if total.open_alarms else ""),
        "not scored" if total.in_alarm_ratio is None else percent(total.in_alarm_ratio),
        f"{total.false_alarms:,}",
        "-" if rate is None else format_value(rate),
        f"{total.detected} of {total.faults}",
        _f1(total.f1),
    )


def _describe_findings(detection: Detection, timed: bool) -> str:
    text = f"{detection.detected} of {len(detection.faults)} detected"
    if detection.mean_delay_seconds is not None:
        text += f", with a mean delay of {format_span(detection.mean_delay_seconds, timed)}"
    if early := sum(fault.already_in_alarm for fault in detection.faults):
        text += f"; {early} began in an alarm that was already open"
    return text


def _describe_rates(detection: Detection) -> str:
    return (
        f"detection {percent(detection.detection_rate)}, "
        f"false alarms {percent(detection.false_alarm_rate)}, "
        f"precision {percent(detection.precision)}, F1 {_f1(detection.f1)}"
    )


def _fault_table(detection: Detection, timed: bool) -> Table:
    def outcome(fault: Finding) -> str:
        if fault.delay_seconds is None:
            return "missed"
        if fault.already_in_alarm:
            return "already in alarm"
        return f"detected after {format_span(fault.delay_seconds, timed)}"

    rows = [(format_moment(f.start), format_moment(f.end), outcome(f)) for f in detection.faults]
    return [("Fault start", "End", "Outcome"), *rows]


def _f1(f1: float | None) -> str:
    return "-" if f1 is None else f"{f1:.2f}"


def _lay_out(table: Table) -> str:
    return tabulate(table[0], table[1:])
