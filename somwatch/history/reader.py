"""Reads the history, from any thread or process, with or without a daemon."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from somwatch.detect import Status
from somwatch.detect.results import Codes
from somwatch.errors import InputError
from somwatch.evaluate.coverage import step_lengths
from somwatch.history.chunks import (
    Hours,
    Packed,
    Rows,
    Singles,
    from_records,
    in_order,
    merge_hours,
    pack,
    pick,
    to_hours,
    unpack,
)
from somwatch.history.database import (
    FILE,
    Series,
    Tier,
    connect,
    decode_chunk,
    read_series,
    replay_journal,
)
from somwatch.readings import Flags, Ints, Readings
from somwatch.times import HOUR

Span = tuple[int, int]
"""Both ends are included."""

ALWAYS = (-(2**62), 2**62)

_MOST_BYTES_IN_FULL = 32 << 20
_IN_FULL = f"series = ? AND tier IN ({Tier.RECENT}, {Tier.EVENT})"
_IN_HOURS = f"series = ? AND tier = {Tier.HOURS}"
_OVERLAPS = "last >= ? AND first <= ?"


class Track(NamedTuple):
    """A machine's score and one sensor, over time. An hour that was thinned is two points."""

    times: Ints
    lengths: Ints
    """The time that each point speaks for."""
    thinned: Flags
    status: Codes
    severity: Codes
    unfamiliar: Flags
    score: Singles
    actual: Singles
    expected: Singles

    def rows(self, which: slice | Flags | Ints) -> "Track":
        return Track._make(column[which] for column in self)


@dataclass(frozen=True)
class HistoryReader:
    folder: Path

    def track(
        self, machine: str, span: Span, sensor: str | None, unfolded: list[Series] | None = None
    ) -> Track:
        """In full where that is kept and not too much to read, and elsewhere by the hour."""
        whole_hours = span[0] // HOUR * HOUR, (span[1] // HOUR + 1) * HOUR - 1
        tracks = []
        with self._reading(machine, unfolded) as (connection, known):
            for series in known:
                hours = _hours(connection, series, whole_hours)
                rows = _rows(connection, series, whole_hours, _MOST_BYTES_IN_FULL)
                tracks += _combine(series, hours, rows, sensor)
        track = _join(tracks)
        return track.rows((track.times >= span[0]) & (track.times <= span[1]))

    def latest(
        self, machine: str, steps: int, sensor: str | None, unfolded: list[Series] | None = None
    ) -> Track:
        tracks = []
        with self._reading(machine, unfolded) as (connection, known):
            for series in known:
                rows = _latest_rows(connection, series, steps)
                tracks.append(_track_of_rows(series, rows, sensor))
        return _join(tracks).rows(slice(-steps, None))

    def readings(self, machine: str, span: Span, sensors: tuple[str, ...]) -> Readings:
        """The scored steps that are kept in full. A sensor that was not kept is missing."""
        parts = [Readings(sensors, np.empty(0, np.int64), np.empty((0, len(sensors))))]
        with self._reading(machine, None) as (connection, known):
            for series in known:
                rows = _rows(connection, series, span, most_bytes=inf)
                rows = pick(rows, rows.status == Status.SCORED)
                own = Readings(series.sensors, rows.times, rows.actual.astype(np.float64))
                parts.append(own.select(sensors))
        times, values = zip(*((part.times, part.values) for part in parts), strict=True)
        joined = Readings(sensors, np.concatenate(times), np.concatenate(values))
        return joined.rows(joined.times.argsort(kind="stable"))

    def rows(
        self, machine: str, span: Span, sensors: tuple[str, ...], unfolded: list[Series] | None
    ) -> Rows:
        """The steps that are kept in full, of a model with just these sensors."""
        with self._reading(machine, unfolded) as (connection, known):
            own = (series for series in known if series.sensors == sensors)
            parts = [pack(_rows(connection, series, span, _MOST_BYTES_IN_FULL)) for series in own]
        return in_order(unpack(Rows, parts, len(sensors)))

    def hours(
        self, span: Span, machine: str | None = None, last: int | None = None
    ) -> Iterator[tuple[Series, Hours]]:
        """For each series that has any. With `last`, at least that long up to its last hour."""
        with self._reading(machine, None) as (connection, known):
            for series in known:
                query = f"SELECT max(first) FROM chunks WHERE {_IN_HOURS} AND first <= ?"
                (day,) = connection.execute(query, (series.id, span[1])).fetchone()
                start = span[0] if last is None or day is None else max(span[0], day - last)
                if len((hours := _hours(connection, series, (start, span[1]))).times):
                    yield series, hours

    def steps(self, series: Series, span: Span) -> Rows:
        """Those kept in full, of a series that `hours` has given."""
        with self._reading(series.machine, [series]) as (connection, known):
            current = next(each for each in known if each.id == series.id)
            return _rows(connection, current, span, _MOST_BYTES_IN_FULL)

    def machines(self) -> set[str]:
        with self._reading(None, []) as (_, known):
            return {series.machine for series in known}

    def extent(self, span: Span, last: int) -> Span | None:
        """The first and the last time of what `hours` gives."""
        ends = [(int(h.times[0]), int(h.last[-1])) for _, h in self.hours(span, last=last)]
        return (min(first for first, _ in ends), max(last for _, last in ends)) if ends else None

    @contextmanager
    def _reading(
        self, machine: str | None, unfolded: list[Series] | None
    ) -> Iterator[tuple[sqlite3.Connection, list[Series]]]:
        try:
            if not (self.folder / FILE).is_file():
                with closing(sqlite3.connect(":memory:")) as nothing:
                    yield nothing, []
                return
            with closing(connect(self.folder, write=False)) as connection:
                connection.execute("BEGIN")
                series = read_series(connection, machine)
                if unfolded is None:
                    replay_journal(connection, series)
                for copy in unfolded or ():
                    # If it has been folded since the copy was made, the chunks have these steps.
                    if copy.id in series and series[copy.id].folded == copy.folded:
                        series[copy.id] = copy
                yield connection, list(series.values())
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            raise InputError(
                f"{self.folder / FILE} cannot be read: {error}. Restore it, or delete it to "
                "start an empty history."
            ) from error


