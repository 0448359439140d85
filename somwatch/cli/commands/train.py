import os
from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.descriptions import FleetSummary, describe_model
from somwatch.cli.options import (
    READING,
    TRAINING,
    WAVEFORMS,
    Cluster,
    Data,
    Jobs,
    Json,
    with_config,
)
from somwatch.cli.printing import show, show_json, tell
from somwatch.cli.state import StateDir, find_unhealthy
from somwatch.errors import InputError
from somwatch.settings.config import Config
lazy from somwatch.api.exclusions import Unhealthy
lazy from somwatch.api.training import train_fleet, train_model
lazy from somwatch.modelfile import save_model
lazy from somwatch.modelfile.naming import machine_of, model_path, models_in
lazy from somwatch.tables.formats.opening import stem_of
lazy from somwatch.tables.writing import check_not_among
lazy from somwatch.train import summarize


@with_config(READING, TRAINING, WAVEFORMS)
def train(
    data: Data,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="MODEL",
            help="A .somw file for one model, or a folder for a model of each machine.",
        ),
    ],
    config: Config,
    machine: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Whose history this is, for its settings, work orders and alarms. Default: the "
            "stem of the model or of the data. Where the data names machines, a pattern of "
            "those to train.",
        ),
    ] = None,
    state_dir: StateDir = None,
    keep_unjudged: Annotated[
        bool,
        typer.Option("--keep-unjudged", help="Also learn from alarms that have no verdict yet."),
    ] = False,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Learn a calibrated model from healthy history."""
    path = Path(output)
    unhealthy = find_unhealthy(machine, path, data, state_dir, config, keep_unjudged=keep_unjudged)
    may_be_many = config.data.names_machines or len(data) > 1 or Path(data[0]).is_dir()
    if path.is_dir() or output.endswith(("/", os.sep)) or (may_be_many and not path.suffix):
        _train_fleet(data, path, config, machine, unhealthy, jobs, cluster, as_json)
    elif cluster:
        raise InputError("--cluster shares out the machines of a fleet. Give a folder as -o.")
    else:
        if unhealthy and "" not in unhealthy and not config.data.names_machines:
            tell("Some machines have had alarms. If this is one, pass --machine NAME.")
        _train_one(data, path, config, machine, unhealthy, as_json)


def _train_one(
    data: list[str],
    path: Path,
    config: Config,
    machine: str | None,
    unhealthy: Unhealthy,
    as_json: bool,
) -> None:
    check_not_among(path, data)
    tell("Reading the data")
    guesses = [machine_of(path), stem_of(Path(data[0]))]
    model = train_model(data, config, tell, tell, unhealthy, machine=machine, guesses=guesses)
    save_model(model, path)
    if as_json:
        show_json({"file": path, **describe_model(model)})
    else:
        show(f"{summarize(model)}\n{'Saved as':<14}{path}")


def _train_fleet(
    data: list[str],
    folder: Path,
    config: Config,
    machine: str | None,
    unhealthy: Unhealthy,
    jobs: int | None,
    cluster: str | None,
    as_json: bool,
) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give a folder, or a name that ends in .somw.")
    summary, problems, count = FleetSummary(), {}, 0
    others = [*unhealthy, *models_in(folder)]
    outcomes = train_fleet(
        data,
        config,
        tell,
        jobs=jobs,
        cluster=cluster,
        unhealthy=unhealthy,
        others=others,
        machine=machine,
    )
    for outcome in outcomes:
        try:
            if outcome.model is None:
                raise InputError(outcome.problem)
            save_model(outcome.model, path := model_path(folder, outcome.machine))
            summary.add(outcome.machine, path, outcome.model)
            tell(f"{outcome.machine}: {outcome.model.summary.fitness}")
        except InputError as error:
            problems[outcome.machine] = str(error)
            summary.add_problem(outcome.machine, str(error))
            tell(f"{outcome.machine}: no model")
        count += 1
    summary.show(as_json)
    for name, problem in problems.items():
        raise InputError(
            f"{len(problems)} of {count} machines got no new model. "
            f'The first is "{name}": {problem}'
        )
