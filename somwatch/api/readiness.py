"""The go-live table: which of a fleet's models may be served, and what holds back the others."""

from collections.abc import Iterable
from typing import Self

import msgspec

from somwatch.detect import Model
from somwatch.times import DAY

_WORST_FIRST = (None, "reject", "review", "ready")


class Readiness(msgspec.Struct):
    machine: str
    fitness: str | None = None
    """None if there is no model."""
    running_days: float | None = None
    """Of all the machines that were pooled. None for data without times."""
    held_out_time_in_alarm: float | None = None
    least_sensitive: str | None = None
    """The sensor that has to move by the most healthy spreads to raise an alarm."""
    smallest_visible_shift: float | None = None
    """Of that sensor, in its own units."""
    sensors_left_out: list[str] = []
    stretches_excluded: int = 0
    """By settings, work orders, alarms and verdicts."""
    stretches_suspect: int = 0
    """Left out because they looked faulty."""
    reasons: list[str] = []

    @classmethod
    def of(cls, machine: str, model: Model) -> Self:
        summary, shifts, spreads = model.summary, model.sensitivity, model.spreads
        dullest = max(shifts, key=lambda name: shifts[name] / (spreads[name] or 1), default=None)
        return cls(
            machine,
            summary.fitness,
            running_days=summary.steps * model.interval / DAY if model.timed else None,
            held_out_time_in_alarm=summary.held_out_time_in_alarm,
            least_sensitive=dullest,
            smallest_visible_shift=shifts[dullest] if dullest else None,
            sensors_left_out=[name for name in summary.left_out if name not in model.sensors],
            stretches_excluded=len(model.settings.exclude),
            stretches_suspect=len(summary.unhealthy),
            reasons=list(summary.doubts),
        )

    @classmethod
    def without_model(cls, machine: str, problem: str) -> Self:
        return cls(machine, reasons=[problem])


def worst_first(rows: Iterable[Readiness]) -> list[Readiness]:
    """Among equals, the model that has seen least comes first."""
    return sorted(rows, key=lambda row: (_WORST_FIRST.index(row.fitness), row.running_days or 0))
