"""One OPC UA subscription, by the services themselves.

asyncua's own class would hand over each change alone, and without the time of its report.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from math import ceil, isnan
from typing import Any

from asyncua import Client, ua

from somwatch.errors import InputError
from somwatch.service.batch import Batch
from somwatch.service.decoders.changes import Change, Tag, add_changes, on_senders_clock
from somwatch.times import SECOND, from_datetime, wall_clock
from somwatch.values.moments import LATEST_TIME

_MOST_ITEMS_A_CALL = 500
_QUEUE_A_NODE = 10
_MOST_CHANGES = 200_000
_KEEP_ALIVE = 5 * SECOND
_PATIENCE_SECONDS = 30


class Subscription:
    """It gathers changes until they are taken."""

    def __init__(self, client: Client, period: int) -> None:
        self._client, self._services, self._period = client, client.uaclient, period
        self._handles = count(1)
        self._tags: dict[int, Tag] = {}
        """By our handle."""
        self._items: dict[Tag, tuple[int, int]] = {}
        """Our handle and the server's."""
        self._heard: set[int] = set()
        self._batch = Batch(by_exception=True)
        self._changes: list[Change] = []
        self._last_sent = 0
        self._heard_at = time.monotonic()
        self._news = asyncio.Event()
        self._problem = ""

    async def start(self) -> None:
        wanted = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=self._period / 1000,
            RequestedLifetimeCount=10_000,
            RequestedMaxKeepAliveCount=ceil(_KEEP_ALIVE / self._period),
            MaxNotificationsPerPublish=10_000,
            PublishingEnabled=True,
        )
        given = await self._services.create_subscription(wanted, self._receive)
        self._id = given.SubscriptionId
        keep_alive = given.RevisedPublishingInterval / 1000 * given.RevisedMaxKeepAliveCount
        self._longest_silence = 3 * keep_alive + _PATIENCE_SECONDS
        limit = ua.NodeIds.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall
        self._items_a_call = _MOST_ITEMS_A_CALL
        with suppress(ua.UaStatusCodeError):  # The node is optional, and 0 means no limit.
            server_limit = await self._client.get_node(limit).read_value()
            self._items_a_call = min(server_limit or _MOST_ITEMS_A_CALL, _MOST_ITEMS_A_CALL)

    async def follow(self, nodes: Mapping[Tag, str]) -> list[str]:
        """Subscribe to just these nodes, and say which of them cannot be had."""
        await self._remove([tag for tag in self._items if tag not in nodes])
        absent = {tag: node for tag, node in nodes.items() if tag not in self._items}
        return await self._add(absent) if absent else []

    async def wait(self) -> None:
        """Until there is something to take, or a second has passed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                await self._news.wait()
        self._news.clear()
        if time.monotonic() - self._heard_at > self._longest_silence:
            self._problem = "The server has stopped reporting."

    def take(self) -> tuple[Batch, str]:
        """What has come, and why nothing after it can be relied on, if that is so."""
        batch, self._batch = self._batch, Batch(by_exception=True)
        # A server stamps each node as it comes to it, so one round of sampling has many times.
        add_changes(self._changes, batch, together=self._period // 4)
        self._changes = []
        return batch, self._problem

    async def _add(self, nodes: Mapping[Tag, str]) -> list[str]:
        namespaces = await self._client.get_namespace_array()
        problems, requests = [], []
        for tag, text in nodes.items():
            try:
                requests.append(self._request(_resolve_node(text, namespaces), tag))
            except InputError as error:
                problems.append(str(error))

        def create(some: list[Any]) -> Any:
            stamps = ua.TimestampsToReturn.Source
            parameters = ua.CreateMonitoredItemsParameters(self._id, stamps, some)
            return self._services.create_monitored_items(parameters)

        async for request, result in self._in_calls(create, requests):
            handle = request.RequestedParameters.ClientHandle
            if result.StatusCode.is_good():
                self._items[self._tags[handle]] = handle, result.MonitoredItemId
            else:
                problems.append(f"{nodes[self._tags.pop(handle)]}: {result.StatusCode.name}")
        return problems

    async def _remove(self, tags: list[Tag]) -> None:
        def delete(some: list[Tag]) -> Any:
            ids = [self._items[tag][1] for tag in some]
            parameters = ua.DeleteMonitoredItemsParameters(self._id, ids)
            return self._services.delete_monitored_items(parameters)

        async for tag, _ in self._in_calls(delete, tags):
            del self._tags[self._items.pop(tag)[0]]
            self._changes.append((LATEST_TIME, tag, None))  # after whatever it still reported

    async def _in_calls(
        self, service: Callable[[list[Any]], Awaitable[list[Any]]], items: list[Any]
    ) -> AsyncIterator[tuple[Any, Any]]:
        """Each item with its result, asking for no more at once than the server allows."""
        while some := items[: self._items_a_call]:
            try:
                results = await service(some)
            except ua.uaerrors.BadTooManyOperations:  # It need not state its limit.
                if len(some) == 1:
                    raise
                self._items_a_call = len(some) // 2
                continue
            for pair in zip(some, results, strict=True):
                yield pair
            items = items[len(some) :]

    def _request(self, node: Any, tag: Tag) -> Any:
        handle = next(self._handles)
        self._tags[handle] = tag  # already, since a value may come before the reply
        return ua.MonitoredItemCreateRequest(
            ItemToMonitor=ua.ReadValueId(NodeId=node, AttributeId=ua.AttributeIds.Value),
            MonitoringMode=ua.MonitoringMode.Reporting,
            RequestedParameters=ua.MonitoringParameters(
                ClientHandle=handle,
                SamplingInterval=self._period / 1000,
                QueueSize=_QUEUE_A_NODE,
                DiscardOldest=True,
            ),
        )

    def _receive(self, result: Any) -> None:
        report = result.NotificationMessage
        stated = from_datetime(report.PublishTime)
        sent = stated if stated > 0 else wall_clock()  # No time at all reads as the year 1601.
        for notice in report.NotificationData or ():
            if isinstance(notice, ua.StatusChangeNotification):
                self._problem = f"The subscription ended: {notice.Status.name}."
            elif len(self._changes) + len(notice.MonitoredItems or ()) > _MOST_CHANGES:
                self._problem = "Changes came faster than they could be committed."
                self._batch.reject("overflow", self._problem, len(notice.MonitoredItems))
            else:
                changes = self._read(notice.MonitoredItems or [], sent)
                self._changes += on_senders_clock(changes, self._last_sent or sent, sent)
            self._news.set()
        self._last_sent, self._heard_at = sent, time.monotonic()

    def _read(self, items: list[Any], sent: int) -> list[Change]:
        changes: list[Change] = []
        firsts: dict[Tag, Change] = {}
        for item in items:
            if not (tag := self._tags.get(item.ClientHandle)):
                continue
            change, value = item.Value, None
            if change.StatusCode and not change.StatusCode.is_good():
                self._batch.reject("bad_quality", f"{' '.join(tag)}: {change.StatusCode.name}.")
            elif change.Value and isinstance(change.Value.Value, int | float):
                value = None if isnan(change.Value.Value) else float(change.Value.Value)
            else:
                self._batch.reject("bad_value", f"{' '.join(tag)}: the node holds no number.")
            if item.ClientHandle in self._heard:
                stamp = change.SourceTimestamp
                changes.append((from_datetime(stamp) if stamp else sent, tag, value))
                firsts.pop(tag, None)
            else:  # It bears the time of its last change, perhaps long ago, yet it is true now.
                self._heard.add(item.ClientHandle)
                firsts[tag] = sent, tag, value
        return [*changes, *firsts.values()]


def parse_node(text: str) -> ua.ExpandedNodeId:
    try:
        node = ua.ExpandedNodeId.from_string(text)
    except ua.UaError:
        raise InputError(
            f'"{text}" is not a node id. Write it like ns=2;s=p101.flow or nsu=URI;i=1042.'
        ) from None
    if node.ServerIndex:
        raise InputError(
            f'"{text}" refers to another server (index {node.ServerIndex}). '
            "Remove the server index, and add a source with that server's `url`."
        )
    return node


def _resolve_node(text: str, namespaces: list[str]) -> ua.NodeId:
    """Map the namespace URI to its index in `namespaces`, which can change at a server restart."""
    node = parse_node(text)
    namespace_index = node.NamespaceIndex
    if node.NamespaceUri:
        if node.NamespaceUri not in namespaces:
            raise InputError(f"{text}: the server has no such namespace.")
        namespace_index = namespaces.index(node.NamespaceUri)
    return ua.NodeId(node.Identifier, namespace_index, node.NodeIdType)
