"""What holds for any seed: the promises of docs/detector.md."""

from dataclasses import replace

import numpy as np
import pytest

from somwatch.detect import Detector, Health
from somwatch.evaluate import backtest
from somwatch.settings.training import SensorSettings
from somwatch.times import DAY, MINUTE, format_time
from tests.support.fan import fan
from tests.support.plant import START, changed, feed, fit, healthy, score, with_sensor

seeds = pytest.mark.parametrize("seed", range(1, 4))


@pytest.fixture(scope="module")
def fan_model():
    return fit(fan(6000, 0))


@seeds
@pytest.mark.parametrize("ambient", [0, 15, 30])
def test_gross_fault_alarms_within_three_steps_in_any_season(fan_model, ambient, seed):
    live = changed(fan(500, seed, ambient=ambient), "bearing", slice(300, 400), by=40.0)
    alarm = score(fan_model, live).alarm
    assert (alarm[:300].any(), alarm[302:400].all(), alarm[435:].any()) == (False, True, False)


@seeds
def test_slow_drift_is_one_alarm_that_stays(fan_model, seed):
    live = changed(fan(8000, seed), "vibration", by=np.linspace(0, 0.3, 8000))
    (alarm,) = backtest(fan_model, live).alarms
    assert (alarm.top_sensor, alarm.end) == ("vibration", None)


@seeds
@pytest.mark.parametrize("period", [5, 12])
def test_repeated_single_steps_above_limit_raise_alarm(model, period, seed):
    steps = score(model, changed(healthy(400, seed), "s3", slice(100, None, period), by=25.0))
    assert (steps.alarm[:101].any(), steps.alarm[300:].all()) == (False, True)
    assert model.sensors[steps.top_sensor[-1]] == "s3"


@seeds
def test_oscillation_that_comes_and_goes_raises_few_alarms(model, seed):
    bursts = 12 * np.sin(np.arange(1500) / 2) * (np.arange(1500) % 50 < 22)
    assert 1 <= len(backtest(model, changed(healthy(1500, seed), "s3", by=bursts)).alarms) <= 3


@seeds
def test_gaps_raise_no_alarm(fan_model, seed):
    assert not score(fan_model, fan(3000, seed).rows(np.arange(3000) % 100 > 20)).alarm.any()


@seeds
def test_one_quantization_step_raises_no_alarm(seed):
    volts = np.where(np.random.default_rng(seed).random(4000) < 0.003, 24.1, 24.0)
    model = fit(with_sensor(healthy(4000), "volts", volts))
    live = with_sensor(healthy(1500, seed), "volts", np.repeat([24.0, 24.1, 23.9], 500))
    assert not score(model, live).alarm.any()
    assert score(model, changed(live, "volts", slice(100, None), to=24.6)).alarm[110:].all()


@seeds
def test_frozen_majority_is_sensor_fault_and_no_alarm(model, seed):
    live, detector = healthy(400, seed), Detector(model)
    live.values[105:300, :7] = live.values[104, :7]
    steps = feed(detector, live.rows(slice(300)))
    assert (steps.score.max() > 2, steps.alarm.any()) == (True, False)
    assert detector.faults() == dict.fromkeys(model.sensors[:7], Health.STUCK)
    assert {notice.sensor for notice in steps.notices} == set(model.sensors[:7])
    assert not feed(detector, live.rows(slice(300, None))).alarm.any()


def test_dropout_keeps_its_score_and_raises_nothing_when_it_ends(fan_model):
    steps = score(fan_model, changed(fan(500, 1), "flow", slice(100, 300), to=0.0))
    assert (steps.score[100:300].min() > 1, steps.alarm.any()) == (True, False)
    assert [(notice.sensor, notice.health) for notice in steps.notices] == [
        ("flow", Health.DROPOUT)
    ]


@seeds
@pytest.mark.parametrize("sensor", ["bearing", "ambient", "speed", "winding2"])
def test_muted_sensor_causes_no_other_alarm(fan_model, sensor, seed):
    live, detector = (
        changed(fan(700, seed), sensor, slice(100, None), by=500.0),
        Detector(fan_model),
    )
    detector.muted = [(sensor, int(live.times[0]), int(live.times[-1]) + 1)]
    assert not feed(detector, live).alarm.any()


def test_fault_that_leaves_range_in_several_sensors_is_no_new_condition(fan_model):
    live = changed(
        changed(fan(400, 1), "flow", slice(200, None), by=-45.0),
        "vibration",
        slice(200, None),
        by=1.5,
    )
    assert score(fan_model, live).alarm[202:].all()


@seeds
def test_step_in_history_is_dated_and_later_level_is_learned(seed):
    history = healthy(6000, seed, interval=10 * MINUTE)
    model = fit(changed(history, "s4", slice(2880, None), by=12.0))
    assert model.summary.fitness == "review"
    assert model.summary.doubts[0].startswith("s4 steps by +1")
    assert f"--from {format_time(START + 20 * DAY)}" in model.summary.doubts[0]
    assert model.sensitivity["s4"] == pytest.approx(fit(history).sensitivity["s4"], rel=0.3)
    assert not score(
        model, changed(healthy(500, 9, interval=10 * MINUTE), "s4", by=12.0)
    ).alarm.any()


@pytest.mark.parametrize("first_row", [2880, 5184])
def test_renamed_tag_is_dated_and_its_successor_is_watched(first_row):
    history = healthy(6000, interval=10 * MINUTE)
    history = changed(
        with_sensor(history, "new", history.values[:, 4]), "new", slice(first_row), to=np.nan
    )
    model = fit(changed(history, "s4", slice(first_row, None), to=np.nan))
    ended_at = format_time(int(history.times[first_row - 1]))
    assert model.summary.fitness == "review"
    assert model.summary.doubts[0].startswith(f"s4 ended at {ended_at}, when new began")
    live = healthy(300, 1, interval=10 * MINUTE)
    live = replace(live, sensors=tuple("new" if name == "s4" else name for name in live.sensors))
    alarm = score(model, changed(live, "new", slice(200, None), by=15.0)).alarm
    assert (alarm[:200].any(), alarm[202:].all()) == (False, True)


def test_declared_limit_applies_to_column_that_is_not_modelled():
    def add_counter(readings, start):
        return with_sensor(readings, "hours", start + np.arange(len(readings)) / 60)

    model = fit(
        add_counter(healthy(2000), 0), sensors={"hours": SensorSettings(critical_above=100)}
    )
    assert model.sensitivity["s3"] == pytest.approx(fit(healthy(2000)).sensitivity["s3"], rel=0.1)
    assert not score(model, add_counter(healthy(300, 1), 50)).alarm.any()
    assert score(model, add_counter(healthy(300, 1), 101)).alarm[1:].all()


@seeds
@pytest.mark.parametrize("sensor", ["s0", "s4", "s9"])
def test_printed_smallest_shift_alarms_and_half_of_it_does_not(model, sensor, seed):
    shift, live = model.sensitivity[sensor] * (-1) ** seed, healthy(4000, seed)
    alarms = [
        score(model, changed(live, sensor, slice(200, None), by=by)).alarm.any()
        for by in (shift / 2, shift)
    ]
    assert alarms == [False, True]
