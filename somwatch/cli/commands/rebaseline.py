from typing import Annotated

import typer

from somwatch.cli.options import Json, with_config
from somwatch.cli.state import MachineName, StateDir, announce, open_archive
from somwatch.errors import InputError
from somwatch.settings.config import Config
from somwatch.times import parse_time, wall_clock
lazy from somwatch.lifecycle.rebaselines import give_rebaseline, undo_rebaseline


@with_config()
def rebaseline(
    machine: MachineName,
    config: Config,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="When it was back in service.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Learn only up to this time. Default: now.")
    ] = None,
    sensor: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this sensor, such as a new probe. Repeatable."),
    ] = None,
    note: Annotated[str, typer.Option(help="Anything worth remembering.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take the last rebaseline back.")] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it would silence a confirmed or likely fault.")
    ] = False,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """After an overhaul or a new instrument, learn the new normal in place of the old."""
    if undo == bool(since) or (undo and (until or sensor)):
        raise InputError("Give --since TIME, or else --undo alone.")
    archive, zone = open_archive(state_dir, config), config.data.timezone
    decisions = archive.decisions()
    if since:
        span = parse_time(since, zone), parse_time(until, zone) if until else None
        outcome = give_rebaseline(
            decisions, archive, machine, span, sensor or [], note, wall_clock(), force=force
        )
    else:
        outcome = undo_rebaseline(decisions, archive, machine, force=force)
    announce(archive, machine, outcome.model, as_json, outcome.effect)
