"""Labelled faults: train and score as each set's `split.csv` specifies, against `faults.csv`."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.detection import datasets
from benchmarks.detection.protocols import episodes
from benchmarks.field.months import TIME, Method

RECOVERY_STEP_COUNT = 30  # steps after a fault that count as neither faulty nor healthy


class LabelledFigures(NamedTuple):
    """Ratios. The first two are means over faults, and the last a mean over test runs."""

    detected: float
    fault_time_in_alarm: float
    healthy_time_in_alarm: float


def read_interval(directory: Path, machine: str, start: datetime, end: datetime) -> pl.DataFrame:
    return pl.read_parquet(directory / f"{machine}.parquet").filter(TIME.is_between(start, end))


def score_runs(method: Method, directory: Path) -> Iterator[tuple[str, pl.DataFrame, timedelta]]:
    """Yield each test run's machine, scores and training step. Equal histories share a model."""
    splits = pl.read_csv(directory / "split.csv", try_parse_dates=True)
    for key, runs in splits.group_by("train_machine", "train_start", "train_end"):
        history = read_interval(directory, *key)
        score, step = method(history), history["time"].diff().median()
        for machine, start, end in runs.select("machine", "test_start", "test_end").rows():
            yield machine, score(read_interval(directory, machine, start, end)), step


def measure_set(method: Method, set_name: str) -> LabelledFigures:
    """A fault is detected if an alarm starts inside it; one that is already open does not count."""
    directory = datasets.folder("labelled") / set_name
    faults = pl.read_csv(directory / "faults.csv", try_parse_dates=True)
    detections, fault_ratios, healthy_ratios = [], [], []
    for machine, scores, step in score_runs(method, directory):
        times, alarm = scores["time"].dt.replace_time_zone(None), scores["alarm"].to_numpy() > 0
        onset_indices, is_healthy = episodes(alarm)[:, 0], np.ones(len(alarm), bool)
        for start, end, what in faults.filter(machine=machine)["start", "end", "what"].rows():
            is_healthy &= ~times.is_between(start, end + RECOVERY_STEP_COUNT * step).to_numpy()
            is_faulty = times.is_between(start, end).to_numpy()
            # Natural shadows on the solar plant count as neither faulty nor healthy.
            if is_faulty.any() and "natural" not in what:
                detections.append(is_faulty[onset_indices].any())
                fault_ratios.append(alarm[is_faulty].mean())
        if is_healthy.any():
            healthy_ratios.append(alarm[is_healthy].mean())
    return LabelledFigures(*(float(np.mean(x)) for x in (detections, fault_ratios, healthy_ratios)))


def measure_sets(method: Method) -> dict[str, LabelledFigures]:
    """Return the figures of each labelled set, followed by their unweighted `mean`."""
    root = datasets.folder("labelled")
    set_names = sorted(path.parent.name for path in root.glob("*/split.csv"))
    if not set_names:
        raise SystemExit(f"No directory in {root} contains a split.csv.")
    by_set = {name: measure_set(method, name) for name in set_names}
    return by_set | {"mean": LabelledFigures(*np.mean(list(by_set.values()), axis=0).tolist())}


def measure_labelled(method: Method) -> LabelledFigures:
    """Return the unweighted mean over the labelled sets."""
    return measure_sets(method)["mean"]
