import os
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from somwatch.cli.options import READING, WAVEFORMS, Data, Json, with_config
from somwatch.cli.printing import show, show_json, tell
from somwatch.errors import InputError, suggest
from somwatch.settings.config import Config
from somwatch.settings.secret import Secret
lazy from somwatch.api.inputs import read, read_as
lazy from somwatch.demo.replay import replay as send
lazy from somwatch.tables import paths_of
lazy from somwatch.tables.formats.opening import stem_of


@with_config(READING, WAVEFORMS)
def replay(
    data: Data,
    config: Config,
    to: Annotated[
        str, typer.Option(metavar="URL", help="The daemon, such as http://127.0.0.1:19766.")
    ],
    machine: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Whose readings these are, or which of a fleet to send. "
            "Default: from the machine column, or else the file's stem.",
        ),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="X", help="Times real time. Default: as fast as the daemon takes them."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Send a file to a running daemon, with its own times. SOMWATCH_TOKEN holds any token."""
    paths = paths_of(data)
    name = machine or (stem_of(paths[0].resolve()) if paths and paths[0] != Path("-") else "")
    dataset = read(data, read_as(name, config), tell)
    histories = dataset.histories
    if not dataset.is_fleet:
        if not name:
            raise InputError("The data does not name its machine. Pass --machine NAME.")
        histories = {name: histories[""]}
    elif machine:
        if machine not in histories:
            raise InputError(f'{dataset.name} has no "{machine}". {suggest(machine, histories)}')
        histories = {machine: histories[machine]}

    blocks = {name: history.blocks() for name, history in histories.items()}
    has_token = os.environ.get("SOMWATCH_TOKEN", "").strip()
    token = Secret(env="SOMWATCH_TOKEN").reveal_token() if has_token else None
    receipt = asyncio.run(send(blocks, to, speed=speed, token=token, tell=tell))
    if not receipt.accepted:
        raise InputError(f"The daemon rejected all {receipt.rejected:,} readings, as told above.")
    if as_json:
        show_json(receipt)
    else:
        show(f"{receipt.accepted:,} readings accepted, {receipt.rejected:,} rejected")
