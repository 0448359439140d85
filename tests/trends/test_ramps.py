import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.times import HOUR
from somwatch.trends import Deviations, MachineTrends, SensorTrend, compare_sisters
from somwatch.trends.drift import find_drifts
from somwatch.trends.outlook import Sisters
from somwatch.trends.ramps import find_ramp

DAYS = np.arange(60.0)


def wander(seed, count=60):
    """Noise in which each point keeps 0.6 of the one before."""
    shocks = np.random.default_rng(seed).normal(size=count)
    return np.convolve(shocks, 0.6 ** np.arange(count))[:count]


def share_evident(shape):
    return np.mean([find_ramp(DAYS, shape + wander(seed)).evident for seed in range(100)])


@given(st.integers(0, 50), st.floats(0.01, 1e6), st.sampled_from([-1, 1]), st.floats(-1e3, 1e3))
def test_a_ramp_without_noise_is_found_exactly(start, size, sign, level):
    values = level + sign * size * np.maximum(DAYS - start, 0)
    ramp = find_ramp(DAYS, values)
    assert ramp.evident
    assert (ramp.start, ramp.slope, ramp.now) == pytest.approx(
        (start, sign * size, values[-1]), abs=1e-6
    )


@pytest.mark.parametrize(
    "shape",
    [
        0 * DAYS,
        *(size * (day <= DAYS) for size in (3, 30) for day in (3, 30, 56, 59)),
        10.0 * (DAYS >= 20) + 10.0 * (DAYS >= 40),
        np.minimum(DAYS, 30),
        np.where(DAYS < 45, DAYS, 0),
    ],
)
def test_wander_steps_a_ramp_that_has_ended_and_a_repair_are_no_trend(shape):
    assert share_evident(shape) <= 0.05


def test_a_constant_is_no_trend():
    assert not find_ramp(DAYS, np.full(60, 0.1)).evident


def test_a_ramp_after_a_repair_has_its_own_slope_and_an_interval_that_holds():
    ramps = [
        find_ramp(DAYS, np.where(DAYS < 25, 2 * DAYS, (DAYS - 25) / 2) + wander(s))
        for s in range(100)
    ]
    assert np.mean([ramp.evident for ramp in ramps]) > 0.9
    assert np.mean([abs(ramp.slope - 0.5) < ramp.slope_doubt for ramp in ramps]) > 0.9


def test_a_few_upset_days_do_not_hide_a_ramp():
    values = DAYS + wander(0) / 4
    values[53:57] -= 40
    ramp = find_ramp(DAYS, values)
    assert (ramp.evident, ramp.slope) == (True, pytest.approx(1, abs=0.05))


def test_an_echo_is_no_trend_but_a_second_fault_is():
    hours = np.arange(60 * 24)
    own, other, apart = np.random.default_rng(0).normal(size=(3, len(hours)))
    worn = own + hours / 100
    table = np.column_stack([worn, other - 0.7 * worn, apart + hours / 300])
    ramps = find_drifts(Deviations(("a", "b", "c"), hours * HOUR, table, table), np.zeros(3))
    assert [ramp.evident for ramp in ramps] == [True, False, True]


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=9))
def test_sisters_are_the_median_of_the_others_with_the_same_sensors(values):
    def machine(name, value):
        return MachineTrends("", True, None, None, [SensorTrend(name, "", value, -value)])

    *family, stranger = compare_sisters([*(machine("a", v) for v in values), machine("b", 99)])
    assert stranger.sensors[0].sisters is None
    for place, each in enumerate(family):
        median = np.median(np.delete(values, place))
        assert each.sensors[0].sisters == Sisters(len(values) - 1, median, -median)
