"""OPC UA subscriptions. The server reports changes only, and we never write to it."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress

from asyncua import Client, ua

from somwatch.service.batch import Batch
from somwatch.service.decoders.changes import Tag
from somwatch.service.link import Link
from somwatch.service.sources.opcua_security import Identity
from somwatch.service.sources.opcua_subscription import Subscription, parse_node
from somwatch.service.sources.supervisor import Source
from somwatch.settings.sources import OpcUaSettings
from somwatch.settings.templates import Template
from somwatch.times import parse_duration

_RETRY_SECONDS = 10
"""How often we ask again for nodes that the server lacked."""
_CHECK_SECONDS = 1
"""How often we look at the server's state, and for new machines."""
_PATIENCE_SECONDS = 10

# A server that has lost some of its devices marks their values as bad, and the others still hold.
_SERVING = (ua.ServerState.Running, ua.ServerState.CommunicationFault)

# The supervisor reports a failure once; asyncua would add tracebacks at every attempt.
logging.getLogger("asyncua").setLevel(logging.CRITICAL)


class OpcUaSource(Source):
    def __init__(self, settings: OpcUaSettings) -> None:
        self.name = settings.name or settings.url
        self._settings = settings
        self._credentials()
        self._template = Template(settings.node) if settings.node else None
        examples = [self._template.fill({"machine": "1", "sensor": "1"})] if self._template else []
        for text in (*examples, *(t for nodes in settings.nodes.values() for t in nodes.values())):
            parse_node(text)

    async def batches(self, link: Link) -> AsyncGenerator[Batch]:
        client = Client(self._settings.url, _PATIENCE_SECONDS, _PATIENCE_SECONDS)
        client.name = client.description = "somwatch"
        # A PLC has few sessions, so a crash must not hold one long.
        client.session_timeout = 60_000
        password, identity = self._credentials()
        if self._settings.username:
            client.set_user(self._settings.username)
            client.set_password(password)
        try:
            if identity:
                await identity.secure(client)
            await client.connect()
            subscription = Subscription(client, parse_duration(self._settings.every))
            await subscription.start()
            expected, check_at, retry_at = None, 0.0, 0.0
            while True:
                if (now := time.monotonic()) >= check_at:
                    check_at = now + _CHECK_SECONDS
                    await _require_serving(client)
                    if link.expected() != expected or now > retry_at:
                        expected, retry_at = dict(link.expected()), now + _RETRY_SECONDS
                        link.warn(await subscription.follow(self._nodes_for(expected)))
                batch, problem = subscription.take()
                yield batch
                if problem:
                    raise ConnectionError(problem)
                await subscription.wait()
        except ua.UaError as error:
            raise ConnectionError(_describe_error(error)) from error
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(client.disconnect(), 2)
            client.disconnect_socket()

    def _credentials(self) -> tuple[str, Identity | None]:
        password, security = self._settings.password, self._settings.security
        return password.reveal() if password else "", Identity(security) if security else None

    def _nodes_for(self, expected: Mapping[str, tuple[str, ...]]) -> dict[Tag, str]:
        nodes = {
            (machine, sensor): self._template.fill({"machine": machine, "sensor": sensor})
            for machine, sensors in expected.items()
            for sensor in sensors
            if self._template
        }
        for machine, listed in self._settings.nodes.items():
            nodes |= {(machine, sensor): node for sensor, node in listed.items()}
        return nodes


def _describe_error(error: ua.UaError) -> str:
    """A security mismatch is reported by the server, or by asyncua from the server's endpoints."""
    rejections = (ua.uaerrors.BadSecurityPolicyRejected, ua.uaerrors.BadSecurityModeRejected)
    if isinstance(error, rejections) or str(error).startswith("No matching endpoints"):
        return "The server requires another security policy or mode. Set `security`."
    return str(error)


async def _require_serving(client: Client) -> None:
    """A server that has failed may stay connected, and go on calling its frozen values good."""
    state = await client.get_node(ua.NodeIds.Server_ServerStatus_State).read_value()
    if state not in _SERVING:
        name = next((known.name for known in ua.ServerState if known == state), state)
        raise ConnectionError(f"The server gives its state as {name}, not Running.")
