"""What real plants do: weather, stops, lag, bad instruments and faults that overlap."""

import numpy as np
import pytest

from somwatch.detect import Detector, Health, Severity
from somwatch.evaluate import backtest
from somwatch.evaluate.wording import describe_causes
from somwatch.settings.training import SensorSettings
from somwatch.times import DAY, HOUR
from somwatch.train import summarize
from tests.support.fan import WINDINGS, fan
from tests.support.plant import START, changed, feed, fit, healthy, score, with_sensor

FAULT = slice(300, 500)


@pytest.fixture(scope="module")
def fan_model():
    return fit(fan(6000, 0))


@pytest.fixture(scope="module")
def stopping_model():
    return fit(fan(6000, 0, stopped=0.2))


def step_of(run, time):
    return int(run.steps.times.searchsorted(time))


def only_alarm(model, readings):
    run = backtest(model, readings)
    (alarm,) = run.alarms
    return alarm, step_of(run, alarm.start), alarm.end and step_of(run, alarm.end)


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        (lambda n, random: (340 + 8 * random.normal(size=n).cumsum()) % 360, "an angle"),
        (lambda n, random: random.random(n).cumsum() * (random.random(n) > 0.01), "a counter"),
        (lambda n, random: random.standard_cauchy(n) ** 3, None),
    ],
)
def test_an_angle_a_counter_or_a_wild_sensor_costs_only_itself(model, values, reason):
    odd = values(4300, np.random.default_rng(0))
    other = fit(with_sensor(healthy(4000), "odd", odd[:4000]))
    assert other.summary.left_out.get("odd", "").startswith(reason or "")
    assert other.sensitivity["s3"] == pytest.approx(model.sensitivity["s3"], rel=0.2)
    live = with_sensor(
        changed(healthy(300, seed=1), "s3", slice(200, None), by=4.0), "odd", odd[4000:]
    )
    steps = score(other, live)
    assert steps.alarm[215:].all()
    assert (steps.top_sensor[215:] == other.sensors.index("s3")).mean() > 0.8


def test_a_direction_that_is_seldom_north_is_left_out_and_a_vane_is_learned():
    swings = np.random.default_rng(0).normal(size=4000)

    def with_angle(middle, spread):
        angle = middle + (spread * swings).clip(-130, 130)
        angle[[1000, 1001, 2000, 2001]] = middle + np.array([-179, 178, 177, -176])
        return fit(with_sensor(healthy(4000), "angle", angle))

    assert with_angle(180, 52).summary.left_out["angle"].startswith("an angle")
    assert "angle" in with_angle(0, 12).mapped


@pytest.mark.parametrize("seed", [200, 202])
def test_a_hot_bearing_is_not_also_taken_for_cool_windings(fan_model, seed):
    run = backtest(fan_model, changed(fan(600, seed), "bearing", FAULT, by=20.0))
    assert [alarm.sensors for alarm in run.alarms] == [("bearing",)]
    misses = (run.steps.actual - run.steps.expected)[320:500, -len(WINDINGS) :]
    assert abs(misses.mean()) < 1


def test_two_stops_in_the_history_are_enough():
    histories = (fan(6000, seed, stopped=0.02) for seed in range(14))
    twice = [history for history in histories if (history.values[:, 0] == 0).sum() == 2 * 72]
    live = fan(3000, 50, stopped=0.2)
    assert sum(len(backtest(fit(history), live).alarms) for history in twice[3:]) <= 3


def test_a_temperature_that_rises_for_an_hour_is_no_counter():
    warming = 60 - 40 * np.exp(-np.arange(60) / 30)
    assert "oil" in fit(with_sensor(healthy(60), "oil", warming)).mapped


