"""Each public Python call, in a process apart from the benchmark's own data and servers."""

import inspect
import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl

import somwatch
from benchmarks.everything import cost
from somwatch import SOM, LVQClassifier, Monitor

TITLE, SCALE = "Python calls, in milliseconds, once warm", 1e3
_BOOKKEEPING = {"get_params", "set_params"}


def everything():
    methods = {
        f"{kind.__name__}.{name}"
        for kind in (Monitor, SOM, LVQClassifier)
        for name, _ in inspect.getmembers(kind, inspect.isroutine)
        if not name.startswith("_") and name not in _BOOKKEEPING
    }
    return methods | {n for n in somwatch.__all__ if inspect.isfunction(getattr(somwatch, n))}


def jobs(history, later, model, out):
    frame, monitor = pl.read_csv(history, try_parse_dates=True), somwatch.load(model)
    yield "`fit`", partial(somwatch.fit, frame)
    yield "`load`", partial(somwatch.load, model)
    yield "`Monitor.save`", partial(monitor.save, out / "model.somw")
    for name in ("score", "evaluate", "trend", "report"):
        call = getattr(monitor, name)
        yield f"`Monitor.{name}`", partial(call, pl.read_csv(later, try_parse_dates=True))

    rows = frame.drop("time").to_numpy(order="c")
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    duties = rows[:, 0].round().astype(int)
    side = min(20, round(len(rows) ** (1 / 3)))
    fresh = partial(SOM, (side, side), random_state=0)
    for method in ("fit", "fit_predict", "fit_transform", "partial_fit"):
        yield f"`SOM.{method}`", lambda method=method: getattr(fresh(), method)(rows)
    yield "`SOM.fit` online", partial(fresh(method="online", steps=len(rows)).fit, rows)

    som, classifier = fresh().fit(rows), LVQClassifier(fresh(), epochs=1, random_state=0)
    arguments = {
        "X": rows,
        "y": duties,
        "units": som.predict(rows),
        "weights": som.weights_,
        "shape": som.shape_,
    }
    yield "`LVQClassifier.fit` one epoch", partial(classifier.fit, rows, duties)
    for estimator in (classifier, som):
        for name in sorted(everything()):
            kind, _, method = name.partition(".")
            if kind == type(estimator).__name__ and "fit" not in method:
                call = getattr(estimator, method)
                wanted = inspect.signature(call).parameters.keys() & arguments.keys()
                yield f"`{name}`", partial(call, **{key: arguments[key] for key in wanted})


def measure(work):
    paths = work.history, work.later, work.model, work.scratch()
    return pickle.loads(subprocess.check_output([sys.executable, "-m", __name__, *paths]))


def once_warm(job):
    first = cost.of_job(job, os.getpid())
    if first.cpu > 1 and "numba" not in sys.modules:  # it had nothing to load or compile
        return first
    return cost.best([first, cost.of_job(job, os.getpid())])


if __name__ == "__main__":
    costs = [(name, once_warm(job)) for name, job in jobs(*map(Path, sys.argv[1:]))]
    sys.stdout.buffer.write(pickle.dumps(costs))
