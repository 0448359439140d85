"""Which model watches which machine. A catalog is built whole, off the event loop, then swapped."""

import fnmatch
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import md5
from pathlib import Path
from typing import TYPE_CHECKING

from somwatch.detect import Cause, Model
from somwatch.errors import InputError
from somwatch.lifecycle.versions import Ledger, Verdict, Versions, ledger_files, library_of
from somwatch.modelfile import SUFFIX, load_model
from somwatch.modelfile.naming import machine_of
from somwatch.settings.config import Config
from somwatch.train.feedback.library import Library
from somwatch.values.patterns import is_pattern

if TYPE_CHECKING:
    from somwatch.tables.tags import Tags

Stamp = tuple[int, ...]


@dataclass(frozen=True)
class Catalog:
    config: Config
    named: dict[str, Path]
    """This shard's machines that are known before they report."""
    models: dict[Path, Model]
    failures: dict[Path, str]
    """Why a file could not be loaded. If it could before, its last model stays in `models`."""
    stamps: dict[Path, Stamp]
    ledger_files: dict[str, Path]
    ledgers: dict[str, Ledger] = field(default_factory=dict)
    """Of all machines, since those of other shards have faults to teach too."""
    versions: dict[str, Model] = field(default_factory=dict)
    """What machines with a ledger run in place of their file's model."""
    tags: Tags | None = None
    _libraries: dict[tuple[str, ...], Library] = field(default_factory=dict)
    _labels: dict[str, dict[str, str]] = field(default_factory=dict)

    def require_a_model(self) -> None:
        if not self.stamps.keys() - self.ledger_files.values():
            raise InputError(
                "There are no models to serve. Name a .somw file or a folder that holds some, "
                "or map machines to models under `machines` in the config."
            )
        if self.failures and not self.models:
            raise InputError(next(iter(self.failures.values())))

    def path_for(self, machine: str) -> Path | None:
        return self.named.get(machine) or self.config.model_for(machine)

    def own_model(self, machine: str) -> Model | None:
        path = self.path_for(machine)
        return self.models.get(path) if path else None

    def model_for(self, machine: str) -> Model | None:
        return self.versions.get(machine) or self.own_model(machine)

    def labels(self, machine: str) -> dict[str, str]:
        if machine not in self._labels:
            self._labels[machine] = self.config.labels_for(machine)
        return self._labels[machine]

    def failure(self, machine: str) -> str | None:
        paths = (self.path_for(machine), self.ledger_files.get(machine)) if self.failures else ()
        return next((self.failures[path] for path in paths if path and path in self.failures), None)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        return {key: v for ledger in self.ledgers.values() for key, v in ledger.verdicts.items()}

    def recognize(self, causes: Sequence[Cause], model: Model) -> str | None:
        if model.mapped not in self._libraries:
            self._libraries[model.mapped] = library_of(self.verdicts, model)
        return self._libraries[model.mapped].recognize(causes, model)


def build_catalog(config: Config, previous: Catalog | None = None) -> Catalog:
    """Load each file once, and only if it has changed."""
    stamps = stamp_files(config)
    named = {name: path for name, path in name_machines(config).items() if owns(config, name)}
    by_pattern = [e.model for key, e in config.machines.items() if e.model and is_pattern(key)]
    models, failures = {}, {}
    for path in dict.fromkeys([*named.values(), *by_pattern]):
        if previous and path in previous.models:
            models[path] = previous.models[path]
            if path not in previous.failures and previous.stamps.get(path) == stamps.get(path):
                continue
        try:
            models[path] = load_model(path)
        except (InputError, OSError) as error:
            failures[path] = str(error)
    catalog = Catalog(
        config, named, models, failures, stamps, ledger_files(config.serve), tags=_tags(config)
    )
    for machine in catalog.ledger_files:
        _add_ledger(catalog, machine, previous)
    return catalog


def _tags(config: Config) -> Tags | None:
    if not config.data.has_tags:
        return None
    from somwatch.tables.tags import Tags  # polars, which plain rows do not need

    return Tags(config.data)


def _add_ledger(catalog: Catalog, machine: str, previous: Catalog | None) -> None:
    path = catalog.ledger_files[machine]
    own = catalog.own_model(machine) if owns(catalog.config, machine) else None
    if previous and machine in previous.ledgers:
        catalog.ledgers[machine] = previous.ledgers[machine]
        if own is previous.own_model(machine) and machine in previous.versions:
            catalog.versions[machine] = previous.versions[machine]
            same = previous.stamps.get(path) == catalog.stamps.get(path)
            if same and path not in previous.failures:
                return
    try:
        versions = Versions(catalog.config.serve, machine)
        catalog.ledgers[machine] = ledger = versions.read()
        if own:
            catalog.versions[machine] = versions.running(own, ledger)
    except (InputError, OSError) as error:
        catalog.failures[path] = str(error)


def owns(config: Config, machine: str) -> bool:
    """Whether the machine is in this daemon's shard, as Prometheus's `hashmod` would have it."""
    shard = config.serve.shard
    digest = md5(machine.encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest[8:], "big") % shard.count == shard.index


def stamp_files(config: Config) -> dict[Path, Stamp]:
    """Something for each model and ledger that changes when it is written or relinked."""
    mapped = [entry.model for entry in config.machines.values() if entry.model]
    ledgers = ledger_files(config.serve).values()
    return {path: stamp(path) for path in {*_listed_files(config), *mapped, *ledgers}}


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _listed_files(config: Config) -> list[Path]:
    return [
        file
        for path in config.serve.models
        for file in (_models_among(path, tuple(os.listdir(path))) if path.is_dir() else [path])  # noqa: PTH208
    ]


@lru_cache(maxsize=16)
def _models_among(folder: Path, names: tuple[str, ...]) -> list[Path]:
    """Remembered, since making and hashing a path takes longer than looking at its file."""
    return [folder / name for name in sorted(fnmatch.filter(names, f"[!.]*{SUFFIX}"))]


def name_machines(config: Config) -> dict[str, Path]:
    mapped = {_place(entry.model) for entry in config.machines.values() if entry.model}
    files: dict[str, Path] = {}
    for file in _listed_files(config):
        name = machine_of(file)
        if not name.isprintable():
            raise InputError(f"{file} does not name a machine in printable text. Rename it.")
        if mapped and _place(file) in mapped and name not in config.machines:
            continue
        if name in files and files[name].resolve() != file.resolve():
            raise InputError(
                f'{files[name]} and {file} both name the machine "{name}". Rename one.'
            )
        files[name] = file
    for name, entry in config.machines.items():
        if not is_pattern(name) and (
            path := entry.model or files.get(name) or config.model_for(name)
        ):
            files[name] = path
    if config.serve.models and not files and not mapped:
        raise InputError(f"{config.serve.models[0]} holds no .somw file. Train a model into it.")
    return files


def _place(file: Path) -> Path:
    """A link to a mapped model is a file of its own, and so still names a machine."""
    return file.parent.resolve() / file.name