def test_stops_that_the_history_holds_raise_nothing_and_hide_nothing(stopping_model):
    live = fan(1500, 3, stopped=0.2)
    assert (live.values[:, 0] == 0).any()
    assert not score(stopping_model, live).alarm.any()
    assert (
        "bearing" in only_alarm(stopping_model, changed(live, "bearing", FAULT, by=20.0))[0].sensors
    )


def test_the_only_stop_of_a_history_is_learned_and_not_taken_for_a_fault():
    history, live = healthy(3000, interval=HOUR), healthy(300, seed=1, interval=HOUR)
    random = np.random.default_rng(0)
    history.values[1000:1100] = random.normal(2, 0.2, (100, 10))
    live.values[100:150] = random.normal(2, 0.2, (50, 10))
    model = fit(history)
    assert (model.summary.unhealthy, score(model, live).alarm.any()) == ((), False)
    assert model.sensitivity["s3"] < 3.5


@pytest.mark.parametrize("conditions", [{"ambient": 0}, {"ambient": 35}, {"top_load": 0.5}])
def test_a_season_or_load_that_the_history_lacks_is_a_notice(fan_model, conditions):
    live, detector = fan(700, 2, **conditions), Detector(fan_model)
    steps = feed(detector, live)
    assert (steps.alarm.any(), steps.unfamiliar.mean() > 0.8) == (False, True)
    assert detector.latest.unfamiliar
    assert {"ambient", "speed"} & set(detector.unfamiliar())
    assert score(fan_model, changed(live, "bearing", FAULT, by=25.0)).alarm[320:500].all()


def test_a_load_between_a_stop_and_the_least_known_is_a_notice(stopping_model):
    steps = score(stopping_model, fan(700, 2, top_load=0.45))
    assert (steps.alarm.any(), steps.unfamiliar.mean() > 0.8) == (False, True)


@pytest.mark.parametrize("seed", range(3))
def test_fault_in_one_of_two_bearings_that_predict_each_other_is_one_alarm(seed):
    def with_two_bearings(rows, seed):
        plain, noise = fan(rows, seed), np.random.default_rng(seed).normal(0, 0.4, rows)
        other = 0.5 * plain.values[:, 4] + 0.4 * plain.values[:, 3] + noise
        return with_sensor(plain.select(("speed", "flow", "current", "bearing")), "other", other)

    live = changed(with_two_bearings(900, 10 + seed), "bearing", slice(100, None), by=20.0)
    assert only_alarm(fit(with_two_bearings(6000, seed)), live)[0].sensors[0] == "bearing"


def test_familiar_conditions_raise_no_notice(fan_model):
    steps = score(fan_model, fan(700, 1))
    assert (steps.alarm.any(), steps.unfamiliar.any()) == (False, False)


def test_ten_degrees_on_bearing_that_lags_its_load_are_warning(fan_model):
    alarm, start, end = only_alarm(fan_model, changed(fan(700, 1), "bearing", FAULT, by=10.0))
    assert end <= 530
    assert (alarm.top_sensor, alarm.severity, start < 312) == ("bearing", Severity.WARNING, True)


@pytest.mark.parametrize("by", [12.0, 1e3, 1e12])
def test_a_gross_fault_alarms_within_three_steps_and_ends_within_thirty(model, by):
    _, start, end = only_alarm(model, changed(healthy(700, seed=1), "s3", FAULT, by=by))
    assert (start < 303, 500 < end <= 530) == (True, True)


def test_every_step_of_an_alarm_names_its_sensor(model):
    steps = score(model, changed(healthy(400, seed=1), "s3", slice(300, 303), by=12.0))
    assert set(steps.top_sensor[steps.alarm].tolist()) == {model.sensors.index("s3")}


def test_an_event_of_three_minutes_is_seen(model):
    assert (
        only_alarm(model, changed(healthy(400, seed=1), "s3", slice(300, 303), by=12.0))[1] == 301
    )


