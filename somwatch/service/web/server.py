"""All routes in one application. Only the probes and the page's files go unguarded."""

from collections.abc import Iterable
from typing import cast

from aiohttp import web

from somwatch.service.access import Role
from somwatch.service.daemon import Daemon
from somwatch.service.web import (
    acknowledgements,
    events,
    history,
    influx,
    ingest,
    machines,
    maintenance,
    operations,
    verdicts,
)
from somwatch.service.web.common import DAEMON
from somwatch.service.web.guards import guard
from somwatch.service.web.page import routes as page


def build_application(daemon: Daemon) -> web.Application:
    app = web.Application()
    app[DAEMON] = daemon
    app.add_routes([*operations.probes, *influx.probes, *page.routes])
    modules = ingest, machines, history, maintenance, events, acknowledgements, verdicts, operations
    for module in modules:
        for route in cast(Iterable[web.RouteDef], module.routes):
            role: Role = "read" if route.method == "GET" else "admin"
            handler = guard(route.handler, "ingest" if module is ingest else role, daemon)
            app.add_routes([web.route(route.method, route.path, handler)])
    return app
