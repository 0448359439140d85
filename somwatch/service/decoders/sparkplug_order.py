"""A clustered broker may swap a node's messages. They wait here for those that they overtook."""

from typing import Any, NamedTuple

SEQS = 256
_MOST_WAITING = SEQS // 2


class Message(NamedTuple):
    topic: str
    kind: str
    device: str
    """Empty for the node itself."""
    payload: Any
    arrived: int
    bytes: int


class Sequence:
    """One node's messages. Each method returns those whose turn has come, in order."""

    def __init__(self) -> None:
        self.waiting: list[Message] = []
        self._next: int | None = None
        """Unknown at first, so even the first message waits: it may have overtaken a birth."""
        self._last_sent = 0

    def has_passed(self, message: Message) -> bool:
        """Whether this repeats a message, or comes after we have given up waiting for it."""
        payload = message.payload
        if self._next in (None, payload.seq) or message.kind == "NBIRTH":
            return False
        if payload.timestamp == self._last_sent:
            return payload.HasField("seq") and self._distance(message) > _MOST_WAITING
        return bool(payload.HasField("seq") and payload.timestamp < self._last_sent)

    def add(self, message: Message) -> list[Message]:
        payload = message.payload
        if message.kind == "NBIRTH":
            later = [m for m in self.waiting if m.payload.timestamp >= payload.timestamp]
            self.waiting = [m for m in self.waiting if m.payload.timestamp < payload.timestamp]
            earlier, self.waiting = self.give_up(), later
            return earlier + self._run_from(message)
        if not payload.HasField("seq"):
            return [message]
        if payload.seq == self._next:
            return self._run_from(message)
        self.waiting.append(message)
        return self.give_up() if len(self.waiting) >= _MOST_WAITING else []

    def give_up(self, arrived_by: float = float("inf")) -> list[Message]:
        """Skip whatever has been missing since that time."""
        ready = []
        while self.waiting and self.waiting[0].arrived <= arrived_by:
            nearest = min(self.waiting, key=self._distance)
            self.waiting.remove(nearest)
            ready += self._run_from(nearest)
        return ready

    def _distance(self, message: Message) -> int:
        start = self.waiting[0].payload.seq - _MOST_WAITING if self._next is None else self._next
        return int(message.payload.seq - start) % SEQS

    def _run_from(self, first: Message) -> list[Message]:
        run = [first]
        while True:
            self._next, self._last_sent = (
                (run[-1].payload.seq + 1) % SEQS,
                run[-1].payload.timestamp,
            )
            following = next((m for m in self.waiting if m.payload.seq == self._next), None)
            if following is None:
                return run
            self.waiting.remove(following)
            run.append(following)