@pytest.mark.parametrize("sensor", ["bearing", "ambient"])
@pytest.mark.parametrize("by", [1.0, 5.0, 15.0, 60.0, 1e6])
def test_one_bad_sample_raises_nothing(fan_model, sensor, by):
    live = changed(fan(700, 1), sensor, slice(50, None, 97), by=by)
    live.values[600] += by
    assert not score(fan_model, live).alarm.any()


def test_windings_that_fail_together_are_named(fan_model):
    live = fan(700, 1)
    for winding in WINDINGS:
        live = changed(live, winding, FAULT, by=15.0)
    alarm = only_alarm(fan_model, live)[0]
    assert {cause.sensor for cause in alarm.causes[:3]} == set(WINDINGS)
    assert alarm.causes[0].shift == pytest.approx(15, rel=0.25)


def test_a_swing_is_called_a_swing(model):
    swing = 12 * np.sin(np.arange(200) / 2)
    alarm = only_alarm(model, changed(healthy(500, seed=1), "s3", FAULT, by=swing))[0]
    assert describe_causes(alarm.causes, model).startswith("s3 swings by")


@pytest.mark.parametrize(
    ("fault", "health"),
    [
        (lambda values, random: 0 * values, Health.DROPOUT),
        (lambda values, random: values + random.normal(0, 15, len(values)), Health.ERRATIC),
    ],
)
def test_a_failed_instrument_is_a_notice_and_hides_no_fault(fan_model, fault, health):
    live = fan(700, 1)
    live = changed(
        live, "flow", slice(100, None), to=fault(live.values[100:, 1], np.random.default_rng(0))
    )
    run = backtest(fan_model, changed(live, "bearing", FAULT, by=20.0))
    assert {name: state for name, state in run.health.items() if state} == {"flow": health}
    assert (run.steps.alarm[140:300].any(), run.steps.alarm[310:500].all()) == (False, True)
    assert run.alarms[-1].top_sensor == "bearing"


def test_a_sensor_that_turns_erratic_mostly_raises_nothing_even_at_first(fan_model):
    noises = np.random.default_rng(0).normal(0, 20, (30, 60))
    runs = (changed(fan(160, 1), "flow", slice(100, None), by=noise) for noise in noises)
    assert sum(score(fan_model, live).alarm.any() for live in runs) < 15


def test_fault_that_grows_by_large_steps_alarms_at_its_second_step(model):
    growth = 10.0 * np.arange(1, 101)
    live = changed(healthy(400, seed=1), "s3", slice(300, None), by=growth)
    assert only_alarm(model, live)[1] == 301


def test_a_thermometer_that_rests_at_zero_has_dropped_out_though_zero_is_credible():
    model = fit(fan(6000, 0, ambient=5))
    run = backtest(model, changed(fan(700, 1, ambient=5), "ambient", slice(300, None), to=0.0))
    assert (run.health["ambient"], run.steps.alarm[340:].any()) == (Health.DROPOUT, False)


def test_a_standby_pump_may_rest_at_zero_for_longer_than_it_ever_did():
    def with_standby(rows, seed, every):
        runs = np.arange(rows) % every < 20
        flow = runs * np.random.default_rng(seed).normal(30, 1, rows)
        return with_sensor(healthy(rows, seed), "standby", flow)

    run = backtest(fit(with_standby(4000, 0, 200)), with_standby(400, 1, 400))
    assert (run.health["standby"], run.alarms) == (Health.OK, ())


def test_a_sensor_that_goes_quiet_is_a_notice():
    def hum(rows, seed, size):
        return with_sensor(
            healthy(rows, seed), "hum", np.random.default_rng(seed).normal(0, size, rows)
        )

    model = fit(hum(2000, 0, 1.0))
    assert backtest(model, hum(200, 1, 1.0)).health["hum"] is Health.OK
    assert backtest(model, hum(200, 1, 0.02)).health["hum"] is Health.QUIET


