"""Everything that training learned about a machine. A model never changes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from itertools import compress
from math import erf
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from somwatch.detect.alarms import Holds
from somwatch.detect.alignment import Timing
from somwatch.detect.charts import Charts
from somwatch.detect.classification import Ranges
from somwatch.detect.gaussians import Map
from somwatch.detect.instruments import Instruments
from somwatch.detect.limits import Limits
from somwatch.detect.margins import MAX_SLOW_INPUT
from somwatch.detect.scoring import Parameters, build_parameters
from somwatch.detect.status import Rules
from somwatch.readings import Floats, Ints
from somwatch.settings.training import TrainSettings
from somwatch.settings.vibration import FeatureSettings
from somwatch.values.markers import UsualRange

Fitness = Literal["ready", "review", "reject"]
SCORING_REVISION = 6
"""Raised whenever the same model and readings score differently. The golden scores enforce that."""
SCORING_PARTS = "timing", "rules", "instruments", "map", "ranges", "charts", "limits", "holds"


class Atlas(NamedTuple):
    """The map on its lattice, as it is drawn, in real units."""

    rows: int
    columns: int
    scale: Floats
    """Distances on the atlas are between values divided by this."""
    means: Floats
    hits: Ints
    spreads: Floats
    """How far each sensor usually strays from what is expected of it."""
    lowest: Floats
    highest: Floats
    """Each sensor's extremes in the history, stops included."""


class Stretch(msgspec.Struct, frozen=True):
    """Training history that was left out, since it looks like a fault."""

    start: int
    end: int
    sensor: str


class Summary(msgspec.Struct, frozen=True):
    """Where a model came from, and how far to trust it."""

    source: str
    somwatch_version: str
    machines: int
    steps: int
    start: int
    end: int
    shape: tuple[int, int]
    left_out: dict[str, str]
    """Why each column that is not in the map was left out."""
    held_out: int
    """The length of the history that the threshold was checked on."""
    held_out_alarms: int
    vouched_per_month: float
    """The false-alarm rate that the held-out history supports at 95%."""
    unhealthy: tuple[Stretch, ...]
    doubts: tuple[str, ...]
    """Why the fitness is not `ready`, each with its remedy."""
    fitness: Fitness = "review"
    held_out_time_in_alarm: float | None = None
    ignored: tuple[str, ...] = ()
    """The columns, or patterns of them, that the reader was told to ignore."""


@dataclass(frozen=True, eq=False)
class Model:
    sensors: tuple[str, ...]
    """Those in the map, then those that were constant."""
    units: dict[str, str]
    timed: bool
    timing: Timing
    rules: Rules
    instruments: Instruments
    map: Map
    ranges: Ranges
    charts: Charts
    limits: Limits
    holds: Holds
    atlas: Atlas
    settings: TrainSettings
    features: FeatureSettings | None
    summary: Summary
    parent_id: str | None = None

    @property
    def interval(self) -> int:
        return self.timing.interval

    @property
    def max_age(self) -> Ints:
        return self.timing.max_age.astype(np.int64)

    @property
    def mapped(self) -> tuple[str, ...]:
        return self.sensors[: self.rules.mapped]

    @property
    def threshold(self) -> float:
        """The quantization error at which one step alone scores 1."""
        return self.charts.usual_error + self.charts.error

    @property
    def spreads(self) -> dict[str, float]:
        return self._by_sensor(self.atlas.spreads)

    @property
    def sensitivity(self) -> dict[str, float]:
        """The smallest lasting shift that raises an alarm, for each sensor that is no driver."""
        charts, limits = self.charts, self.limits
        # The slow chart's input is capped, so that it passes only this share of a shift in noise.
        gains = np.vectorize(erf)(MAX_SLOW_INPUT * charts.slow / 2**0.5)
        levels = np.minimum(charts.fast, charts.slow / gains) + charts.baseline_bound
        shifts = levels[: self.rules.mapped] * self.atlas.spreads
        shifts = np.maximum(shifts, np.minimum(limits.harmless_below, limits.harmless_above))
        return {name: shift for name, shift in self._by_sensor(shifts).items() if shift < np.inf}

    @property
    def critical(self) -> dict[str, float]:
        return self._by_sensor(self.limits.critical)

    def _by_sensor(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.mapped, values.tolist(), strict=True))

    @cached_property
    def usual(self) -> UsualRange:
        ends = self.atlas.lowest, self.atlas.highest
        return UsualRange(*(np.append(end, self.rules.constants) for end in ends))

    @cached_property
    def directions(self) -> tuple[str, ...]:
        """The names of what the charts watch: the mapped sensors, and then their groups."""
        return *self.mapped, *("\0".join(compress(self.mapped, group)) for group in self.map.groups)

    @cached_property
    def has_declared_limits(self) -> bool:
        return bool(np.isfinite([self.limits.critical_below, self.limits.critical_above]).any())

    @cached_property
    def parameters(self) -> Parameters:
        return build_parameters(self.map, self.instruments, self.charts, self.ranges, self.limits)

    @cached_property
    def id(self) -> str:
        """A digest of all that scoring depends on, under the names that it is stored by."""
        scoring = {"sensors": self.sensors, "timed": self.timed, "features": self.features}
        for part in SCORING_PARTS:
            scoring |= {f"{part}.{k}": value for k, value in getattr(self, part)._asdict().items()}
        return digest(scoring | {"scoring_revision": SCORING_REVISION})

    def known_as(self, stored_id: str) -> Model:
        """Ledgers, events and checkpoints name a model by its id, so no migration may change it.

        A model that `replace` makes from this one gets an id of its own.
        """
        model = replace(self)
        vars(model)["id"] = stored_id
        return model


def digest(fields: Mapping[str, Any]) -> str:
    """Of arrays and of what JSON can hold. Their order and memory layout do not count."""

    def summarize(array: Any) -> Any:
        content = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        return content.dtype.str, array.shape, sha256(content.tobytes()).hexdigest()

    return sha256(msgspec.json.encode(fields, enc_hook=summarize, order="sorted")).hexdigest()[:16]
