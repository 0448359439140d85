"""The map as people see it: its U-matrix, operating modes, and where the machine has been."""

from functools import lru_cache

import msgspec
import numpy as np

from somwatch.detect import Model
from somwatch.evaluate.wording import format_value
from somwatch.readings import Flags, Floats, Ints, Readings
from somwatch.som import SOM

_TRAIL_UNITS = 12
_SENSORS_TO_TELL_A_MODE = 2


class Mode(msgspec.Struct, frozen=True):
    share: float
    """Of the training steps."""
    summary: str


class AtlasPicture(msgspec.Struct, frozen=True):
    """The lists that have a value for each unit go row by row."""

    rows: int
    columns: int
    u_matrix: list[float]
    hits: list[int]
    """In training."""
    unit_modes: list[int]
    modes: list[Mode]
    """The most common first."""
    visits: list[int] = []
    alarm_visits: list[int] = []
    trail: list[int] = []
    """The last units that the machine has moved through, ending where it is."""


def picture_atlas(
    model: Model, readings: Readings | None, times: Ints | None = None, alarm: Flags | None = None
) -> AtlasPicture:
    """The machine is placed at each of `times` (default: every row), in `alarm` or not."""
    som, picture = _survey(model)
    if readings is None:
        return picture
    if (np.diff(readings.times) < 0).any():  # live rows are kept in their order of arrival
        readings = readings.rows(readings.times.argsort(kind="stable"))
    if not len(times := readings.times if times is None else times):
        return picture
    units = som.quantize(_hold(model, readings.select(model.mapped), times) / model.atlas.scale)[0]
    placed = units >= 0
    path, alarmed = units[placed], units[placed & (False if alarm is None else alarm)]
    return msgspec.structs.replace(
        picture,
        visits=np.bincount(path, minlength=len(picture.hits)).tolist(),
        alarm_visits=np.bincount(alarmed, minlength=len(picture.hits)).tolist(),
        trail=path[np.diff(path, prepend=-1) != 0][-_TRAIL_UNITS:].tolist(),
    )


@lru_cache(maxsize=16)
def _survey(model: Model) -> tuple[SOM, AtlasPicture]:
    atlas = model.atlas
    som = SOM.from_weights(atlas.means / atlas.scale, (atlas.rows, atlas.columns))
    unit_modes = som.modes(hits=atlas.hits)
    distances, modes = som.u_matrix().ravel().tolist(), _describe_modes(model, unit_modes)
    return som, AtlasPicture(
        *som.shape_, distances, atlas.hits.tolist(), unit_modes.tolist(), modes
    )


def _describe_modes(model: Model, unit_modes: Ints) -> list[Mode]:
    """By the drivers, or else by the sensors that best tell the modes apart."""
    atlas = model.atlas
    # A row for each mode. The small number is for a mode that holds only empty units.
    weights = (unit_modes == np.unique(unit_modes)[:, None]) * (atlas.hits + 1e-9)
    shares = weights.sum(axis=1) / weights.sum()
    centres = weights @ atlas.means / weights.sum(axis=1, keepdims=True)
    apart = shares @ ((centres - shares @ centres) / atlas.scale) ** 2
    drivers = np.isin(model.mapped, model.settings.drivers)
    telling = sorted(np.lexsort((-apart.round(2), ~drivers))[:_SENSORS_TO_TELL_A_MODE])

    def quote(centre: Floats, j: int) -> str:
        sensor, value = model.mapped[j], format_value(centre[j], atlas.scale[j])
        return f"{sensor} {value} {model.units.get(sensor, '')}".rstrip()

    summaries = (", ".join(quote(centre, j) for j in telling) for centre in centres)
    return list(map(Mode, shares.tolist(), summaries, strict=True))


def _hold(model: Model, readings: Readings, times: Ints) -> Floats:
    """Each sensor's latest reading at each time, unless it is too old by then."""
    values = np.full((len(times), len(readings.sensors)), np.nan)
    for j, column in enumerate(readings.values.T):
        if len(rows := np.flatnonzero(np.isfinite(column))):
            latest = rows[readings.times[rows].searchsorted(times, side="right") - 1]
            age = times - readings.times[latest]
            recent = (age >= 0) & (age <= max(model.max_age[j], model.interval))
            values[recent, j] = column[latest[recent]]
    return values
