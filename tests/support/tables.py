"""Small tables for the reader's tests, and pump history for the commands' tests."""

import numpy as np
import polars as pl

from somwatch.demo import Pump
from somwatch.settings.config import Config
from somwatch.tables import read_data
from somwatch.times import MINUTE, format_time


def read(data, **settings):
    return read_data(data, Config().with_flags({"data": settings}))


def table(dataset, machine=""):
    """The readings as lists by column, with None for what is missing."""
    readings = dataset.histories[machine].readings()
    columns = {"time": [format_time(time) for time in readings.times]} if readings.timed else {}
    for name, values in zip(readings.sensors, readings.values.T, strict=True):
        columns[name] = [None if np.isnan(value) else value for value in values.tolist()]
    return columns


def losses(dataset):
    return {(loss.what, loss.reason): (loss.count, loss.line) for loss in dataset.log.losses}


def pump_frame(healthy=600, faulty=0, seed=0):
    pump = Pump(seed=seed, interval=MINUTE)
    runs = [pump.run(healthy)]
    if faulty:
        pump.start_fault("bearing_wear")
        runs.append(pump.run(faulty))
    times = pl.Series("time", np.concatenate([run.times for run in runs])).cast(pl.Datetime("us"))
    values = np.concatenate([run.values for run in runs]).round(4)
    return pl.DataFrame(values, runs[0].sensors, orient="row").insert_column(0, times)
