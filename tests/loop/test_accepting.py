from dataclasses import replace

import numpy as np
import pytest

from somwatch.evaluate import backtest
from somwatch.times import MINUTE
from somwatch.train.feedback import Incident, accept, is_quiet, silences
from tests.support.fan import fan
from tests.support.plant import START, changed, fit, healthy

DURING = slice(100, 220)


def shifted(seed, **offsets):
    readings = healthy(280, seed, sensors=6)
    for sensor, offset in offsets.items():
        readings = changed(readings, sensor, DURING, by=offset)
    return readings


def shaking(seed):
    s2, s3 = 6 * np.random.default_rng([seed, 1]).normal(size=(2, 120))
    return shifted(seed, s2=s2, s3=s3)


def at_a_new_load(seed):
    readings = healthy(280, seed, sensors=6)
    noise = np.random.default_rng([seed, 1]).normal(size=(120, 6))
    readings.values[DURING] = 10 * np.arange(6) + 110 * np.linspace(1, 0.2, 6) + noise
    return readings


def incident(model, readings):
    run = backtest(model, readings)
    alarm = max(run.alarms, key=lambda alarm: run.end_of(alarm) - alarm.start)
    return Incident(readings, alarm.start, run.end_of(alarm))


def alarms(model, readings):
    return bool(backtest(model, readings).alarms)


PATTERNS = {
    "small shift": lambda seed: shifted(seed, s3=3),
    "large shift": lambda seed: shifted(seed, s3=40),
    "two sensors": lambda seed: shifted(seed, s1=-9, s3=7),
    "shaking": shaking,
    "a sensor missing": lambda seed: changed(shifted(seed, s3=10), "s5", DURING, to=np.nan),
}


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_pattern_stays_quiet_with_fresh_noise_and_the_limits_stay(model, pattern):
    make = PATTERNS[pattern]
    wider = accept(model, incident(model, make(1)))
    repeats = [make(seed) for seed in range(10, 20)]
    assert all(alarms(model, repeat) for repeat in repeats)
    assert sum(alarms(wider, repeat) for repeat in repeats) <= 1
    assert np.array_equal(wider.charts.slow, model.charts.slow)
    assert wider.parent_id == model.id != wider.id


@pytest.mark.parametrize("by", [3, 10, 40])
def test_the_model_is_not_blunted_elsewhere(model, by):
    wider = accept(model, incident(model, shifted(1, s3=by)))
    for other in ({"s3": 2 * by}, {"s3": -by}, {"s4": 3}, {"s3": by, "s4": 3}):
        assert alarms(wider, shifted(2, **other)), other
    quiet = healthy(3000, 3, sensors=6)
    assert len(backtest(wider, quiet).alarms) <= len(backtest(model, quiet).alarms)


def test_a_large_offset_does_not_excuse_half_of_it(model):
    assert alarms(accept(model, incident(model, shifted(1, s3=40))), shifted(2, s3=20))


def test_an_offset_seen_at_one_load_is_known_at_the_others(model):
    def at_load(load, seed):
        readings = healthy(3000, seed, sensors=6)
        rows = np.flatnonzero(abs(readings.values[:, 0] - load) < 10)[:280]
        steady = healthy(280, seed, sensors=6)
        steady.values[:] = readings.values[rows]
        return changed(steady, "s3", DURING, by=10)

    wider = accept(model, incident(model, at_load(20, 1)))
    assert alarms(model, at_load(80, 2))
    assert not alarms(wider, at_load(80, 2))


@pytest.mark.parametrize("drivers", [(), ("s0",)])
def test_a_new_operating_point_needs_no_verdict(drivers):
    steps = backtest(fit(healthy(4000, sensors=6), drivers=drivers), at_a_new_load(1)).steps
    assert (steps.alarm.any(), steps.unfamiliar[DURING][20:].all()) == (False, True)


def test_a_known_pattern_adds_nothing(model):
    first = incident(model, shifted(1, s3=10))
    wider = accept(model, first)
    assert is_quiet(wider, first) and not is_quiet(model, first)
    assert accept(wider, first) is wider


def test_chaos_cannot_be_accepted(model):
    readings = shifted(1)
    readings.values[DURING] += 100 * np.random.default_rng(0).normal(size=(120, 6))
    assert accept(model, incident(model, readings)) is None


def test_a_fault_that_would_alarm_only_on_its_way_up_counts_as_silenced(model):
    wider = accept(model, incident(model, shifted(1, s3=40)))
    ramp = incident(model, shifted(2, s3=np.minimum(4 * np.arange(120), 40)))
    assert not is_quiet(wider, ramp)
    assert silences(wider, model, ramp)
    assert not silences(wider, model, incident(model, shifted(2, s4=10)))


def test_a_long_incident_is_abridged_and_a_short_one_is_not(model):
    short = incident(model, shifted(1, s3=10))
    assert len(short.abridged(model).readings) == len(short.readings)
    readings = changed(healthy(50_000, 1, sensors=6), "s3", slice(240, None), by=10)
    kept = Incident(readings, START + 241 * MINUTE, readings.times[-1]).abridged(model)
    assert len(kept.readings) < 4000
    assert {START + 230 * MINUTE, kept.start, kept.end} <= set(kept.readings.times.tolist())
    assert not alarms(accept(model, kept), shifted(2, s3=10))


def test_a_marker_for_missing_is_not_learned_as_a_value():
    model = fit(replace(healthy(2000, sensors=6), markers={"s5": [-9999.0]}))
    marked, missing = (
        changed(shifted(1, s3=10), "s5", slice(120, 200), to=value) for value in (-9999, np.nan)
    )
    assert accept(model, incident(model, marked)).id == accept(model, incident(model, missing)).id


@pytest.mark.parametrize(
    "pattern",
    [
        lambda fan: changed(fan, "bearing", DURING, by=12.0),
        lambda fan: changed(fan, "vibration", DURING, by=np.linspace(0, 0.6, 120)),
        lambda fan: changed(fan, "flow", DURING, by=-0.1 * fan.values[DURING, 1]),
    ],
    ids=["lagging", "ramp", "load-dependent"],
)
def test_a_pattern_is_known_at_other_loads_and_in_other_weather(pattern, fan_model):
    wider = accept(fan_model, incident(fan_model, pattern(fan(280, 1))))
    assert sum(alarms(wider, pattern(fan(280, seed))) for seed in range(10, 20)) <= 2


@pytest.mark.parametrize("seed", [5, 7], ids=["at low loads only", "beside an alarm of windings"])
def test_a_pattern_that_grows_with_load_is_known_at_higher_ones(seed, fan_model):
    def throttled(seed):
        readings, during = fan(330, seed), slice(100, 300)
        return changed(readings, "flow", during, by=-0.1 * readings.values[during, 1])

    wider = accept(fan_model, incident(fan_model, throttled(seed)))
    assert sum(alarms(wider, throttled(seed)) for seed in range(10, 20)) <= 2


@pytest.fixture(scope="module")
def fan_model():
    return fit(fan(6000, 0))
