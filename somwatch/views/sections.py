"""What each section of a machine's report holds, as plain data of bounded size."""

import msgspec
import numpy as np

from somwatch.detect import Alarm, Cause, Model
from somwatch.evaluate import Backtest
from somwatch.evaluate.coverage import step_lengths
from somwatch.evaluate.text import Table
from somwatch.evaluate.wording import format_span, format_value, leading_causes
from somwatch.readings import Floats, Ints
from somwatch.times import SECOND
from somwatch.views.atlas import AtlasPicture, picture_atlas
from somwatch.views.series import Band, Bands, Series, find_bands, thin

_CLOSE_UPS = 20
_CLOSE_UP_POINTS = 300
_FEWEST_STEPS_AROUND = 60
_MOST_PLACED_STEPS = 100_000
_MOST_PLANES = 120


class ScoreChart(msgspec.Struct, frozen=True):
    timed: bool
    span: Band
    bands: Bands
    score: Series


class CloseUp(msgspec.Struct, frozen=True):
    """One sensor around one alarm."""

    sensor: str
    unit: str
    share: float
    timed: bool
    span: Band
    bands: Bands
    actual: Series
    expected: Series


class Plane(msgspec.Struct, frozen=True):
    sensor: str
    unit: str
    columns: int
    values: list[float]
    lowest: str
    highest: str


def draw_timeline(run: Backtest, points: int) -> ScoreChart:
    rows = slice(None)
    score = _draw_line(run, rows, run.steps.score.round(3), points)
    return ScoreChart(run.dated, _span(run, rows), _draw_bands(run, rows, points), score)


def draw_close_ups(run: Backtest) -> dict[int, list[CloseUp]]:
    """For the last alarm and the highest others, by their index: the sensors that were blamed."""
    highest = sorted(range(len(run.alarms)), key=lambda index: -run.alarms[index].peak_score)
    chosen = sorted({*highest[: _CLOSE_UPS - 1], len(run.alarms) - 1} - {-1})

    def compare(alarm: Alarm, cause: Cause) -> CloseUp:
        rows, column = _steps_around(run, alarm), run.model.mapped.index(cause.sensor)
        return CloseUp(
            cause.sensor,
            run.model.units.get(cause.sensor, ""),
            cause.share,
            run.dated,
            _span(run, rows),
            _draw_bands(run, rows, _CLOSE_UP_POINTS),
            _draw_line(run, rows, run.steps.actual[:, column], _CLOSE_UP_POINTS),
            _draw_line(run, rows, run.steps.expected[:, column], _CLOSE_UP_POINTS),
        )

    alarms = ((index, run.alarms[index]) for index in chosen)
    return {i: [compare(alarm, c) for c in leading_causes(alarm.causes)] for i, alarm in alarms}


def draw_atlas(run: Backtest) -> AtlasPicture:
    scored = np.flatnonzero(run.scored)
    # Counted from the end, so that the trail ends where the machine is.
    steps = scored[:: -1 - len(scored) // _MOST_PLACED_STEPS][::-1]
    return picture_atlas(run.model, run.readings, run.steps.times[steps], run.steps.alarm[steps])


def draw_planes(model: Model, blamed: set[str]) -> list[Plane]:
    """Those of the blamed sensors come first."""
    atlas = model.atlas
    order = sorted(range(len(model.mapped)), key=lambda j: model.mapped[j] not in blamed)

    def plane(sensor: str, values: Floats) -> Plane:
        ends = (format_value(end, np.ptp(values)) for end in (values.min(), values.max()))
        return Plane(sensor, model.units.get(sensor, ""), atlas.columns, values.tolist(), *ends)

    return [plane(model.mapped[j], atlas.means[:, j]) for j in order[:_MOST_PLANES]]


def tabulate_quality(run: Backtest) -> Table:
    model, times = run.model, run.readings.times

    def row(sensor: str, column: Floats) -> tuple[str, ...]:
        present = np.isfinite(column)
        name = f"{sensor} ({model.units[sensor]})" if model.units.get(sensor) else sensor
        if not present.any():
            return name, "0", "throughout", "-", "-", "-", "absent"
        values = column[present]
        edges = np.concatenate([times[:1] - model.interval, times[present], times[-1:] + 1])
        gap = np.diff(edges).max()
        figures = values.min(), float(values.mean()), values.max()
        return (
            name,
            f"{len(values):,}",
            format_span(gap / SECOND, model.timed) if gap > 1.5 * model.interval else "none",
            *(format_value(figure, np.ptp(values) / 10) for figure in figures),
            run.health[sensor].label.replace("_", " "),
        )

    heading = ("Sensor", "Readings", "Longest gap", "Min", "Mean", "Max", "At the end")
    return [heading, *map(row, model.sensors, run.readings.values.T, strict=True)]


def _clock(run: Backtest, rows: slice) -> tuple[Ints, int]:
    """The steps' times and interval, as they are shown."""
    return run.shown(run.steps.times[rows]), run.model.interval if run.dated else SECOND


def _span(run: Backtest, rows: slice) -> Band:
    times, interval = _clock(run, rows)
    first, last = times[[0, -1]].tolist() if len(times) else (0, 0)
    return first / SECOND, (last + interval) / SECOND


def _draw_line(run: Backtest, rows: slice, values: Floats, points: int) -> Series:
    times, interval = _clock(run, rows)
    return thin(times, values[rows], points, interval)


def _draw_bands(run: Backtest, rows: slice, points: int) -> Bands:
    times, interval = _clock(run, rows)
    marks = run.steps.status[rows], run.steps.alarm[rows], run.steps.unfamiliar[rows]
    return find_bands(times, step_lengths(times, interval), *marks, points // 4)


def _steps_around(run: Backtest, alarm: Alarm) -> slice:
    first, end = run.steps.times.searchsorted([alarm.start, run.end_of(alarm)])
    margin = max((end - first) // 2, _FEWEST_STEPS_AROUND)
    return slice(max(first - margin, 0), end + margin)
