from dataclasses import replace

import numpy as np
import pytest

from somwatch.detect import Detector, Health, Status
from somwatch.settings.training import RunningSettings
from somwatch.times import DAY, HOUR, MINUTE
from tests.support.plant import START, alarm_count, changed, feed, fit, healthy, score, with_sensor


def test_shift_that_swings_around_smallest_one_settles_into_one_alarm(model):
    limit = model.sensitivity["s3"]
    swinging = limit * (1 + 0.2 * np.sin(np.arange(4000) / 60)) * (np.arange(4000) > 400)
    steps = score(model, changed(healthy(4000, seed=1), "s3", by=swinging))
    assert np.count_nonzero(np.diff(steps.score > 1)) > 2
    assert (alarm_count(steps) <= 4, steps.alarm[1000:].all()) == (True, True)


def test_one_wild_step_is_no_alarm(model):
    assert alarm_count(score(model, changed(healthy(200, seed=1), "s3", 100, to=1e12))) == 0


def test_a_second_spike_just_after_a_first_is_seen(model):
    live = changed(healthy(300, seed=1), "s3", slice(50, 54), by=1000.0)
    first = score(model, live).ended[0]
    after = (first.end - START) // MINUTE + 1
    steps = score(model, changed(live, "s7", slice(after, after + 4), by=20.0))
    assert [alarm.top_sensor for alarm in steps.ended] == ["s3", "s7"]


def test_an_alarm_gives_actual_against_expected_in_real_units(model):
    live = healthy(200, seed=1)
    (alarm,) = score(model, changed(live, "s3", slice(100, 120), by=12.0)).ended
    cause = alarm.causes[0]
    assert (cause.sensor, alarm.start) == ("s3", live.times[101])
    assert cause.share > 0.5
    assert sum(cause.share for cause in alarm.causes) == pytest.approx(1)
    assert cause.actual - cause.expected == pytest.approx(12, rel=0.3)


def test_wear_over_weeks_alarms_and_stays_in_alarm():
    model = fit(healthy(4000, interval=15 * MINUTE))
    live = healthy(4000, seed=1, interval=15 * MINUTE)
    steps = score(model, changed(live, "s5", by=np.linspace(0, 10, 4000)))
    assert not steps.alarm[:200].any()
    assert steps.alarm[2000:].all()
    assert model.sensors[steps.top_sensor[-1]] == "s5"


def test_hold_times_are_durations():
    model = fit(healthy(1000), alarm_after="10m", clear_after="30m")
    live = healthy(300, seed=1)
    (alarm,) = score(model, changed(live, "s3", slice(100, 120), by=30.0)).ended
    assert alarm.start == live.times[110]
    assert HOUR / 2 < alarm.end - live.times[120] < 2 * HOUR


def test_a_stop_is_not_scored_and_is_no_recovery():
    def with_stop(readings, rows):
        readings.values[rows] = 0.0
        return readings

    running = RunningSettings("s0", above=10, off_below=5, settle="3m")
    model = fit(with_stop(healthy(2000), slice(500, 900)), running=running)
    assert model.summary.steps == 2000 - 400 - 3
    live = with_stop(changed(healthy(300, seed=1), "s3", slice(20, None), by=5.0), slice(100, 150))
    live.values[120, 0] = 8.0  # between the two levels: still off
    steps = score(model, live)
    assert steps.status[99:154].tolist() == [0, *[Status.OFF] * 50, *[Status.SETTLING] * 3, 0]
    assert (alarm_count(steps), steps.alarm[60:].all()) == (1, True)


def test_maintenance_is_not_scored(model):
    live = changed(healthy(100, seed=1), "s3", slice(30, 60), by=50.0)
    detector = Detector(model)
    detector.maintenance = [(live.times[30], live.times[60])]
    steps = feed(detector, live)
    assert (steps.status[30:60] == Status.MAINTENANCE).all()
    assert (steps.scored, steps.alarm.any()) == (70, False)


def test_an_open_alarm_survives_a_change_of_model(model):
    live = changed(healthy(100, seed=1), "s3", by=8.0)
    old = Detector(model)
    feed(old, live.rows(slice(50)))
    other = fit(healthy(1000, seed=2, start=START - DAY).select(model.sensors[:1:-1]))
    new = Detector(other, old.checkpoint())
    assert [(a.start, a.top_sensor) for a in new.open_alarms] == [(old.open_alarms[0].start, "s3")]
    steps = feed(new, live.rows(slice(45, None)))
    assert (len(steps), steps.alarm.all()) == (50, True)


def test_spikes_that_keep_coming_are_the_instruments_in_one_sensor_and_an_alarm_in_two(model):
    live = changed(healthy(300, seed=1), "s3", slice(100, None, 3), by=np.resize([40.0, -40.0], 67))
    detector = Detector(model)
    assert not feed(detector, live).alarm.any()
    assert detector.health()["s3"] is Health.ERRATIC
    assert score(model, changed(live, "s5", slice(100, None, 3), by=40.0)).alarm[150:].all()


def test_recovery_from_a_long_fault_raises_no_second_alarm(model):
    for seed in range(1, 6):
        live = changed(healthy(1200, seed), "s3", slice(400, 600), by=10.0)
        assert alarm_count(score(model, live)) == 1 + alarm_count(score(model, healthy(1200, seed)))


def test_a_feed_that_is_rounded_more_than_the_training_export_stays_quiet():
    def with_fine_sensor(readings):
        return with_sensor(readings, "fine", 3 + readings.values[:, 0] / 5000)

    model = fit(with_fine_sensor(healthy(2000)))
    live = with_fine_sensor(healthy(300, seed=1))
    live.values[:] = live.values.round(2)
    assert not score(model, live).alarm.any()
    assert score(model, changed(live, "fine", slice(200, None), by=0.05)).alarm[-1]


def test_sensors_that_fail_together_are_blamed_though_they_vouch_for_each_other():
    def with_twin(readings):
        return with_sensor(readings, "twin", readings.values[:, 3] * 1.001)

    live = with_twin(changed(healthy(200, seed=1), "s3", slice(100, 120), by=15.0))
    (alarm,) = score(fit(with_twin(healthy(2000))), live).ended
    assert {cause.sensor for cause in alarm.causes[:2]} == {"s3", "twin"}


def with_slow_sensor(readings, seed):
    phase = np.arange(len(readings)) / 20 + seed
    return with_sensor(readings, "slow", np.sin(phase) + np.sin(phase / np.pi))


def test_healthy_readings_that_come_slower_than_the_interval_stay_quiet():
    model = fit(with_slow_sensor(healthy(4000), 0))
    live = with_slow_sensor(healthy(2400, seed=1), 1)
    assert not score(model, live.rows(slice(None, None, 12))).alarm.any()


def test_jumps_between_regimes_do_not_blunt_the_limit():
    def wandering(rows, seed):
        loads = np.random.default_rng(seed).choice([20, 50, 80], rows // 240).repeat(240)
        regimes = np.outer(loads, np.linspace(1, 0.2, 10))
        waves = np.sin(np.arange(rows)[:, None] / np.linspace(9, 31, 10) + seed)
        noise = np.random.default_rng(seed).normal(0, 0.2, waves.shape)
        return replace(healthy(rows), values=regimes + waves + noise)

    charts = fit(wandering(24_000, 0)).charts
    assert charts.error < 3 * charts.usual_error
