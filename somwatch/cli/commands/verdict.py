from typing import Annotated, Literal

import typer

from somwatch.cli.options import Json, with_config
from somwatch.cli.state import StateDir, announce, open_archive
from somwatch.errors import InputError
from somwatch.settings.config import Config
from somwatch.times import wall_clock
lazy from somwatch.lifecycle.verdicts import VerdictRequest, give_verdict, undo_verdict


@with_config()
def verdict(
    event: Annotated[str, typer.Argument(help="An id from `somwatch events`.")],
    config: Config,
    verdict: Annotated[
        Literal["normal", "fault", "sensor"] | None,
        typer.Argument(
            help="normal: the model learns the pattern. fault: later alarms are compared with it. "
            "sensor: an instrument was wrong. The last two stay out of retraining.",
        ),
    ] = None,
    name: Annotated[str, typer.Option(help="The fault's name, such as cavitation.")] = "",
    note: Annotated[str, typer.Option(help="Anything worth remembering.")] = "",
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Even if it would silence an alarm that is critical, growing or like a fault.",
        ),
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take the event's verdict back.")] = False,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Say what an alarm was, so that the daemon learns from it."""
    if undo == bool(verdict):
        raise InputError("Give one of normal, fault and sensor, or else --undo.")
    archive = open_archive(state_dir, config)
    decisions, found = archive.decisions(), archive.event(event)
    if verdict is None:
        machine = found.machine if found else decisions.machine_of(event)
        outcome = undo_verdict(decisions, archive, machine, event, force=force)
    elif found:
        machine, asked = found.machine, VerdictRequest(verdict, name, note, force)
        outcome = give_verdict(decisions, archive, found, asked, wall_clock())
    else:
        raise InputError(f'There is no event "{event}". Give an id from `somwatch events`.')
    announce(archive, machine, outcome.model, as_json, outcome.effect)
