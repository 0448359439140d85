"""The API of events."""

import asyncio
from itertools import islice
from urllib.parse import quote

import msgspec
from aiohttp import web

from somwatch.errors import InputError
from somwatch.lifecycle.event_filter import EventFilter
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.recordings import recording_as_csv
from somwatch.service.daemon import Daemon
from somwatch.service.live.descriptions import describe_event
from somwatch.service.refusals import Refused
from somwatch.service.web.common import DAEMON, reply
from somwatch.times import format_time
from somwatch.values.moments import read_time

routes = web.RouteTableDef()

EVENT = "/api/v1/events/{id}"
_USUAL_PAGE = 100
_LONGEST_PAGE = 1000


@routes.get("/api/v1/events")
async def list_events(request: web.Request) -> web.Response:
    daemon, query = request.app[DAEMON], request.query
    limit = min(_whole_number(request, "limit", _USUAL_PAGE), _LONGEST_PAGE)
    offset = _whole_number(request, "offset", 0)
    before = await find_event(daemon, query["before"]) if "before" in query else None
    wanted, verdicts = _read_filter(request), daemon.plan.catalog.verdicts
    events = await asyncio.to_thread(
        lambda: [
            *islice(daemon.archive.events(wanted, verdicts, before), offset, offset + limit + 1)
        ]
    )
    page, headers = events[:limit], {}
    if page and len(events) > limit:
        following = request.rel_url.without_query_params("offset").update_query(before=page[-1].id)
        headers["Link"] = f'<?{following.raw_query_string}>; rel="next"'
    return reply([describe_event(daemon.fleet, event) for event in page], headers=headers)


@routes.get("/api/v1/events/totals")
async def get_totals(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    wanted, verdicts = _read_filter(request), daemon.plan.catalog.verdicts
    return reply(await asyncio.to_thread(daemon.archive.totals, wanted, verdicts))


@routes.get(EVENT)
async def get_event(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    return reply(describe_event(daemon.fleet, await find_event(daemon, request.match_info["id"])))


@routes.get(EVENT + "/readings")
async def get_recording(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    event = await find_event(daemon, request.match_info["id"])
    if (readings := await asyncio.to_thread(daemon.archive.recording, event.id)) is None:
        raise Refused(404, f"The readings of event {event.id} are no longer kept.")
    name = quote(f"{event.machine}_{format_time(event.start).replace(':', '')}.csv", safe="")
    return web.Response(
        text=await asyncio.to_thread(recording_as_csv, readings),
        content_type="text/csv",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )


async def find_event(daemon: Daemon, key: str) -> Event:
    if (event := await asyncio.to_thread(daemon.archive.event, key)) is None:
        raise Refused(404, f'There is no event "{key}".')
    return event


def _read_filter(request: web.Request) -> EventFilter:
    query = request.query
    asked: dict[str, object] = {
        name: query.get(name) or None for name in ("machine", "severity", "verdict", "sensor")
    }
    asked["only_open"] = query.get("open", "false") not in ("false", "0")
    try:
        asked["start"], asked["end"] = (
            read_time(query[name]) if query.get(name) else None for name in ("from", "to")
        )
        return msgspec.convert(asked, EventFilter)
    except ValueError:
        raise InputError(
            "Give `from` and `to` as RFC 3339 or Unix seconds, `severity` as warning or critical, "
            "and `verdict` as normal, fault, sensor or none."
        ) from None


def _whole_number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not text.isdecimal() or len(text) > 9:
        raise InputError(f'`{name}` is "{text}". Give a whole number.')
    return int(text)
