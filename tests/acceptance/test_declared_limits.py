"""Only a mute, maintenance or a stop masks `critical_above` and `critical_below`."""

import numpy as np
import polars as pl
import pytest

import somwatch
from tests.support.blower import (
    format_row_time,
    post_rows,
    set_values,
    simulate_blower,
    simulate_history,
)
from tests.support.daemon import daemon_in_thread

ONSET, ROW_COUNT, MAX_DELAY = 100, 300, 3
FAULT_ROWS = slice(ONSET, None)
FAULT_ROW_COUNT = ROW_COUNT - ONSET
LIMITS = {
    "flow": {"critical_below": 20, "min": 0, "direction": "high"},
    "bearing": {"critical_above": 95, "max": 150, "min_deviation": 500},
    "pressure": {"critical_above": 8},
    "ambient": {"critical_above": 45},
    "leak": {"critical_above": 1},
}


def add_constant_sensor(table):
    return table.with_columns(leak=pl.lit(0.0))


@pytest.fixture(scope="module")
def monitor():
    history = add_constant_sensor(simulate_history())
    running = {"sensor": "speed", "above": 300}
    return somwatch.fit(history, sensors=LIMITS, drivers=["ambient"], running=running)


@pytest.fixture
def table():
    return add_constant_sensor(simulate_blower(ROW_COUNT, seed=1))


def assert_critical_from_onset(scores):
    assert scores["alarm"][:ONSET].sum() == 0
    assert set(scores["severity"][ONSET + MAX_DELAY :]) == {"critical"}


@pytest.mark.parametrize(
    ("sensor", "value"),
    [
        pytest.param("flow", 0.01, id="near zero"),
        pytest.param("flow", 0.0, id="zero"),
        pytest.param("flow", -5.0, id="below min"),
        pytest.param("bearing", 96.0, id="within min_deviation"),
        pytest.param("bearing", 200.0, id="above max"),
        pytest.param("ambient", 50.0, id="driver"),
        pytest.param("leak", 2.0, id="constant in training"),
    ],
)
def test_reading_beyond_limit_is_critical(monitor, table, sensor, value):
    scores = monitor.score(set_values(table, FAULT_ROWS, **{sensor: value}))
    assert_critical_from_onset(scores)
    assert scores["score"][FAULT_ROWS].min() > 1


def test_constant_sensor_that_changes_within_limit_raises_no_alarm(monitor, table):
    assert monitor.score(set_values(table, FAULT_ROWS, leak=0.5))["alarm"].sum() == 0


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("sensor", "low", "high"), [("bearing", 96, 149), ("flow", 0, 19)])
def test_noisy_sensor_beyond_limit_stays_critical(monitor, table, sensor, low, high, seed):
    values = np.random.default_rng(seed).uniform(low, high, FAULT_ROW_COUNT)
    assert_critical_from_onset(monitor.score(set_values(table, FAULT_ROWS, **{sensor: values})))


@pytest.mark.parametrize("seed", range(3))
def test_noisy_sensor_that_straddles_limit_raises_one_alarm(monitor, seed):
    table = add_constant_sensor(simulate_blower(ONSET + 1000, seed=1))
    values = np.random.default_rng(seed).normal(8.2, 4, 1000)
    scores = monitor.score(set_values(table, FAULT_ROWS, pressure=values))
    assert scores["alarm"].diff().abs().sum() == 1
    assert set(scores["severity"][ONSET + 50 :]) == {"critical"}


def test_limit_applies_to_sensor_that_was_already_erratic(monitor, table):
    random = np.random.default_rng(0)
    table = set_values(table, slice(20, ONSET), bearing=random.uniform(0, 90, ONSET - 20))
    table = set_values(table, FAULT_ROWS, bearing=random.uniform(96, 149, FAULT_ROW_COUNT))
    assert set(monitor.score(table)["severity"][ONSET + MAX_DELAY :]) == {"critical"}


def test_limit_inside_healthy_range_is_critical(table):
    monitor = somwatch.fit(simulate_history(), sensors={"flow": {"critical_above": 70}})
    scores = monitor.score(table.drop("leak"))
    is_beyond_limit = table["flow"].rolling_min(MAX_DELAY) > 70
    assert set(scores["severity"].filter(is_beyond_limit)) == {"critical"}


@pytest.mark.parametrize(
    "missing_sensors",
    [["speed"], ["flow", "current", "pressure", "vibration", "ambient", "leak"]],
    ids=["running sensor", "most sensors"],
)
def test_limit_applies_while_other_sensors_are_missing(monitor, table, missing_sensors):
    table = set_values(table, slice(ONSET - 20, None), **dict.fromkeys(missing_sensors, np.nan))
    assert_critical_from_onset(monitor.score(set_values(table, FAULT_ROWS, bearing=120.0)))


@pytest.mark.parametrize("later_speed", [0.0, np.nan])
def test_stop_masks_limit(monitor, table, later_speed):
    table = set_values(table, FAULT_ROWS, speed=0.0, flow=0.0, current=0.0)
    scores = monitor.score(set_values(table, slice(ONSET + 20, None), speed=later_speed))
    assert scores["status"][ONSET] == "off"
    assert scores["alarm"].sum() == 0


@pytest.mark.parametrize("action", ["mute", "maintenance"])
def test_mute_and_maintenance_mask_limit_until_they_end(monitor, table, tmp_path, action):
    monitor.save(tmp_path / "b1.somw")
    table = set_values(table, FAULT_ROWS, flow=0.0)
    start, end = format_row_time(table, ONSET), format_row_time(table, 200)
    body = {"sensor": "flow", "until": end} if action == "mute" else {"start": start, "end": end}
    with daemon_in_thread(tmp_path, "serve: {models: b1.somw}") as client:
        post_rows(client, "b1", table[:ONSET])
        assert client.post(f"/api/v1/machines/b1/{action}", body).status == 200
        post_rows(client, "b1", table[ONSET:200])
        assert client.events() == []
        post_rows(client, "b1", table[200:])
        events = [(event["top_sensor"], event["severity"]) for event in client.events()]
        assert events == [("flow", "critical")]
