"""The reports on data and on models: a machine in full, or an overview of a fleet."""

from collections.abc import Sequence
from typing import NamedTuple

from somwatch.detect import Model
from somwatch.evaluate import Backtest, Evaluation
from somwatch.times import HOUR, SECOND
from somwatch.views import sections
from somwatch.views.atlas import picture_atlas
from somwatch.views.conclusion import Conclusion, Standing, conclude, conclude_on_fleet
from somwatch.views.models import (
    conclude_on_model,
    conclude_on_models,
    describe_training,
    least_fit_first,
    tabulate_sensitivity,
)
from somwatch.views.pages import Subject, render

_SCORE_POINTS = 20_000
_SPARKLINE_POINTS = 200
_LISTED_ALARMS = 500
_TOLERATED_LAG = 0.02


class FleetRow(NamedTuple):
    """The small part of a backtest that an overview needs."""

    result: Evaluation
    timeline: sections.ScoreChart


def report_machine(subject: Subject, run: Backtest, result: Evaluation) -> str:
    return render(
        "machine.html",
        subject,
        charts=True,
        model=run.model,
        result=result,
        conclusion=conclude(result),
        timeline=sections.draw_timeline(run, _SCORE_POINTS),
        close_ups=sections.draw_close_ups(run),
        listed_alarms=_LISTED_ALARMS,
        atlas=sections.draw_atlas(run),
        planes=sections.draw_planes(run.model, {alarm.top_sensor for alarm in run.alarms}),
        shifts=tabulate_sensitivity(run.model),
        quality=sections.tabulate_quality(run),
        training=describe_training(run.model),
    )


def report_model(subject: Subject, model: Model) -> str:
    return render(
        "machine.html",
        subject,
        model=model,
        result=None,
        conclusion=conclude_on_model(model),
        shifts=tabulate_sensitivity(model),
        atlas=picture_atlas(model, None),
        planes=sections.draw_planes(model, set()),
        training=describe_training(model),
    )


def summarize_for_fleet(run: Backtest, result: Evaluation) -> FleetRow:
    return FleetRow(result, sections.draw_timeline(run, _SPARKLINE_POINTS))


def report_fleet(subject: Subject, rows: Sequence[FleetRow], failures: dict[str, str]) -> str:
    """`failures` says why each machine that has no row could not be scored."""
    spans = [row.timeline.span for row in rows if row.timeline.timed and row.result.steps]
    span = (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    def conclude_on(row: FleetRow) -> Conclusion:
        if span is None or not row.timeline.timed or not row.result.steps:
            return conclude(row.result)
        behind = span[1] - row.timeline.span[1]
        tolerated = max(_TOLERATED_LAG * (span[1] - span[0]), HOUR / SECOND)
        return conclude(row.result, behind if behind > tolerated else 0.0)

    ranked = [(*row, conclude_on(row)) for row in rows]
    ranked.sort(key=lambda row: (-row[2].standing.rank, row[0].concern), reverse=True)
    standings = [conclusion.standing for *_, conclusion in ranked] + [Standing.UNKNOWN] * len(
        failures
    )
    conclusion = conclude_on_fleet(standings)
    return render(
        "fleet.html", subject, conclusion=conclusion, rows=ranked, span=span, failures=failures
    )


def report_models(subject: Subject, fleet: dict[str, Model]) -> str:
    summaries = {name: describe_training(fleet[name]) for name in least_fit_first(fleet)}
    return render("models.html", subject, conclusion=conclude_on_models(fleet), summaries=summaries)
