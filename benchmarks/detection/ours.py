"""somwatch as a user calls it: `fit` and `score` on frames, with every default."""

from collections.abc import Sequence

import polars as pl

import somwatch
from benchmarks.detection.datasets import History
from benchmarks.detection.protocols import Verdicts


def as_frame(history: History) -> pl.DataFrame:
    frame = pl.DataFrame(history.values, schema=history.sensors, orient="row")
    return frame if history.times is None else frame.with_columns(time=history.times)


def as_fleet(histories: Sequence[History]) -> pl.DataFrame:
    return pl.concat(
        as_frame(history).with_columns(machine=pl.lit(f"m{number}"))
        for number, history in enumerate(histories)
    )


def scored_rows(
    training: Sequence[History], tests: Sequence[History], seed: int = 0
) -> list[pl.DataFrame]:
    """The `score` columns for each test history, a row for each of its rows."""
    monitor = somwatch.fit(as_fleet(training), machine_column="machine", seed=seed)
    scores = monitor.score(as_fleet(tests), machine_column="machine")
    machines = scores.partition_by("machine", as_dict=True)
    return [at_rows(machines[f"m{number}",], history) for number, history in enumerate(tests)]


def at_rows(steps: pl.DataFrame, history: History) -> pl.DataFrame:
    """Where rows are unevenly spaced, each takes the last step at or before its time."""
    if history.times is None:
        return steps
    rows = pl.DataFrame({"time": history.times}).cast({"time": steps["time"].dtype})
    return rows.join_asof(steps, on="time")


def detect(training: Sequence[History], tests: Sequence[History], seed: int = 0) -> list[Verdicts]:
    return [
        Verdicts(rows["score"].to_numpy(), rows["alarm"].to_numpy() == 1)
        for rows in scored_rows(training, tests, seed)
    ]
