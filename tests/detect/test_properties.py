import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.detect import Detector, Steps
from somwatch.readings import Readings
from somwatch.settings.training import RunningSettings, SensorSettings
from somwatch.times import MINUTE
from tests.support.fan import fan
from tests.support.plant import START, changed, feed, fit, healthy, score


def messy(seed, rows=150):
    """Readings with a fault, a stop, holes, repeats, bursts, disorder and a long gap."""
    random = np.random.default_rng(seed)
    readings = changed(healthy(rows, seed), "s4", slice(30, 60), by=15.0)
    values = changed(readings, "s0", slice(90, 100), to=0.0).values
    values[random.random(values.shape) < random.choice([0, 0.02, 0.3])] = np.nan
    gaps = random.choice([1, 0, 0.2, -0.5, 3, 100], rows, p=[0.8, 0.04, 0.1, 0.02, 0.03, 0.01])
    return Readings(readings.sensors, START + np.cumsum(gaps * MINUTE).astype(np.int64), values)


@pytest.fixture(scope="module", params=[(), ("s0",)])
def model(request):
    return fit(
        healthy(2000),
        drivers=request.param,
        running=RunningSettings("s0", above=10),
        sensors={"s2": SensorSettings(direction="high", min_deviation=1, max=200)},
    )


def assert_same(one, other):
    for column in ("times", "status", "unit", "alarm", "top_sensor", "severity"):
        np.testing.assert_array_equal(getattr(one, column), getattr(other, column))
    np.testing.assert_allclose(one.score, other.score, rtol=1e-9)
    assert [(a.start, a.end, a.top_sensor) for a in one.ended] == [
        (a.start, a.end, a.top_sensor) for a in other.ended
    ]
    shifts = ([c.shift for a in steps.ended for c in a.causes] for steps in (one, other))
    np.testing.assert_allclose(*shifts, rtol=1e-6)


@given(st.integers(0, 10**6), st.sets(st.integers(0, 150), max_size=30), st.booleans())
def test_blocks_and_restarts_change_nothing(model, seed, cuts, restart):
    readings, detector, parts = messy(seed), Detector(model), []
    for block in np.split(np.arange(150), sorted(cuts)):
        parts.append(feed(detector, readings.rows(block)))
        if restart:
            detector = Detector(model, detector.checkpoint())
    assert_same(Steps.join([*parts, detector.flush()]), score(model, readings))


@given(st.integers(0, 10**6), st.integers(1, 149))
def test_later_readings_change_no_closed_step(model, seed, rows):
    early = feed(Detector(model), messy(seed).rows(slice(rows)))
    np.testing.assert_allclose(early.score, score(model, messy(seed)).score[: len(early)])


@pytest.mark.parametrize("seed", range(6))
def test_the_back_ends_agree(model, seed, monkeypatch):
    results = []
    for backend in ("numpy", "numba"):
        monkeypatch.setenv("SOMWATCH_BACKEND", backend)
        results.append(score(model, messy(seed)))
    assert results[0].alarm.any()
    assert_same(*results)


def test_a_block_longer_than_a_chunk_reports_its_own_rows(model):
    readings = healthy(7000, seed=1)
    readings.times[6000] = readings.times[5999]
    steps = score(model, readings)
    assert (len(steps), steps.dropped) == (6999, {6000: "duplicate"})


def test_a_long_block_of_a_lagging_machine_scores_as_its_parts_do():
    model, live = fit(fan(3000, 0)), changed(fan(5000, 1), "bearing", slice(4800, None), by=8.0)
    whole, parts = Detector(model).feed(live.times, live.values), Detector(model)
    cuts = (slice(first, first + 690) for first in range(0, len(live), 690))
    pieces = Steps.join([parts.feed(live.times[cut], live.values[cut]) for cut in cuts])
    assert whole.alarm[-1]
    np.testing.assert_allclose(whole.score, pieces.score, rtol=1e-9)
