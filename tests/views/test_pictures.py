import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.evaluate.coverage import step_lengths
from somwatch.times import SECOND
from somwatch.views.atlas import picture_atlas
from somwatch.views.series import Bands, find_bands, thin
from tests.support.plant import healthy


@given(st.integers(1, 5000), st.integers(2, 300), st.integers(0, 99))
def test_thinning_keeps_the_extremes_and_the_ends_within_its_budget(length, points, seed):
    values = np.random.default_rng(seed).standard_cauchy(length)
    series = thin(np.arange(length) * SECOND, values, points, SECOND)
    assert len(series.values) <= points + 3
    assert (min(series.values), max(series.values)) == (values.min(), values.max())
    assert (series.times[0], series.times[-1]) == (0, length - 1)
    assert series.values == values[np.array(series.times, int)].tolist()


@pytest.mark.parametrize("absent", [True, False])
def test_a_gap_breaks_the_line(absent):
    times, values = np.arange(9000), np.ones(9000)
    values[3000:5000] = np.nan
    rows = np.isfinite(values) if absent else slice(None)
    series = thin(times[rows] * SECOND, values[rows], 100, SECOND)
    [gap] = np.flatnonzero(np.isnan(series.values))
    assert (series.times[gap - 1], series.times[gap + 1]) == (2999, 5000)


def test_the_atlas_finds_the_plant_s_three_loads_and_where_it_is(model):
    readings = healthy(200, 1, sensors=4)
    picture = picture_atlas(model, readings)
    loads = [float(mode.summary.split()[1].rstrip(",")) for mode in picture.modes]
    assert sorted(loads) == pytest.approx([20, 50, 80], abs=4)
    present = loads[picture.unit_modes[picture.trail[-1]]]
    assert present == pytest.approx(readings.values[-1, 0], abs=8)
    assert sum(picture.visits) == 200


def test_rows_without_readings_are_nowhere_on_the_atlas(model):
    readings = healthy(5, sensors=4)
    readings.values[:] = np.nan
    assert picture_atlas(model, readings).trail == []
    assert picture_atlas(model, readings.rows(slice(0))).trail == []


def test_even_a_short_gap_breaks_the_line():
    values = np.ones(9000)
    values[3000] = np.nan
    assert np.isnan(thin(np.arange(9000) * SECOND, values, 100, SECOND).values).sum() == 1


def test_stops_outages_and_alarms_are_bands_of_their_own():
    times = np.array([0, 1, 2, 3, 4, 5, 20, 21, 22, 23]) * SECOND
    status = np.array([0, 1, 2, 0, 0, 0, 4, 0, 4, 0], np.uint8)
    alarm = np.array([0, 0, 0, 0, 1, 1, 1, 1, 0, 0], bool)
    marks = status, alarm, times == 3 * SECOND
    bands = find_bands(times, step_lengths(times, SECOND), *marks, 10)
    assert bands == Bands([(4, 6), (21, 22)], [(1, 3)], [(6, 21), (22, 23)], [(3, 4)])
    assert find_bands(times, step_lengths(times, SECOND), *marks, 1).outages == [(6, 23)]
