"""Each command as a whole process, in the order of a user's day."""

import pkgutil
import time

from benchmarks.everything.cost import Cost, of_command, so_far
from benchmarks.everything.workload import SIZES, START
from somwatch.cli import commands
from somwatch.times import format_time
from tests.support.waveforms import BEARING_FLAGS

TITLE, SCALE = "Commands, in seconds", 1


def everything():
    return {module.name for module in pkgutil.iter_modules(commands.__path__)}


def run(name, *arguments, note=""):
    return f"`{name}` {note}".strip(), of_command(name, *arguments)


def warm_up(work):
    """Fill the caches of bytecode and compiled code."""
    run("train", work.history, "-o", work.scratch() / "model.somw")
    run("score", work.model, work.later)


def measure(work):
    out = work.scratch()
    candidate = out / "candidate.somw"
    yield run("inspect", work.history, note="data")
    yield run("inspect", work.model, note="model")
    yield run("train", work.history, "-o", candidate)
    yield run("score", work.model, work.later, "-o", out / "scores.csv")
    yield run("evaluate", work.model, work.later)
    yield run("trend", work.model, work.later)
    yield run("report", work.model, work.later, "-o", out / "report.html")
    yield run("features", work.waveform, *BEARING_FLAGS, "--frame", "1s", "-o", out / "fan.csv")
    if work.size is SIZES["small"]:  # it has one size
        yield run("demo", "--duration", "0.1s", "--listen", "127.0.0.1:0", note="for 0.1 s")

    start = time.perf_counter()
    with work.daemon() as daemon:
        yield "`serve` until ready", Cost(time.perf_counter() - start, *so_far(daemon.process.pid))
        config = "-c", daemon.config
        yield run("check", daemon.config)
        yield run("replay", work.later, "--to", daemon.url, "--machine", "p0")
        yield run("events", *config)
        yield run("verdict", daemon.events()[0]["id"], "normal", "--force", *config, note="normal")
        yield run("compare", "p0", candidate, work.later, *config)
        yield run("promote", "p0", candidate, "--force", *config)
        yield run("rollback", "p0", "--force", *config)
        yield run("rebaseline", "p0", "--since", format_time(START), "--force", *config)
