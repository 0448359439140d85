"""The daemon over HTTP, with the whole detector and durability on, beside a plain exporter.

`--fleet` runs 5,000 machines at 1 Hz on one core instead, and `--soak` does that for 10 minutes.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import numpy as np

from benchmarks.measure import print_table
from somwatch.modelfile import save_model
from somwatch.times import SECOND, format_time
from tests.support.daemon import Client, daemon_in_process
from tests.support.plant import START, changed, fit, healthy

SENSORS = 16
ROUNDS = 5
SCRAPE_SECONDS = 15


class Plant:
    """Lines of JSON. One machine in a hundred has a fault, so that alarms are paid for too."""

    def __init__(self):
        well = healthy(2000, seed=1, sensors=SENSORS)
        self._fields = [
            [json.dumps(dict(zip(well.sensors, row, strict=True)))[1:] for row in values.tolist()]
            for values in (well.values.round(3), changed(well, "s3", by=15).values.round(3))
        ]

    def body(self, machines, steps):
        return "".join(
            f'{{"machine": "p{machine}", "time": "{moment}", '
            f"{self._fields[machine % 100 == 99][(step + 7 * machine) % 2000]}\n"
            for step in steps
            for moment in [format_time(START + step * SECOND)]
            for machine in machines
        ).encode()


def write_models(folder, machines):
    save_model(fit(healthy(8000, sensors=SENSORS, interval=SECOND)), folder / "p0.somw")
    for machine in range(1, machines):  # each is loaded apart, as if each had its own
        os.link(folder / "p0.somw", folder / f"p{machine}.somw")


@contextmanager
def ours(machines):
    with tempfile.TemporaryDirectory() as name:
        write_models(folder := Path(name), machines)
        began = time.perf_counter()
        with daemon_in_process(folder, folder) as client:
            client.seconds_to_start = time.perf_counter() - began
            yield client


@contextmanager
def baseline():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "benchmarks.daemon_baseline", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
            finally:
                process.terminate()


@asynccontextmanager
async def connection(url):
    """A bare HTTP client, which leaves the server as the only limit."""
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)

    async def exchange(start, body=b""):
        head = b"%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (start, len(body))
        writer.write(head + body)
        head = await reader.readuntil(b"\r\n\r\n")
        content = await reader.readexactly(int(re.search(rb"Content-Length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 200") or (body and json.loads(content)["rejected"]):
            raise RuntimeError(content)
        return content

    try:
        yield exchange
    finally:
        writer.close()


@asynccontextmanager
async def session(url):
    """The same through aiohttp's client, as a gateway written in Python would post."""

    async def exchange(start, body):
        async with client.post(start.split()[1].decode(), data=body) as response:
            if (await response.json())["rejected"]:
                raise RuntimeError(await response.text())

    async with aiohttp.ClientSession(url, raise_for_status=True) as client:
        yield exchange


async def post_all(url, bodies_by_client, connect):
    async def client(bodies):
        async with connect(url) as exchange:
            for body in bodies:
                await exchange(b"POST /api/v1/readings", body)

    await asyncio.gather(*map(client, bodies_by_client))


def process_metric(text, name):
    return float(re.search(rf"^process_{name} (\S+)", text, re.MULTILINE)[1])


def race(servers, rounds, connect):
    """Each server's best rows a second over the rounds, and its rows for a second of CPU in all."""

    def cpu(server):
        return process_metric(server.get("/metrics").text, "cpu_seconds_total")

    best, total = dict.fromkeys(servers, 0.0), 0
    began = {server: cpu(server) for server in servers}
    for bodies in rounds:
        rows = sum(body.count(b"\n") for body in itertools.chain(*bodies))
        total += rows
        for server in servers:
            start = time.perf_counter()
            asyncio.run(post_all(server.url, bodies, connect))
            best[server] = max(best[server], rows / (time.perf_counter() - start))
    return [*best.values()], [total / (cpu(server) - began[server]) for server in servers]


