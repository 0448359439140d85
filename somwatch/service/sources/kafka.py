"""Kafka: daemons in one consumer group share the fleet, and a machine follows its partition.

Offsets are committed only after the checkpoints that cover them. Whoever takes a partition over
therefore starts at or before its machines' state, and the detector drops what it has already seen.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from confluent_kafka import KafkaException, Message, TopicPartition

from somwatch.service.batch import Batch
from somwatch.service.decoders.messages import MessageDecoder
from somwatch.service.link import Link
from somwatch.service.sources.client_thread import ClientThread
from somwatch.service.sources.kafka_cluster import PATIENCE_SECONDS, Cluster, client_properties
from somwatch.service.sources.supervisor import Source
from somwatch.settings.sources import KafkaSettings
from somwatch.settings.templates import Pattern
from somwatch.times import SECOND, parse_duration, wall_clock

_MOST_MESSAGES = 10_000
_POLL_SECONDS = 0.1

_partition_of: Callable[[Any], Any] = Message.partition

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Partition:
    offset: int = 0
    """The first message that this replica's detectors have not seen."""
    machines: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    """Names heard since the last save."""
    unsaved: bool = False


class KafkaSource(Source):
    partitioned = True

    def __init__(self, settings: KafkaSettings) -> None:
        self.name = settings.name or f"kafka://{settings.brokers[0]}/{settings.topic}"
        self.settings = settings
        client_properties(settings)
        self._decoder = MessageDecoder(settings, Pattern(settings.key) if settings.key else None)
        self.partitions: dict[int, _Partition] = {}
        """Outlasts a connection: dropping machines in an outage would resolve their alerts."""

    async def batches(self, link: Link) -> AsyncGenerator[Batch]:
        member = _Member(self, link)
        try:
            await member.join()
            while True:
                batch, offsets = await member.fetch()
                yield batch
                await member.advance(offsets)
        except KafkaException as error:
            raise ConnectionError(error.args[0].str()) from error
        except asyncio.CancelledError, GeneratorExit:
            await member.hand_over()
            raise
        finally:
            await member.leave()

    def decode(self, messages: list[Any], link: Link) -> tuple[Batch, int]:
        """One partition's readings, and the offset that follows them."""
        offset = messages[-1].offset() + 1
        batch, payloads = link.new_batch(), filter(None, map(Message.value, messages))
        if self._decoder.decode_together(payloads, batch, _arrival_of(messages[-1])):
            return batch, offset
        batch = link.new_batch()
        for message in filter(Message.value, messages):
            key = (message.key() or b"").decode(errors="replace")
            self._decoder.decode(key, message.value(), batch, _arrival_of(message))
        return batch, offset


