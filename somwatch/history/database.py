"""The history's file and schema, and what its writer and its readers both take from it."""

import sqlite3
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import msgspec

from somwatch.history.chunks import Packed

FILE = "history.db"

_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE series (
    id INTEGER PRIMARY KEY, machine TEXT NOT NULL, sensors BLOB NOT NULL, interval INTEGER NOT NULL,
    folded INTEGER NOT NULL DEFAULT 0, severity INTEGER NOT NULL DEFAULT 0,
    keep_until INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX series_by_machine ON series (machine);
CREATE TABLE journal (entry INTEGER PRIMARY KEY, parts BLOB NOT NULL);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY, series INTEGER NOT NULL, tier INTEGER NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL, size INTEGER NOT NULL, columns BLOB NOT NULL
);
CREATE INDEX chunks_by_time ON chunks (series, tier, last, first, size);
PRAGMA user_version = {_VERSION};
COMMIT;
"""

encode = msgspec.msgpack.Encoder().encode
decode_chunk = msgspec.msgpack.Decoder(Packed).decode
_decode_entry = msgspec.msgpack.Decoder(list[tuple[int, bytes]]).decode


class Tier(IntEnum):
    RECENT = 0
    EVENT = 1
    """In full, as `RECENT` is, because an alarm starts, changes or ends nearby."""
    HOURS = 2
    """A chunk is a day."""


@dataclass(slots=True)
class Series:
    """A machine's steps while its model has the same sensors and interval."""

    id: int
    machine: str
    sensors: tuple[str, ...]
    interval: int
    folded: int = 0
    """The last entry of the journal whose steps are in chunks."""
    severity: int = 0
    """Of the last step that was folded."""
    keep_until: int = 0
    """Steps up to this time are near an event."""
    unfolded: bytearray = field(default_factory=bytearray)
    """The records of the steps that only the journal has."""


def connect(folder: Path, *, write: bool) -> sqlite3.Connection:
    address = f"{(folder / FILE).absolute().as_uri()}?mode={'rwc' if write else 'ro'}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > _VERSION:
            raise sqlite3.DatabaseError(f"it has schema version {version}, from a newer somwatch")
        if write:
            connection.execute("PRAGMA page_size = 16384")
            connection.execute("PRAGMA journal_mode = WAL")
            # A commit survives the process. Only a power cut can take the latest ones back.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA secure_delete = OFF")
            # Every 4 MB, since replies wait for a checkpoint.
            connection.execute("PRAGMA wal_autocheckpoint = 256")
            connection.execute("PRAGMA journal_size_limit = 8388608")
            if not version:
                connection.executescript(_SCHEMA)
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def read_series(connection: sqlite3.Connection, machine: str | None = None) -> dict[int, Series]:
    """By id, oldest first, and without their unfolded steps."""
    query = "SELECT * FROM series WHERE machine = ?" if machine else "SELECT * FROM series"
    rows = connection.execute(f"{query} ORDER BY id", (machine,) if machine else ())
    return {
        key: Series(key, name, tuple(msgspec.msgpack.decode(sensors)), *numbers)
        for key, name, sensors, *numbers in rows
    }


def replay_journal(connection: sqlite3.Connection, series: dict[int, Series]) -> None:
    """Give each series the steps that only the journal has."""
    for entry, parts in connection.execute("SELECT entry, parts FROM journal ORDER BY entry"):
        for key, part in _decode_entry(parts):
            if key in series and entry > series[key].folded:
                series[key].unfolded += part
