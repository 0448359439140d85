"""The API of the past, and of the trends in it."""

import asyncio
import time
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np
from aiohttp import web

from somwatch.detect import Severity, Status
from somwatch.errors import InputError, suggest
from somwatch.history import HistoryReader, Track
from somwatch.history.chunks import Singles
from somwatch.history.reader import ALWAYS
from somwatch.service.daemon import Daemon
from somwatch.service.state.review import read_trends
from somwatch.service.web.common import DAEMON, reply
from somwatch.service.web.machines import MACHINE, find_machine
from somwatch.times import SECOND
from somwatch.trends import MachineTrends, soonest_first
from somwatch.trends.text import describe_trend
from somwatch.values.moments import read_time
from somwatch.views.series import find_bands, pick_rows

routes = web.RouteTableDef()

_LATEST_STEPS = 720
_FEWEST_POINTS, _USUAL_POINTS, _MOST_POINTS = 10, 50_000, 100_000
_SHARE_OF_TIME = 0.02
_STATUSES = np.array([status.label for status in Status])
_SEVERITIES = np.array([severity.label if severity else None for severity in Severity])


@routes.get(MACHINE + "/history")
async def get_history(request: web.Request) -> web.Response:
    writer, machine = request.app[DAEMON].engine.history, find_machine(request)
    start, end = _time(request, "from"), _time(request, "to")
    span = ALWAYS[0] if start is None else start, ALWAYS[1] if end is None else end
    if span[0] > span[1]:
        raise InputError("`from` is after `to`. Swap them.")
    sensor, points = request.query.get("sensor") or None, _points(request)
    unfolded = writer.unfolded(machine.name)
    known = [*machine.model.mapped, *(name for each in unfolded or () for name in each.sensors)]
    if sensor is not None and sensor not in known:
        hint = suggest(sensor[:200], known)
        raise InputError(f'"{machine.name}" has no history of "{sensor[:200]}". {hint}')

    def read() -> web.Response:
        reader = HistoryReader(writer.folder)
        if span == ALWAYS:
            track = reader.latest(machine.name, _LATEST_STEPS, sensor, unfolded)
        else:
            track = reader.track(machine.name, span, sensor, unfolded)
        return reply(_describe(track, sensor, points))

    return await asyncio.to_thread(read)


class _Trends:
    """The fleet's trends, worked out no more often than a fiftieth of the time allows."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._good_until = 0.0
        self._found: list[MachineTrends] = []

    async def get(self, daemon: Daemon) -> list[MachineTrends]:
        async with self._lock:
            if (began := time.monotonic()) > self._good_until:
                models = {name: machine.model for name, machine in daemon.fleet.machines.items()}
                history = HistoryReader(daemon.archive.folder)
                self._found = await asyncio.to_thread(read_trends, history, models)
                self._good_until = began + (time.monotonic() - began) / _SHARE_OF_TIME
            return self._found


_TRENDS: WeakKeyDictionary[Daemon, _Trends] = WeakKeyDictionary()


@routes.get("/api/v1/trends")
async def get_trends(request: web.Request) -> web.Response:
    """The watch list: the sensors that are trending, soonest first."""
    daemon = request.app[DAEMON]
    found = await _TRENDS.setdefault(daemon, _Trends()).get(daemon)
    return reply(
        [
            {"machine": each.machine, "time": each.end, **msgspec.structs.asdict(trend)}
            | {"words": describe_trend(trend, each)}
            for each, trend in soonest_first(found)
        ]
    )


def _describe(track: Track, sensor: str | None, points: int) -> dict[str, Any]:
    marks = track.status, track.severity > 0, track.unfamiliar
    bands = find_bands(track.times, track.lengths, *marks, points // 4)
    lines = [track.score, track.actual, track.expected] if sensor else [track.score]
    track = track.rows(pick_rows([line.astype(float) for line in lines], points))
    described = {
        "time": (track.times / SECOND).tolist(),
        "score": track.score.astype(float).round(4).tolist(),
        "status": _STATUSES[track.status].tolist(),
        "alarm": (track.severity > 0).tolist(),
        "severity": _SEVERITIES[track.severity].tolist(),
        "thinned": track.thinned.tolist(),
        "bands": bands,
    }
    if sensor:
        described |= {"actual": _shortest(track.actual), "expected": _shortest(track.expected)}
    return described


def _shortest(values: Singles) -> Any:
    """31.9 in single precision would otherwise be written 31.899999618530273."""
    return values.astype(str).astype(float).tolist()


def _time(request: web.Request, name: str) -> int | None:
    if not (text := request.query.get(name)):
        return None
    try:
        return read_time(text)
    except ValueError:
        raise InputError(f'`{name}` is "{text}". Give Unix seconds or RFC 3339.') from None


def _points(request: web.Request) -> int:
    text = request.query.get("points", str(_USUAL_POINTS))
    if not (text.isdecimal() and len(text) < 9 and _FEWEST_POINTS <= int(text) <= _MOST_POINTS):
        raise InputError(f'`points` is "{text}". Give {_FEWEST_POINTS} to {_MOST_POINTS}.')
    return int(text)
