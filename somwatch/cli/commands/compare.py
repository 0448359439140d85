from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from msgspec.structs import asdict

from somwatch.cli.options import READING, WAVEFORMS, Data, Json, with_config
from somwatch.cli.printing import show, show_json, tabulate, tell
from somwatch.cli.state import StateDir, models_named, open_archive
from somwatch.errors import InputError, suggest
from somwatch.settings.config import Config
lazy from somwatch.api.inputs import read_as
lazy from somwatch.api.pairing import Pairs
lazy from somwatch.detect import Model
lazy from somwatch.evaluate import comparison
lazy from somwatch.evaluate.comparison import Comparison
lazy from somwatch.evaluate.text import describe_alarms, describe_data, percent
lazy from somwatch.evaluate.wording import format_value
lazy from somwatch.lifecycle.decisions import Decisions
lazy from somwatch.lifecycle.guard import Guard
lazy from somwatch.modelfile import SUFFIX, load_model
lazy from somwatch.modelfile.naming import machine_of, models_in
lazy from somwatch.readings import Readings
lazy from somwatch.service.state.archive import Archive

_MOST_SENSORS = 15


@with_config(READING, WAVEFORMS)
def compare(
    running: Annotated[
        str,
        typer.Argument(
            metavar="MACHINE|MODEL",
            help="A served machine or a pattern of them, a .somw file, or a folder.",
        ),
    ],
    candidate: Annotated[Path, typer.Argument(help="The retrained .somw file, or a folder.")],
    data: Data,
    config: Config,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Weigh retrained models against the running ones: what they would no longer notice."""
    archive = open_archive(state_dir, config)
    if candidate.is_dir():
        _compare_fleet(running, candidate, data, config, archive, as_json)
        return
    new = load_model(candidate)
    if running.endswith(SUFFIX) or Path(running).is_file():
        rivals = _Rivals(machine_of(Path(running)), load_model(Path(running)), new, [])
    else:
        rivals = _as_served(running, new, archive, archive.decisions())
    machine = rivals.machine
    result = rivals.compare(_read(machine, rivals.old, new, data, read_as(machine, config)))
    show_json(result) if as_json else show(_lay_out(result))


# NamedTuple evaluates its annotations, which would resolve the lazy import. An alias defers that.
type _Model = Model


class _Rivals(NamedTuple):
    machine: str
    old: _Model
    new: _Model
    objections: list[str]
    """From the daemon's ledger and events."""

    def compare(self, readings: Readings) -> Comparison:
        if self.old.timed != self.new.timed:
            raise InputError("Only one of the models was trained on data with times. Train again.")
        result = comparison.compare(self.old, self.new, readings, self.machine)
        more = [objection for objection in self.objections if objection not in result.objections]
        result.objections[:0] = result.warnings[:0] = more
        return result


def _as_served(machine: str, new: Model, archive: Archive, decisions: Decisions) -> _Rivals:
    old, versions = decisions.running(machine), decisions.versions(machine)
    ledger = versions.read()
    new = versions.taught(new, ledger)
    guard = Guard(versions, ledger, archive, old, decisions.verdicts)
    return _Rivals(machine, old, new, guard.find_objections(new, is_retrained=True))


def _compare_fleet(
    running: str, folder: Path, data: list[str], config: Config, archive: Archive, as_json: bool
) -> None:
    candidates, files = models_named(running, folder), models_in(Path(running))
    decisions = archive.decisions() if archive.exists or not files else None
    pairs = Pairs(folder, data, config, tell)
    results: dict[str, Comparison] = {}
    for pair in (pair for pair in pairs if pair.machine in candidates):
        try:
            name, new = pair.machine, load_model(candidates[pair.machine])
            if decisions and (not files or decisions.serves(name, files[name])):
                rivals = _as_served(name, new, archive, decisions)
            else:
                rivals = _Rivals(name, load_model(files[name]), new, [])
            results[name] = rivals.compare(pair.readings())
        except InputError as error:
            pairs.problems[pair.machine] = str(error)
    problems = {
        name: pairs.problems.get(name, "The data has no readings of it.")
        for name in candidates
        if name not in results
    }
    order = sorted(results, key=lambda n: (not results[n].objections, not results[n].warnings))
    if as_json:
        machines = [{"machine": name, **asdict(results[name])} for name in order]
        show_json({"machines": machines, "problems": problems})
    else:
        show(_lay_out_fleet({name: results[name] for name in order}, problems))
    if problems:
        raise InputError(f"{len(problems)} of {len(candidates)} machines were not compared.")


def _lay_out_fleet(results: dict[str, Comparison], problems: dict[str, str]) -> str:
    rows = [(name, "not compared", "", "", why) for name, why in problems.items()]
    for name, result in results.items():
        outcome = "notices less" if result.objections else "check" if result.warnings else "good"
        old, new = (percent(s.in_alarm_ratio) for s in (result.running, result.candidate))
        rows.append((name, outcome, old, new, next(iter(result.objections + result.warnings), "")))
    heads = "Machine", "Candidate", "In alarm now", "With it", "First reason"
    return tabulate(heads, rows, right=(2, 3))


def _read(machine: str, old: Model, new: Model, data: list[str], config: Config) -> Readings:
    # Paired with the candidate, since a sensor that is gone is one reason to retrain.
    pairs = Pairs(new, data, config, tell)
    found = {pair.machine: pair for pair in pairs}
    if machine not in found and len(found) > 1:
        problem = pairs.problems.get(machine)
        raise InputError(problem or f'The data has no "{machine}". {suggest(machine, found)}')
    readings = (found.get(machine) or found.popitem()[1]).readings()
    if absent := [sensor for sensor in old.mapped if sensor not in readings.sensors]:
        tell(f"The running model is scored without {', '.join(absent)}, which the data lacks.")
    return readings


def _lay_out(result: Comparison) -> str:
    sides = {"Running": result.running, "Candidate": result.candidate}
    models = [(name, side.model_id, describe_alarms(side)) for name, side in sides.items()]
    sensors = [
        (
            moved.sensor,
            *(
                f"{format_value(value, moved.spread)} {moved.unit}".rstrip()
                for value in (moved.running, moved.candidate)
            ),
            f"{moved.spreads:+z.1f}",
            f"{moved.widening:.2f}",
        )
        for moved in result.movements[:_MOST_SENSORS]
    ]
    heads = ("Sensor", "Normal now", "Candidate's", "Moved, in spreads", "Spread, times")
    notes = [f"Check: {warning}" for warning in result.warnings]
    notes += [f"Note on the candidate: {note}" for note in result.candidate.notes]
    parts = [
        describe_data(result.running),
        tabulate(("", "Model", "Alarms"), models),
        tabulate(heads, sensors, right=(1, 2, 3, 4)),
        "\n".join(notes),
    ]
    return "\n\n".join(filter(None, parts))
