"""The one writer of the state folder's database."""

import errno
import fcntl
import os
import secrets
import sqlite3
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from somwatch.detect import Model, Steps
from somwatch.errors import InputError
from somwatch.files import sync_directory
from somwatch.history import HistoryWriter
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.recordings import encode_excerpt
from somwatch.readings import Floats, Ints
from somwatch.service.state.database import (
    FILE,
    JOURNAL,
    LOCK,
    SCHEMA,
    VERSION,
    connected,
    schema_version,
)
from somwatch.service.state.journal import Journal, Progress, replay
from somwatch.settings.service import ServeSettings

_ROW_OVERHEAD = 64
_PASSING = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE)

_encode = msgspec.msgpack.encode


@dataclass(slots=True)
class Changes:
    """What the next transaction writes. None deletes."""

    states: dict[str, bytes | None] = field(default_factory=dict)
    progress: dict[str, Progress] = field(default_factory=dict)
    """For the journal. Of a machine that is in `states`, it counts for nothing."""
    events: dict[str, Event | None] = field(default_factory=dict)
    excerpts: list[tuple[str, bytes]] = field(default_factory=list)
    steps: list[tuple[str, Model, Steps]] = field(default_factory=list)
    """For the history, which has a database of its own."""
    served: bytes | None = None
    """Where the models are, for commands that are given only the state folder."""

    def __bool__(self) -> bool:
        return bool(self.states or self.progress or self.events or self.excerpts or self.served)

    def clear(self) -> None:
        self.states, self.progress, self.events = {}, {}, {}
        self.excerpts, self.served = [], None

    def record(self, event: str, sensors: tuple[str, ...], times: Ints, values: Floats) -> int:
        """Add raw readings to an event's recording, and return the room that they take."""
        excerpt = encode_excerpt(sensors, times, values)
        self.excerpts.append((event, excerpt))
        return len(excerpt) + _ROW_OVERHEAD


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with ExitStack() as stack:
            try:
                folder.mkdir(mode=0o750, parents=True, exist_ok=True)
                sync_directory(folder)
                fcntl.flock(
                    stack.enter_context((folder / LOCK).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB
                )
            except BlockingIOError:
                raise InputError(
                    f"{folder} is in use by another somwatch. Stop it, or pass another --state-dir."
                ) from None
            except OSError as error:
                kind = OSError if error.errno in _PASSING else InputError
                raise kind(
                    f"{folder} cannot hold the state: {error.strerror}. Pass another --state-dir."
                ) from None
            self.connection = stack.enter_context(connected(folder, "rwc"))
            self.connection.execute("PRAGMA journal_mode = WAL")
            self.connection.execute("PRAGMA synchronous = FULL")
            self.connection.execute("PRAGMA journal_size_limit = 67108864")
            if not (version := schema_version(self.connection)):
                self.connection.executescript(SCHEMA.format(id=secrets.token_hex(6)))
            elif version < VERSION:
                self.connection.execute(f"PRAGMA user_version = {VERSION}")
            self.daemon_id: str = self._one("SELECT max(id) FROM daemon")
            if not self.daemon_id:
                raise sqlite3.DatabaseError("it has lost its id")
            self._states = self._recover_states()
            self._journal = Journal(self.connection)
            self._files = {path: path.stat() for path in (folder / FILE, folder / f"{FILE}-wal")}
            self.history = stack.enter_context(closing(HistoryWriter(folder)))
            self.close = stack.pop_all().close

    def _recover_states(self) -> dict[str, bytes]:
        """Also empty the journal, in which only a crash leaves anything."""
        with self.connection:
            self.connection.execute("BEGIN")
            self.connection.execute(JOURNAL)
            states = dict(self.connection.execute("SELECT name, state FROM machines"))
            self._write_states(recovered := replay(self.connection, states))
            self.connection.execute("DELETE FROM journal WHERE position >= 0")
        return states | recovered

    def take_states(self) -> dict[str, bytes]:
        """Each machine's state at start-up. They are handed over once."""
        states, self._states = self._states, {}
        return states

    def check_files(self) -> None:
        """SQLite goes on writing to a deleted file, and all that it writes there is lost."""
        for path, opened in self._files.items():
            with suppress(OSError):
                if os.path.samestat(path.stat(), opened):
                    continue
            raise OSError(f"{path} has been deleted or replaced. Put it back, or restart somwatch")

    def commit(self, changes: Changes, limits: ServeSettings) -> None:
        """Write all of the changes or none, and wait until the disk has them."""
        changes.states = self._journal.overdue() | changes.states
        with self.connection:
            self.connection.execute("BEGIN")
            self._write_states(changes.states)
            self._journal.write(changes.progress, changes.states)
            if changes.served:
                self.connection.execute("UPDATE daemon SET served = ?", (changes.served,))
            if changes.events:
                self._write_events(changes.events, limits.max_events)
            if changes.excerpts:
                self._write_excerpts(changes.excerpts, limits.max_recordings_megabytes << 20)

    def _write_states(self, states: Mapping[str, bytes | None]) -> None:
        self.connection.executemany(
            "INSERT INTO machines VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET state = ?2",
            [entry for entry in states.items() if entry[1] is not None],
        )
        for name in (name for name, state in states.items() if state is None):
            self.connection.execute("DELETE FROM machines WHERE name = ?", (name,))

    def _write_events(self, events: dict[str, Event | None], most: int) -> None:
        for key, event in events.items():
            if event is None:
                self.connection.execute("DELETE FROM events WHERE id = ?", (key,))
            else:
                self.connection.execute(
                    "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5) "
                    "ON CONFLICT (id) DO UPDATE SET end = ?4, content = ?5",
                    (key, event.machine, event.start, event.end, _encode(event)),
                )
        self.connection.execute(
            "DELETE FROM events WHERE end IS NOT NULL "
            "AND rowid <= (SELECT max(rowid) FROM events) - ?",
            (most,),
        )

    def _write_excerpts(self, excerpts: list[tuple[str, bytes]], room: int) -> None:
        position = self._one("SELECT max(position) FROM recordings") or 0
        for event, excerpt in excerpts:
            position += len(excerpt) + _ROW_OVERHEAD
            self.connection.execute(
                "INSERT INTO recordings VALUES (?, ?, ?)", (position, event, excerpt)
            )
        self.connection.execute("DELETE FROM recordings WHERE position <= ?", (position - room,))

    def _one(self, query: str) -> Any:
        return self.connection.execute(query).fetchone()[0]
