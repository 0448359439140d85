"""The one way in for data: tables and waveforms alike, for one machine or a fleet."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from somwatch.errors import InputError
from somwatch.settings.config import Config
from somwatch.settings.vibration import FeatureSettings
from somwatch.tables import Dataset, Timeline, files_by_machine, paths_of, read_data
from somwatch.tables.formats.opening import stem_of
from somwatch.tables.waveforms import are_waveforms, read_waveforms

Tell = Callable[[str], None]
"""Takes each sentence that the user should see."""


def read(data: object, config: Config, tell: Tell) -> Dataset:
    paths = paths_of(data)
    if paths and not config.data.names_machines and are_waveforms(paths, config.features):
        extracted = read_waveforms(paths, config.features, timezone=config.data.timezone)
        name = str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        dataset = read_data(extracted.readings, config, name)
        dataset.log.notes += extracted.warnings
        dataset = replace(dataset, features=extracted.settings)
    else:
        dataset = read_data(data, config)
    for sentence in dataset.log.sentences():
        tell(sentence)
    return dataset


Reader = Callable[[Config], tuple[Dataset, Timeline]]


def fleet_readers(data: object, config: Config, tell: Tell) -> Iterator[tuple[str, Reader]]:
    """Each machine, by its column or else by its file, and a call that gives its history.

    A file is read only by that call, so one that is bad costs only its own machine.
    """
    paths = paths_of(data)
    if paths is None or config.data.names_machines:
        dataset = read(data, config, tell)
        if not dataset.is_fleet:
            raise InputError(
                f"{dataset.name} names no machines. Pass --machine-column or --tag-pattern."
            )
        for machine, history in dataset.histories.items():
            yield machine, partial(_already_read, dataset, history)
        return
    for machine, own in _machines_among(paths, config.features).items():
        yield machine, partial(_read_one, machine, own, tell)


def read_as(machine: str, config: Config) -> Config:
    """The settings for data that is known to be this machine's, though it does not say so."""
    return config if config.data.names_machines else config.for_machine(machine)


def with_features(config: Config, features: FeatureSettings | None) -> Config:
    """Waveforms are scored with the settings that the model was trained with."""
    if features is None:
        return config
    for key in msgspec.to_builtins(config.features):  # those that are not at their default
        if (value := getattr(config.features, key)) != getattr(features, key):
            raise InputError(
                f"The model was trained with {key} {getattr(features, key)}, not {value}. "
                "Leave the setting out, or train again."
            )
    return msgspec.structs.replace(config, features=features)


def _already_read(dataset: Dataset, history: Timeline, _: Config) -> tuple[Dataset, Timeline]:
    return dataset, history


def _read_one(
    machine: str, paths: list[Path], tell: Tell, config: Config
) -> tuple[Dataset, Timeline]:
    dataset = read(paths, config, lambda sentence: tell(f"{machine}: {sentence}"))
    if dataset.is_fleet:
        raise InputError(f"{dataset.name} holds several machines or runs. Give each its own name.")
    return dataset, dataset.histories[""]


def _machines_among(paths: list[Path], features: FeatureSettings) -> dict[str, list[Path]]:
    machines: dict[str, list[Path]] = {}
    for path in paths:
        is_flat = path.is_dir() and not any(entry.is_dir() for entry in path.iterdir())
        if is_flat and are_waveforms([path], features):
            found = {stem_of(path.resolve()): [path]}  # a file for each snapshot, not each machine
        else:
            found = files_by_machine(path)
        for machine, own in found.items():
            machines.setdefault(machine, []).extend(own)
    return machines
