"""The exporter that a user would write: aiohttp, json, MiniSom and a gauge for each machine.

It keeps no state and has no alarm logic. `benchmarks.daemon` starts it with a socket to serve on.
"""

import json
import socket
import sys

import numpy as np
from aiohttp import web
from minisom import MiniSom
from prometheus_client import Gauge, generate_latest

from tests.support.plant import healthy

HISTORY = healthy(2000, sensors=16)
MEAN, SPREAD = HISTORY.values.mean(axis=0), HISTORY.values.std(axis=0)
SOM = MiniSom(10, 10, 16, random_seed=0)
SOM.train((HISTORY.values - MEAN) / SPREAD, 1000)
ERROR = Gauge("quantization_error", "Distance to the winner.", ["machine"])


async def readings(request):
    lines = (await request.read()).splitlines()
    for line in lines:
        row = json.loads(line)
        sample = (np.array([row[name] for name in HISTORY.sensors]) - MEAN) / SPREAD
        ERROR.labels(row["machine"]).set(SOM.activate(sample).min())
    return web.json_response({"accepted": len(lines), "rejected": 0})


async def metrics(request):
    return web.Response(body=generate_latest())


if __name__ == "__main__":
    app = web.Application(client_max_size=16 << 20)
    app.add_routes([web.post("/api/v1/readings", readings), web.get("/metrics", metrics)])
    web.run_app(app, sock=socket.socket(fileno=int(sys.argv[1])), print=None, access_log=None)
