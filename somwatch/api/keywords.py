"""Python's keyword options as a config."""

from datetime import date, timedelta
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from somwatch.errors import InputError, suggest
from somwatch.settings.config import Config
from somwatch.settings.data import DataSettings
from somwatch.settings.flags import ALIASES, as_setting
from somwatch.settings.training import TrainSettings
from somwatch.settings.vibration import FeatureSettings
lazy from somwatch.settings.loader import load_config

_SECTIONS: dict[str, type[msgspec.Struct]] = {
    "data": DataSettings,
    "features": FeatureSettings,
    "train": TrainSettings,
}
ConfigLike = Config | str | PathLike[str] | None


def config_from(config: ConfigLike, options: dict[str, Any], sections: tuple[str, ...]) -> Config:
    if isinstance(config, str | PathLike):
        config = load_config(Path(config))
    homes = {
        field.name: (section, field)
        for section in sections
        for field in msgspec.structs.fields(_SECTIONS[section])
    }
    flags: dict[str, dict[str, Any]] = {section: {} for section in sections}
    for name, value in options.items():
        if (home := homes.get(ALIASES.get(name, name))) is None:
            raise InputError(f'There is no option "{name}". {suggest(name, homes)}')
        section, field = home
        flags[section][field.encode_name] = _plain(as_setting(name, value), field.type)
    return (config or Config()).with_flags(flags)


def _plain(value: Any, kind: Any) -> Any:
    """Take one value for a list of them, and Python's own types for times and durations."""
    if kind in (tuple[str, ...], tuple[float, ...]):
        items = [value] if isinstance(value, str) or not np.iterable(value) else value
        return [_plain(item, kind.__args__[0]) for item in items]
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date):
        return value.isoformat()
    if kind in (str, str | None) and value is not None:
        return str(value)
    return value.item() if isinstance(value, np.generic) else value
