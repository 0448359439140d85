"""MQTT at QoS 1 on a kept session, so that the broker holds what we have not yet committed."""

from collections.abc import AsyncGenerator

from somwatch.service.batch import Batch
from somwatch.service.decoders.messages import MessageDecoder
from somwatch.service.link import Link
from somwatch.service.sources.broker import Broker
from somwatch.service.sources.supervisor import Source
from somwatch.settings.sources import MqttSettings
from somwatch.settings.templates import TopicPattern
from somwatch.times import SECOND, parse_duration

_ONLY_QOS_0 = (
    "The broker grants only QoS 0, so what is published while somwatch is away or busy may be "
    "lost. Allow QoS 1 on the broker."
)


class MqttSource(Source):
    def __init__(self, settings: MqttSettings) -> None:
        self.name = settings.name or f"{settings.url.rstrip('/')}/{settings.topic}"
        topic = TopicPattern(settings.topic)
        keep_seconds = parse_duration(settings.session_expiry) // SECOND
        self._broker = Broker(settings, topic.filter, keep_seconds)
        self._decoder = MessageDecoder(settings, topic)

    async def batches(self, link: Link) -> AsyncGenerator[Batch]:
        async with self._broker.subscribe(link) as session:
            link.warn([] if session.granted_qos else [_ONLY_QOS_0])
            yield Batch()
            while True:
                yield await session.receive(link.new_batch(), self._decoder.decode)
                session.acknowledge()
