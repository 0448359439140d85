"""The whole config, and what it comes to for one machine."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta

from somwatch.errors import InputError
from somwatch.settings.base import Settings
from somwatch.settings.data import DataSettings
from somwatch.settings.service import ServeSettings, check_labels
from somwatch.settings.sources import SourceSettings
from somwatch.settings.training import TrainSettings
from somwatch.settings.vibration import FeatureSettings
from somwatch.values.patterns import is_pattern, matches, most_exact_first


class MachineSettings(Settings, frozen=True):
    model: Path | None = None
    """The model that watches these machines."""
    criticality: str | None = None
    """How much they matter, in your own words, such as `high`. It becomes a label."""
    labels: dict[str, str] = {}
    """Labels for their series and alerts, to route by, such as `area: boiler`."""
    data: Annotated[dict[str, Any], Meta(extra={"overrides": DataSettings})] = {}
    """Keys of the `data` section that differ for these machines."""
    train: Annotated[dict[str, Any], Meta(extra={"overrides": TrainSettings})] = {}
    """Keys of the `train` section that differ for these machines."""

    def __post_init__(self) -> None:
        check_labels(self.labels)


class Config(Settings, frozen=True, dict=True):
    data: DataSettings = DataSettings()
    """How tables are read."""
    train: TrainSettings = TrainSettings()
    """How models are trained."""
    features: FeatureSettings = FeatureSettings()
    """How waveforms become features."""
    serve: ServeSettings = ServeSettings()
    """The daemon."""
    sources: tuple[SourceSettings, ...] = ()
    """Where the daemon gets readings, besides its own HTTP routes."""
    machines: dict[str, MachineSettings] = {}
    """By name, or by a pattern such as `p1*` or `p10[12]`. Of several, the most exact one wins."""

    def model_for(self, machine: str) -> Path | None:
        return next((entry.model for entry in self._entries_for(machine) if entry.model), None)

    def labels_for(self, machine: str) -> dict[str, str]:
        labels: dict[str, str] = {}
        for entry in reversed(self._entries_for(machine)):
            labels |= entry.labels | (
                {"criticality": entry.criticality} if entry.criticality else {}
            )
        return labels

    def for_machine(self, machine: str) -> Self:
        """This config with the machine's overrides applied. Exclusions add up."""
        data, train = self.data, self.train
        for entry in reversed(self._entries_for(machine)):
            exclude = (*train.exclude, *(entry.train.get("exclude") or ()))
            data, train = (
                override(data, entry.data),
                override(train, entry.train | {"exclude": exclude}),
            )
        return msgspec.structs.replace(self, data=data, train=train)

    def with_flags(self, flags: Mapping[str, Mapping[str, Any]]) -> Self:
        """Apply keys by section, so that they also win over every machine's overrides."""
        machines = {
            name: {
                section: {
                    key: value
                    for key, value in flags.get(section, {}).items()
                    if key in getattr(entry, section) and key != "exclude"
                }
                for section in ("data", "train")
            }
            for name, entry in self.machines.items()
        }
        return override(self, {**flags, "machines": machines})

    def _entries_for(self, machine: str) -> list[MachineSettings]:
        """The entries that match, most exact first."""
        keys = [machine, *(key for key in self._patterns if matches(machine, key))]
        return [self.machines[key] for key in keys if key in self.machines]

    @cached_property
    def _patterns(self) -> list[str]:
        return most_exact_first(filter(is_pattern, self.machines))


def override[Section: msgspec.Struct](settings: Section, changes: Mapping[str, Any]) -> Section:
    """A checked copy with some keys changed. Mappings are merged; anything else is replaced."""
    return convert(_merged(settings, changes), type(settings))


def convert[Section: msgspec.Struct](plain: Any, kind: type[Section]) -> Section:
    try:
        return msgspec.convert(plain, kind, dec_hook=lambda custom, value: custom(value))
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None


def _merged(base: Any, changes: Any) -> Any:
    if not isinstance(changes, Mapping):
        return changes
    if isinstance(base, msgspec.Struct):
        base = dict(zip(base.__struct_encode_fields__, msgspec.structs.astuple(base), strict=True))
    if not isinstance(base, Mapping):
        return dict(changes)
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}
