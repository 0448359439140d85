"""All that a source sees of the daemon."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from somwatch.service.batch import Batch


class Link(Protocol):
    """One source's line to the engine. Call it on the event loop's thread only."""

    @property
    def name(self) -> str: ...

    @property
    def daemon_id(self) -> str:
        """Random, and the same for as long as the state folder lasts."""

    def new_batch(self) -> Batch:
        """An empty one, which knows how the daemon's config says that text is to be read."""

    async def submit(self, batch: Batch) -> None:
        """Return once the batch's effects are on disk, so that it can be acknowledged.

        It never fails: while the disk is full it waits. A source that awaits each batch before it
        submits the next therefore has its back-pressure.
        """

    def up(self) -> None:
        """Connected and subscribed."""

    def down(self, problem: str) -> None:
        """Not connected. Every value held for this source lapses. The API shows `problem`."""

    def warn(self, problems: Iterable[str]) -> None:
        """Replace the list of lesser troubles that the API shows, such as tags that are gone."""

    def expected(self) -> Mapping[str, tuple[str, ...]]:
        """The sensors of each machine that is being watched."""

    def last_time(self) -> int:
        """The time of this source's newest reading, also from before a restart, or 0."""

    def read_alone(self, alone: bool) -> None:
        """Say whether we have all partitions, so that no other replica can have a machine."""

    def checkpoints(self, machines: Iterable[str]) -> dict[str, bytes]:
        """Each machine's whole state, its open event included. Unknown names are left out."""

    async def adopt(self, checkpoints: Mapping[str, bytes]) -> None:
        """Take over machines from where another replica left them."""

    async def release(self, machines: Iterable[str]) -> None:
        """Forget machines that another replica now owns: their series, state and open events."""
