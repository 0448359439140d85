from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from polars import DataFrame

from somwatch.cli.options import READING, WAVEFORMS, Data, TableOutput, with_config
from somwatch.cli.printing import show_json, tell
from somwatch.errors import InputError, counted
from somwatch.settings.config import Config
lazy from somwatch.api.pairing import Pairs
lazy from somwatch.api.scoring import Scorer, with_same_columns
lazy from somwatch.evaluate.wording import describe_causes, format_moment
lazy from somwatch.tables.writing import check_not_among, write_table

_ALARMS_TOLD = 10


@with_config(READING, WAVEFORMS)
def score(
    model: Annotated[Path, typer.Argument(help="A .somw file, or a folder with one a machine.")],
    data: Data,
    config: Config,
    output: TableOutput = None,
    expected: Annotated[
        bool,
        typer.Option("--expected", help="Add the columns SENSOR and SENSOR.expected."),
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="With -o, print the summary and all alarms as JSON.")
    ] = False,
) -> None:
    """Score history: a row for each step, and a list of the alarms."""
    if as_json and output is None:
        raise InputError("--json and the scores cannot share standard output. Pass -o too.")
    check_not_among(output, [model, *data])
    pairs = Pairs(model, data, config, tell)
    summaries = []

    def frames() -> Iterator[DataFrame]:
        for pair in pairs:
            yield from (scorer := Scorer(pair, expected=expected))
            summaries.append(_summary(scorer))

    write_table(with_same_columns(frames()) if expected and model.is_dir() else frames(), output)
    if as_json:
        show_json({"machines": summaries, "problems": pairs.problems})
    else:
        for summary in summaries:
            tell(_in_words(summary))
    pairs.raise_problems()


def _summary(scorer: Scorer) -> dict[str, Any]:
    alarms = [
        {
            "start": scorer.moment(alarm.start),
            "end": None if alarm.end is None else scorer.moment(alarm.end),
            "severity": alarm.severity.label,
            "peak_score": alarm.peak_score,
            "top_sensor": alarm.top_sensor,
            "description": describe_causes(alarm.causes, scorer.pair.model),
        }
        for alarm in scorer.alarms
    ]
    return {
        "machine": scorer.pair.machine or None,
        "model": scorer.pair.model.id,
        "steps": dict(scorer.statuses),
        "dropped_rows": dict(scorer.dropped),
        "alarms": alarms,
    }


def _in_words(summary: dict[str, Any]) -> str:
    alarms = summary["alarms"]
    steps = ", ".join(f"{number:,} {status}" for status, number in summary["steps"].items())
    total = counted(sum(summary["steps"].values()), "step")
    head = f"{total} ({steps}), {counted(len(alarms), 'alarm')}"
    for reason, number in summary["dropped_rows"].items():
        head += f"; {counted(number, 'row')} left out as {reason.replace('_', ' ')}"
    lines = [f"{summary['machine']}: {head}" if summary["machine"] else head]
    for alarm in alarms[:_ALARMS_TOLD]:
        end = "the end" if alarm["end"] is None else format_moment(alarm["end"])
        span = f"{format_moment(alarm['start'])} to {end}"
        size = f"peak {alarm['peak_score']:.1f}, {alarm['severity']}"
        lines.append(f"  {span}, {size}: {alarm['description']}")
    if len(alarms) > _ALARMS_TOLD:
        lines.append(f"  and {len(alarms) - _ALARMS_TOLD:,} more, which --json lists")
    return "\n".join(lines)
