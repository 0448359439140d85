"""Reading what has been committed, from any thread or process, with or without a daemon."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from somwatch.errors import InputError
from somwatch.lifecycle.catalog import stamp
from somwatch.lifecycle.decisions import Decisions
from somwatch.lifecycle.event_filter import EventFilter, add_up
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.recordings import decode_excerpt
from somwatch.lifecycle.versions import Verdict
from somwatch.readings import Readings
from somwatch.service.state.database import FILE, LOCK, connected
from somwatch.service.state.saved import Saved, decode_saved
from somwatch.service.state.served import Served

_DAEMON_SECONDS = 20


class _EventWithUnreadCauses(Event, frozen=True):
    """They are two thirds of the time that decoding takes."""

    causes: msgspec.Raw  # type: ignore[assignment]


_decode_event = msgspec.msgpack.Decoder(Event).decode
_decode_without_causes = msgspec.msgpack.Decoder(_EventWithUnreadCauses).decode


@dataclass(frozen=True)
class Archive:
    folder: Path

    @property
    def exists(self) -> bool:
        """As far as this user may know."""
        return os.access(self.folder / FILE, os.R_OK)

    def events(
        self,
        wanted: EventFilter = EventFilter(),  # noqa: B008 (it is frozen)
        verdicts: Mapping[str, Verdict] = {},
        before: Event | None = None,
    ) -> Iterator[Event]:
        """Newest first. They are read as they are asked for, so ask on one thread."""
        return self._events(wanted, verdicts, before, _decode_event)

    def totals(self, wanted: EventFilter, verdicts: Mapping[str, Verdict]) -> dict[str, Any]:
        decode = _decode_without_causes if wanted.sensor is None else _decode_event
        return add_up(self._events(wanted, verdicts, None, decode), verdicts)

    def _events(
        self,
        wanted: EventFilter,
        verdicts: Mapping[str, Verdict],
        before: Event | None,
        decode: Callable[[bytes], Event],
    ) -> Iterator[Event]:
        conditions = {
            "machine = :machine": wanted.machine is not None,
            "end IS NULL": wanted.only_open,
            "(end IS NULL OR end >= :start)": wanted.start is not None,
            "start < :end": wanted.end is not None,
            "(start, id) < (:before, :id)": before is not None,
        }
        where = " AND ".join(text for text, applies in conditions.items() if applies) or "1"
        values = msgspec.structs.asdict(wanted)
        values |= {"before": before.start, "id": before.id} if before else {}
        query = f"SELECT content FROM events WHERE {where} ORDER BY start DESC, id DESC"
        with self._reading() as connection:
            rows = connection.execute(query, values)
            yield from wanted.among((decode(content) for (content,) in rows), verdicts)

    def event(self, key: str) -> Event | None:
        with self._reading() as connection:
            row = connection.execute("SELECT content FROM events WHERE id = ?", (key,)).fetchone()
            return _decode_event(row[0]) if row else None

    def recording(self, event: str) -> Readings | None:
        """The raw readings around an event, in order of arrival, unless they have made way."""
        query = "SELECT excerpt FROM recordings WHERE event = ? ORDER BY position"
        with self._reading() as connection:
            parts = [decode_excerpt(part) for (part,) in connection.execute(query, (event,))]
        if not parts:
            return None
        sensors = tuple(dict.fromkeys(name for part in parts for name in part.sensors))
        times = np.concatenate([part.times for part in parts])
        return Readings(sensors, times, np.concatenate([p.select(sensors).values for p in parts]))

    def watched(self, event: Event) -> Readings | None:
        """An event's recording, without what came during maintenance."""
        if (readings := self.recording(event.id)) is None:
            return None
        for window in self.saved(event.machine).maintenance:
            times = readings.times
            readings = readings.rows((times < window.start) | (times >= window.end))
        return readings

    def saved(self, machine: str) -> Saved:
        with self._reading() as connection:
            query = "SELECT state FROM machines WHERE name = ?"
            row = connection.execute(query, (machine,)).fetchone()
        return decode_saved(machine, row[0]) if row else Saved()

    def decisions(self) -> Decisions:
        """With the models that the daemon last served from this folder."""
        served = self._served()
        return Decisions(served.config(self.folder), served.stranded)

    def await_daemon(self, machines: Iterable[str]) -> bool:
        """Whether a daemon on this folder has read these machines' ledgers as they are now."""
        decisions, deadline = self.decisions(), time.monotonic() + _DAEMON_SECONDS
        ledgers = {name: decisions.versions(name).ledger_file for name in machines}
        while self._has_daemon() and time.monotonic() < deadline:
            read = self._served().ledgers
            if all(read.get(name) == stamp(ledger) for name, ledger in ledgers.items()):
                return True
            time.sleep(0.1)
        return False

    def _served(self) -> Served:
        with self._reading() as connection:
            [(content,)] = connection.execute("SELECT max(served) FROM daemon")
            if content:
                return msgspec.msgpack.decode(content, type=Served)
        return Served([], {}, None, {}, False)

    def _has_daemon(self) -> bool:
        try:
            with (self.folder / LOCK).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        if not self.exists:
            raise InputError(f"{self.folder} holds no somwatch state. Pass the right --state-dir.")
        with connected(self.folder, "ro") as connection:
            try:
                yield connection
            except (ValueError, TypeError) as error:
                raise sqlite3.DatabaseError(f"a record is damaged ({error})") from error
