import numpy as np
import pytest

from tests.detect import reference
from tests.support.plant import changed, fit, healthy, score


@pytest.fixture(scope="module")
def model():
    return fit(healthy(900, sensors=5))


@pytest.fixture(autouse=True, params=["numpy", "numba"])
def backend(request, monkeypatch):
    monkeypatch.setenv("SOMWATCH_BACKEND", request.param)


@pytest.mark.parametrize(("missing", "by"), [((), 0), ((), 60), (("s0", "s4"), 0), (("s1",), -45)])
def test_expected_values_equal_conditional_means(model, missing, by):
    live = changed(healthy(12, seed=1, sensors=5), "s3", by=by)
    for sensor in missing:
        live = changed(live, sensor, to=np.nan)
    expected = [reference.predict_values(model.map, row)[0] for row in live.values]
    np.testing.assert_allclose(score(model, live).expected, expected, rtol=1e-6)


def test_quantization_error_is_distance_to_winner(model):
    live = changed(healthy(60, seed=1, sensors=5), "s3", slice(30, None), by=20.0)
    live = changed(live, "s1", slice(20, 40), to=np.nan)
    winners, errors = zip(
        *(reference.find_winner(model.map, row) for row in live.values), strict=True
    )
    steps = score(model, live)
    assert steps.unit.tolist() == list(winners)
    np.testing.assert_allclose(steps.quantization_error, errors, rtol=1e-5)


def test_scores_equal_per_row_reference_through_fault_and_missing_values(model):
    live = changed(healthy(120, seed=2, sensors=5), "s3", slice(30, 70), by=np.linspace(2, 25, 40))
    live = changed(live, "s1", np.r_[10:20, 50, 90:93], to=np.nan)
    steps = score(model, live)
    assert steps.alarm.any()
    np.testing.assert_allclose(
        steps.score, [*reference.compute_scores(model, live.values)], rtol=1e-4
    )


def test_alarms_equal_debounced_scores(model):
    live = healthy(400, seed=3, sensors=5)
    for rows in (slice(50, 51), slice(100, 102), slice(200, 230)):
        live = changed(live, "s3", rows, by=15.0)
    steps = score(model, live)
    assert len(steps.ended) == 2
    assert steps.alarm.tolist() == list(reference.debounce_alarm(steps.score))
