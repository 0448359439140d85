"""Running a source against a link that only takes notes."""

import asyncio
import json
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from somwatch.service.batch import Batch
from somwatch.service.sources import build_source, supervise
from somwatch.settings.config import convert
from somwatch.settings.sources import SourceSettings

_PAYLOADS = Path(__file__).parent / "peers" / "tahu_payloads.json"
TAHU = {name: bytes.fromhex(text) for name, text in json.loads(_PAYLOADS.read_text()).items()}


def source_settings(plain):
    return convert(plain, SourceSettings)


def eventually(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def contents(batch):
    """Each reading as (machine, time, {sensor: value}), and each lapse as (machine, sensors)."""
    found = []
    for machine, blocks in batch.blocks.items():
        for sensors, times, values in blocks:
            cells = iter(np.reshape(values, len(times) * len(sensors)).tolist())
            rows = [(machine, int(at), {sensor: next(cells) for sensor in sensors}) for at in times]
            found += rows or [(machine, sensors)]
    return found


class NotingLink:
    """A machine's state is the list of its readings' times, with repeats dropped."""

    name = "test"

    def __init__(self, daemon_id="one"):
        self.daemon_id = daemon_id
        self.is_up = False
        self.problems, self.warnings, self.seen = [], [], []
        self.rejected = Counter()
        self.watched = {"p101": ("flow",)}
        self.state = {}
        self.disk_full = self.waiting = False

    new_batch = Batch

    async def submit(self, batch):
        while self.disk_full:
            self.waiting = True
            await asyncio.sleep(0.01)
        for machine, at, _ in (entry for entry in contents(batch) if len(entry) == 3):
            if at not in self.state.setdefault(machine, []):
                self.state[machine].append(at)
        self.rejected += batch.rejected
        self.seen += contents(batch)

    def values(self, machine="p101", sensor="flow"):
        rows = [entry[2] for entry in self.seen if len(entry) == 3 and entry[0] == machine]
        return [row[sensor] for row in rows if sensor in row]

    def up(self):
        self.is_up = True

    def down(self, problem):
        self.problems.append(problem)
        self.is_up = False

    def warn(self, problems):
        self.warnings = list(problems)

    def expected(self):
        return self.watched

    def last_time(self):
        return max((at for times in self.state.values() for at in times), default=0)

    def read_alone(self, alone):
        self.alone = alone

    def checkpoints(self, machines):
        return {m: msgspec.json.encode(self.state[m]) for m in machines if m in self.state}

    async def adopt(self, checkpoints):
        self.state |= {machine: json.loads(saved) for machine, saved in checkpoints.items()}

    async def release(self, machines):
        for machine in machines:
            self.state.pop(machine, None)


@contextmanager
def on_a_loop():
    """Yield a function that runs a coroutine on an event loop in another thread."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(60)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


@contextmanager
def running(settings, link=None, *, wait=True):
    source, link = build_source(source_settings(settings)), link or NotingLink()

    async def start():
        return asyncio.create_task(supervise(source, link, lambda _: asyncio.sleep(0.05)))

    async def stop(task):
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    with on_a_loop() as run:
        task = run(start())
        try:
            eventually(lambda: link.is_up or not wait)
            yield link
        finally:
            run(stop(task))
