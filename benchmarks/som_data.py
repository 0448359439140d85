"""The data that the SOM benchmarks run on, and the conditions that they share."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.measure import best_seconds


def timed(jobs: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Best times. Pinned to one core (`taskset -c 0`), CPU time is used, which load spares."""
    if hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) == 1:
        return best_seconds(jobs, repeats, clock=time.process_time)
    return best_seconds(jobs, repeats, rest=0.15)  # BLAS threads spin for 0.1 s after a job


def on_backend(backend: str, job: Callable[[], object]) -> Callable[[], object]:
    def run() -> object:
        os.environ["SOMWATCH_BACKEND"] = backend
        return job()

    return run


def clustered(rows: int, features: int) -> np.ndarray:
    """Eight clusters on a curved 4-dimensional surface, with noise in every feature."""
    rng = np.random.default_rng(0)
    latent = rng.normal(0, 2, (8, 4))[rng.integers(8, size=rows)] + rng.normal(0, 0.6, (rows, 4))
    surface = latent @ rng.normal(0, 0.5, (4, features))
    surface += np.sin(latent @ rng.normal(0, 0.5, (4, features)))
    return _standardized(surface + rng.normal(0, 0.2, (rows, features)))


def uniform(rows: int, features: int) -> np.ndarray:
    return np.random.default_rng(0).random((rows, features), np.float32)


def real(rows: int) -> dict[str, np.ndarray]:
    """Public data sets, repeated to this length. Empty unless SOMWATCH_DATA names their folder."""
    if not (folder := os.environ.get("SOMWATCH_DATA")):
        return {}
    pump = sorted(Path(folder, "skab").glob("*/*.csv"))
    plant = sorted(Path(folder, "tep").glob("*_te.dat"))
    sets = {
        "SKAB": [np.loadtxt(p, delimiter=";", skiprows=1, usecols=range(1, 9)) for p in pump],
        "TEP": [np.loadtxt(p) for p in plant],
        "C-MAPSS": [np.loadtxt(Path(folder, "cmapss", "train_FD002.txt"))[:, 2:]],
    }
    tables = {name: _standardized(np.vstack(parts)) for name, parts in sets.items()}
    return {name: np.resize(table, (rows, table.shape[1])) for name, table in tables.items()}


def _standardized(table: np.ndarray) -> np.ndarray:
    return ((table - table.mean(axis=0)) / table.std(axis=0)).astype(np.float32)
