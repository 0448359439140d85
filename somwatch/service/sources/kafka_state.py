"""The records of the state topic.

Compaction keeps a key's last record, so a replica that stalled and was replaced must not write to
its successor's keys. Each spell of owning a partition therefore has keys of its own. A reader takes
the checkpoint that got furthest, and deletes the other keys once it has saved under its own.
"""

import secrets
from collections import defaultdict
from typing import Any, NamedTuple
from zlib import crc32

_PART_BYTES = 512 << 10
"""A record is at most about 1 MB, and a very wide machine's checkpoint is more."""


class Record(NamedTuple):
    key: bytes
    value: bytes
    headers: dict[str, Any]


class StatePartition:
    """One partition of the state topic, during one spell of owning it."""

    def __init__(self) -> None:
        self._checkpoints: dict[str, tuple[int, bytes]] = {}
        """By machine, the one that got furthest, and the offset in the readings that it reached."""
        self._spell = secrets.token_hex(8)
        self._parts: defaultdict[tuple[str, int, bytes], dict[int, bytes]] = defaultdict(dict)
        self._older_keys: defaultdict[str, set[bytes]] = defaultdict(set)

    def read(self, key: bytes, value: bytes | None, headers: dict[str, bytes]) -> None:
        machine = key.partition(b"\0")[0].decode()
        if not value:
            self._older_keys[machine].discard(key)
            return
        self._older_keys[machine].add(key)
        offset = int(headers.get("offset", 0))
        save = machine, offset, headers.get("checksum", b"")
        parts = self._parts[save]
        parts[int(headers.get("part", 0))] = value
        if len(parts) == int(headers.get("parts", 1)):
            del self._parts[save]
            if offset >= self._checkpoints.get(machine, (0,))[0]:
                self._checkpoints[machine] = offset, b"".join(parts[n] for n in sorted(parts))

    def take_checkpoints(self, beyond: int) -> dict[str, bytes]:
        """Those read that reach past this offset."""
        found, self._checkpoints = self._checkpoints, {}
        return {machine: saved for machine, (offset, saved) in found.items() if offset > beyond}

    def records(self, machine: str, offset: int, checkpoint: bytes) -> list[Record]:
        starts = range(0, len(checkpoint), _PART_BYTES)
        shared = {"offset": offset, "checksum": crc32(checkpoint), "parts": len(starts)}
        return [
            Record(
                f"{machine}\0{self._spell}\0{part}".encode(),
                checkpoint[start : start + _PART_BYTES],
                {name: str(number) for name, number in (shared | {"part": part}).items()},
            )
            for part, start in enumerate(starts)
        ]

    def take_older_keys(self, machine: str) -> set[bytes]:
        return self._older_keys.pop(machine, set())