def throughput():
    plant, clock, machines = Plant(), itertools.count(), range(200)

    def steps(count):
        return list(itertools.islice(clock, count))

    def batched():
        return [[plant.body(machines, steps(25)) for _ in range(10)]]

    def single():
        moments = steps(15)
        return [
            [plant.body([machine], [step]) for step in moments for machine in machines[client::16]]
            for client in range(16)
        ]

    def rows(servers):
        for name, load, connect in [
            ("5,000-line requests", batched, connection),
            ("One row a request, 16 aiohttp clients", single, session),
            ("One row a request, 16 bare sockets", single, connection),
        ]:
            rounds = (load() for _ in range(ROUNDS))
            (we, they), (our_cpu, their_cpu) = race(servers, rounds, connect)
            yield name, we, they, we / they, our_cpu / their_cpu

    with ours(len(machines)) as daemon, baseline() as plain:
        header = "Load", "somwatch", "aiohttp + json + MiniSom", "Ratio", "Ratio by CPU time"
        print_table("Rows a second, 200 machines x 16 sensors", header, rows([daemon, plain]))


async def steady_load(url, machines, seconds, gateways=50):
    """Gateways post their machines once a second. A reply is timed from when its post was due."""
    plant, start = Plant(), time.perf_counter() + 1
    waits, scrapes = [], []

    async def gateway(number):
        async with connection(url) as exchange:
            for step in range(seconds):
                body = plant.body(range(number, machines, gateways), [step])
                due = start + step + number / gateways
                await asyncio.sleep(due - time.perf_counter())
                await exchange(b"POST /api/v1/readings", body)
                waits.append(time.perf_counter() - due)

    async def scraper():
        async with connection(url) as exchange:
            for second in range(SCRAPE_SECONDS, seconds + 1, SCRAPE_SECONDS):
                await asyncio.sleep(start + second - time.perf_counter())
                text = await exchange(b"GET /metrics")
                took, tail = time.perf_counter() - start - second, text[-5000:].decode()
                memory = process_metric(tail, "resident_memory_bytes") / 2**20
                cpu = process_metric(tail, "cpu_seconds_total")
                scrapes.append((took, text.count(b"\n"), memory, cpu, time.perf_counter()))

    await asyncio.gather(scraper(), *map(gateway, range(gateways)))
    return np.array(waits), np.array(scrapes).T


def fleet(machines, seconds):
    with ours(machines) as daemon:
        for thread in Path(f"/proc/{daemon.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {max(os.sched_getaffinity(0))})
        waits, scrapes = asyncio.run(steady_load(daemon.url, machines, seconds))
        written = re.search(r"wchar: (\d+)", Path(f"/proc/{daemon.process.pid}/io").read_text())
        scored = daemon.metric("somwatch_samples_scored_total")
    took, lines, memory, cpu, times = scrapes
    figures = {
        "Start (s)": daemon.seconds_to_start,
        "Steps scored": f"{scored:,.0f} of {machines * seconds:,}",
        "Request to reply, median (ms)": 1000 * np.median(waits),
        "Request to reply, 99th percentile (ms)": 1000 * np.percentile(waits, 99),
        "Share of the core in use (%)": 100 * np.ptp(cpu) / np.ptp(times),
        "Slowest scrape (ms)": 1000 * took.max(),
        "Lines in a scrape": lines.max(),
        "Written to files (MB/s)": int(written[1]) / seconds / 2**20,
        "Memory at the first scrape (MB)": memory[0],
        "Memory halfway (MB)": memory[len(memory) // 2],
        "Memory at the last scrape (MB)": memory[-1],
    }
    title = f"{machines:,} machines x 16 sensors at 1 Hz on one core, for {seconds} s"
    print_table(title, ("Measure", "somwatch"), figures.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleet", action="store_const", const=60, dest="seconds")
    parser.add_argument("--soak", action="store_const", const=600, dest="seconds")
    if seconds := parser.parse_args().seconds:
        fleet(5000, seconds)
    else:
        throughput()
