"""What all routes share."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from somwatch.errors import InputError
from somwatch.service.daemon import Daemon
from somwatch.times import DAY, parse_duration, parse_time

DAEMON = web.AppKey("daemon", Daemon)
Duration = Annotated[str, msgspec.Meta(max_length=40)] | float | None
Note = Annotated[str, msgspec.Meta(max_length=200)]

_LONGEST_SILENCE = 366 * DAY
_encode = msgspec.json.Encoder().encode


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    """JSON, in which NaN becomes null."""
    body = _encode(content)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


async def read_body[Body](request: web.Request, kind: type[Body], usage: str) -> Body:
    """No body is an empty object."""
    try:
        return msgspec.json.decode(await request.read() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{error}. {usage}") from None


def end_of(start: int, duration: str | float | None, end: str | None, now: int, usage: str) -> int:
    """Whatever silences a machine has an end, so that it cannot be forgotten."""
    if (end is None) == (duration is None):
        raise InputError(usage)
    time = start + parse_duration(duration or 0) if end is None else parse_time(end)
    if not 0 <= start < time <= now + _LONGEST_SILENCE:
        raise InputError("It must end after it starts, and within a year from now.")
    return time
