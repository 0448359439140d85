"""A made-up machine whose truth is known: three load regimes and sensors that follow the load."""

from dataclasses import replace

import numpy as np

from somwatch.detect import Detector, Steps
from somwatch.readings import Readings
from somwatch.settings.training import TrainSettings
from somwatch.times import MINUTE, parse_time
from somwatch.train import train

START = parse_time("2025-01-01")


def healthy(rows, seed=0, sensors=10, interval=MINUTE, start=START):
    """Sensor `s0` is the load. Every sensor has noise of standard deviation 1."""
    random = np.random.default_rng(seed)
    load = np.repeat(random.choice([20.0, 50.0, 80.0], rows // 20 + 1), 20)[:rows]
    gain = np.linspace(1.0, 0.2, sensors)
    values = 10 * np.arange(sensors) + np.outer(load, gain) + random.normal(size=(rows, sensors))
    names = tuple(f"s{index}" for index in range(sensors))
    return Readings(names, start + np.arange(rows) * interval, values)


def changed(readings, sensor, rows=slice(None), *, by=None, to=None):
    values = readings.values.copy()
    column = readings.sensors.index(sensor)
    values[rows, column] = values[rows, column] + by if to is None else to
    return replace(readings, values=values)


def on_change(readings, sensor, deadband):
    """The sensor reports only when it has moved by more than this."""
    column, sent = readings.values[:, readings.sensors.index(sensor)].copy(), np.inf
    for row, value in enumerate(column):
        column[row], sent = (value, value) if abs(value - sent) > deadband else (np.nan, sent)
    return changed(readings, sensor, to=column)


def with_sensor(readings, name, values):
    column = np.broadcast_to(values, len(readings))
    return replace(
        readings,
        sensors=(*readings.sensors, name),
        values=np.column_stack([readings.values, column]),
    )


def fit(readings, **settings):
    return train([readings], TrainSettings(**settings), source="plant.csv")


def feed(detector, readings):
    return detector.feed(readings.times, readings.select(detector.model.sensors).values)


def score(model, readings):
    detector = Detector(model)
    return Steps.join([feed(detector, readings), detector.flush()])


def alarm_count(steps):
    return int((np.diff(steps.alarm.astype(int), prepend=0) == 1).sum())
