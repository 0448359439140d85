"""A fleet's evaluations added up."""

from collections.abc import Sequence

import msgspec

from somwatch.evaluate.evaluation import Evaluation
from somwatch.evaluate.labels import f1_score, ratio
from somwatch.times import MONTH, SECOND


class Total(msgspec.Struct, frozen=True):
    machines: int
    alarms: int
    open_alarms: int
    in_alarm_ratio: float | None
    false_alarms: int
    false_alarms_per_month: float | None
    """For one machine."""
    faults: int | None
    detected: int | None
    f1: float | None
    """Over the steps of all machines together."""


def add_up(results: Sequence[Evaluation]) -> Total:
    timed = [result for result in results if result.timed]
    found = [result.detection for result in results if result.detection]
    return Total(
        machines=len(results),
        alarms=sum(len(result.alarms) for result in results),
        open_alarms=sum(alarm.end is None for result in results for alarm in result.alarms),
        in_alarm_ratio=ratio(
            sum((result.in_alarm_ratio or 0) * result.statuses["scored"] for result in results),
            sum(result.statuses["scored"] for result in results),
        ),
        false_alarms=sum(result.false_alarms for result in results),
        false_alarms_per_month=ratio(
            sum(result.false_alarms for result in timed),
            sum(result.healthy_seconds for result in timed) * SECOND / MONTH,
        ),
        faults=sum(len(each.faults) for each in found) if found else None,
        detected=sum(each.detected for each in found) if found else None,
        f1=f1_score(
            sum(each.true_positives for each in found),
            sum(each.false_positives + each.false_negatives for each in found),
        ),
    )
