"""Saving a quiet machine's readings in place of its whole state.

A state is kilobytes, and rewrites pages of its own. The readings of all machines in one commit
share a page, and a detector that is fed them again comes to the same state.
"""

import logging
import sqlite3
from collections.abc import Collection, Mapping

import msgspec
from msgspec.structs import replace

from somwatch.service.state.saved import Fed, Saved, decode_saved, encode_saved

log = logging.getLogger(__name__)

Progress = tuple[Saved, list[Fed]]
"""A machine's state, and what it has been fed since the last commit."""

_BYTES_A_MACHINE = 16 << 10
_FEWEST_BYTES = 1 << 20


class _Entry(msgspec.Struct, array_like=True):
    """One commit."""

    rewritten: list[str]
    """The machines whose earlier increments no longer count."""
    increments: dict[str, Saved]


_decode_entry = msgspec.msgpack.Decoder(_Entry).decode


def increment(saved: Saved, fed: list[Fed]) -> Saved:
    """All of a state but its two large parts."""
    return replace(saved, detector=None, followed=[], fed=fed)


def with_increments(name: str, state: bytes, increments: list[Saved]) -> bytes:
    if (before := decode_saved(name, state)).detector is None:  # it was damaged
        return encode_saved(before)
    fed = [block for each in (before, *increments) for block in each.fed]
    return encode_saved(
        replace(increments[-1], detector=before.detector, followed=before.followed, fed=fed)
    )


class Journal:
    """It holds nothing when it is made, since `replay` has run."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._position = 0
        """Counts all bytes ever written, so a range of it is a size."""
        self._unsaved: dict[str, tuple[int, Saved]] = {}
        """Oldest first, the machines that have increments, and the position of the first."""

    def overdue(self) -> dict[str, bytes]:
        """The states to write whole, lest a machine that has fallen silent keep it growing."""
        room, states = max(_BYTES_A_MACHINE * len(self._unsaved), _FEWEST_BYTES), {}
        for name, (position, saved) in self._unsaved.items():
            if self._position - position < room:
                break
            states[name] = encode_saved(saved)
        return states

    def write(self, progress: Mapping[str, Progress], rewritten: Collection[str]) -> None:
        """Within a transaction. If that fails, the same may be written again."""
        increments = {}
        for name, (saved, fed) in progress.items():
            if name not in rewritten:
                increments[name] = increment(saved, fed)
                self._unsaved.setdefault(name, (self._position, saved))
        for name in rewritten:
            self._unsaved.pop(name, None)
        oldest, _ = next(iter(self._unsaved.values()), (self._position, None))
        self._connection.execute("DELETE FROM journal WHERE position < ?", (oldest,))
        if self._unsaved:
            entry = encode_saved(_Entry(list(rewritten), increments))
            self._connection.execute("INSERT INTO journal VALUES (?, ?)", (self._position, entry))
            self._position += len(entry)


def replay(connection: sqlite3.Connection, states: Mapping[str, bytes]) -> dict[str, bytes]:
    """The states that the journal adds to, with all that it adds."""
    increments: dict[str, list[Saved]] = {}
    for (content,) in connection.execute("SELECT entry FROM journal ORDER BY position"):
        try:
            entry = _decode_entry(content)
        except (ValueError, TypeError) as error:
            log.error("Machines go on from their last whole state. The rest is damaged: %s", error)
            return {}
        for name in entry.rewritten:
            increments.pop(name, None)
        for name, each in entry.increments.items():
            increments.setdefault(name, []).append(each)
    known = increments.keys() & states.keys()
    return {name: with_increments(name, states[name], increments[name]) for name in known}
