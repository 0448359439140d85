from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.options import Json, with_config
from somwatch.cli.state import StateDir, announce, decide_for_each, models_named, open_archive
from somwatch.errors import InputError
from somwatch.settings.config import Config
from somwatch.values.patterns import is_pattern
lazy from somwatch.lifecycle.promotions import promoted_id, roll_back
lazy from somwatch.modelfile import load_model


@with_config()
def rollback(
    machine: Annotated[
        str,
        typer.Argument(
            metavar="MACHINE|FOLDER",
            help="A machine or a pattern of them, the folder that was promoted, or the served one.",
        ),
    ],
    config: Config,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it would silence a confirmed or likely fault.")
    ] = False,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Take back each machine's last promotion. Its verdicts stay in force."""
    archive = open_archive(state_dir, config)
    decisions = archive.decisions()
    if machine not in decisions.named and Path(machine).is_dir():
        # Not those whose candidate was refused: they would lose an earlier promotion.
        names = [
            name
            for name, file in models_named("*", Path(machine)).items()
            if decisions.path_for(name) and (promoted := promoted_id(decisions, name))
            if decisions.serves(name, file) or load_model(file).id == promoted
        ]
    elif is_pattern(machine):
        names = [name for name in decisions.machines(machine) if promoted_id(decisions, name)]
    else:
        announce(archive, machine, roll_back(decisions, archive, machine, force=force), as_json)
        return
    if not names:
        raise InputError(f"No machine of {machine} has a promotion to take back.")
    decide_for_each(
        archive, names, lambda name: roll_back(decisions, archive, name, force=force), as_json
    )
