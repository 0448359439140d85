"""What a request must pass before it reaches a route, and how refusals are worded."""

from functools import lru_cache
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from somwatch.errors import Conflict, InputError, NeedsForce
from somwatch.service.access import Role, is_loopback
from somwatch.service.daemon import Daemon
from somwatch.service.refusals import Refused, Unavailable
from somwatch.service.web import influx
from somwatch.service.web.common import reply

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def guard(handler: Handler, role: Role, daemon: Daemon) -> Handler:
    async def guarded(request: web.Request) -> web.StreamResponse:
        try:
            _check_host(request, daemon)
            _check_origin(request, daemon)
            _check_token(request, daemon, role)
            return await handler(request)
        except Refused as error:
            status, message = error.status, str(error)
        except NeedsForce as error:
            return reply({"error": str(error), "needs_force": True}, 409)
        except Conflict as error:
            status, message = 409, str(error)
        except InputError as error:
            status, message = 400, str(error)
        except (Unavailable, OSError) as error:
            status, message = 503, str(error)
        if status in daemon.refused:
            daemon.refused[status] += 1
        is_influx = request.path in influx.WRITE_PATHS
        content = influx.describe_error(status, message) if is_influx else {"error": message}
        return reply(content, status, _HEADERS.get(status))

    return guarded


def _check_host(request: web.Request, daemon: Daemon) -> None:
    # A hostile page can point its own name at 127.0.0.1, and so become our origin.
    host = request.headers.get("Host", "localhost")
    if daemon.plan.access.only_local and not _is_ours(host, daemon.settings.external_url):
        raise Refused(403, "This daemon answers only to localhost and to `serve.external_url`.")


@lru_cache(maxsize=16)
def _is_ours(host: str, external_url: str | None) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return is_loopback(name) or name == urlsplit(external_url or "").hostname
    except ValueError:
        return False


def _check_origin(request: web.Request, daemon: Daemon) -> None:
    headers = request.headers
    if site := headers.get("Sec-Fetch-Site"):  # only a browser sends it, and no page can forge it
        followed_link = request.method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        allowed = site in ("same-origin", "none") or followed_link
    elif origin := headers.get("Origin"):
        allowed = origin.partition("://")[2] in (request.host, urlsplit(daemon.page_url).netloc)
    else:
        return
    if not allowed:
        raise Refused(403, "Pages from other origins may not use this daemon.")


def _check_token(request: web.Request, daemon: Daemon, needed: Role) -> None:
    access = daemon.plan.access
    if not access.tokens:
        return
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    roles = access.roles_of(token.strip()) if scheme.lower() in ("bearer", "token") else set()
    if not roles and request.path in influx.WRITE_PATHS:
        roles = roles.union(*map(access.roles_of, influx.passwords(request)))
    if not roles:
        raise Refused(401, f"Send the {needed} token as `Authorization: Bearer TOKEN`.")
    if not roles & {needed, "admin"}:
        raise Refused(403, f"This needs the {needed} token.")
