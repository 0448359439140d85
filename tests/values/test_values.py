import numpy as np
import pytest

from somwatch.lifecycle.catalog import name_machines
from somwatch.settings.config import Config, convert
from somwatch.values.conventions import Conventions
from somwatch.values.markers import UsualRange
from somwatch.values.numbers import OFF, ON
from somwatch.values.patterns import is_pattern, matches
from somwatch.values.rows import Roles


@pytest.mark.parametrize(
    ("pattern", "fits", "misfits"),
    [
        ("p10[12]", ["p101", "P102", "p10[12]"], ["p103", "p1012"]),
        ("P101[A-C]", ["P101B"], ["P101D"]),
        ("VIB_*", ["vib_de", "VIB_"], ["XVIB_1"]),
        ("*[kW]", ["power [kW]"], ["flow"]),
        ("I?[A]", ["I1[A]"], ["I1A"]),
    ],
)
def test_patterns(pattern, fits, misfits):
    assert is_pattern(pattern)
    assert [name for name in fits + misfits if matches(name, pattern)] == fits


def test_a_pattern_is_no_machine():
    entries = {name: {"model": "pump.somw"} for name in ("p10[12]", "pump [3]")}
    config = convert({"machines": entries}, Config)
    assert list(name_machines(config)) == ["pump [3]"]
    assert config.model_for("p102") and not config.model_for("p103")


def test_live_values_are_judged_by_their_sensors_usual_range():
    usual = UsualRange(np.array([50.0, 1, 0]), np.array([70.0, 1, 12_000]))
    values = np.array([[-9999, ON, 9999], [ON, OFF, OFF], [5000, 1, 65535]])
    expected = [[np.nan, 1, 9999], [np.inf, 0, np.inf], [5000, 1, np.nan]]
    np.testing.assert_equal(usual.interpreted(values), expected)


def test_a_temperature_is_no_time_and_a_status_of_zero_is_no_fault():
    row = {"Ts": 20.5, "flow": 3, "flow status": 0, "head": 7, "head quality": 0}
    roles = Roles.of(tuple(row))
    assert (roles.pop_time(row), roles.drop_bad(row, Conventions())) == (None, None)
    assert (row["Ts"], row["flow"], row["head"]) == (20.5, 3, None)