def _chunks(connection: sqlite3.Connection, where: str, *values: int) -> list[Packed]:
    found = connection.execute(f"SELECT id, columns FROM chunks WHERE {where}", values)
    return [decode_chunk(columns) for _, columns in sorted(found)]


def _hours(connection: sqlite3.Connection, series: Series, span: Span) -> Hours:
    parts = _chunks(connection, f"{_IN_HOURS} AND {_OVERLAPS}", series.id, *span)
    if series.unfolded:
        with np.errstate(over="ignore", invalid="ignore"):
            parts.append(pack(to_hours(_as_rows(series, []))))
    hours = merge_hours(unpack(Hours, parts, len(series.sensors)))
    return pick(hours, (hours.last >= span[0]) & (hours.times <= span[1]))


def _as_rows(series: Series, chunks: list[Packed]) -> Rows:
    sensors = len(series.sensors)
    return in_order(unpack(Rows, [*chunks, pack(from_records(series.unfolded, sensors))], sensors))


def _rows(connection: sqlite3.Connection, series: Series, span: Span, most_bytes: float) -> Rows:
    where, values = f"{_IN_FULL} AND {_OVERLAPS}", (series.id, *span)
    (size,) = connection.execute(f"SELECT total(size) FROM chunks WHERE {where}", values).fetchone()
    chunks = _chunks(connection, where, *values) if size <= most_bytes else []
    rows = _as_rows(series, chunks)
    return pick(rows, (rows.times >= span[0]) & (rows.times <= span[1]))


def _latest_rows(connection: sqlite3.Connection, series: Series, steps: int) -> Rows:
    chunks: list[Packed] = []
    query = f"SELECT id FROM chunks WHERE {_IN_FULL} ORDER BY last DESC"
    for (key,) in connection.execute(query, (series.id,)).fetchall():
        chunks[:0] = _chunks(connection, "id = ?", key)
        if (steps := steps - len(unpack(Rows, chunks[:1], len(series.sensors)).times)) <= 0:
            break
    return _as_rows(series, chunks)


def _combine(series: Series, hours: Hours, rows: Rows, sensor: str | None) -> list[Track]:
    """An hour is given in full if its first and last step are both there."""
    whole = np.isin(hours.times, rows.times) & np.isin(hours.last, rows.times)
    rows = pick(rows, np.isin(rows.times // HOUR, hours.times[whole] // HOUR))
    return [_track_of_rows(series, rows, sensor), _track_of_hours(series, hours, ~whole, sensor)]


def _column(series: Series, values: Singles, sensor: str | None) -> Singles:
    if sensor not in series.sensors:
        return np.full(len(values), np.nan, np.float32)
    return values[:, series.sensors.index(sensor)]


def _track_of_rows(series: Series, rows: Rows, sensor: str | None) -> Track:
    lengths, thinned = np.full(len(rows.times), series.interval), np.zeros(len(rows.times), bool)
    values = (_column(series, each, sensor) for each in (rows.actual, rows.expected))
    marks = rows.status, rows.severity, rows.unfamiliar
    return Track(rows.times, lengths, thinned, *marks, rows.score, *values)


def _track_of_hours(series: Series, hours: Hours, which: Flags, sensor: str | None) -> Track:
    """The lowest values stand at the hour's first step, and the highest at its last."""
    hours = pick(hours, which)
    several = hours.last > hours.times
    actual_low, actual_high, expected_low, expected_high = (
        _column(series, values, sensor) for values in hours[-5:-1]
    )
    shared = several, hours.status, hours.severity, hours.unfamiliar
    step = np.full(len(several), series.interval)
    until_last = np.where(several, hours.last - hours.times, step)
    lows = Track(hours.times, until_last, *shared, hours.score_low, actual_low, expected_low)
    highs = Track(hours.last, step, *shared, hours.score_high, actual_high, expected_high)
    return _concatenate([lows, highs.rows(several)])


def _concatenate(tracks: list[Track]) -> Track:
    return Track._make(map(np.concatenate, zip(*tracks, strict=True)))


def _join(tracks: list[Track]) -> Track:
    kinds = "i8", "i8", "?", "u1", "u1", "?", "f4", "f4", "f4"
    empty = Track._make(np.empty(0, kind) for kind in kinds)
    track = _concatenate([empty, *tracks])
    track = track.rows(track.times.argsort(kind="stable"))
    return track._replace(lengths=step_lengths(track.times, track.lengths))
