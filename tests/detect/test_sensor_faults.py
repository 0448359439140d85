import numpy as np
import polars as pl
import pytest

import somwatch
from somwatch.detect import Detector, Health, Status
from somwatch.settings.training import SensorSettings
from somwatch.times import SECOND
from tests.support.plant import alarm_count, changed, feed, fit, healthy, score, with_sensor


def run(model, readings):
    detector = Detector(model)
    steps = feed(detector, readings)
    return steps, {name: state for name, state in detector.health().items() if state}


def without(readings, sensors, rows=slice(None)):
    for sensor in sensors:
        readings = changed(readings, sensor, rows, to=np.nan)
    return readings


@pytest.mark.parametrize("missing", [["s0"], ["s0", "s4", "s8"]])
def test_scoring_goes_on_without_some_sensors(model, missing):
    live = healthy(3000, seed=1)
    whole, partial = score(model, live), score(model, without(live, missing))
    assert partial.scored == 3000
    assert alarm_count(partial) <= 2 * alarm_count(whole)
    assert np.quantile(partial.score, 0.99) <= 1.1 * np.quantile(whole.score, 0.99)
    faulty = changed(without(live.rows(slice(200)), missing), "s5", slice(150, None), by=6.0)
    steps, health = run(model, faulty)
    assert (steps.alarm[-1], model.sensors[steps.top_sensor[-1]]) == (True, "s5")
    assert health == dict.fromkeys(missing, Health.DEAD)


def test_too_few_sensors_are_no_data(model):
    steps = score(model, without(healthy(20, seed=1), model.sensors[:6]))
    assert (steps.status == Status.NO_DATA).all()


def test_a_reading_outside_declared_limits_is_the_sensors_fault(model):
    live = changed(healthy(100, seed=1), "s3", slice(50, None), to=850.0)
    steps, health = run(fit(healthy(1000), sensors={"s3": SensorSettings(max=200)}), live)
    assert (steps.scored, steps.alarm.any(), health) == (100, False, {"s3": Health.OUT_OF_RANGE})
    assert score(model, live).alarm[-1]


def test_a_stuck_sensor_is_reported_and_still_counts_when_far_from_expected(model):
    steps, health = run(model, changed(healthy(300, seed=1), "s3", slice(50, None), to=150.0))
    assert (steps.alarm[60:].all(), health) == (True, {"s3": Health.STUCK})


def test_a_set_point_that_is_usually_flat_is_not_stuck():
    def with_set_point(readings):
        return with_sensor(readings, "set", np.arange(len(readings)) // 250 % 2)

    assert run(fit(with_set_point(healthy(3000))), with_set_point(healthy(240, seed=1)))[1] == {}


def test_losing_the_blamed_sensor_does_not_clear_its_alarm(model):
    live = changed(healthy(400, seed=1), "s3", slice(50, 80), by=15.0)
    assert score(model, without(live, ["s3"], slice(80, None))).alarm[-1]
    assert not score(model, without(live, ["s6"], slice(80, None))).alarm[-1]


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_a_constant_that_moves_is_reported_and_raises_no_alarm(offset):
    model = fit(with_sensor(healthy(1000), "valve", offset + 1))
    live = with_sensor(healthy(100, seed=1), "valve", offset + 1)
    assert run(model, live)[1] == {}
    steps, health = run(model, changed(live, "valve", slice(50, None), by=1.0))
    assert np.isfinite(steps.score).all()
    assert (steps.alarm.any(), health) == (False, {"valve": Health.CHANGED})


@pytest.mark.parametrize("declared", [False, True])
def test_the_exports_marker_for_missing_is_missing_in_the_live_feed_too(declared):
    history = changed(healthy(600), "s3", slice(10, 10 if declared else 15), to=-9999.0)
    frame = pl.DataFrame(history.values, history.sensors, orient="row")
    model = somwatch.fit(frame, missing=["-9999"] if declared else []).model
    live = changed(healthy(100, seed=1, interval=SECOND), "s3", slice(50, None), to=-9999.0)
    steps, health = run(model, live)
    assert (steps.scored, steps.alarm.any(), health) == (100, False, {"s3": Health.DEAD})
