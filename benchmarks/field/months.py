"""Field months: train on up to a year, and score the next 30 days with and without faults."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.detection import datasets
from benchmarks.detection.protocols import episodes

DAY = timedelta(days=1)
TIME = pl.col("time")
DEFAULT_FIRST_DAY = 55
SMALL_FAULT_SCALE = 0.35

# A method trains on a frame. Its scorer returns `time`, `alarm`, `top_sensor` and optionally
# `severity`.
type Scorer = Callable[[pl.DataFrame], pl.DataFrame]
type Method = Callable[[pl.DataFrame], Scorer]


class Fault(NamedTuple):
    sensors: tuple[str, ...]
    offsets: tuple[float, ...] = ()
    factor: float = 1.0


# Model-chosen, as changes that an engineer would want to hear of.
FAULTS = {
    "nemwind": [
        Fault(("WGENBearDETemp",), (15,)),
        Fault(("WGENPhase1Temp", "WGENPhase2Temp", "WGENPhase3Temp"), (15, 15, 15)),
        Fault(("WTRMBearTemp", "WTRMOilTemp"), (8, 6)),
    ],
    "lahauteborne": [
        Fault(("P_avg",), factor=0.7),
        Fault(("Ba_avg",), (4,)),
        Fault(("Va_avg",), (20,)),
    ],
    "gasturbine": [
        Fault(("CDP",), factor=0.97),
        Fault(("TAT",), (8,)),
        Fault(("AFDP",), factor=1.6),
    ],
    "valhall": [
        Fault(("23-PT-92536",), factor=0.8),
        Fault(("45-TT-92606",), (6,)),
        Fault(("23-PDT-92602",), factor=1.6),
    ],
    "xai4heat": [Fault(("t_sup_sec",), (-10,)), Fault(("t_ret_prim",), (10,))],
    "ett": [Fault(("OT",), (25,)), Fault(("HULL",), (4,))],
    "hfjwind": [
        Fault(("Generator_bearing_tem_drive",), (20,)),
        Fault(("Gearbox_oil_tem",), (12,)),
        Fault(("active_power",), factor=0.7),
    ],
}


class Month(NamedTuple):
    history: pl.DataFrame
    readings: pl.DataFrame
    start: datetime
    step: timedelta

    def inject_fault(self, fault: Fault, scale: float) -> pl.DataFrame:
        """Return the first 21 days, with `fault` ramping up to `scale` during the 15th."""
        magnitude = scale * ((TIME - (self.start + 14 * DAY)) / DAY).clip(0, 1)
        offsets = fault.offsets or [0] * len(fault.sensors)
        return select_days(self.readings, self.start, 0, 21).with_columns(
            pl.col(sensor) * (1 + magnitude * (fault.factor - 1)) + magnitude * offset
            for sensor, offset in zip(fault.sensors, offsets, strict=True)
        )

    def get_attributed_times(self, scores: pl.DataFrame, fault: Fault) -> set[datetime]:
        """Return the alarm times from the 15th day on whose `top_sensor` belongs to `fault`."""
        rows = scores.filter(pl.col("alarm") > 0, pl.col("top_sensor").is_in(fault.sensors))
        times = rows["time"].dt.replace_time_zone(None)
        return set(times.filter(times >= self.start + 14 * DAY))

    def is_detected(self, score: Scorer, control: pl.DataFrame, fault: Fault, scale: float) -> bool:
        """Whether `fault` adds six attributed alarm hours to `control`, the fault-free scores."""
        times = self.get_attributed_times(score(self.inject_fault(fault, scale)), fault)
        return len(times - self.get_attributed_times(control, fault)) * self.step >= DAY / 4


class MonthFigures(NamedTuple):
    """Means over months. `alarms` and `critical` are counts, and the other fields ratios."""

    alarms: float
    time_in_alarm: float
    found: float
    small_found: float
    critical: float  # NaN for a method without `severity`


def select_days(frame: pl.DataFrame, origin: datetime, start: int, stop: int) -> pl.DataFrame:
    """Return the rows from `start` days after `origin` up to, but excluding, `stop` days."""
    return frame.filter(TIME.is_between(origin + start * DAY, origin + stop * DAY, closed="left"))


def iterate_months(set_name: str, first_day: int, machine_glob: str) -> Iterator[Month]:
    """Yield a month every 80 days, if it has 20 days of history and 2 of rows in the fault week."""
    for path in sorted((datasets.folder("field") / set_name).glob(f"{machine_glob}.parquet")):
        record = pl.read_parquet(path)
        times, step = record["time"], record["time"].diff().median()
        for day in range(first_day, (times[-1] - times[0]).days - 29, 80):
            start = times[0] + day * DAY
            history = select_days(record, start, -365, 0)
            fault_week = select_days(record, start, 14, 21)
            if len(history) * step >= 20 * DAY and len(fault_week) * step >= 2 * DAY:
                yield Month(history, select_days(record, start, 0, 30), start, step)


def measure_month(method: Method, month: Month, faults: list[Fault]) -> MonthFigures:
    score = method(month.history)
    control = score(month.readings)
    alarm = control["alarm"].to_numpy() > 0
    found, small_found = (
        np.mean([month.is_detected(score, control, fault, scale) for fault in faults])
        for scale in (1.0, SMALL_FAULT_SCALE)
    )
    critical_count = np.nan
    if "severity" in control.columns:
        critical_count = len(episodes(control["severity"].eq_missing("critical").to_numpy()))
    return MonthFigures(len(episodes(alarm)), alarm.mean(), found, small_found, critical_count)


def judge(
    method: Method, set_name: str, first_day: int = DEFAULT_FIRST_DAY, machine_glob: str = "*"
) -> MonthFigures | None:
    """Return the means over the months of `set_name`, or None if it has none from `first_day`."""
    rows = [
        measure_month(method, month, FAULTS[set_name])
        for month in iterate_months(set_name, first_day, machine_glob)
    ]
    return MonthFigures(*np.mean(rows, axis=0).tolist()) if rows else None


def measure_sets(method: Method, first_day: int = DEFAULT_FIRST_DAY) -> dict[str, MonthFigures]:
    """Return the figures of each set that has a month, followed by their unweighted `mean`."""
    by_set = {name: figures for name in FAULTS if (figures := judge(method, name, first_day))}
    if not by_set:
        raise SystemExit(f"No field set has a test month with first_day={first_day}.")
    return by_set | {"mean": MonthFigures(*np.mean(list(by_set.values()), axis=0).tolist())}


def measure_months(method: Method, first_day: int = DEFAULT_FIRST_DAY) -> MonthFigures:
    """Return the unweighted mean over the field sets."""
    return measure_sets(method, first_day)["mean"]
