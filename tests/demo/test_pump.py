import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.demo import Pump


def column(readings, sensor):
    return readings.values[:, readings.sensors.index(sensor)]


@given(st.lists(st.integers(0, 300), min_size=1, max_size=6))
def test_cutting_a_run_into_pieces_changes_nothing(cuts):
    whole, cut = Pump(3), Pump(3)
    for pump in (whole, cut):
        pump.start_fault("cavitation", ramp=200)
    expected, pieces = whole.run(sum(cuts)), [cut.run(steps) for steps in cuts]
    assert np.array_equal(np.concatenate([piece.times for piece in pieces]), expected.times)
    values = np.concatenate([piece.values for piece in pieces])
    np.testing.assert_allclose(values, expected.values, atol=0.0011)


def test_efficiency_at_full_speed_is_that_of_a_real_pump():
    readings = Pump().run(2000)
    full = readings.rows(column(readings, "speed") > 2940)
    head = column(full, "discharge_pressure") - column(full, "suction_pressure")
    water_kw = (head * column(full, "flow") / 36).mean()
    electric_kw = np.sqrt(3) * 0.4 * column(full, "motor_current").mean() * 0.9
    assert 0.55 < water_kw / electric_kw < 0.75


@pytest.mark.parametrize(
    ("fault", "rises", "falls"),
    [
        ("bearing_wear", {"vibration", "bearing_temperature"}, set()),
        ("cavitation", {"vibration"}, {"suction_pressure", "discharge_pressure", "flow"}),
        ("blocked_valve", {"discharge_pressure"}, {"flow", "motor_current"}),
    ],
)
def test_a_fault_moves_its_sensors_until_it_is_repaired(fault, rises, falls):
    healthy, faulty = Pump(1), Pump(1)
    faulty.start_fault(fault)
    before = healthy.run(300)
    change = dict(
        zip(before.sensors, (faulty.run(300).values - before.values).mean(0), strict=True)
    )
    assert all(change[sensor] > 0.2 for sensor in rises)
    assert all(change[sensor] < -0.2 for sensor in falls)

    faulty.repair()
    assert np.array_equal(faulty.run(300).values[-50:], healthy.run(300).values[-50:])
