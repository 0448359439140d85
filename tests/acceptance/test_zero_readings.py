"""Several sensors that fall to 0 on a running machine are a fault, not a dropout."""

import pytest

import somwatch
from tests.support.blower import set_values, simulate_blower, simulate_history

ONSET, MAX_DELAY = 100, 5


@pytest.fixture(scope="module", params=["no stops", "learned stops", "declared stops"])
def monitor(request):
    history = simulate_history(stop_probability=0.0 if request.param == "no stops" else 0.2)
    options = {"running": "speed>300"} if request.param == "declared stops" else {}
    return somwatch.fit(history, **options)


@pytest.mark.parametrize(
    "sensors",
    [("flow", "current"), ("flow", "pressure"), ("flow", "current", "pressure")],
    ids="+".join,
)
def test_simultaneous_zero_readings_raise_lasting_alarm(monitor, sensors):
    table = simulate_blower(400, seed=1)
    scores = monitor.score(set_values(table, slice(ONSET, None), **dict.fromkeys(sensors, 0.0)))
    assert scores["alarm"][:ONSET].sum() == 0
    assert set(scores["alarm"][ONSET + MAX_DELAY :]) == {1}


def test_second_zero_reading_raises_alarm_after_earlier_dropout(monitor):
    table = set_values(simulate_blower(400, seed=1), slice(ONSET // 2, None), flow=0.0)
    scores = monitor.score(set_values(table, slice(ONSET, None), current=0.0))
    assert set(scores["alarm"][ONSET + MAX_DELAY :]) == {1}
