"""Listening, with a bound on open connections, so that idle ones cannot use up our files."""

import asyncio
import resource
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from ssl import SSLContext
from typing import cast

_MOST_CONNECTIONS = 10_000
_BACKLOG = 128
_HANDSHAKE_SECONDS = 5


async def listen(
    serve: Callable[[], asyncio.Protocol], host: str, port: int, tls: SSLContext | None
) -> asyncio.Server:
    """When there are too many connections, the one that has been silent longest makes way."""
    files = _allow_files(2 * _MOST_CONNECTIONS)
    known: OrderedDict[_Connection, asyncio.Transport] = OrderedDict()
    return await asyncio.get_running_loop().create_server(
        lambda: _Connection(serve(), known, files // 2),
        host or None,
        port,
        # Up to three backlogs are accepted before those that make way for the first are closed.
        backlog=min(_BACKLOG, files // 10),
        ssl=tls,
        ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
    )


def _allow_files(wanted: int) -> int:
    """Services start with a soft limit of 1,024 open files, and are meant to raise it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, most = (wanted if n == resource.RLIM_INFINITY else min(n, wanted) for n in (soft, hard))
    if soft < most:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
            return most
    return soft


class _Connection(asyncio.Protocol):
    def __init__(
        self,
        http: asyncio.Protocol,
        known: OrderedDict[_Connection, asyncio.Transport],
        most: int,
    ) -> None:
        self._http, self._known, self._most = http, known, most

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._known[self] = cast(asyncio.Transport, transport)
        if len(self._known) > self._most:
            self._known.popitem(last=False)[1].abort()
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self in self._known:
            self._known.move_to_end(self)
        self._http.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._known.pop(self, None)
        self._http.connection_lost(exc)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
