from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.options import Json, with_config
from somwatch.cli.state import StateDir, announce, decide_for_each, models_named, open_archive
from somwatch.errors import InputError
from somwatch.settings.config import Config
from somwatch.times import wall_clock
lazy from somwatch.detect import Model
lazy from somwatch.lifecycle import promotions
lazy from somwatch.modelfile import load_model


@with_config()
def promote(
    machine: Annotated[
        str,
        typer.Argument(
            metavar="MACHINE|FOLDER",
            help="A machine that the daemon serves, or a folder of retrained models.",
        ),
    ],
    config: Config,
    candidate: Annotated[
        Path | None,
        typer.Argument(help="The retrained .somw file, or a folder if MACHINE is a pattern."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it would notice less, or go against a verdict.")
    ] = False,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Switch machines to retrained models, with their accepted patterns and with no restart."""
    archive = open_archive(state_dir, config)
    decisions = archive.decisions()

    def switch(name: str, file: Path) -> Model:
        model, now = load_model(file), wall_clock()
        return promotions.promote(decisions, archive, name, model, now, force=force)

    if (folder := candidate or Path(machine)).is_dir():
        files = models_named(machine if candidate else "*", folder)
        decide_for_each(archive, files, lambda name: switch(name, files[name]), as_json)
    elif candidate:
        announce(archive, machine, switch(machine, candidate), as_json)
    else:
        raise InputError("Give a machine and its retrained model, or a folder of such models.")
