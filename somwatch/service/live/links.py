"""The running sources, each with its link to the engine."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

from somwatch.errors import InputError
from somwatch.service.batch import Batch
from somwatch.service.live.engine import Engine
from somwatch.service.live.machine import Machine
from somwatch.service.sources import Source, build_source, supervise
from somwatch.settings.sources import KafkaSettings, MqttSettings, SourceSettings
from somwatch.times import MINUTE

log = logging.getLogger(__name__)

HTTP = "http"
"""The source of whatever is posted to the daemon."""
_MOST_WARNINGS = 100
# As in SomwatchSourceDown. A source that keeps dropping out for less must mute no alert.
_DOWN_TO_ALERT = 2 * MINUTE


class Feed(NamedTuple):
    settings: SourceSettings
    source: Source


def build_feeds(sources: Iterable[SourceSettings]) -> dict[str, Feed]:
    """Check the sources, and connect to none."""
    feeds: dict[str, Feed] = {}
    for settings in sources:
        source = build_source(settings)
        if source.name in feeds or source.name == HTTP:
            raise InputError(f'Two sources are called "{source.name}". Give each its own `name`.')
        feeds[source.name] = Feed(settings, source)
    return feeds


class EngineLink:
    """The `Link` that a real source is given."""

    def __init__(self, name: str, engine: Engine, daemon_id: str, on_change: bool = False) -> None:
        self.name = name
        self.daemon_id = daemon_id
        self.up_since: int | None = None
        self.back_since = 0
        """When it first came up, or last came back from an outage that had its own alert."""
        self.problem: str | None = "Not yet connected."
        self.warnings: list[str] = []
        self.disconnects = 0
        self.shared = False
        """Whether other replicas may be reading a part of this source."""
        self._down_since = 0
        self._on_change = on_change
        self._engine = engine
        self._fleet = engine.fleet

    def is_in_outage(self, now: int) -> bool:
        return self.up_since is None and now - self._down_since >= _DOWN_TO_ALERT

    def new_batch(self) -> Batch:
        return Batch(conventions=self._fleet.conventions)

    async def submit(self, batch: Batch) -> None:
        batch.on_change = self._on_change
        await self._engine.submit(batch, self.name, patient=True)
        if self.up_since is None:  # it went down while the batch was queued
            self.lapse()

    def up(self) -> None:
        if self.up_since is None:
            log.info("Source %s is up", self.name)
            now = self._engine.clock()
            if self.is_in_outage(now):
                self.back_since = now
            self.up_since, self.problem = now, None

    def down(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("Source %s is down: %s", self.name, problem)
        if self.up_since is not None:
            self.disconnects, self._down_since = self.disconnects + 1, self._engine.clock()
        self.up_since, self.problem = None, problem
        self.lapse()

    def lapse(self) -> None:
        self._fleet.lapse(self.name)

    def warn(self, problems: Iterable[str]) -> None:
        known, self.warnings = self.warnings, list(islice(problems, _MOST_WARNINGS))
        for problem in (problem for problem in self.warnings if problem not in known):
            log.warning("Source %s: %s", self.name, problem)

    def expected(self) -> Mapping[str, tuple[str, ...]]:
        return self._fleet.expected()

    def last_time(self) -> int:
        return self._fleet.last_time(self.name)

    def read_alone(self, alone: bool) -> None:
        self.shared = not alone

    def checkpoints(self, machines: Iterable[str]) -> dict[str, bytes]:
        return self._fleet.checkpoints(machines)

    async def adopt(self, checkpoints: Mapping[str, bytes]) -> None:
        self._fleet.adopt(checkpoints, self._engine.clock())
        await self._engine.sync()

    async def release(self, machines: Iterable[str]) -> None:
        self._fleet.release(machines)
        await self._engine.sync()


class Feeds:
    def __init__(self, engine: Engine, daemon_id: str) -> None:
        self.links: dict[str, EngineLink] = {}
        self._engine = engine
        self._daemon_id = daemon_id
        self._running: dict[str, tuple[SourceSettings, asyncio.Task[None]]] = {}

    async def switch_to(self, feeds: Mapping[str, Feed]) -> None:
        """Run these sources and no others. One whose settings are the same keeps its connection."""
        ending = {
            name: task
            for name, (settings, task) in self._running.items()
            if name not in feeds or feeds[name].settings != settings
        }
        for task in ending.values():
            task.cancel()
        await asyncio.gather(*ending.values(), return_exceptions=True)
        for name in ending:
            del self._running[name]
            self.links.pop(name).lapse()
        for name, (settings, source) in feeds.items():
            if name not in self._running:
                on_change = (
                    isinstance(settings, MqttSettings | KafkaSettings) and settings.on_change
                )
                self.links[name] = link = EngineLink(name, self._engine, self._daemon_id, on_change)
                self._running[name] = settings, asyncio.create_task(supervise(source, link))

    def never_heard(self) -> list[str]:
        """The machines with a model that are neither ours yet, nor can be another replica's."""
        shared = any(link.shared for link in self.links.values())
        return [] if shared else self._engine.fleet.unassigned()

    def reason_for_silence(self, machine: Machine, now: int) -> str | None:
        """Why a machine's silence is not worth an alert of its own, if it is not."""
        source, since = machine.saved.source, machine.intake.watched_since
        # A machine that has never reported may belong to any source.
        for link in (link for name, link in self.links.items() if source in (name, "")):
            if link.is_in_outage(now):
                return "source_down"
            since = max(since, link.back_since)
        return "waiting" if now - since <= machine.intake.allowed_silence else None
