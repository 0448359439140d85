"""What `train` and `inspect` say about a model or a fleet."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from somwatch.cli.printing import show, show_json, tabulate
from somwatch.errors import counted
from somwatch.times import SECOND, format_time
lazy from somwatch.api.readiness import Readiness, worst_first
lazy from somwatch.detect import Model

_MOST_NAMES = 3


def describe_model(model: Model) -> dict[str, Any]:
    def moment(time: int) -> str | int:
        return format_time(time) if model.timed else time // SECOND

    summary = msgspec.to_builtins(model.summary)
    for span in (summary, *summary["unhealthy"]):
        span |= {"start": moment(span["start"]), "end": moment(span["end"])}
    summary["held_out_seconds"] = summary.pop("held_out") / SECOND
    return {
        "id": model.id,
        "parent_id": model.parent_id,
        "sensors": model.sensors,
        "units": model.units,
        "interval_seconds": model.interval / SECOND if model.timed else None,
        "threshold": model.threshold,
        **summary,
        "settings": model.settings,
        "features": model.features,
    }


class FleetSummary:
    """The go-live table, gathered one machine at a time so that no model need be kept."""

    def __init__(self) -> None:
        self._rows: list[Readiness] = []
        self._details: dict[str, dict[str, Any]] = {}

    def add(self, machine: str, file: Path, model: Model) -> None:
        self._rows.append(Readiness.of(machine, model))
        self._details[machine] = {"file": file, "problem": None, **describe_model(model)}

    def add_problem(self, machine: str, problem: str) -> None:
        self._rows.append(Readiness.without_model(machine, problem))
        self._details[machine] = {"file": None, "problem": problem}

    def show(self, as_json: bool) -> None:
        rows = worst_first(self._rows)
        if as_json:
            machines = [msgspec.to_builtins(row) | self._details[row.machine] for row in rows]
            show_json({"machines": machines})
        else:
            show(_go_live_table(rows))


def _go_live_table(rows: Sequence[Readiness]) -> str:
    heads = (
        "Machine",
        "Fitness",
        "Running days",
        "In alarm, held out",
        "Least sensitive",
        "Left out",
    )
    counts = Counter(row.fitness or "without a model" for row in reversed(rows))
    reasons = [f"{row.machine}: {reason}" for row in rows for reason in row.reasons]
    if short := next((row.machine for row in rows if "pool" in " ".join(row.reasons)), None):
        reasons.append(
            f"To pool {short} with its sisters, train on them together with its own file as -o. "
            "--machine PATTERN chooses them from one export."
        )
    parts = [
        tabulate(heads, map(_cells, rows), right=(2, 3)),
        "\n".join(reasons),
        ", ".join(f"{count:,} {fitness}" for fitness, count in counts.items()),
    ]
    return "\n\n".join(filter(None, parts))


def _cells(row: Readiness) -> tuple[str, ...]:
    stretches = {"excluded": row.stretches_excluded, "suspect": row.stretches_suspect}
    left_out = [
        *row.sensors_left_out[:_MOST_NAMES],
        *([f"{more} more sensors"] if (more := len(row.sensors_left_out[_MOST_NAMES:])) else []),
        *(counted(count, f"{kind} period") for kind, count in stretches.items() if count),
    ]
    return (
        row.machine,
        row.fitness or "no model",
        "" if row.running_days is None else f"{row.running_days:,.1f}",
        "" if row.held_out_time_in_alarm is None else f"{row.held_out_time_in_alarm:.1%}",
        f"{row.least_sensitive} ±{row.smallest_visible_shift:.3g}" if row.least_sensitive else "",
        ", ".join(left_out),
    )
