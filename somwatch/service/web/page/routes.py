"""Serves the page's files: its own, those that it shares with the report, and Plotly."""

from pathlib import Path

from aiohttp import web

from somwatch.views.files import ASSETS, find_plotly

routes = web.RouteTableDef()

_STATIC = Path(__file__).parent / "static"
# Stated here because a browser refuses a module if the system's table of types is wrong.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {path.name: path for path in (*ASSETS.iterdir(), *_STATIC.iterdir(), find_plotly())}
_HEADERS = {
    # Plotly styles its elements inline.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


@routes.get("/")
async def index(request: web.Request) -> web.FileResponse:
    return _send(_FILES["index.html"])


@routes.get(r"/static/{name:.+\.(?:js|css)}")
async def static(request: web.Request) -> web.FileResponse:
    if (path := _FILES.get(request.match_info["name"])) is None:
        raise web.HTTPNotFound
    return _send(path)


def _send(path: Path) -> web.FileResponse:
    kind = {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8"}
    return web.FileResponse(path, headers=_HEADERS | kind)
