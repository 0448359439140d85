"""Adds steps to the history, and keeps it within its budget.

The history is a convenience. If it cannot be written, it says so and scoring goes on.
"""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from somwatch.detect import Model, Steps
from somwatch.history.chunks import (
    Hours,
    Rows,
    from_records,
    in_order,
    merge_hours,
    pack,
    pick,
    to_hours,
    to_records,
    unpack,
)
from somwatch.history.database import (
    FILE,
    Series,
    Tier,
    connect,
    decode_chunk,
    encode,
    read_series,
    replay_journal,
)
from somwatch.times import DAY, HOUR, MINUTE

log = logging.getLogger(__name__)

KEPT_FOR = {Tier.RECENT: 7 * DAY, Tier.EVENT: 366 * DAY, Tier.HOURS: 366 * DAY}
SHARES_OF_ROOM = {Tier.RECENT: 0.22, Tier.EVENT: 0.10, Tier.HOURS: 0.68}

_STEPS_AROUND_EVENTS = 360
_STEPS_A_CHUNK = 512
_JOURNAL_BYTES_A_SERIES = 256 << 10
_MOST_JOURNAL_BYTES = 128 << 20
_FEWEST_FOLDS_A_WRITE = 2


class HistoryWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problem: str | None = None
        self._connection: sqlite3.Connection | None = None
        self._failed_at = 0
        self._series: dict[str, list[Series]] = {}
        self._current: dict[str, tuple[Model, Series]] = {}
        self._entry = self._journal_bytes = 0
        self._to_fold: list[Series] = []
        self._round_entry = self._round_time = 0
        """The journal's last entry, and the time, when the last round of folding began."""

    def write(self, closed: Sequence[tuple[str, Model, Steps]], now: int, room: int) -> None:
        """Commit these machines' steps, and do a little of the upkeep. `room` is in bytes."""
        if self.problem and 0 <= now - self._failed_at < MINUTE:
            return
        try:
            connection = self._connection or self._open(now)
            self._begin_round_if_due(now)
            if closed or self._to_fold:
                with connection, np.errstate(over="ignore", invalid="ignore"):
                    connection.execute("BEGIN")
                    self._append(connection, closed)
                    self._go_on_folding(connection, now, room)
            self.problem = None
        except (sqlite3.Error, msgspec.DecodeError, ValueError) as error:
            self.close()
            problem = f"The history cannot be saved in {self.folder / FILE}: {error}."
            if problem != self.problem:
                log.error("%s Scoring goes on.", problem)
            self.problem, self._failed_at = problem, now

    def unfolded(self, machine: str) -> list[Series] | None:
        """A copy for a reader, which saves it from searching the journal."""
        if self._connection is None:
            return None
        return [replace(s, unfolded=s.unfolded[:]) for s in self._series.get(machine, ())]

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _open(self, now: int) -> sqlite3.Connection:
        self._connection = connection = connect(self.folder, write=True)
        series = read_series(connection)
        replay_journal(connection, series)
        self._series, self._current, self._to_fold = {}, {}, []
        for each in series.values():
            self._series.setdefault(each.machine, []).append(each)
        query = "SELECT coalesce(max(entry), 0), total(length(parts)) FROM journal"
        last, self._journal_bytes = connection.execute(query).fetchone()
        self._entry = max([last, *(each.folded for each in series.values())])
        self._round_time = now
        return connection

    def _append(
        self, connection: sqlite3.Connection, closed: Sequence[tuple[str, Model, Steps]]
    ) -> None:
        by_width: defaultdict[int, list[tuple[Series, Steps]]] = defaultdict(list)
        for machine, model, steps in closed:
            current = self._current.get(machine)
            if current is None or current[0] is not model:
                current = self._current[machine] = model, self._find(connection, machine, model)
            by_width[len(current[1].sensors)].append((current[1], steps))
        parts = []
        for sensors, blocks in by_width.items():
            owners, own_steps = zip(*blocks, strict=True)
            for series, part in zip(owners, to_records(own_steps, sensors), strict=True):
                series.unfolded += part
                parts.append((series.id, part))
        if parts:
            self._entry += 1
            self._journal_bytes += len(entry := encode(parts))
            connection.execute("INSERT INTO journal VALUES (?, ?)", (self._entry, entry))

    def _find(self, connection: sqlite3.Connection, machine: str, model: Model) -> Series:
        known = self._series.setdefault(machine, [])
        for series in known:
            if (series.sensors, series.interval) == (model.mapped, model.interval):
                return series
        cursor = connection.execute(
            "INSERT INTO series (machine, sensors, interval) VALUES (?, ?, ?)",
            (machine, encode(model.mapped), int(model.interval)),
        )
        known.append(Series(cursor.lastrowid or 0, machine, model.mapped, int(model.interval)))
        return known[-1]

    @property
    def _journal_room(self) -> int:
        return min(_JOURNAL_BYTES_A_SERIES * len(self._series), _MOST_JOURNAL_BYTES)

    def _begin_round_if_due(self, now: int) -> None:
        is_due = self._journal_bytes > self._journal_room or abs(now - self._round_time) > HOUR
        if is_due and not self._to_fold:
            self._to_fold = [s for known in self._series.values() for s in known if s.unfolded]
            self._round_entry, self._round_time, self._journal_bytes = self._entry, now, 0

    def _go_on_folding(self, connection: sqlite3.Connection, now: int, room: int) -> None:
        """A few series at a time, so that no reply waits for a whole round."""
        if not self._to_fold:
            return
        # At an even pace, that has the round done when the journal is half full again.
        may_wait = int(len(self._series) * (1 - 2 * self._journal_bytes / self._journal_room))
        count = max(len(self._to_fold) - may_wait, _FEWEST_FOLDS_A_WRITE)
        for _ in range(min(count, len(self._to_fold))):
            _fold(connection, self._to_fold.pop(), self._entry, now)
        if not self._to_fold:
            connection.execute("DELETE FROM journal WHERE entry <= ?", (self._round_entry,))
            _make_room(connection, room)


