"""The names under which a model is stored, and the defaults of those that came later.

To add a field, give it a default here that scores as before, and older files keep opening. To
rename or drop one, or to change its meaning, raise FORMAT and add a step to `migrations.py`.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, get_type_hints

import msgspec

from somwatch.detect import Model

FORMAT = 3
Fields = dict[str, Any]
"""By stored name: an array, or what JSON can hold."""

DESCRIPTION = ("parent_id", "sensors", "units", "timed", "settings", "features", "summary")
"""Keys of the JSON document. A field within one of them takes its default from its own class."""

PARTS = {
    "timing": "interval quick lateness long_gap earliest usual_gap max_age",
    "rules": "mapped running_sensor on_above off_below settle lowest highest markers constants",
    "instruments": "resolution coarsest tolerated_rounding stuck_after dropped_after min_noise "
    "max_repeating",
    "map": "centre scale means precisions metrics costs patterns offsets drivers groups",
    "ranges": "low high gap_low gap_high max_residual_ratio",
    "charts": "jump fast medium slow noise usual_noise baseline_bound error mean_error usual_error "
    "slow_span",
    "limits": "harmless_below harmless_above critical critical_below critical_above",
    "holds": "alarm_after clear_after",
    "atlas": "rows columns scale means hits spreads lowest highest",
}
"""The numbers and arrays of each part of a model, stored as `part.field`."""

DEFAULTS: dict[str, Callable[[Fields], Any]] = {}
"""For a `part.field` that a file may lack, its value from the fields that the file has."""

_TYPES = get_type_hints(Model)


def stored_names() -> list[str]:
    return [*DESCRIPTION, *(f"{part}.{name}" for part in PARTS for name in PARTS[part].split())]


def to_fields(model: Model) -> Fields:
    return {name: attrgetter(name)(model) for name in stored_names()}


def to_model(fields: Fields) -> Model:
    fields = fields | {name: DEFAULTS[name](fields) for name in DEFAULTS.keys() - fields.keys()}
    described = {name: msgspec.convert(fields[name], _TYPES[name]) for name in DESCRIPTION}
    parts = {
        part: _TYPES[part](**{name: fields[f"{part}.{name}"] for name in names.split()})
        for part, names in PARTS.items()
    }
    return Model(**described, **parts)
