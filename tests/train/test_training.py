from dataclasses import replace

import numpy as np
import pytest

from somwatch.errors import InputError
from somwatch.readings import Readings
from somwatch.settings.som import MapSettings
from somwatch.settings.training import RunningSettings, SensorSettings, TrainSettings
from somwatch.times import DAY, HOUR, MINUTE, format_time
from somwatch.train import summarize, train
from tests.support.plant import START, alarm_count, changed, fit, healthy, score, with_sensor


def faulty(sensors=10):
    return changed(healthy(400, seed=1, sensors=sensors), "s0", slice(200, 260), by=12.0)


def test_counters_and_ids_are_left_out_and_constants_only_watched():
    history = with_sensor(healthy(600), "hours", np.arange(600) % 250 / 60)
    history = with_sensor(with_sensor(history, "batch_id", np.arange(600) // 200), "valve", 1.0)
    model = fit(with_sensor(history, "empty", np.nan))
    assert model.sensors == (*model.mapped, "valve") == (*healthy(1).sensors, "valve")
    for reason in ("hours: a counter", "batch_id: an id", "valve: constant", "empty: only 0"):
        assert reason in summarize(model)


def test_one_spike_in_training_hardly_moves_the_threshold():
    clean, spiked = fit(healthy(2000)), fit(changed(healthy(2000), "s0", 777, to=1e6))
    assert spiked.threshold == pytest.approx(clean.threshold, rel=0.1)
    np.testing.assert_allclose(
        score(spiked, faulty()).score[230], score(clean, faulty()).score[230], rtol=0.2
    )


def test_three_faulty_days_in_ninety_are_left_out_and_named():
    history = healthy(90 * 48, interval=30 * MINUTE)
    clean = fit(history)
    assert clean.summary.unhealthy == ()
    model = fit(changed(history, "s4", slice(40 * 48, 43 * 48), by=8.0))
    (stretch,) = model.summary.unhealthy
    assert stretch.sensor == "s4"
    assert START + 39 * DAY <= stretch.start <= START + 40 * DAY
    assert START + 43 * DAY <= stretch.end <= START + 44 * DAY
    assert (
        f"{format_time(stretch.start)}..{format_time(stretch.end)}: looks like a fault in s4"
        in summarize(model)
    )
    assert model.sensitivity["s4"] == pytest.approx(clean.sensitivity["s4"], rel=0.1)


def test_units_offsets_and_column_order_change_no_alarm():
    def rewritten(readings):
        values = readings.values * np.geomspace(1e-3, 1e4, 10) * [1, -1, *[1] * 8]
        values[:, 5] += 1e9
        return replace(readings, values=values).select(readings.sensors[::-1])

    plain = score(fit(healthy(2000)), faulty())
    other = score(fit(rewritten(healthy(2000))), rewritten(faulty()))
    assert plain.alarm.any()
    np.testing.assert_array_equal(plain.alarm, other.alarm)
    np.testing.assert_allclose(plain.score, other.score, rtol=1e-3)


@pytest.mark.parametrize(("rows", "sensors"), [(1000, 1), (600, 500), (60, 100)])
def test_extreme_shapes_work(rows, sensors):
    live = changed(healthy(100, seed=1, sensors=sensors), "s0", slice(60, None), by=200.0)
    steps = score(fit(healthy(rows, sensors=sensors)), live)
    assert (steps.alarm[:60].any(), steps.alarm[-1]) == (False, True)


def test_two_identical_sensors_work():
    def twice(readings):
        return with_sensor(readings, "twin", readings.values[:, 0])

    model = fit(twice(healthy(1000, sensors=1)))
    steps = score(model, changed(twice(healthy(200, 1, 1)), "twin", slice(150, None), by=20.0))
    assert (steps.alarm[:150].any(), steps.alarm[-1]) == (False, True)


def test_a_smaller_budget_gives_a_higher_threshold_and_is_kept():
    history = healthy(120 * 24, interval=HOUR)
    strict, loose = fit(history), fit(history, false_alarms_per_month=10)
    assert strict.threshold > loose.threshold
    year = healthy(360 * 24, seed=1, interval=HOUR)
    assert alarm_count(score(strict, year)) <= 19  # the 98th percentile of a count with mean 12
    assert alarm_count(score(loose, year)) <= 120
    assert loose.sensitivity["s3"] < 0.9 * strict.sensitivity["s3"]


def test_a_short_history_says_what_it_can_vouch_for():
    model = fit(healthy(3 * 1440))
    assert model.summary.vouched_per_month == pytest.approx(30, rel=0.02)
    assert "at most 30 a month at 95%" in summarize(model)


def test_a_given_threshold_and_map_are_used():
    model = fit(healthy(500), threshold=25.0, map=MapSettings(shape=(1, 2), lattice="hexagonal"))
    assert (model.threshold, model.map.means.shape) == (25.0, (2, 10))
    assert not score(fit(healthy(500), threshold=1000.0), faulty()).alarm.any()
    assert score(fit(healthy(500), threshold=1.0), faulty()).alarm[5:].all()


def test_sister_machines_pool_into_one_model():
    model = train([healthy(100, seed) for seed in range(12)], TrainSettings())
    assert (model.summary.machines, model.summary.steps) == (12, 1200)
    assert alarm_count(score(model, faulty())) == 1


def bearing(rows, seed):
    """A bearing that is 20 degrees warmer at high load, which is known only roughly."""
    random = np.random.default_rng(seed)
    load = np.repeat(random.uniform(30, 90, rows // 5), 5)
    values = np.column_stack([load, 40 + load / 3, 2 * load]) + random.normal(0, 0.5, (rows, 3))
    return Readings(("load", "bearing", "flow"), START + np.arange(rows) * MINUTE, values)


def test_drivers_blame_the_bearing_and_tell_a_new_operating_point_apart():
    model = fit(bearing(3000, 0).select(["load", "bearing"]), drivers=("load",))
    live = bearing(200, 1)
    live.values[100:130] = [35, 68, 70]  # as hot as is normal at a load of 84
    (alarm,) = score(model, live).ended
    assert alarm.top_sensor == "bearing"
    assert alarm.causes[0].expected == pytest.approx(40 + 35 / 3, abs=5)
    live.values[100:130] = [150, 90, 300]
    steps = score(model, live)
    assert (steps.alarm.any(), steps.unfamiliar[125]) == (False, True)


@pytest.mark.parametrize(
    ("declared", "shift", "alarms"),
    [
        (SensorSettings(direction="high"), -12, 0),
        (SensorSettings(direction="high"), 12, 1),
        (SensorSettings(direction="low"), 12, 0),
        (SensorSettings(min_deviation=20), 12, 0),
        (SensorSettings(min_deviation=20), -30, 1),
    ],
)
def test_only_deviations_that_matter_alarm(declared, shift, alarms):
    model = fit(healthy(1000), sensors={"s3": declared})
    live = changed(healthy(200, seed=1), "s3", slice(100, None), by=shift)
    assert alarm_count(score(model, live)) == alarms


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (12, {}, r"plant\.csv: too few steps to learn from: 12.*at least 30"),
        (0, {}, "too few"),
        (100, {"drivers": ("s00",)}, 'no sensor "s00". Did you mean "s0"'),
        (100, {"interval": "5s"}, "shorter than the 60 s between"),
        (100, {"interval": "0s"}, "shorter than the 60 s between"),
        (100, {"running": RunningSettings("s0", above=500)}, "too few.*running"),
    ],
)
def test_what_cannot_be_trained_on_says_why(rows, settings, message):
    with pytest.raises(InputError, match=message):
        fit(healthy(rows), **settings)


def test_a_table_of_constants_says_why():
    with pytest.raises(InputError, match="s0: constant"):
        fit(changed(healthy(100, sensors=1), "s0", to=3.0))


def test_holes_in_the_history_cost_little_sensitivity():
    history = healthy(2000)
    history.values[np.random.default_rng(0).random(history.values.shape) < 0.1] = np.nan
    steps = score(fit(history), changed(healthy(400, seed=1), "s5", slice(300, None), by=3.0))
    assert (steps.alarm[:300].any(), steps.alarm[330:].all()) == (False, True)


def test_odd_episodes_that_blunt_every_sensor_get_the_model_rejected():
    history = healthy(3000, sensors=3, interval=HOUR)
    assert fit(history).summary.fitness == "ready"
    for sensor in history.sensors:
        wander = np.random.default_rng(list(sensor.encode())).normal(size=3000).cumsum()
        history = changed(history, sensor, by=30 * wander)
    summary = fit(history).summary
    assert (summary.fitness, "goes unnoticed" in summary.doubts[0]) == ("reject", True)