class _Member:
    """One spell in the group.

    The clients live on a thread of their own. Rebalance callbacks run there, inside `consume`, and
    call back to the event loop, so they never overlap with a batch.
    """

    def __init__(self, source: KafkaSource, link: Link) -> None:
        self._source, self._link, self._partitions = source, link, source.partitions
        self._cluster = Cluster(source.settings)
        self._loop, self._thread = asyncio.get_running_loop(), ClientThread()
        self._assigned: set[int] = set()
        self._leaving = False
        self._save_seconds = parse_duration(source.settings.checkpoint_every) / SECOND
        self._save_at = self._check_at = 0.0
        self._warnings: dict[str, str] = {}

    async def join(self) -> None:
        await self._thread.call(self._cluster.check_topics)
        self._state_config = self._cluster.ask_state_config()
        self._cluster.consumer.subscribe(
            [self._cluster.topic],
            on_assign=self._on_assign,
            on_revoke=self._on_revoke,
            on_lost=self._on_lost,
        )

    async def fetch(self) -> tuple[Batch, dict[int, int]]:
        """A batch, and the offset that follows it in each partition."""
        if self._cluster.complaint or time.monotonic() > self._check_at:
            await self._check()
        consume = self._cluster.consumer.consume
        messages: list[Any] = await self._thread.call(consume, _MOST_MESSAGES, _POLL_SECONDS)
        self._link.read_alone(len(self._assigned) == self._cluster.partition_count)
        batch, offsets = Batch(), {}
        if error := next(filter(None, map(Message.error, messages)), None):
            raise KafkaException(error)
        messages.sort(key=_partition_of)
        for number, run in groupby(messages, _partition_of):
            if number in self._assigned:
                part, offsets[number] = self._source.decode(list(run), self._link)
                self._partitions[number].changed.update(part.blocks)
                _merge(part, batch)
        return batch, offsets

    async def advance(self, offsets: dict[int, int]) -> None:
        for number, offset in offsets.items():
            partition = self._partitions[number]
            partition.offset, partition.unsaved = max(partition.offset, offset), True
        due = [number for number in self._assigned if self._partitions[number].unsaved]
        if due and time.monotonic() > self._save_at:
            self._save_at = time.monotonic() + self._save_seconds
            await self._thread.call(self._cluster.save, await self._progress(due))

    async def hand_over(self) -> None:
        """Save what can be saved before stopping. What cannot will be read again."""
        self._leaving = True
        with suppress(OSError, KafkaException):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._thread.call(time.sleep, 0)  # Let a running poll and its callbacks end.
                if progress := await self._progress(self._assigned, everything=True):
                    await self._thread.call(self._cluster.save, progress)
        await self._release(self._partitions)

    async def leave(self) -> None:
        self._leaving = True
        closed = self._thread.call(self._cluster.close)
        self._thread.finish()
        await asyncio.wait([closed], timeout=PATIENCE_SECONDS)

    async def _check(self) -> None:
        await self._thread.call(self._cluster.check_topics)
        self._check_at = time.monotonic() + PATIENCE_SECONDS
        self._warn("commit", self._cluster.commit_problem)
        if self._state_config.done() and not self._state_config.exception():
            self._warn("config", self._cluster.advice_on(self._state_config.result()))

    def _on_assign(self, _: Any, partitions: list[TopicPartition]) -> None:
        if self._leaving:
            return
        numbers = {partition.partition for partition in partitions}
        reached = {n: self._partitions[n].offset if n in self._partitions else -1 for n in numbers}
        self._on_loop(self._adopt(self._cluster.read_state(reached) if numbers else {}))

    def _on_revoke(self, _: Any, partitions: list[TopicPartition]) -> None:
        numbers = self._assigned & {partition.partition for partition in partitions}
        if numbers and not self._leaving:
            if progress := self._on_loop(self._progress(numbers, everything=True)):
                self._cluster.save(progress)
            self._on_loop(self._release(numbers))

    def _on_lost(self, _: Any, partitions: list[TopicPartition]) -> None:
        # Another replica may own them by now, so save nothing. The next assignment settles it.
        self._assigned.clear()

    async def _adopt(self, state: dict[int, dict[str, bytes]]) -> None:
        self._assigned.update(state)
        await self._release(self._partitions.keys() - self._assigned)
        for number, records in state.items():
            partition = self._partitions.setdefault(number, _Partition())
            partition.changed |= partition.machines  # An earlier save may have failed.
            partition.machines.update(records)
            await self._link.adopt(records)
        if state:
            log.info("Source %s owns partitions %s", self._source.name, sorted(self._assigned))

    async def _release(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            partition = self._partitions.pop(number)
            self._assigned.discard(number)
            await self._link.release(partition.machines | partition.changed)

    async def _progress(
        self, numbers: Iterable[int], everything: bool = False
    ) -> dict[int, tuple[int, dict[str, bytes]]]:
        """Each partition's offset, with the checkpoints that it is not safe to commit without."""
        progress = {}
        for number in numbers:
            partition = self._partitions[number]
            if not partition.offset:
                continue
            names = partition.changed | partition.machines if everything else partition.changed
            checkpoints = self._link.checkpoints(names)
            for machine in checkpoints.keys() - partition.machines:
                if any(machine in other.machines for other in self._partitions.values()):
                    self._warn("split", f"{machine} is in several partitions. Key by machine.")
            partition.machines.update(checkpoints)
            partition.changed, partition.unsaved = set(), False
            progress[number] = partition.offset, checkpoints
        return progress

    def _warn(self, subject: str, problem: str) -> None:
        self._warnings[subject] = problem
        self._link.warn(filter(None, self._warnings.values()))

    def _on_loop[Result](self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _arrival_of(message: Any) -> int:
    """The record's own time stands for it, so that a replay gives the same rows."""
    sent: int = message.timestamp()[1] * 1000
    return sent if sent > 0 else wall_clock()


def _merge(part: Batch, whole: Batch) -> None:
    for machine, blocks in part.blocks.items():
        whole.blocks[machine] += blocks
    whole.rejected += part.rejected
    whole.errors = whole.errors or part.errors
    whole.stamped |= part.stamped