def test_a_sensor_that_freezes_far_from_expected_during_a_gap_alarms(fan_model):
    live = changed(fan(700, 1), "bearing", slice(400, None), to=60.0).rows(np.r_[:300, 400:700])
    assert score(fan_model, live).alarm[340:].all()


def test_a_standing_alarm_hides_no_other_and_a_doubled_vibration_is_critical(fan_model):
    live = changed(fan(700, 1), "bearing", slice(100, None), by=12.0)
    live = changed(live, "vibration", slice(500, None), by=live.values[500:, 5])
    run = backtest(fan_model, live)
    first, second = run.alarms
    assert (first.top_sensor, first.severity, first.end) == ("bearing", Severity.WARNING, None)
    assert (second.sensors, second.severity) == (("vibration",), Severity.CRITICAL)
    assert step_of(run, second.start) <= 502
    assert second.causes[0].actual == live.values[-1, 5]


def test_wear_in_two_sensors_is_one_alarm_that_grows(fan_model):
    growth = np.linspace(-0.2, 1, 2500).clip(0)
    live = changed(changed(fan(2500, 5), "bearing", by=10 * growth), "vibration", by=2 * growth)
    alarm = only_alarm(fan_model, live)[0]
    assert {"bearing", "vibration"} <= set(alarm.sensors)
    assert (alarm.growing, alarm.severity) == (True, Severity.CRITICAL)


def test_a_declared_reading_is_critical_whatever_was_expected():
    model = fit(healthy(1000), sensors={"s3": SensorSettings(critical_above=95.0)})
    live = healthy(100, seed=1)
    live.values[50:] = 10 * np.arange(10) + 95 * np.linspace(1, 0.2, 10)
    assert score(model, live).severity[[49, 52]].tolist() == [Severity.NONE, Severity.CRITICAL]


def test_maintenance_ends_an_alarm_and_a_muted_sensor_raises_none(model):
    live = changed(healthy(300, seed=1), "s3", slice(50, 100), by=20.0)
    detector = Detector(model)
    detector.maintenance = [(live.times[100], live.times[120])]
    steps = feed(detector, live)
    assert (steps.alarm[99], steps.alarm[100:].any(), len(steps.ended)) == (True, False, 1)
    detector = Detector(model)
    detector.muted = [("s3", live.times[0], live.times[90])]
    assert np.flatnonzero(feed(detector, live).alarm)[0] == 91


@pytest.mark.parametrize(
    ("interval", "holds"), [(DAY, {}), (HOUR, {"alarm_after": "2h", "clear_after": "24h"})]
)
def test_the_budget_bounds_time_in_alarm_at_any_interval_and_hold(interval, holds):
    model = fit(healthy(1000, interval=interval), **holds)
    assert score(model, healthy(700, 1, interval=interval, start=START)).alarm.mean() <= 0.02


def test_the_smallest_shift_is_printed_and_true(fan_model):
    shift = fan_model.sensitivity["vibration"]
    assert f"vibration: a lasting shift of {shift:.2g}" in summarize(fan_model)
    alarms = [
        score(fan_model, changed(fan(900, 1), "vibration", slice(100, None), by=by)).alarm[-1]
        for by in (shift / 2, 1.5 * shift)
    ]
    assert alarms == [False, True]


def test_fitness_gives_its_reasons(fan_model):
    assert (fan_model.summary.fitness, fan_model.summary.doubts) == ("ready", ())
    short = fit(fan(1000, 0)).summary
    assert (short.fitness, "ran for only" in short.doubts[0]) == ("review", True)
    worn = fit(changed(fan(3000, 0), "vibration", by=np.linspace(0, 0.6, 3000))).summary
    assert (worn.fitness, worn.doubts[0].startswith("vibration rises by")) == ("review", True)
    assert fit(healthy(800, interval=HOUR), threshold=1e4).summary.fitness == "reject"
    assert fit(healthy(800, interval=HOUR), threshold=1.0).summary.fitness == "reject"
