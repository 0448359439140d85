"""A cache for what is worked out from a name, safe against senders that invent names."""

from collections.abc import Callable

_MOST_BYTES = 32 << 20
_ENTRY_BYTES = 400


class Memo[Key, Value](dict[Key, Value]):
    """Computes a missing entry, and starts afresh when its entries outgrow their room."""

    def __init__(self, compute: Callable[[Key], Value]) -> None:
        self._compute = compute
        self._bytes = 0

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        if self._bytes > _MOST_BYTES:
            self.clear()
            self._bytes = 0
        self._bytes += _ENTRY_BYTES + len(repr((key, value)))
        self[key] = value
        return value
