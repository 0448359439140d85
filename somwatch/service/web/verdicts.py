"""The API of what changes a machine's model: verdicts and rebaselines."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from somwatch.errors import InputError
from somwatch.lifecycle import rebaselines, verdicts
from somwatch.lifecycle.decisions import Decisions, Outcome
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.versions import fault_names
from somwatch.service.daemon import Daemon
from somwatch.service.live.descriptions import describe_event
from somwatch.service.web.common import DAEMON, read_body, reply
from somwatch.service.web.events import EVENT, find_event
from somwatch.service.web.machines import MACHINE, find_machine
from somwatch.times import parse_time

routes = web.RouteTableDef()


class _RebaselineRequest(msgspec.Struct, forbid_unknown_fields=True):
    since: str
    until: str | None = None
    sensors: list[str] = []
    note: str = ""
    force: bool = False


@routes.post(EVENT + "/verdict")
async def give_verdict(request: web.Request) -> web.Response:
    usage = 'Send a "verdict" of normal, fault or sensor, and maybe a "name", "note" and "force".'
    daemon, asked = request.app[DAEMON], await read_body(request, verdicts.VerdictRequest, usage)

    def act(decisions: Decisions, event: Event) -> Outcome:
        return verdicts.give_verdict(decisions, daemon.archive, event, asked, daemon.clock())

    return await _decide_on_event(request, act)


@routes.delete(EVENT + "/verdict")
async def undo_verdict(request: web.Request) -> web.Response:
    archive, force = request.app[DAEMON].archive, _parse_force(request)

    def act(decisions: Decisions, event: Event) -> Outcome:
        return verdicts.undo_verdict(decisions, archive, event.machine, event.id, force=force)

    return await _decide_on_event(request, act)


@routes.get("/api/v1/faults")
async def list_faults(request: web.Request) -> web.Response:
    return reply(fault_names(request.app[DAEMON].plan.catalog.verdicts))


@routes.post(MACHINE + "/rebaseline")
async def give_rebaseline(request: web.Request) -> web.Response:
    usage = 'Send a "since" time, and maybe "until", a list of "sensors", "note" and "force".'
    daemon, asked = request.app[DAEMON], await read_body(request, _RebaselineRequest, usage)
    span = parse_time(asked.since), parse_time(asked.until) if asked.until else None
    given = find_machine(request).name, span, asked.sensors, asked.note, daemon.clock()
    act = partial(rebaselines.give_rebaseline, force=asked.force)
    return reply(await _decide(daemon, act, daemon.archive, *given))


@routes.delete(MACHINE + "/rebaseline")
async def undo_rebaseline(request: web.Request) -> web.Response:
    daemon, name = request.app[DAEMON], find_machine(request).name
    act = partial(rebaselines.undo_rebaseline, force=_parse_force(request))
    return reply(await _decide(daemon, act, daemon.archive, name))


def _parse_force(request: web.Request) -> bool:
    value = request.query.get("force", "false")
    if value not in ("true", "false"):
        raise InputError('The query parameter "force" must be true or false.')
    return value == "true"


async def _decide_on_event(
    request: web.Request, act: Callable[[Decisions, Event], Outcome]
) -> web.Response:
    daemon, key = request.app[DAEMON], request.match_info["id"]
    outcome = await _decide(daemon, act, await find_event(daemon, key))
    event = describe_event(daemon.fleet, await find_event(daemon, key))
    return reply(event | {"effect": outcome["effect"]})


async def _decide(daemon: Daemon, act: Callable[..., Outcome], *given: Any) -> dict[str, str]:
    """Return once the daemon runs by the decision."""
    model, effect = await asyncio.to_thread(act, daemon.decisions(), *given)
    await daemon.reload_models()
    return {"model_id": model.id, "effect": effect}
