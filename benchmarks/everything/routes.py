"""Each route of a daemon, from request to reply. CPU time and memory are the daemon's."""

import re
from functools import cache
from urllib.parse import urlencode

import msgspec

import somwatch
from benchmarks.everything import cost
from benchmarks.everything.workload import FAULTY_STEPS, START, recording, simulate
from somwatch.service.web import (
    acknowledgements,
    events,
    history,
    ingest,
    machines,
    maintenance,
    operations,
    verdicts,
)
from somwatch.service.web.page import routes as page
from somwatch.times import HOUR, format_time

TITLE, SCALE = "Routes, in milliseconds, best of 3", 1e3
REPEATS = 3
MACHINE, EVENT = "/api/v1/machines/{name}", "/api/v1/events/{id}"


def everything():
    modules = (
        acknowledgements,
        events,
        history,
        ingest,
        machines,
        maintenance,
        operations,
        page,
        verdicts,
    )
    routes = [*operations.probes, *(route for module in modules for route in module.routes)]
    return {re.sub(r":[^}]*", "", f"{route.method} {route.path}") for route in routes}


@cache
def waveform_model(folder):
    (folder / "healthy.wav").write_bytes(recording(60))
    somwatch.fit(folder / "healthy.wav", frame="0.25s").save(folder / "fan.somw")
    return folder / "fan.somw"


def json_lines(work, readings):
    return msgspec.json.Encoder().encode_lines(work.rows(readings))


def line_protocol(work, readings):
    lines = []
    for time, row in zip(readings.times.tolist(), readings.values.tolist(), strict=True):
        fields = ",".join(map("{}={}".format, readings.sensors, row, strict=True))
        lines += [f"pumps,machine={name} {fields} {1000 * time}\n" for name in work.machines]
    return "".join(lines).encode()


def measure(work):
    config = {"fan": {"model": waveform_model(work.folder)}, "guest*": {"model": work.model}}
    with work.daemon(machines=config) as daemon:

        def once(route, body=None, query="", **fields):
            method, path = route.format(**{"name": "p0"} | fields).split()

            def ask():
                reply = daemon.request(method, path + query, body)
                assert reply.status < 300, (route, reply.text)
                assert not re.search(r'"rejected":[1-9]', reply.text[:100]), reply.text

            return cost.of_job(ask, daemon.process.pid)

        def send(readings):
            for at in range(0, len(readings), 10):  # a body has a limit
                once("POST /api/v1/readings", json_lines(work, readings.rows(slice(at, at + 10))))

        def line(route, costs, note=""):
            return f"`{route}` {note}".strip(), cost.best(costs)

        def repeated(route, **fields):
            return line(route, [once(route, **fields) for _ in range(REPEATS)])

        writers = {
            "POST /api/v1/readings": json_lines,
            "POST /api/v2/write": line_protocol,
            "POST /write": line_protocol,
        }
        # Enough before and after the timed requests to fill the recent past and open alarms.
        lead, steps = 150, work.size.steps_a_request
        readings = simulate(work.size, 30, lead + steps * REPEATS * len(writers), FAULTY_STEPS)
        send(readings.rows(slice(lead)))
        blocks = (readings.rows(slice(at, at + steps)) for at in range(lead, len(readings), steps))
        for route, write in writers.items():
            yield line(route, [once(route, write(work, next(blocks))) for _ in range(REPEATS)])
        send(readings.rows(slice(-FAULTY_STEPS, None)))

        route, body = f"POST {MACHINE}/waveform", work.waveform.read_bytes()
        queries = [f"?time={format_time(START + hour * HOUR)}" for hour in range(REPEATS)]
        yield line(route, [once(route, body, query, name="fan") for query in queries])

        event = daemon.machine("p0")["latest_event"]["id"]
        yield repeated("GET /static/{name}", name="app.js")
        for route in sorted(everything()):
            if route.startswith("GET") and "static" not in route:
                yield repeated(route, id=event)
        yield repeated("POST /-/reload")

        for path, body in [
            (f"{EVENT}/verdict", {"verdict": "normal", "force": True}),
            (f"{EVENT}/acknowledge", {}),
            (f"{EVENT}/shelve", {"duration": "2h"}),
            (f"{MACHINE}/rebaseline", {"since": format_time(START), "force": True}),
            (f"{MACHINE}/maintenance", {"duration": "2h"}),
        ]:
            give, undo = f"POST {path}", f"DELETE {path}"
            pairs = [(once(give, body, id=event), once(undo, id=event)) for _ in range(REPEATS)]
            yield from map(line, (give, undo), zip(*pairs, strict=True), strict=True)

        route, query = f"{MACHINE}/mute", urlencode({"sensor": readings.sensors[0]})
        body = {"sensor": readings.sensors[0], "duration": "2h"}
        pairs = [
            (once(f"POST {route}", body), once(f"DELETE {route}", query=f"?{query}"))
            for _ in range(REPEATS)
        ]
        yield from map(
            line, (f"POST {route}", f"DELETE {route}"), zip(*pairs, strict=True), strict=True
        )

        guests = [f"guest{number}" for number in range(REPEATS)]
        for guest in guests:
            daemon.send(guest, readings.rows(slice(10)))
        yield line(f"DELETE {MACHINE}", [once(f"DELETE {MACHINE}", name=g) for g in guests])
