"""A thread for a blocking client. Unlike a pool's, it cannot keep the process from ending."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any


class ClientThread:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        Thread(target=self._work, daemon=True).start()

    def call[Result](
        self, function: Callable[..., Result], *arguments: Any
    ) -> asyncio.Future[Result]:
        outcome: Future[Result] = Future()
        self._jobs.put((partial(function, *arguments), outcome))
        return asyncio.wrap_future(outcome)

    def finish(self) -> None:
        """End the thread once it has made the calls that are waiting."""
        self._jobs.put(None)

    def _work(self) -> None:
        for job, outcome in iter(self._jobs.get, None):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(job())
                except BaseException as error:
                    outcome.set_exception(error)
