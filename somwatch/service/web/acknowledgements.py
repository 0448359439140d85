"""The API for acknowledging and shelving alarms. Scoring goes on, and only notifications stop."""

from collections.abc import Callable

import msgspec
from aiohttp import web

from somwatch.errors import Conflict
from somwatch.service.live.alarms import Alarms
from somwatch.service.live.descriptions import describe_event
from somwatch.service.web.common import DAEMON, Duration, Note, end_of, read_body, reply
from somwatch.service.web.events import EVENT, find_event

routes = web.RouteTableDef()


class _Acknowledge(msgspec.Struct, forbid_unknown_fields=True):
    note: Note = ""


class _Shelve(_Acknowledge):
    until: str | None = None
    duration: Duration = None


@routes.post(EVENT + "/acknowledge")
async def acknowledge(request: web.Request) -> web.Response:
    asked = await read_body(request, _Acknowledge, 'Send nothing, or a "note".')
    return await _amend(request, lambda alarms, key, now: alarms.acknowledge(key, asked.note, now))


@routes.delete(EVENT + "/acknowledge")
async def unacknowledge(request: web.Request) -> web.Response:
    return await _amend(request, Alarms.unacknowledge)


@routes.post(EVENT + "/shelve")
async def shelve(request: web.Request) -> web.Response:
    usage = 'Send a "duration", like {"duration": "8h"}, or an "until", and maybe a "note".'
    asked = await read_body(request, _Shelve, usage)

    def act(alarms: Alarms, key: str, now: int) -> None:
        alarms.shelve(key, end_of(now, asked.duration, asked.until, now, usage), asked.note, now)

    return await _amend(request, act)


@routes.delete(EVENT + "/shelve")
async def unshelve(request: web.Request) -> web.Response:
    return await _amend(request, Alarms.unshelve)


async def _amend(request: web.Request, act: Callable[[Alarms, str, int], None]) -> web.Response:
    daemon = request.app[DAEMON]
    event = await find_event(daemon, request.match_info["id"])
    if (machine := daemon.fleet.machines.get(event.machine)) is None:
        raise Conflict(f'"{event.machine}" is not being watched here.')
    with daemon.engine.amending(machine):
        act(machine.alarms, event.id, daemon.clock())
    return reply(describe_event(daemon.fleet, await find_event(daemon, event.id)))
