from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.options import READING, WAVEFORMS, Cluster, Data, Jobs, Json, with_config
from somwatch.cli.printing import show, show_json, tell
from somwatch.settings.config import Config
lazy from somwatch.api.backtests import evaluate_cases, keeping_labels
lazy from somwatch.api.pairing import Pairs
lazy from somwatch.cli.evaluations import format_evaluation, format_fleet
lazy from somwatch.evaluate import add_up


@with_config(READING, WAVEFORMS)
def evaluate(
    model: Annotated[Path, typer.Argument(help="A .somw file, or a folder with one a machine.")],
    data: Data,
    config: Config,
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN|FILE",
            help="The known faults: a column that is 1 during them and 0 elsewhere, "
            "or a table with the columns start, end and perhaps machine.",
        ),
    ] = None,
    sensitivity: Annotated[
        bool | None,
        typer.Option(
            "--sensitivity/--no-sensitivity",
            help="Find the smallest shift of each sensor that raises an alarm. "
            "Default: only without labels.",
            show_default=False,
        ),
    ] = None,
    as_json: Json = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Backtest a model: its alarms, false alarms a month, and what it detects or would detect."""
    pairs = Pairs(model, data, keeping_labels(config, labels), tell)
    results = evaluate_cases(pairs, labels, sensitivity, jobs, cluster)
    if as_json:
        show_json({"machines": results, "total": add_up(results), "problems": pairs.problems})
    else:
        show(format_fleet(results) if len(results) > 1 else format_evaluation(results[0]))
    pairs.raise_problems()
