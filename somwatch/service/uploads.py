"""Request bodies, which share a bounded room from their first byte to their reply."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.http import HttpProcessingError

from somwatch.errors import InputError
from somwatch.service.refusals import Refused, Unavailable
from somwatch.settings.service import ServeSettings

_BODY_SECONDS = 60
# Counted against the room, so that many small requests are bounded like a few large ones.
_REQUEST_OVERHEAD = 16 << 10
_FULL = "Too much is waiting to be scored. Try again shortly."


class _Upload:
    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.room = 0
        self.waiting: asyncio.Timeout | None = None
        self.turned_away = False


class Uploads:
    """When the room is full, the largest unfinished body gives way, lest stalled ones fill it."""

    def __init__(self) -> None:
        self.queued_bytes = 0
        self._unfinished: dict[_Upload, None] = {}

    @asynccontextmanager
    async def body(self, request: web.Request, settings: ServeSettings) -> AsyncIterator[bytes]:
        upload = _Upload()
        self._unfinished[upload] = None
        try:
            self._grow(upload, _REQUEST_OVERHEAD, settings)
            while not request.content.at_eof():
                upload.chunks.append(chunk := await _next_chunk(request, upload))
                size = max(
                    upload.room + len(chunk) - _REQUEST_OVERHEAD, request.content_length or 0
                )
                if size > settings.max_body_megabytes << 20:
                    raise Refused(
                        413, f"The body is over {settings.max_body_megabytes} MB. Split it."
                    )
                self._grow(upload, len(chunk), settings)
            del self._unfinished[upload]
            body, upload.chunks = b"".join(upload.chunks), []
            yield body
        finally:
            self._release(upload)

    def _grow(self, upload: _Upload, size: int, settings: ServeSettings) -> None:
        upload.room += size
        self.queued_bytes += size
        # A body that is alone may be larger than the room.
        while self.queued_bytes > max(settings.max_queued_megabytes << 20, upload.room):
            largest = max(self._unfinished, key=lambda each: each.room)
            if largest is upload:
                raise Unavailable(_FULL)
            self._release(largest)
            largest.turned_away = True
            if largest.waiting and not largest.waiting.expired():
                largest.waiting.reschedule(0)

    def _release(self, upload: _Upload) -> None:
        self._unfinished.pop(upload, None)
        self.queued_bytes -= upload.room
        upload.chunks, upload.room = [], 0


async def _next_chunk(request: web.Request, upload: _Upload) -> bytes:
    try:
        if not (chunk := request.content.read_nowait()):
            async with asyncio.timeout(_BODY_SECONDS) as upload.waiting:
                chunk = await request.content.readany()
    except TimeoutError:
        if not upload.turned_away:
            raise Refused(408, f"The body stalled for {_BODY_SECONDS} s.") from None
    except web.RequestPayloadError, HttpProcessingError, ConnectionError:
        raise InputError("The body is cut short, or not packed as Content-Encoding says.") from None
    finally:
        upload.waiting = None
    if upload.turned_away:
        raise Unavailable(_FULL)
    return chunk
