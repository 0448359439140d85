"""Sparkplug B over MQTT, as a listener: we publish no STATE, and no command unless allowed to."""

import time
from collections.abc import AsyncGenerator

from somwatch.service.batch import Batch
from somwatch.service.decoders.sparkplug import NAMESPACE, NodeId, Sparkplug, rebirth_command
from somwatch.service.link import Link
from somwatch.service.sources.broker import Broker, Session
from somwatch.service.sources.supervisor import Source
from somwatch.settings.sources import SparkplugSettings
from somwatch.times import wall_clock

_SECONDS_BETWEEN_REQUESTS = 60
_MOST_REQUESTS = 1000
"""How many nodes may be asked in that time."""


class SparkplugSource(Source):
    def __init__(self, settings: SparkplugSettings) -> None:
        self.name = settings.name or f"{settings.url.rstrip('/')}/{NAMESPACE}/{settings.group}"
        self._settings = settings
        self._broker = Broker(settings, f"{NAMESPACE}/{settings.group}/#")
        self._asked: dict[NodeId, float] = {}

    async def batches(self, link: Link) -> AsyncGenerator[Batch]:
        decoder = Sparkplug(self._settings)  # Aliases may have changed while we were away.
        async with self._broker.subscribe(link) as session:
            link.warn([])
            yield Batch()
            unborn: set[NodeId] = set()
            clashes: set[str] = set()
            while True:
                batch = await session.receive(link.new_batch(), decoder.decode)
                decoder.stop_waiting(batch, wall_clock())
                yield batch
                yield decoder.take_history()
                session.acknowledge()
                if (decoder.out_of_step, {*decoder.clashes.values()}) != (unborn, clashes):
                    unborn, clashes = {*decoder.out_of_step}, {*decoder.clashes.values()}
                    link.warn([*sorted(clashes), *map(self._describe_wait, sorted(unborn))])
                if unborn and self._settings.request_rebirth:
                    self._ask_for_births(unborn, session)

    def _describe_wait(self, node: NodeId) -> str:
        remedy = "" if self._settings.request_rebirth else " Restart it, or set `request_rebirth`."
        return f"Waiting for a birth from {'/'.join(node)}.{remedy}"

    def _ask_for_births(self, nodes: set[NodeId], session: Session) -> None:
        now = time.monotonic()
        asked = {
            node: at for node, at in self._asked.items() if now - at < _SECONDS_BETWEEN_REQUESTS
        }
        for node in sorted(nodes - asked.keys())[: _MOST_REQUESTS - len(asked)]:
            session.publish(*rebirth_command(node, wall_clock()))
            asked[node] = now
        self._asked = asked