def _fold(connection: sqlite3.Connection, series: Series, entry: int, now: int) -> None:
    rows = in_order(from_records(series.unfolded, len(series.sensors)))
    _add_rows(connection, series, rows)
    _add_hours(connection, series, to_hours(rows))
    # By the readings' own clock, so that a replayed past is kept, but never by one that is ahead.
    newest = min(int(rows.times[-1]), now)
    connection.executemany(
        "DELETE FROM chunks WHERE series = ? AND tier = ? AND last < ?",
        [(series.id, tier, newest - span) for tier, span in KEPT_FOR.items()],
    )
    series.folded, series.unfolded = entry, bytearray()
    connection.execute(
        "UPDATE series SET folded = ?, severity = ?, keep_until = ? WHERE id = ?",
        (entry, series.severity, series.keep_until, series.id),
    )


def _add_rows(connection: sqlite3.Connection, series: Series, rows: Rows) -> None:
    margin = max(_STEPS_AROUND_EVENTS * series.interval, HOUR)
    for start in range(0, len(rows.times), _STEPS_A_CHUNK):
        chunk = pick(rows, slice(start, start + _STEPS_A_CHUNK))
        changes = chunk.times[chunk.severity != np.append(series.severity, chunk.severity[:-1])]
        if len(changes):
            connection.execute(
                "UPDATE chunks SET tier = ? WHERE series = ? AND tier = ? AND last BETWEEN ? AND ?",
                (Tier.EVENT, series.id, Tier.RECENT, int(changes[0]) - margin, int(changes[-1])),
            )
            series.keep_until = int(changes[-1]) + margin
        series.severity = int(chunk.severity[-1])
        tier = Tier.EVENT if chunk.times[0] <= series.keep_until else Tier.RECENT
        _insert(connection, series, tier, int(chunk.times[0]), int(chunk.times[-1]), chunk)


def _add_hours(connection: sqlite3.Connection, series: Series, hours: Hours) -> None:
    days = hours.times // DAY
    for day in dict.fromkeys(days.tolist()):
        key = series.id, Tier.HOURS, (day + 1) * DAY - 1
        where = "FROM chunks WHERE series = ? AND tier = ? AND last = ?"
        stored = connection.execute(f"SELECT columns {where}", key).fetchall()
        merged = pick(hours, days == day)
        if stored:
            connection.execute(f"DELETE {where}", key)
            parts = [decode_chunk(stored[0][0]), pack(merged)]
            merged = merge_hours(unpack(Hours, parts, len(series.sensors)))
        _insert(connection, series, Tier.HOURS, day * DAY, key[2], merged)


def _insert(
    connection: sqlite3.Connection,
    series: Series,
    tier: Tier,
    first: int,
    last: int,
    columns: Rows | Hours,
) -> None:
    content = encode(pack(columns))
    connection.execute(
        "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (series.id, tier, first, last, len(content), content),
    )


def _make_room(connection: sqlite3.Connection, room: int) -> None:
    """In each tier that is over its share, the chunks that were written first make way."""
    sizes = dict(connection.execute("SELECT tier, sum(size) FROM chunks GROUP BY tier"))
    query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
    (used,) = connection.execute(query + "pragma_freelist_count, pragma_page_size").fetchone()
    # Pages are never quite full, so less than the room is left for the chunks themselves.
    usable = room * sum(sizes.values()) / used
    for tier, size in sizes.items():
        if (excess := size - SHARES_OF_ROOM[tier] * usable) > 0:
            query = "SELECT id, size FROM chunks INDEXED BY chunks_by_time WHERE tier = ?"
            keys, each = np.array(sorted(connection.execute(query, (tier,)))).T
            oldest = keys[: each.cumsum().searchsorted(excess) + 1]
            connection.executemany("DELETE FROM chunks WHERE id = ?", zip(oldest.tolist()))
