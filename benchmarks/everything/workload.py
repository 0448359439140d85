"""The inputs: readings from the pump simulator, as files, models and messages."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import numpy as np
import polars as pl

import somwatch
from somwatch.demo.pump import Pump
from somwatch.readings import Readings
from somwatch.times import SECOND
from tests.support import waveforms
from tests.support.daemon import as_rows, daemon_in_process

START = 1_767_225_600 * SECOND
FAULTY_STEPS = 100


class Size(NamedTuple):
    name: str
    rows: int
    pumps: int
    """Side by side in one machine, each with 7 sensors and duties of its own."""
    machines: int
    steps_a_request: int
    waveform_seconds: int

    def __str__(self):
        return (
            f"{self.name}: {self.rows:,} rows x {7 * self.pumps} sensors; a fleet of "
            f"{self.machines}; requests of {self.machines * self.steps_a_request:,} rows or "
            f"{self.waveform_seconds} s of waveform at 20 kHz"
        )


SIZES = {
    "small": Size("small", 1000, pumps=1, machines=2, steps_a_request=1, waveform_seconds=1),
    "large": Size("large", 10_000, pumps=4, machines=100, steps_a_request=50, waveform_seconds=30),
}
TEN_TIMES = {
    "long": SIZES["large"]._replace(name="long", rows=100_000),
    "wide": SIZES["large"]._replace(name="wide", pumps=40, steps_a_request=5),
    "many": SIZES["large"]._replace(name="many", machines=1000, steps_a_request=5),
}
"""The large size with ten times the rows, the sensors or the machines."""


def simulate(size, seed, healthy_steps, faulty_steps=0):
    """A machine at 1 Hz. The fault is a steady offset, which a verdict can accept."""
    parts = [
        Pump(seed + number, start=START).run(healthy_steps + faulty_steps)
        for number in range(size.pumps)
    ]
    sensors = tuple(f"{name}_{n}" for n, part in enumerate(parts) for name in part.sensors)
    values = np.hstack([part.values for part in parts])
    values[healthy_steps:, sensors.index("bearing_temperature_0")] += 25
    return Readings(sensors, START + SECOND * np.arange(len(values)), values)


def as_frame(readings):
    times = pl.Series("time", readings.times).cast(pl.Datetime("us"))
    return pl.DataFrame(readings.values, list(readings.sensors)).insert_column(0, times)


def recording(seconds):
    return waveforms.wav(np.vstack([waveforms.healthy(seed) for seed in range(seconds)]))


class Workload:
    def __init__(self, size, folder):
        self.size, self.folder = size, folder
        self.history, self.later = folder / "history.csv", folder / "later.csv"
        self.models, self.waveform = folder / "models", folder / "fan.wav"
        self.machines = [f"p{number}" for number in range(size.machines)]
        self.model = folder / "model.somw"
        self.models.mkdir(parents=True)

        as_frame(simulate(size, 10, size.rows)).write_csv(self.history)
        later = simulate(size, 20, size.rows - FAULTY_STEPS, FAULTY_STEPS)
        as_frame(later).write_csv(self.later)
        self.waveform.write_bytes(recording(size.waveform_seconds))
        somwatch.fit(as_frame(simulate(size, 0, size.rows))).save(self.model)
        for machine in self.machines:
            os.link(self.model, self.models / f"{machine}.somw")

    def scratch(self):
        return Path(mkdtemp(dir=self.folder))

    def rows(self, readings):
        """Every machine reports these readings."""
        return [row | {"machine": name} for row in as_rows("", readings) for name in self.machines]

    @contextmanager
    def daemon(self, **config):
        """The fleet's daemon. Its `.config` names its state folder, for commands."""
        folder = self.scratch()
        serve = {"models": [self.models], "state_dir": folder / "state"}
        path = folder / "config.yaml"
        path.write_text(json.dumps({"serve": serve, **config}, default=str))
        with daemon_in_process(folder, "-c", path) as daemon:
            daemon.config = path
            yield daemon
