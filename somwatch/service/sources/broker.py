"""A session with an MQTT broker.

paho speaks the protocol, but the event loop drives its socket, and only while messages are wanted.
So there is no thread to contend with, and a slow engine holds the broker back through TCP.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from hashlib import sha256
from ssl import SSLContext, SSLSocket
from typing import Any
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from somwatch.service.batch import Batch
from somwatch.service.link import Link
from somwatch.service.sources.tls import client_context
from somwatch.settings.sources import BrokerSettings
from somwatch.times import wall_clock

_KEEPALIVE_SECONDS = 15
_HANDSHAKE_SECONDS = 15
_MOST_MESSAGES = 4000
_MOST_BYTES = 16 << 20


class Broker:
    """How to reach a broker, and what to ask of it."""

    def __init__(self, settings: BrokerSettings, topic_filter: str, keep_seconds: int = 0) -> None:
        self.settings, self.topic_filter, self.keep_seconds = settings, topic_filter, keep_seconds
        url = urlsplit(settings.url)
        self._secure = url.scheme == "mqtts"
        self.host, self.port = str(url.hostname), url.port or (8883 if self._secure else 1883)
        self.credentials()

    def credentials(self) -> tuple[str | None, SSLContext | None]:
        password, tls = self.settings.password, self.settings.tls
        context = client_context(tls) if self._secure else None
        return password.reveal() if password else None, context

    @asynccontextmanager
    async def subscribe(self, link: Link) -> AsyncIterator[Session]:
        # A new filter makes a new session, since the old one would keep its subscription.
        digest = sha256(f"{link.daemon_id} {link.name} {self.topic_filter}".encode()).hexdigest()
        session = Session(self, self.settings.client_id or f"somwatch{digest[:15]}")
        await session.connect()
        try:
            await session.shake_hands()
            yield session
        finally:
            session.close()


class Session:
    def __init__(self, broker: Broker, client_id: str) -> None:
        self._broker = broker
        self._problem = ""
        self._subscribed = False
        self.granted_qos = 0
        self._inbox: list[MQTTMessage] = []
        self._is_v5 = broker.settings.protocol == "5"
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._is_v5 else not broker.keep_seconds,
            protocol=MQTTv5 if self._is_v5 else MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        password, tls = broker.credentials()
        client.username_pw_set(broker.settings.username, password)
        if tls:
            client.tls_set_context(tls)
        client.on_connect = self._on_connect
        client.on_message = lambda _, __, message: self._inbox.append(message)
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_socket_register_write = lambda *_: None  # Write only when we say so.

    async def connect(self) -> None:
        broker = self._broker
        options: dict[str, Any] = {}
        if self._is_v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = broker.keep_seconds
            properties.ReceiveMaximum = 2 * _MOST_MESSAGES
            options = {"clean_start": not broker.keep_seconds, "properties": properties}
        await asyncio.to_thread(
            self._client.connect, broker.host, broker.port, _KEEPALIVE_SECONDS, **options
        )

    async def shake_hands(self) -> None:
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            while not self._subscribed:
                await self._exchange()

    async def receive(
        self, batch: Batch, decode: Callable[[str, bytes, Batch, int], None]
    ) -> Batch:
        """Add the messages that have come, after waiting up to a second for the first."""
        await self._exchange()
        for message in self._inbox:
            if message.retain:
                batch.reject("retained", f"{message.topic}: a retained message is no new reading.")
            else:
                decode(message.topic, bytes(message.payload), batch, wall_clock())
        return batch

    def acknowledge(self) -> None:
        """Tell the broker that it may forget what was last received."""
        for message in self._inbox:
            self._client.ack(message.mid, message.qos)
        self._inbox.clear()
        self._client.loop_write()

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_write()
        if sock := self._client.socket():
            sock.close()

    async def _exchange(self) -> None:
        client, inbox = self._client, self._inbox
        client.loop_misc()
        client.loop_write()
        await self._until_ready()
        size = 0
        for _ in range(_MOST_MESSAGES):
            count = len(inbox)
            client.loop_read()
            if len(inbox) == count or (size := size + len(inbox[-1].payload)) > _MOST_BYTES:
                break
        if self._problem and not (inbox and self._subscribed):
            raise ConnectionError(self._problem)

    async def _until_ready(self) -> None:
        sock = self._client.socket()
        # Bytes that TLS has already decrypted do not make the socket readable.
        unread = isinstance(sock, SSLSocket) and sock.pending()
        if not sock or unread or (self._subscribed and self._inbox):
            await asyncio.sleep(0)
            return
        loop, ready, number = asyncio.get_running_loop(), asyncio.Event(), sock.fileno()
        loop.add_reader(number, ready.set)
        if self._client.want_write():
            loop.add_writer(number, ready.set)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await ready.wait()
        finally:
            loop.remove_reader(number)
            loop.remove_writer(number)

    def _on_connect(self, client: Client, _: Any, flags: Any, code: ReasonCode, __: Any) -> None:
        if code.is_failure:
            self._problem = f"The broker refused the connection: {code}."
        else:
            client.subscribe(self._broker.topic_filter, qos=1)

    def _on_subscribe(self, _: Any, __: Any, mid: int, codes: list[ReasonCode], ___: Any) -> None:
        if codes[0].is_failure:
            self._problem = f"The broker refused {self._broker.topic_filter}: {codes[0]}."
        else:
            self._subscribed, self.granted_qos = True, codes[0].value

    def _on_disconnect(self, _: Any, __: Any, flags: Any, code: ReasonCode, ___: Any) -> None:
        cause = "" if str(code) == "Unspecified error" else f": {code}"
        self._problem = self._problem or f"The connection to the broker ended{cause}."
