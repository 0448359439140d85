"""The detection figures that are quick to check, through the public API."""

from functools import partial

import numpy as np
import pytest

from benchmarks.detection.ours import detect
from benchmarks.detection.protocols import PROTOCOLS
from benchmarks.field import methods, months

pytestmark = pytest.mark.usefixtures("public_data")


def test_skab():
    figures = PROTOCOLS["SKAB"](detect)
    assert figures["F1"] >= 0.8
    assert figures["false alarms, %"] <= 25


def test_tennessee_eastman():
    figures = PROTOCOLS["TEP"](detect)
    assert figures["detection, %"] >= 82
    assert figures["false alarms, %"] <= 1.2


def test_turbofans():
    figures = PROTOCOLS["FD002"](detect)
    assert figures["detection, %"] >= 81
    assert figures["false alarms, %"] <= 0.5


@pytest.mark.parametrize(
    ("name", "measure", "within"), [("SKAB", "F1", 0.02), ("TEP", "detection, %", 2)]
)
def test_the_seed_hardly_matters(name, measure, within):
    figures = [PROTOCOLS[name](partial(detect, seed=seed))[measure] for seed in range(2)]
    assert np.ptp(figures) <= within


@pytest.mark.parametrize(
    ("machine", "min_detection_rate", "max_time_in_alarm"),
    [("ETTh1", 0.7, 0.05), ("ETTh2", 0.6, 0.12)],
)
def test_a_transformers_field_months(machine, min_detection_rate, max_time_in_alarm):
    figures = months.judge(methods.ours, "ett", machine_glob=machine)
    assert figures.alarms <= 0.5
    assert figures.time_in_alarm <= max_time_in_alarm
    assert figures.found >= min_detection_rate
