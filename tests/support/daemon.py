"""A real daemon on loopback, in a thread of this process or in a process of its own."""

import asyncio
import json
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import contextmanager
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from somwatch.service.app import running
from somwatch.settings.config import override
from somwatch.settings.loader import load_config
from somwatch.times import SECOND, format_time, wall_clock


def wait_for(find, seconds=60):
    """Poll until `find` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up after {seconds} s"
        time.sleep(0.02)
    return found


def as_rows(machine, readings):
    """Readings as the objects that `POST /api/v1/readings` takes."""
    return [
        {"machine": machine, "time": format_time(time)}
        | {name: value for name, value in zip(readings.sensors, row, strict=True) if value == value}
        for time, row in zip(readings.times.tolist(), readings.values.tolist(), strict=True)
    ]


class Reply(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


class Client:
    def __init__(self, url, tls=None):
        self.url = url
        self._open = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        ).open

    def request(self, method, path, body=None, headers=None):
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, body, headers or {}, method=method)
        try:
            response = self._open(request, timeout=60)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return Reply(response.status, response.read().decode(), dict(response.headers))

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body=b"", headers=None):
        return self.request("POST", path, body, headers)

    def send(self, machine, readings):
        return self.post("/api/v1/readings", as_rows(machine, readings))

    def machine(self, name):
        return self.get(f"/api/v1/machines/{urllib.request.quote(name, safe='')}").json

    def events(self):
        return self.get("/api/v1/events?limit=1000").json

    def samples(self, name, **labels):
        return [
            sample
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, **labels):
        """The sum of the series that match, or None if none does."""
        values = [sample.value for sample in self.samples(name, **labels)]
        return sum(values) if values else None


class Clock:
    """The wall clock, which a test can put forward."""

    def __init__(self):
        self._ahead = 0

    def __call__(self):
        return wall_clock() + self._ahead

    def advance(self, seconds):
        self._ahead += round(seconds * SECOND)


@contextmanager
def daemon_in_thread(folder, config="", *, clock=None, tls=None):
    """Serve the YAML `config`, which is saved as `folder`/somwatch.yaml and reloaded from there.

    It yields a `Client` that also has `.daemon`, `.clock`, `.config` (the path), and `.call(f)`
    to run a function or coroutine function on the daemon's loop.
    """
    path = folder / "somwatch.yaml"
    path.write_text(config)
    clock = clock or Clock()
    started = Future()

    def load():
        flags = {"listen": "127.0.0.1:0", "state_dir": folder / "state"}
        return override(load_config(path), {"serve": flags})

    async def serve():
        stop = asyncio.Event()
        try:
            async with running(load(), load=load, clock=clock) as daemon:
                started.set_result((daemon, asyncio.get_running_loop(), stop))
                await stop.wait()
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    daemon, loop, stop = started.result()

    async def on_loop(function):
        result = function()
        return await result if asyncio.iscoroutine(result) else result

    client = Client(daemon.url, tls)
    client.daemon, client.clock, client.config = daemon, clock, path
    client.call = lambda f: asyncio.run_coroutine_threadsafe(on_loop(f), loop).result(60)
    try:
        yield client
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@contextmanager
def daemon_in_process(folder, *arguments):
    """Run `somwatch serve ARGUMENTS`. The `Client` also has `.process` and `.log` (a path)."""
    log = folder / "daemon.log"
    command = [sys.executable, "-m", "somwatch", "serve", "--listen", "127.0.0.1:0"]
    command += ["--state-dir", folder / "state", *arguments]
    with log.open("w") as stream, subprocess.Popen(command, stderr=stream) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"machines? at (http[^\s\"]+)", log.read_text())

        try:
            client = Client(wait_for(address, 180)[1])
            client.process, client.log = process, log
            yield client
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
