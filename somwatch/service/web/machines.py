"""The API of machines: their state and recent past."""

import asyncio

from aiohttp import web

from somwatch.errors import suggest
from somwatch.service.live.descriptions import detail, summarize
from somwatch.service.live.machine import Machine
from somwatch.service.refusals import Refused
from somwatch.service.web.common import DAEMON, reply
from somwatch.times import SECOND
from somwatch.views.atlas import picture_atlas

routes = web.RouteTableDef()

MACHINE = "/api/v1/machines/{name:[^/]+}"
_MACHINES_A_SLICE = 250


@routes.get("/api/v1/machines")
async def list_machines(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    fleet, summaries = daemon.fleet, []
    for name in sorted({*fleet.machines, *fleet.without_model, *daemon.feeds.never_heard()}):
        summaries.append(summarize(fleet, name, daemon.clock()))
        if len(summaries) % _MACHINES_A_SLICE == 0:
            await asyncio.sleep(0)
    return reply(summaries)


@routes.get(MACHINE)
async def get_machine(request: web.Request) -> web.Response:
    daemon, name = request.app[DAEMON], request.match_info["name"]
    is_unheard = name not in daemon.fleet.machines and name in daemon.feeds.never_heard()
    if is_unheard or name in daemon.fleet.without_model:
        return reply(summarize(daemon.fleet, name, daemon.clock()))
    machine = find_machine(request)
    return reply(
        summarize(daemon.fleet, name, daemon.clock())
        | detail(daemon.fleet, machine, daemon.clock())
    )


@routes.delete(MACHINE)
async def forget_machine(request: web.Request) -> web.Response:
    daemon, machine = request.app[DAEMON], find_machine(request)
    name = machine.name
    if name in daemon.fleet.catalog.named:
        raise Refused(409, f'"{name}" is configured. Remove its model or its entry, and reload.')
    with daemon.engine.amending(machine):
        daemon.fleet.forget(name)
    return web.Response(status=204)


@routes.get(MACHINE + "/readings")
async def get_readings(request: web.Request) -> web.Response:
    recent = find_machine(request).recorder.recent()
    sensors = dict(zip(recent.sensors, recent.values.T.tolist(), strict=True))
    return reply({"time": (recent.times / SECOND).tolist(), "sensors": sensors})


@routes.get(MACHINE + "/map")
async def get_map(request: web.Request) -> web.Response:
    machine = find_machine(request)
    return reply(await asyncio.to_thread(picture_atlas, machine.model, machine.recorder.recent()))


def find_machine(request: web.Request) -> Machine:
    fleet, name = request.app[DAEMON].fleet, request.match_info["name"]
    if name not in fleet.machines:
        why = fleet.model_problem(name) or suggest(name[:200], fleet.machines)
        raise Refused(404, f'"{name}" is not being watched. {why}')
    return fleet.machines[name]
