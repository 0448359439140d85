import numpy as np
import pytest

from somwatch.errors import InputError
from tests.support.tables import read


def counts(low, high, odd, share=0.1, **settings):
    values = np.linspace(low, high, 100)
    values[1 : 1 + round(100 * share)] = odd
    return read({"x": values}, **settings).histories[""].statistics()["x"].readings


@pytest.mark.parametrize("marker", [-200, -999, -9999, -999.25, 9999, 32767, -3276.8, 3.4e38])
def test_a_code_far_from_the_readings_is_missing(marker):
    assert counts(10, 40, marker) == 90
    assert counts(10, 40, marker, keep=[marker]) == 100


@pytest.mark.parametrize(
    ("low", "high", "resting"),
    [
        (50, 51, 0),
        (50, 51, -1),
        (0, 8e5, -150),
        (0, 6e6, -8868),
        (-150, 900, -200),
        (0, 980, 999),
        (20, 21, 100),
    ],
)
def test_a_resting_value_is_kept(low, high, resting):
    assert counts(low, high, resting, share=0.5) == 100


def test_markers_are_found_in_single_precision():
    def readings(odd, **settings):
        values = np.array([odd, *range(10, 40)], np.float32)
        return read({"x": values}, **settings).histories[""].statistics()["x"].readings

    assert readings(-999.9) == readings(3276.7) == readings(-1.1, missing=["-1.1"]) == 30
    assert readings(-999.9, keep=[-999.9]) == 31


def test_a_round_number_that_is_usual_is_asked_about():
    with pytest.raises(
        InputError, match=r"-200 is 50% of the readings.*--missing -200.*--keep -200"
    ):
        counts(10, 40, -200, share=0.5)
    assert counts(10, 40, -200, share=0.5, missing=["-200"]) == 50


def test_one_sensor_proves_a_marker_for_the_others():
    data = {"narrow": np.linspace(1, 9, 100), "wide": np.linspace(5, 1200, 100)}
    data["narrow"][1:6] = data["wide"][1:91] = -200
    statistics = read(data).histories[""].statistics()
    assert (statistics["narrow"].readings, statistics["wide"].readings) == (95, 10)


def test_a_marker_is_not_averaged_into_a_reading():
    data = {"time": ["2024-03-14", "2024-03-14", "2024-03-15"], "x": [1, -9999, 2]}
    assert read(data).histories[""].readings().values.tolist() == [[1], [2]]
