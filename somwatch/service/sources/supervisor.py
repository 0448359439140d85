"""What every source has in common: reconnecting, back-off, acknowledgement and health."""

import asyncio
import logging
import random
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from somwatch.errors import InputError
from somwatch.service.batch import Batch
from somwatch.service.link import Link

_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 15.0
STEADY_AFTER = 30.0
"""Seconds that a connection must last before back-off starts afresh."""

log = logging.getLogger(__name__)


class Source(ABC):
    name: str
    partitioned = False
    """Whether the server decides which machines are ours."""

    @abstractmethod
    def batches(self, link: Link) -> AsyncGenerator[Batch]:
        """Connect, and yield readings until the connection fails with an OSError.

        The first batch, which may be empty, says that the source is up. The generator resumes only
        once a batch is on disk, so the line after `yield` is the place to acknowledge it.
        Secrets and certificates are read anew for each connection, since they get rotated.
        """


async def supervise(
    source: Source, link: Link, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
) -> None:
    """Keep a source running until cancelled."""
    delay = _FIRST_BACKOFF
    while True:
        started = time.monotonic()
        try:
            await _deliver(source, link)
        except Exception as error:
            if not isinstance(error, OSError | InputError):
                log.exception("Source %s failed", source.name)
            link.down(_describe(error))
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError  # which an error in the clean-up had replaced
        if time.monotonic() - started > STEADY_AFTER:
            delay = _FIRST_BACKOFF
        await sleep(delay * random.uniform(0.75, 1))  # so that replicas do not return in step
        delay = min(2 * delay, _LONGEST_BACKOFF)


async def _deliver(source: Source, link: Link) -> None:
    async with aclosing(source.batches(link)) as batches:
        up = False
        async for batch in batches:
            if not up:
                link.up()
                up = True
            if batch.blocks or batch.rejected:
                await link.submit(batch)
    raise ConnectionError("The server closed the connection.")


def _describe(error: BaseException) -> str:
    if isinstance(error, TimeoutError) and not str(error):
        return "The server did not answer in time."
    return str(error) or type(error).__name__
