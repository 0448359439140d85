"""`train` and `score` on a machine-year as whole processes, beside the scripts one would write.

With --ten-times, also on ten machine-years: 1.2 GB of CSV in a temporary directory.
"""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

from benchmarks.measure import best_seconds, print_table

ROWS_IN_A_YEAR, SENSORS = 525_600, 30

# In a process of its own, since on Linux a child's peak memory starts from its parent's.
WRITE_HISTORY = f"""
import sys, numpy as np, polars as pl
random = np.random.default_rng(0)
regimes, loadings = random.normal(50, 10, (6, {SENSORS})), random.normal(0, 1, (3, {SENSORS}))
with open(sys.argv[1], "wb") as stream:
    for year in range(int(sys.argv[2])):
        minutes = np.arange({ROWS_IN_A_YEAR}) + year * {ROWS_IN_A_YEAR}
        cycles = np.sin(2 * np.pi * minutes[:, None] / [97, 1440, 10_080])
        values = regimes[random.integers(6, size=len(minutes) // 240).repeat(240)]
        values += cycles @ loadings + random.normal(0, 0.3, values.shape)
        frame = pl.DataFrame(values.round(3), [f"s{{n}}" for n in range({SENSORS})])
        times = pl.Series("time", np.datetime64("2015-01-01", "ms") + minutes * 60_000)
        frame.insert_column(0, times).write_csv(
            stream, include_header=not year, datetime_format="%Y-%m-%d %H:%M:%S"
        )
"""

PEER_TRAIN = """
import sys, fastersom, numpy as np, pandas as pd
frame = pd.read_csv(sys.argv[1], parse_dates=["time"], index_col="time")
rows = frame.to_numpy(np.float32)
mean, scale = rows.mean(axis=0), rows.std(axis=0)
rows = np.ascontiguousarray((rows - mean) / scale)
som = fastersom.SOM(n_rows=20, n_cols=20, n_epochs=10, random_state=0).fit(rows)
threshold = np.quantile(som.predict(rows, return_distance=True)[1], 0.999)
np.savez(sys.argv[2], weights=som.weights_, mean=mean, scale=scale, threshold=threshold)
"""

PEER_SCORE = """
import sys, faiss, numpy as np, pandas as pd
model = np.load(sys.argv[1])
frame = pd.read_csv(sys.argv[2], parse_dates=["time"], index_col="time")
rows = np.ascontiguousarray((frame.to_numpy(np.float32) - model["mean"]) / model["scale"])
weights = model["weights"].reshape(-1, rows.shape[1]).astype(np.float32)
index = faiss.IndexFlatL2(rows.shape[1])
index.add(weights)
squares, units = (column[:, 0] for column in index.search(rows, 1))
errors = np.sqrt(squares)
scores = errors / model["threshold"]
columns = {
    "status": "scored",
    "score": scores,
    "quantization_error": errors,
    "unit": units,
    "alarm": (scores > 1).astype(int),
    "top_sensor": frame.columns[np.abs(rows - weights[units]).argmax(axis=1)],
    "severity": np.where(scores > 1, "warning", ""),
}
pd.DataFrame(columns, frame.index).to_csv(sys.argv[3])
"""


def run(*arguments):
    """Run Python. Returns the seconds and the peak memory in MB."""
    start = perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(errors.decode())
    return perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def run_on(backend, *arguments):
    with patch.dict(os.environ, SOMWATCH_BACKEND=backend):
        return run(*arguments)[0]


def our_commands(data, directory):
    model = directory / "model.somw"
    return {
        "train": ["-m", "somwatch", "train", data, "-o", model],
        "score": ["-m", "somwatch", "score", model, data, "-o", directory / "ours.csv"],
    }


def side_by_side(data, directory):
    model = directory / "model.npz"
    peers = {
        "train": ("pandas + fastersom", ["-c", PEER_TRAIN, data, model]),
        "score": ("pandas + faiss", ["-c", PEER_SCORE, model, data, directory / "theirs.csv"]),
    }
    for job, ours in our_commands(data, directory).items():
        peer, theirs = peers[job]
        run(*ours)  # a first run, as a user makes it, which compiles whatever it needs
        repeats = 2 if job == "train" else 4
        best = best_seconds({"ours": partial(run, *ours), "theirs": partial(run, *theirs)}, repeats)
        yield job, best["ours"], peer, best["theirs"], best["theirs"] / best["ours"]
        seconds = run_on("numpy", *ours)
        yield f"{job} without Numba", seconds, peer, best["theirs"], best["theirs"] / seconds
    ours, theirs = ((directory / name).read_bytes() for name in ("ours.csv", "theirs.csv"))
    assert (ours.count(b"\n"), ours.count(b",")) == (theirs.count(b"\n"), theirs.count(b","))


def measure_first_compile(directory):
    """Loading the kernels with an empty cache, beside importing pandas and scikit-learn."""
    run("-c", imports := "import pandas, sklearn.neighbors")
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(directory / "empty-cache")):
        seconds = run("-c", "from somwatch.detect import load_all_kernels as load; load()")[0]
    peer_seconds = run("-c", imports)[0]
    return "first compile", seconds, "imports", peer_seconds, peer_seconds / seconds


def growth(data, directory):
    for years in (1, 10):
        run("-c", WRITE_HISTORY, data, years)
        for job, command in our_commands(data, directory).items():
            yield job, f"{years * ROWS_IN_A_YEAR:,}", *run(*command)


def main():
    with TemporaryDirectory() as name:
        directory = Path(name)
        data = directory / "history.csv"
        # Both sides get compiled bytecode, as after an install with pip.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.setdefault("PYTHONPYCACHEPREFIX", str(directory / "bytecode"))
        run("-c", WRITE_HISTORY, data, 1)
        print_table(
            f"Whole processes on {ROWS_IN_A_YEAR:,} rows x {SENSORS} sensors of CSV, best runs",
            ["Command", "somwatch, s", "Peer", "Peer, s", "Times as fast"],
            [*side_by_side(data, directory), measure_first_compile(directory)],
        )
        if "--ten-times" in sys.argv:
            header = ["Command", "Rows", "Seconds", "Peak MB"]
            print_table(f"Growth, with {SENSORS} sensors", header, growth(data, directory))


if __name__ == "__main__":
    main()
