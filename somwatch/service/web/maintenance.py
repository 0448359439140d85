"""The API of what is not scored for a time: a machine in maintenance, and a muted sensor."""

import msgspec
from aiohttp import web

from somwatch.errors import Conflict, InputError, suggest
from somwatch.service.live.descriptions import describe_window
from somwatch.service.state.saved import Mute, Window
from somwatch.service.web.common import DAEMON, Duration, Note, end_of, read_body, reply
from somwatch.service.web.machines import MACHINE, find_machine
from somwatch.times import format_time, parse_time

routes = web.RouteTableDef()

_MOST_PLANNED = 10


class _WindowRequest(msgspec.Struct, forbid_unknown_fields=True):
    start: str | None = None
    end: str | None = None
    duration: Duration = None
    note: Note = ""


class _MuteRequest(msgspec.Struct, forbid_unknown_fields=True):
    sensor: str
    until: str | None = None
    duration: Duration = None
    note: Note = ""


@routes.post(MACHINE + "/maintenance")
async def start_maintenance(request: web.Request) -> web.Response:
    usage = (
        'Send a "duration", like {"duration": "2h"}, or an "end", and maybe a "start" and "note".'
    )
    daemon, asked = request.app[DAEMON], await read_body(request, _WindowRequest, usage)
    machine, now = find_machine(request), daemon.clock()
    start = now if asked.start is None else parse_time(asked.start)
    window = Window(start, end_of(start, asked.duration, asked.end, now, usage), asked.note)
    windows = [other for other in machine.saved.maintenance if other != window]
    if sum(planned.end > now for planned in windows) >= _MOST_PLANNED:
        raise Conflict(f"{_MOST_PLANNED} windows are planned already. Delete one first.")
    with daemon.engine.amending(machine):
        machine.plan_maintenance([*windows, window])
    return reply(describe_window(window))


@routes.delete(MACHINE + "/maintenance")
async def end_maintenance(request: web.Request) -> web.Response:
    """End the present window, or else the one with the given start. Other planned ones stay."""
    daemon, machine = request.app[DAEMON], find_machine(request)
    now, windows = daemon.clock(), machine.saved.maintenance
    if "start" in request.query:
        start = parse_time(request.query["start"])
        if not (ending := [w for w in windows if w.start == start and now < w.end]):
            raise Conflict("No present or planned window has that start.")
    else:
        ending = [w for w in windows if w.start <= now < w.end]
    shortened = [Window(w.start, now, w.note) for w in ending if w.start < now]
    with daemon.engine.amending(machine):
        machine.plan_maintenance([*(w for w in windows if w not in ending), *shortened])
    return web.Response(status=204)


@routes.post(MACHINE + "/mute")
async def mute(request: web.Request) -> web.Response:
    usage = 'Send a "sensor" and a "duration" or an "until", and maybe a "note".'
    daemon, asked = request.app[DAEMON], await read_body(request, _MuteRequest, usage)
    machine, now, sensor = find_machine(request), daemon.clock(), asked.sensor[:200]
    if sensor not in (sensors := machine.model.sensors):
        raise InputError(f'"{machine.name}" has no sensor "{sensor}". {suggest(sensor, sensors)}')
    # While history is replayed, a time that is past may still lie ahead of the readings.
    start = min(now, machine.saved.last_time or now) if asked.until else now
    given = Mute(sensor, end_of(start, asked.duration, asked.until, now, usage), asked.note)
    with daemon.engine.amending(machine):
        machine.mute([*(m for m in machine.saved.mutes if m.sensor != sensor), given], now)
    return reply({"sensor": sensor, "until": format_time(given.until), "note": given.note})


@routes.delete(MACHINE + "/mute")
async def unmute(request: web.Request) -> web.Response:
    daemon, machine = request.app[DAEMON], find_machine(request)
    if (sensor := request.query.get("sensor")) not in machine.saved.muted:
        raise Conflict("Name a sensor that is muted, as ?sensor=NAME.")
    with daemon.engine.amending(machine):
        machine.mute([m for m in machine.saved.mutes if m.sensor != sensor], daemon.clock())
    return web.Response(status=204)
