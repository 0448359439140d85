"""The state folder's SQLite database: its schema, and how it is opened."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from somwatch.errors import InputError

FILE = "somwatch.db"
VERSION = 2
"""It adds the journal, and its states are of another format."""
SCHEMA = f"""
BEGIN;
CREATE TABLE daemon (id TEXT NOT NULL, served BLOB);
INSERT INTO daemon VALUES ('{{id}}', NULL);
CREATE TABLE machines (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE events (
    id TEXT PRIMARY KEY, machine TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER,
    content BLOB NOT NULL
);
CREATE INDEX events_by_start ON events (start, id);
CREATE INDEX events_by_machine ON events (machine, start, id);
-- `position` counts all bytes ever recorded, so a range of it is a size.
CREATE TABLE recordings (position INTEGER PRIMARY KEY, event TEXT NOT NULL, excerpt BLOB NOT NULL);
CREATE INDEX recordings_by_event ON recordings (event);
PRAGMA user_version = {VERSION};
COMMIT;
"""
JOURNAL = "CREATE TABLE IF NOT EXISTS journal (position INTEGER PRIMARY KEY, entry BLOB NOT NULL)"
_PASSING = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN)
LOCK = "lock"
"""The one writer holds it. Readers need none."""


@contextmanager
def connected(folder: Path, mode: str) -> Iterator[sqlite3.Connection]:
    path = folder / FILE
    address = f"{path.absolute().as_uri()}?mode={mode}"
    try:
        with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:
            if (version := schema_version(connection)) > VERSION:
                raise InputError(
                    f"{path} has schema version {version}, and this somwatch reads up to "
                    f"{VERSION}. Upgrade somwatch, or pass another --state-dir."
                )
            yield connection
    except (sqlite3.DatabaseError, UnicodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _PASSING:
            raise OSError(f"{path} cannot be used for now: {error}. Check the disk.") from error
        raise InputError(
            f"{path} cannot be used: {error}. Restore it, or pass another --state-dir."
        ) from error


def schema_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
