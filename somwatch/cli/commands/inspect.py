import json
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from somwatch.cli.descriptions import FleetSummary, describe_model
from somwatch.cli.options import READING, WAVEFORMS, Json, describe_settings, with_config
from somwatch.cli.printing import show, show_json, tabulate, tell
from somwatch.errors import InputError
from somwatch.files import write_atomically
from somwatch.settings.config import Config
from somwatch.settings.data import DataSettings
from somwatch.times import SECOND, format_duration
lazy from somwatch.api.inputs import read
lazy from somwatch.api.survey import MachineSurvey, Survey, survey
lazy from somwatch.modelfile import load_model
lazy from somwatch.modelfile.naming import machine_of
lazy from somwatch.train import summarize


@with_config(READING, WAVEFORMS)
def inspect(
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="A model, a folder of models, or any data."),
    ],
    config: Config,
    as_json: Json = False,
    write_config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save how the data was read, as a config to edit."),
    ] = None,
) -> None:
    """Show what a data file or a model holds."""
    first = Path(paths[0])
    models = sorted(first.glob("[!.]*.somw")) if first.is_dir() else []
    if write_config and write_config.exists():
        raise InputError(f"{write_config} exists. Remove it, or give another name.")
    if not models and first.suffix.lower() != ".somw":
        _inspect_data(paths, config, as_json, write_config)
    elif write_config:
        raise InputError("--write-config describes how data is read. Give data, not a model.")
    elif models or len(paths) > 1:
        _inspect_fleet(models + [Path(path) for path in paths[bool(models) :]], as_json)
    else:
        model = load_model(first)
        show_json(describe_model(model)) if as_json else show(summarize(model))


def _inspect_fleet(files: list[Path], as_json: bool) -> None:
    summary = FleetSummary()
    for file in files:
        summary.add(machine_of(file), file, load_model(file))
    summary.show(as_json)


def _inspect_data(
    paths: list[str], config: Config, as_json: bool, config_file: Path | None
) -> None:
    dataset = read(paths, config, lambda _: None)
    found = survey(dataset)
    if as_json:
        show_json(found)
    else:
        parts = _overview(found), _sensor_table(found), "\n".join(dataset.log.sentences())
        show("\n\n".join(filter(None, parts)))
    if config_file:
        with write_atomically(config_file) as stream:
            stream.write(_as_config(found, config).encode())
        tell(f"Wrote {config_file}")


def _overview(found: Survey) -> str:
    layout = ", ".join(
        f"{key} {json.dumps(value, ensure_ascii=False)}" for key, value in found.understood.items()
    )
    lines = [f"{found.source}: {found.rows:,} rows, {len(found.sensors):,} sensors"]
    lines += [f"Read with {layout}"] if layout else []
    return "\n".join(lines + [_span(machine) for machine in found.machines])


def _span(machine: MachineSurvey) -> str:
    text = f"From {machine.start} to {machine.end}" if machine.start else "Steps without times"
    if machine.interval_seconds:
        text += f", every {format_duration(machine.interval_seconds * SECOND)}"
    if machine.longest_gap_seconds:
        longest = format_duration(machine.longest_gap_seconds * SECOND)
        text += f"; gaps: {machine.gaps:,}, the longest {longest} from {machine.longest_gap_start}"
    if not machine.name:
        return text
    text = f"{machine.name}: {machine.rows:,} rows, {len(machine.sensors):,} sensors. {text}"
    is_tagged = any(sensor != tag for sensor, tag in machine.sensors.items())
    return f"{text}\n  {', '.join(machine.sensors)}" if is_tagged else text


def _sensor_table(found: Survey) -> str:
    rows = [
        (
            sensor.name,
            sensor.unit or "",
            f"{sensor.readings:,}",
            *(f"{n:.6g}" if sensor.readings else "" for n in (sensor.mean, sensor.min, sensor.max)),
            "yes" if sensor.used else f"no: {sensor.why_not}",
        )
        for sensor in found.sensors
    ]
    heads = ("Sensor", "Unit", "Readings", "Mean", "Min", "Max", "In the map")
    return tabulate(heads, rows, right=(2, 3, 4, 5))


def _as_config(found: Survey, config: Config) -> str:
    """Values are written as JSON, which is YAML too, and which quotes any name safely."""

    def spelled(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    def plain(section: object) -> dict[str, object]:
        return dict(msgspec.to_builtins(section, enc_hook=lambda path: str(path.resolve())))

    given = found.understood | plain(config.data)
    descriptions = describe_settings(DataSettings)
    lines = [
        f"# How somwatch read {spelled(found.source)}. Edit this, and pass it with -c.",
        "data:",
    ]
    for field in msgspec.structs.fields(DataSettings):
        key = field.encode_name
        setting = f"{key}: {spelled(given[key])}" if key in given else f"# {key}:"
        lines += [f"  # {descriptions[field.name]}", f"  {setting}", ""]
    lines += [
        f"{s}: {spelled(plain(getattr(config, s)))}"
        for s in ("train", "features")
        if plain(getattr(config, s))
    ]
    lines += ["# The sensors. To leave one out, list it under `ignore`."]
    lines += [
        f"#   {spelled(s.name)}{f': {s.why_not}' if s.why_not else ''}" for s in found.sensors
    ]
    return "\n".join(lines) + "\n"
