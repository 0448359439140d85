"""What Influx clients expect around a write: their logins, their form of error, and two probes."""

from base64 import b64decode

from aiohttp import web

from somwatch import __version__
from somwatch.service.web.common import DAEMON, reply

WRITE_PATHS = ("/api/v2/write", "/write")

probes = web.RouteTableDef()

_CODES = {401: "unauthorized", 403: "forbidden", 413: "request too large", 503: "unavailable"}


def passwords(request: web.Request) -> list[str]:
    """Version 1 logs in with a user and a password, in any of three ways. The user is ignored."""
    scheme, _, login = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "basic":
        try:
            login = b64decode(login).decode()
        except ValueError:
            login = ""
    return [login.partition(":")[2], request.query.get("p", "")]


def describe_error(status: int, message: str) -> dict[str, str]:
    """Version 1 reads `error`, and version 2 `code` and `message`."""
    return {"error": message, "code": _CODES.get(status, "invalid"), "message": message}


@probes.get("/ping")
async def ping(request: web.Request) -> web.Response:
    status = 503 if request.app[DAEMON].engine.problem else 204
    headers = {"X-Influxdb-Build": "somwatch", "X-Influxdb-Version": __version__}
    return web.Response(status=status, headers=headers)


@probes.get("/health")
async def health(request: web.Request) -> web.Response:
    problem = request.app[DAEMON].engine.problem
    content = {"name": "somwatch", "status": "fail" if problem else "pass"}
    return reply(content | {"message": problem or "OK"}, 503 if problem else 200)
