"""Real faults: the logged failures of four wind turbines, and episodes of offshore wells."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.detection import datasets
from benchmarks.field.months import DAY, TIME, Method, select_days

# For each component in the failure log, a pattern for the prefixes of its sensors' names.
COMPONENTS = {
    "GENERATOR": "Gen_Phase|Gen_Slip|Gen_Bear",
    "GENERATOR_BEARING": "Gen_Bear",
    "GEARBOX": "Gear_",
    "TRANSFORMER": "HVTrafo",
    "HYDRAULIC_GROUP": "Hyd_|Blds_|Cont_Hub|Spin_",
}


class FailureFigures(NamedTuple):
    """`alarms` (per 30 days) and `time_in_alarm` exclude 60 days before to 7 after a failure."""

    warned_count: int
    failure_count: int
    alarms: float
    time_in_alarm: float


def exclude_failures(
    frame: pl.DataFrame, failure_times: list[datetime], days_before: int, days_after: int
) -> pl.DataFrame:
    for time in failure_times:
        frame = frame.filter(~TIME.is_between(time - days_before * DAY, time + days_after * DAY))
    return frame


def score_monthly(
    method: Method, record: pl.DataFrame, failure_times: list[datetime]
) -> pl.DataFrame:
    """Retrain every 30 days on up to a year, excluding only the failures that precede the month."""
    monthly_scores, times = [], record["time"]
    alarm = pl.col("alarm") > 0
    columns = TIME.dt.replace_time_zone(None), alarm, pl.col("top_sensor").cast(pl.String)
    for day in range(55, (times[-1] - times[0]).days + 1, 30):
        start = times[0] + day * DAY
        past_failures = [time for time in failure_times if time < start]
        if len(month := select_days(record, start, 0, 30)) > 100:
            history = exclude_failures(select_days(record, start, -365, 0), past_failures, 30, 3)
            scores = method(history)(month)
            monthly_scores.append(
                scores.select(*columns, onset=alarm & ~alarm.shift(fill_value=False))
            )
    return pl.concat(monthly_scores)


def has_warning(scores: pl.DataFrame, failure_time: datetime, component: str) -> bool:
    """Whether six alarm steps in the prior 60 days name `component`, the first 2 days ahead."""
    times = scores.filter(
        "alarm",
        TIME.is_between(failure_time - 60 * DAY, failure_time),
        pl.col("top_sensor").str.contains(f"^({COMPONENTS[component]})"),
    )["time"]
    return len(times) >= 6 and times[0] <= failure_time - 2 * DAY


def measure_failures(method: Method) -> FailureFigures:
    """Return the figures pooled over all turbines, including any without a logged failure."""
    directory = datasets.folder("field") / "edp"
    log = pl.read_csv(directory / "faults.csv", try_parse_dates=True)
    warnings, healthy_scores = [], []
    for path in sorted(directory.glob("*.parquet")):
        failures = log.filter(machine=path.stem)
        failure_times = failures["start"].to_list()
        scores = score_monthly(method, pl.read_parquet(path), failure_times)
        healthy_scores.append(exclude_failures(scores, failure_times, 60, 7))
        for time, what in failures["start", "what"].rows():
            warnings.append(has_warning(scores, time, what.partition(":")[0]))
    day_count = sum(scores["time"].dt.date().n_unique() for scores in healthy_scores)
    steps = pl.concat(healthy_scores)
    alarms_per_month = 30 * steps["onset"].sum() / day_count
    return FailureFigures(sum(warnings), len(warnings), alarms_per_month, steps["alarm"].mean())


def measure_wells(method: Method) -> tuple[float, float]:
    """The mean shares of faulty and healthy rows in alarm, after training on 60% of the healthy."""
    wells, shares = datasets.folder("oil_wells"), []
    for well, start, end, _ in pl.read_csv(wells / "faults.csv", try_parse_dates=True).rows():
        record = pl.read_parquet(wells / f"{well}.parquet").filter(TIME.le(end))
        trained = int(0.6 * (record["time"] < start).sum())
        scores = method(record[:trained])(record[trained:])
        faulty = (scores["time"].dt.replace_time_zone(None) >= start).to_numpy()
        alarm = scores["alarm"].to_numpy() > 0
        shares.append((alarm[faulty].mean(), alarm[~faulty].mean()))
    return tuple(np.mean(shares, axis=0))
