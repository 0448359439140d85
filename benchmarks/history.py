"""What the daemon's history costs: CPU time beside the rest of ingest, and room for a year."""

import asyncio
import logging
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.daemon import SENSORS, Plant, connection, post_all
from benchmarks.measure import print_table
from somwatch.detect import load_all_kernels
from somwatch.history import HistoryReader, HistoryWriter
from somwatch.history.reader import ALWAYS
from somwatch.modelfile import save_model
from somwatch.settings.service import ServeSettings
from somwatch.times import DAY, MINUTE, SECOND
from tests.support.daemon import daemon_in_thread
from tests.support.plant import START, fit, healthy

FLEET = 200
SAMPLED_MACHINES = 10


def share_of_ingest(model, bodies_by_client):
    """Both are CPU time of the daemon's thread, so a busy machine changes the ratio little."""
    config = 'machines: {"*": {model: pump.somw}}'
    with tempfile.TemporaryDirectory() as name:
        save_model(model, Path(name, "pump.somw"))
        with daemon_in_thread(Path(name), config) as client:
            writer, spent = client.daemon.engine.history, []
            write = writer.write

            def timed(*arguments):
                began = time.thread_time()
                write(*arguments)
                spent.append(time.thread_time() - began)

            writer.write = timed
            began = client.call(time.thread_time)
            asyncio.run(post_all(client.url, bodies_by_client, connection))
            return f"{sum(spent) / (client.call(time.thread_time) - began):.1%}"


def measure_ingest():
    model, plant = fit(healthy(8000, sensors=SENSORS, interval=SECOND)), Plant()
    load_all_kernels()
    # Each is long enough for the journal to be folded.
    loads = {
        "A row of each of 200 machines a request": (range(FLEET), 1, 2200),
        "25 rows of each of 200 machines a request": (range(FLEET), 25, 4000),
        "A row of each of 5,000 machines a request": (range(5000), 1, 120),
        "One row a request, 16 clients": (None, 1, 2200),
    }
    for label, (machines, block, steps) in loads.items():
        clients = [machines] if machines else [[machine] for machine in range(16)]
        bodies = [
            [plant.body(own, range(step, step + block)) for step in range(0, steps, block)]
            for own in clients
        ]
        yield label, share_of_ingest(model, bodies)


def a_day(day, sensors):
    """Steps of a minute, with an alarm of six hours every 60 days."""
    values = np.random.default_rng(day).normal(size=(1440, sensors))
    return SimpleNamespace(
        times=START + day * DAY + np.arange(1440) * MINUTE,
        status=np.zeros(1440, np.uint8),
        severity=((np.arange(1440) // 360 == 1) & (day % 60 == 30)).astype(np.uint8),
        unfamiliar=np.zeros(1440, bool),
        score=abs(values[:, 0]),
        actual=values,
        expected=values / 2,
    )


def measure_room():
    """A twentieth of the fleet, with a twentieth of the default room."""
    scale = FLEET // SAMPLED_MACHINES
    room = (ServeSettings().max_history_megabytes << 20) // scale
    model = SimpleNamespace(mapped=tuple(f"s{j}" for j in range(30)), interval=MINUTE)
    with tempfile.TemporaryDirectory() as name:
        writer = HistoryWriter(Path(name))
        for day in range(400):
            steps = a_day(day, 30)
            closed = [(f"p{n}", model, steps) for n in range(SAMPLED_MACHINES)]
            writer.write(closed, START + (day + 1) * DAY, room)
            for _ in closed:  # enough idle turns to fold them all
                writer.write([], START + (day + 2) * DAY, room)
        writer.close()
        track = HistoryReader(Path(name)).track("p0", ALWAYS, "s0")
        size = Path(name, "history.db").stat().st_size
    last = track.times[-1]
    yield "Gigabytes for 200 machines", scale * size / 1e9
    yield "Days kept", float(last - track.times[0]) / DAY
    yield "Latest days in full", float(last - track.times[track.thinned][-1]) / DAY
    yield (
        "Share of the alarms' steps in full",
        float((~track.thinned & (track.severity > 0)).sum() / (6 * 360)),
    )


if __name__ == "__main__":
    logging.getLogger("somwatch").setLevel(logging.ERROR)
    print_table("The history after 400 days", ("Measure", "Value"), measure_room())
    print_table("The history's share of ingest", ("Load", "CPU time"), measure_ingest())
