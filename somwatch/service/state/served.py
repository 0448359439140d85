"""What a daemon leaves in its state folder, for commands to find its models by."""

from pathlib import Path
from typing import Self

import msgspec

from somwatch.lifecycle.catalog import Catalog, Stamp
from somwatch.settings.config import Config, MachineSettings
from somwatch.settings.service import ServeSettings
from somwatch.settings.sources import KafkaSettings


class Served(msgspec.Struct):
    models: list[str]
    machines: dict[str, str | None]
    versions_dir: str | None
    """None if they are in the state folder, and so go wherever that is moved or copied."""
    ledgers: dict[str, Stamp]
    stranded: bool
    """Machines may move to replicas that do not see this daemon's versions."""

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        config = catalog.config
        entries, shared = config.machines.items(), config.serve.versions_dir
        kafka = any(isinstance(source, KafkaSettings) for source in config.sources)
        return cls(
            [str(path.absolute()) for path in config.serve.models],
            {key: str(e.model.absolute()) if e.model else None for key, e in entries},
            str(shared.absolute()) if shared else None,
            {name: catalog.stamps.get(path, ()) for name, path in catalog.ledger_files.items()},
            kafka and not shared,
        )

    def config(self, state_dir: Path) -> Config:
        shared = Path(self.versions_dir) if self.versions_dir else None
        models = tuple(map(Path, self.models))
        return Config(
            serve=ServeSettings(models=models, state_dir=state_dir, versions_dir=shared),
            machines={
                key: MachineSettings(model=Path(path) if path else None)
                for key, path in self.machines.items()
            },
        )
