"""The one writer: it scores what is queued, commits it in one transaction, then acknowledges.

It commits on the event loop. Requests gather in their sockets meanwhile and share the next commit,
and nobody sees a result before it is on disk. If a commit fails, nothing more is scored until it
has been retried with success, so memory is never more than one commit ahead.
"""

import asyncio
import logging
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from somwatch.detect import Model
from somwatch.history import HistoryReader
from somwatch.history.chunks import Rows
from somwatch.service.batch import Batch, Receipt
from somwatch.service.live.fleet import Fleet
from somwatch.service.live.machine import Machine
from somwatch.service.refusals import Unavailable
from somwatch.service.state.saved import encode_saved
from somwatch.service.state.store import Store

log = logging.getLogger(__name__)

Clock = Callable[[], int]

TICK_SECONDS = 0.25
_LONGEST_TICK_SECONDS = 1.0
_MACHINES_TICKED_A_SECOND = 5000
_STALLED_AFTER_SECONDS = 30
_ENOUGH_JOBS = 64
_TURNS_FROM_SOCKET_TO_QUEUE = 3


class Totals:
    """The sum of all receipts."""

    def __init__(self) -> None:
        self.accepted: Counter[str] = Counter()
        self.rejected: Counter[tuple[str, str]] = Counter()
        """By source and reason."""
        self.ignored = {"unknown_sensor": 0, "unreadable": 0}
        self.last_errors: dict[str, list[str]] = {}

    def add(self, source: str, receipt: Receipt) -> None:
        self.accepted[source] += receipt.accepted
        self.ignored["unknown_sensor"] += receipt.unknown_values
        self.ignored["unreadable"] += receipt.unreadable_values
        for reason, count in receipt.rejected.items():
            self.rejected[source, reason] += count
        if receipt.errors:
            self.last_errors[source] = receipt.errors


class _Job(NamedTuple):
    batch: Batch
    source: str
    patient: bool
    done: asyncio.Future[Receipt]


class Engine:
    def __init__(self, fleet: Fleet, store: Store, clock: Clock) -> None:
        self.fleet = fleet
        self.clock = clock
        self.totals = Totals()
        self.commits = 0
        self.commit_seconds = 0.0
        self.store_problem: str | None = None
        self.history = store.history
        fleet.recall = self._recall
        self._store = store
        self._queue: list[_Job] = []
        self._wake = asyncio.Event()
        self._stopping = False
        self._tick_due = False
        self._ticked = time.monotonic()

    @property
    def problem(self) -> str | None:
        """Why readings are not being scored, if they are not."""
        if time.monotonic() - self._ticked > _STALLED_AFTER_SECONDS and not self.store_problem:
            return f"Scoring has made no progress for {_STALLED_AFTER_SECONDS} s."
        return self.store_problem

    async def submit(self, batch: Batch, source: str, *, patient: bool = False) -> Receipt:
        """Return once the batch is committed. Unless `patient`, give up on a failing disk."""
        if not patient and (problem := self.problem):
            raise Unavailable(problem)
        job = _Job(batch, source, patient, asyncio.get_running_loop().create_future())
        self._queue.append(job)
        self._wake.set()
        return await job.done

    async def sync(self) -> None:
        """Return once all changes made to the fleet so far are committed."""
        await self.submit(Batch(), "", patient=True)

    @contextmanager
    def amending(self, machine: Machine) -> Iterator[None]:
        """Commit what an operator changes in the block, or else undo it and raise Unavailable."""
        if problem := self.problem:
            raise Unavailable(problem)
        before = encode_saved(machine.saved)
        yield
        if machine.name in self.fleet.machines:
            machine.save()
        if not self.commit():
            self.fleet.restore(machine.name, before, self.clock())
            raise Unavailable(self.store_problem)

    def stop(self) -> None:
        """Make `run` return once it has committed what is queued."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        self.commit()  # commands find the models by it
        ticker = asyncio.create_task(self._wake_regularly())
        try:
            while not self._stopping or self._queue:
                await self._wake.wait()
                await self._gather()
                self._wake.clear()
                await self._work()
            self.fleet.checkpoint()  # the next start may be with other models
            self.commit()
        finally:
            ticker.cancel()

    async def _wake_regularly(self) -> None:
        while True:
            # A tick visits every machine, so a large fleet has fewer.
            rest = min(len(self.fleet.machines) / _MACHINES_TICKED_A_SECOND, _LONGEST_TICK_SECONDS)
            await asyncio.sleep(max(TICK_SECONDS, rest))
            self._tick_due = True
            self._wake.set()

    async def _gather(self) -> None:
        """Let requests that are already on their way join, since a commit costs more than a row."""
        waiting = 0
        # Only posts: a source gathers its own messages, and submits one batch at a time.
        while waiting < len(self._queue) < _ENOUGH_JOBS and not self._queue[-1].patient:
            waiting = len(self._queue)
            for _ in range(_TURNS_FROM_SOCKET_TO_QUEUE):
                await asyncio.sleep(0)

    async def _work(self) -> None:
        # A job is done already if its sender has gone, or has been told to try again.
        jobs, self._queue = [job for job in self._queue if not job.done.done()], []
        receipts = self._score(jobs)
        self._remember()
        while not self.commit():
            self._turn_away(jobs + self._queue)
            if self._stopping:
                return
            await asyncio.sleep(TICK_SECONDS)
        for job, receipt in zip(jobs, receipts, strict=True):
            if not job.done.done():
                job.done.set_result(receipt)

    def _score(self, jobs: list[_Job]) -> list[Receipt]:
        now = self.clock()
        receipts = [self.fleet.take(job.batch, job.source, now) for job in jobs]
        for job, receipt in zip(jobs, receipts, strict=True):
            self.totals.add(job.source, receipt)
        if self._tick_due:
            self._tick_due, self._ticked = False, time.monotonic()
            self.fleet.tick(now)
        return receipts

    def _remember(self) -> None:
        """Before the commit, so that a crash loses no step that was acknowledged."""
        changes, room = self.fleet.changes, self.fleet.catalog.config.serve.max_history_megabytes
        steps, changes.steps = changes.steps, []
        self.history.write(steps, self.clock(), room << 20)

    def _recall(self, machine: str, model: Model, span: tuple[int, int]) -> Rows:
        self._remember()
        reader, unfolded = HistoryReader(self.history.folder), self.history.unfolded(machine)
        return reader.rows(machine, span, model.mapped, unfolded)

    def commit(self) -> bool:
        """Store what has changed. If that fails, it is tried again at the next tick."""
        began = time.perf_counter()
        try:
            self._store.check_files()
            if changes := bool(self.fleet.changes):
                self._store.commit(self.fleet.changes, self.fleet.catalog.config.serve)
        except (sqlite3.Error, OSError) as error:
            if not self.store_problem:
                log.error("The state cannot be saved, so readings are refused for now: %s", error)
            self.store_problem = f"The state cannot be saved: {error}."
            return False
        self.fleet.changes.clear()
        if self.store_problem:
            log.info("The state is being saved again")
        self.store_problem = None
        if changes:
            self.commits += 1
            self.commit_seconds += time.perf_counter() - began
        return True

    def _turn_away(self, jobs: list[_Job]) -> None:
        for job in jobs:
            if not job.patient and not job.done.done():
                job.done.set_exception(Unavailable(self.store_problem))
