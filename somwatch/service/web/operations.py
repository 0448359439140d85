"""The routes that every Prometheus component has, and the daemon's own status."""

from aiohttp import web

from somwatch.service.live.links import HTTP
from somwatch.service.metrics.machines import render_machines
from somwatch.service.metrics.process import render_process
from somwatch.service.web.common import DAEMON, reply
from somwatch.times import format_time

probes = web.RouteTableDef()
routes = web.RouteTableDef()

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


@probes.get("/-/healthy")
@probes.get("/-/ready")
async def probe(request: web.Request) -> web.Response:
    problem = request.app[DAEMON].engine.problem
    return web.Response(text=f"{problem or 'OK'}\n", status=503 if problem else 200)


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    machines = render_machines(daemon.fleet, daemon.feeds, daemon.clock())
    body = machines + render_process(daemon)
    return web.Response(body=body, headers={"Content-Type": _TEXT_FORMAT})


@routes.post("/-/reload")
async def reload(request: web.Request) -> web.Response:
    problems = await request.app[DAEMON].reload()
    return web.Response(text="\n".join(problems or ["OK"]) + "\n", status=500 if problems else 200)


@routes.get("/api/v1/status")
async def status(request: web.Request) -> web.Response:
    daemon = request.app[DAEMON]
    engine, totals = daemon.engine, daemon.engine.totals
    sources = []
    for name, link in {HTTP: None, **daemon.feeds.links}.items():
        sources.append(
            {
                "name": name,
                "up": link is None or link.up_since is not None,
                "problem": link and link.problem,
                "warnings": link.warnings if link else [],
                "accepted": totals.accepted[name],
                "rejected": {why: n for (by, why), n in totals.rejected.items() if by == name},
                "last_errors": totals.last_errors.get(name, []),
            }
        )
    return reply(
        {
            "time": format_time(daemon.clock()),
            "problem": engine.problem,
            "history_problem": engine.history.problem,
            "reload_problems": daemon.reload_problems,
            "sources": sources,
            "unassigned_machines": daemon.fleet.unassigned(),
            "unknown_machines": dict(daemon.fleet.unknown_machines.most_common()),
        }
    )
