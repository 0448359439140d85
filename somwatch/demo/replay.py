"""Sending recorded readings to a running daemon, in time order."""

import asyncio
import heapq
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import inf
from operator import itemgetter
from urllib.parse import urlsplit

import aiohttp
import msgspec

from somwatch.errors import InputError
from somwatch.readings import Readings
from somwatch.times import SECOND, format_time
from somwatch.tls import create_client_context

Row = dict[str, object]

_ROUTE = "/api/v1/readings"
_VALUES_A_REQUEST = 20_000
_PATIENCE_SECONDS = 60
_ERRORS_SHOWN = 5


class Reply(msgspec.Struct):
    accepted: int
    rejected: int
    errors: list[str]


async def replay(
    machines: Mapping[str, Iterable[Readings]],
    url: str,
    *,
    speed: float | None,
    token: str | None,
    tell: Callable[[str], None],
) -> Reply:
    """At `speed` times real time, or else as fast as the daemon takes them."""
    url = _endpoint(url)
    timeline = heapq.merge(*(_rows(*item) for item in machines.items()), key=itemgetter(0))
    total = Reply(0, 0, [])
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    connector = aiohttp.TCPConnector(ssl=create_client_context())
    async with aiohttp.ClientSession(connector=connector, headers=headers) as session:
        for due, rows in _requests(timeline, speed or inf):
            await asyncio.sleep(due - time.monotonic())
            reply = await _post(session, url, msgspec.json.encode(rows))
            total.accepted += reply.accepted
            total.rejected += reply.rejected
            for error in reply.errors:
                if len(total.errors) < _ERRORS_SHOWN and error not in total.errors:
                    total.errors.append(error)
                    tell(error)
    return total


def _endpoint(url: str) -> str:
    whole = url if "://" in url else f"http://{url}"
    try:
        parts = urlsplit(whole)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in url or parts.query:
        raise InputError("Write --to like http://127.0.0.1:19766, with no login or query.")
    return whole.rstrip("/").removesuffix(_ROUTE) + _ROUTE


def _rows(machine: str, blocks: Iterable[Readings]) -> Iterator[tuple[int, Row]]:
    for block in blocks:
        for name in {"machine", "time"}.intersection(block.sensors):
            raise InputError(f'A sensor cannot be sent as "{name}". Pass --ignore {name}.')
        for moment, values in zip(block.times.tolist(), block.values, strict=True):
            pairs = zip(block.sensors, values.tolist(), strict=True)
            # A row with no values still goes, as nulls: it moves the machine's clock.
            present = {s: v for s, v in pairs if v == v} or dict.fromkeys(block.sensors)
            yield moment, {"machine": machine, "time": format_time(moment), **present}


def _requests(
    timeline: Iterable[tuple[int, Row]], speed: float
) -> Iterator[tuple[float, list[Row]]]:
    """Rows that go together, and when on the monotonic clock. Overdue rows share a request."""
    rows: list[Row] = []
    origin, size, send_at = None, 0, 0.0
    for moment, row in timeline:
        if origin is None:
            origin = time.monotonic() - moment / SECOND / speed
        due = origin + moment / SECOND / speed
        if rows and (size > _VALUES_A_REQUEST or due > max(send_at, time.monotonic())):
            yield send_at, rows
            rows, size = [], 0
        rows.append(row)
        size += len(row)
        send_at = due
    if rows:
        yield send_at, rows


async def _post(session: aiohttp.ClientSession, url: str, body: bytes) -> Reply:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            async with session.post(url, data=body, allow_redirects=False) as response:
                status, content = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise InputError(
                f"{url} does not answer ({error}). Start `somwatch serve`, or check --to."
            ) from None
        if status != 503 or time.monotonic() > deadline:
            break
        await asyncio.sleep(1)
    if status in (401, 403):
        raise InputError(f"{url} refuses us ({status}). Set SOMWATCH_TOKEN to its ingest token.")
    try:
        return msgspec.json.decode(content, type=Reply)
    except msgspec.DecodeError, UnicodeError:
        said = content[:200].decode(errors="replace")
        raise InputError(f"{url} answered {status} {said!r}. Check --to and the daemon.") from None
