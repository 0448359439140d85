from math import isfinite
from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.options import READING, WAVEFORMS, Cluster, Jobs, Json, with_config
from somwatch.cli.printing import show, show_json, tabulate, tell
from somwatch.cli.state import StateDir, open_archive, span_asked
from somwatch.errors import InputError, counted, listed, suggest
from somwatch.settings.config import Config
from somwatch.times import parse_duration
lazy from somwatch.api.backtests import trend_cases
lazy from somwatch.api.pairing import Pairs
lazy from somwatch.evaluate.wording import format_moment
lazy from somwatch.history import HistoryReader
lazy from somwatch.service.state.review import read_trends, running_models
lazy from somwatch.trends import MachineTrends, check_limits
lazy from somwatch.trends.text import sensor_table, watch_list


@with_config(READING, WAVEFORMS)
def trend(
    config: Config,
    model: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A .somw file, or a folder with one a machine. Default: the daemon's history.",
        ),
    ] = None,
    data: Annotated[
        list[str] | None, typer.Argument(metavar="[DATA]...", help="History to score.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        typer.Option(metavar="SENSOR=VALUE", help="A reading that must not be passed. Repeatable."),
    ] = None,
    window: Annotated[
        str, typer.Option(metavar="DURATION", help="How far back from the last step to look.")
    ] = "90d",
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="Show every sensor of this machine.")
    ] = None,
    state_dir: StateDir = None,
    as_json: Json = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Find the sensors that drift from expected, how fast, and when they will reach a limit."""
    limits, length = dict(map(_read_limit, limit or ())), parse_duration(window)
    if model is None:
        archive = open_archive(state_dir, config)
        history, models = HistoryReader(archive.folder), running_models(archive, tell)
        pairs, found = None, read_trends(history, models, span_asked(config), length, limits)
        check_limits(limits, found)
    elif data and not state_dir:
        pairs = Pairs(model, data, config, tell)
        found = trend_cases(pairs, length, limits, jobs, cluster)
    else:
        raise InputError("Give a model and data, or neither to use the daemon's history.")
    if machine and machine not in (names := [each.machine for each in found]):
        raise InputError(f'There is no machine "{machine}". {suggest(machine, names)}')
    found = [each for each in found if machine in (None, each.machine)]
    if as_json:
        show_json({"machines": found, "problems": pairs.problems if pairs else {}})
    else:
        show(_in_words(found))
    if pairs:
        pairs.raise_problems()


def _read_limit(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        if name.strip() and isfinite(float(value)):
            return name.strip(), float(value)
    except ValueError:
        pass
    raise InputError(f'--limit "{text}" is not like bearing=85.')


def _in_words(found: list[MachineTrends]) -> str:
    unscored = [each.machine for each in found if each.end is None]
    if len(found) == 1 and found[0].start is not None and found[0].end is not None:
        table = sensor_table(found[0])
        head = (
            f"{found[0].machine}, {format_moment(found[0].start)} to {format_moment(found[0].end)}"
        )
    else:
        table = watch_list(found)
        head = f"{counted(len(table) - 1, 'sensor')} trending on {counted(len(found), 'machine')}."
        head += f" Nothing could be scored of {listed(unscored)}." if unscored else ""
    return f"{head}\n\n{tabulate(table[0], table[1:])}" if table[1:] else head
