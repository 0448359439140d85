"""The routes that take readings. A reply means that their effects are on disk."""

import asyncio

from aiohttp import web

from somwatch.errors import InputError, suggest
from somwatch.service.batch import MOST_NAMES, Batch, Receipt
from somwatch.service.daemon import Daemon
from somwatch.service.decoders.json_rows import decode_json
from somwatch.service.decoders.line_protocol import PRECISIONS
from somwatch.service.live.links import HTTP
from somwatch.service.refusals import Refused
from somwatch.service.web.common import DAEMON, reply
from somwatch.service.web.influx import describe_error
from somwatch.values.moments import read_time
lazy from somwatch.tables.waveforms import decode_waveform  # polars, which rows do not need

routes = web.RouteTableDef()


@routes.post("/api/v1/readings")
async def post_readings(request: web.Request) -> web.Response:
    batch = _new_batch(daemon := request.app[DAEMON])
    async with daemon.uploads.body(request, daemon.settings) as body:
        decode_json(body, batch, daemon.clock())
        receipt = await daemon.engine.submit(batch, HTTP)
    return _answer(receipt)


@routes.post("/api/v2/write")
@routes.post("/write")
async def post_line_protocol(request: web.Request) -> web.Response:
    batch = _new_batch(daemon := request.app[DAEMON])
    precision = request.query.get("precision") or "ns"
    if precision not in PRECISIONS:
        raise InputError(f'"{precision}" is not a precision. {suggest("", PRECISIONS)}')
    async with daemon.uploads.body(request, daemon.settings) as body:
        daemon.plan.line_protocol.decode(body, batch, daemon.clock(), precision)
        receipt = await daemon.engine.submit(batch, HTTP)
    # A retry of what we already hold, or a batch for another shard, is no fault of the sender's.
    if receipt.accepted or receipt.rejected.keys() <= {"duplicate", "late", "other_shard"}:
        return web.Response(status=204)
    return _answer(receipt, **describe_error(400, receipt.errors[0]))


@routes.post("/api/v1/machines/{name:[^/]+}/waveform")
async def post_waveform(request: web.Request) -> web.Response:
    daemon, batch, name = request.app[DAEMON], Batch(), request.match_info["name"]
    if (model := daemon.fleet.catalog.model_for(name)) is None:
        raise Refused(404, f'"{name}" has no model. {suggest(name, daemon.fleet.machines)}')
    if (features := model.features) is None:
        raise InputError(f'The model of "{name}" was not trained on waveforms. Post readings.')
    time, zone = request.query.get("time"), daemon.fleet.conventions(name).zone
    try:
        start = read_time(time, zone, daemon.clock()) if time else None
        rate = float(request.query["rate"]) if "rate" in request.query else features.rate
    except ValueError:
        raise InputError("Give `time` as RFC 3339 or Unix seconds, and `rate` in Hz.") from None
    if rate != features.rate:
        raise InputError(f'The model of "{name}" needs {features.rate:g} Hz. Record at that rate.')
    async with daemon.uploads.body(request, daemon.settings) as body:
        extracted = await asyncio.to_thread(
            decode_waveform, body, features, start=start, now=daemon.clock()
        )
        readings = extracted.readings
        batch.stamped, batch.complete = start is None, True
        batch.add_block(name, readings.sensors, readings.times, readings.values)
        batch.errors += extracted.warnings
        receipt = await daemon.engine.submit(batch, HTTP)
    return _answer(receipt)


def _answer(receipt: Receipt, **more: str) -> web.Response:
    rejected = receipt.rejected.total()
    errors = receipt.errors if receipt.accepted or rejected else ["The request holds no readings."]
    content = {"accepted": receipt.accepted, "rejected": rejected, "errors": errors, **more}
    return reply(content, 200 if receipt.accepted else 400)


def _new_batch(daemon: Daemon) -> Batch:
    settings, conventions = daemon.settings, daemon.fleet.conventions
    most_names = max(MOST_NAMES, 2 * settings.max_machines)
    return Batch(on_change=settings.on_change, conventions=conventions, most_names=most_names)
