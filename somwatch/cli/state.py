"""What the commands that work on a daemon's state folder share."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.printing import show, show_json, tabulate, tell
from somwatch.errors import InputError, suggest
from somwatch.settings.config import Config
from somwatch.times import parse_time
from somwatch.values.patterns import is_pattern, matches
lazy from somwatch.detect import Model
lazy from somwatch.history.reader import ALWAYS
lazy from somwatch.modelfile.naming import machine_of, models_in
lazy from somwatch.service.state.archive import Archive
lazy from somwatch.tables.formats.opening import stem_of

StateDir = Annotated[
    Path | None, typer.Option(help="The daemon's state folder. Default: somwatch-state.")
]
MachineName = Annotated[str, typer.Argument(help="A machine that the daemon serves.")]

_NO_DAEMON = "No daemon has taken this up yet. It will apply once one runs on this state folder."


def open_archive(state_dir: Path | None, config: Config) -> Archive:
    return Archive(state_dir or config.serve.state_folder)


def span_asked(config: Config) -> tuple[int, int]:
    """What --from and --until leave of the daemon's history."""
    data = config.data
    start = parse_time(data.start, data.timezone) if data.start else ALWAYS[0]
    return start, parse_time(data.until, data.timezone) if data.until else ALWAYS[1]


def announce(archive: Archive, machine: str, model: Model, as_json: bool, effect: str = "") -> None:
    """Say what the machine runs, once a daemon that is running has taken up the change."""
    if not archive.await_daemon([machine]):
        tell(_NO_DAEMON)
    if as_json:
        ids = {"model_id": model.id, "parent_id": model.parent_id}
        show_json({"machine": machine, **ids, "effect": effect})
    else:
        show(f"{machine} runs model {model.id}\n{effect}".rstrip())


def models_named(machines: str, folder: Path) -> dict[str, Path]:
    """A folder's models of the machines that a pattern, or another folder of models, names."""
    files = models_in(folder)
    if others := models_in(Path(machines)):
        files = {name: file for name, file in files.items() if name in others}
    else:
        files = {name: file for name, file in files.items() if matches(name, machines)}
    if not files:
        raise InputError(f'{folder} holds no .somw file for "{machines}".')
    return files


def decide_for_each(
    archive: Archive, machines: Iterable[str], decide: Callable[[str], Model], as_json: bool
) -> None:
    """A machine that is refused does not hold up the others."""
    done, refused = {}, {}
    for name in machines:
        try:
            done[name] = decide(name).id
        except InputError as error:
            refused[name] = str(error)
    if done and not archive.await_daemon(done):
        tell(_NO_DAEMON)
    rows = [(name, None, why) for name, why in refused.items()]
    outcomes = [*rows, *((name, model_id, None) for name, model_id in done.items())]
    if as_json:
        keys = "machine", "model_id", "problem"
        show_json({"machines": [dict(zip(keys, row, strict=True)) for row in outcomes]})
    else:
        lines = [(name, why or f"Runs model {model_id}") for name, model_id, why in outcomes]
        show(tabulate(("Machine", "Outcome"), lines))
    if refused:
        raise InputError(f"{len(refused)} of {len(outcomes)} machines are unchanged, as listed.")


def find_unhealthy(
    machine: str | None,
    output: Path,
    data: list[str],
    state_dir: Path | None,
    config: Config,
    *,
    keep_unjudged: bool,
) -> dict[str, dict[str, list[str]]]:
    """What alarms keep out of training, by machine, and under "" for data that names none."""
    try:
        usual = config.serve.state_folder
        if not (state_dir or (usual.is_dir() and any(f.suffix == ".db" for f in usual.iterdir()))):
            return {}
        archive = open_archive(state_dir, config)
        decisions = archive.decisions()
        found = {
            "by the verdicts of fault or sensor on them": decisions.unhealthy(archive.event),
            "in alarms without a verdict. Call them normal, or pass --keep-unjudged": (
                {} if keep_unjudged else decisions.unjudged(archive.events())
            ),
        }
    except PermissionError as error:
        raise InputError(
            f"The verdicts cannot be read: {error}. Run as the daemon's user."
        ) from None
    unhealthy: dict[str, dict[str, list[str]]] = {}
    for reason, machines in found.items():
        for name, stretches in machines.items():
            unhealthy.setdefault(name, {})[reason] = stretches
    if not unhealthy:
        return {}
    known = set(unhealthy)
    with suppress(InputError):  # the daemon's models may be gone, and be why this is run
        known.update(decisions.named)
    if config.data.names_machines or (machine and is_pattern(machine)):
        return unhealthy
    if machine and machine not in known and not decisions.config.model_for(machine):
        raise InputError(f'The daemon does not know "{machine}". {suggest(machine, sorted(known))}')
    stems = [machine_of(output), *(stem_of(Path(file)) for file in data)]
    whose = machine or next((stem for stem in stems if stem in known), None)
    # A file in a served folder is a new machine's. Anywhere else it is a candidate.
    is_new = output.absolute().parent in decisions.config.serve.models
    if whose is None and len(known) == 1 and not is_new and not decisions.config.machines:
        (whose,) = known
    return unhealthy | ({"": unhealthy.get(whose, {})} if whose else {})
