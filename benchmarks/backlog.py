"""Timing how fast a subscriber clears a backlog, so that the publisher's speed does not count."""

import itertools
import json
import signal
import time
from contextlib import contextmanager

from benchmarks.daemon import Plant
from tests.support.daemon import daemon_in_process, wait_for

MACHINES = 200


class Rows:
    """Each call gives the next steps of every machine, as pairs of its number and a JSON row."""

    def __init__(self, machines=MACHINES):
        self._plant, self._clock, self._machines = Plant(), itertools.count(), range(machines)

    def __call__(self, steps):
        body = self._plant.body(self._machines, list(itertools.islice(self._clock, steps)))
        return list(zip(itertools.cycle(self._machines), body.splitlines()))


@contextmanager
def subscriber(models, name, source):
    folder = models / name
    folder.mkdir()
    (folder / "config.yaml").write_text(json.dumps({"sources": [source]}))
    with daemon_in_process(folder, models, "-c", folder / "config.yaml") as daemon:
        wait_for(lambda: daemon.metric("somwatch_source_up"))
        yield daemon


def accepted(*daemons):
    sources = (source for d in daemons for source in d.get("/api/v1/status").json["sources"])
    return sum(source["accepted"] for source in sources)


@contextmanager
def paused(*processes):
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


def clearing_rate(daemons, publish, rows):
    """Rows a second, from when the daemons resume until all rows are committed."""
    goal = accepted(*daemons) + len(rows)
    with paused(*(daemon.process for daemon in daemons)):
        publish(rows)
    start = time.perf_counter()
    wait_for(lambda: accepted(*daemons) == goal)
    return len(rows) / (time.perf_counter() - start)
