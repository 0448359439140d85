"""Loaders for the public data sets, which live in the folder that SOMWATCH_DATA names."""

import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

START = np.datetime64("2020-01-01", "us")  # for sets that state an interval but no dates


@dataclass(frozen=True)
class History:
    """Consecutive rows from one machine."""

    values: np.ndarray
    sensors: tuple[str, ...]
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> History:
        times = None if self.times is None else self.times[rows]
        return replace(self, values=self.values[rows], times=times)


Labelled = tuple[History, np.ndarray]


def folder(name: str) -> Path:
    if "SOMWATCH_DATA" not in os.environ:
        raise SystemExit("Set SOMWATCH_DATA to the folder that holds the public data sets.")
    return Path(os.environ["SOMWATCH_DATA"]) / name


def from_frame(frame: pl.DataFrame, time: str) -> History:
    sensors = frame.drop(time).cast(pl.Float64)
    return History(sensors.to_numpy(order="c"), tuple(sensors.columns), frame[time].to_numpy())


def from_array(values: np.ndarray, minutes_apart: int | None = None) -> History:
    sensors = tuple(f"s{number}" for number in range(1, values.shape[1] + 1))
    history = History(np.ascontiguousarray(values, dtype=float), sensors)
    if minutes_apart is None:
        return history
    step = np.timedelta64(minutes_apart, "m")
    return replace(history, times=START + step * np.arange(len(values)))


@cache
def skab() -> list[Labelled]:
    runs = []
    for path in sorted(folder("skab").glob("*/[0-9]*.csv")):
        frame = pl.read_csv(path, separator=";", try_parse_dates=True)
        history = from_frame(frame.drop("anomaly", "changepoint"), "datetime")
        runs.append((history, frame["anomaly"].to_numpy() > 0))
    return runs


@cache
def tep(run: str) -> History:
    values = np.loadtxt(folder("tep") / f"{run}.dat")
    return from_array(values.T if run == "d00" else values, minutes_apart=3)


@cache
def batadal(name: str) -> Labelled:
    frame = pl.read_csv(folder("batadal") / f"{name}.csv", infer_schema_length=None)
    frame = frame.with_columns((pl.col("DATETIME") + ":00").str.to_datetime("%d/%m/%y %H:%M"))
    return from_frame(frame.drop("ATT_FLAG"), "DATETIME"), frame["ATT_FLAG"].to_numpy() > 0


@cache
def engines() -> list[History]:
    """C-MAPSS FD002, an engine a history: 3 settings, then 21 sensors."""
    table = np.loadtxt(folder("cmapss") / "train_FD002.txt")
    firsts = np.flatnonzero(np.diff(table[:, 0])) + 1
    return [from_array(rows) for rows in np.split(table[:, 2:], firsts)]


@cache
def servers(name: str) -> list[tuple[History, Labelled]]:
    """ASD or SMD: each server's training history and its labelled test history."""
    minutes = {"asd": 5, "smd": 1}[name]
    archives = [np.load(path) for path in sorted(folder(name).glob("*.npz"))]
    return [
        (
            from_array(archive["train"], minutes),
            (from_array(archive["test"], minutes), archive["test_label"] > 0),
        )
        for archive in archives
    ]


@cache
def ims() -> History:
    """IMS test 2, without the two snapshots taken after shutdown."""
    frame = pl.read_csv(folder("ims") / "test2_features.csv", try_parse_dates=True)
    return from_frame(frame.select("timestamp", "^.*_(rms|max|kurt|skew)$"), "timestamp")[:-2]
