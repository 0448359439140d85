"""One call scores a step of many machines as it scores many steps of one."""

import numpy as np
import pytest

from somwatch.detect.scoring import ScoringState, score_steps, stack_machines
from somwatch.settings.training import SensorSettings
from tests.support.fan import fan
from tests.support.plant import changed, fit, healthy

STEP_COUNT = 120


@pytest.fixture(scope="module")
def models():
    """Nine sensors each, with different numbers of units and groups, and different settings."""
    declared = {"s2": SensorSettings(direction="high", min_deviation=2, critical_above=90)}
    return (
        fit(fan(2000, 0)),
        fit(healthy(500, sensors=9)),
        fit(healthy(3000, sensors=9), drivers=("s0",), sensors=declared),
    )


@pytest.mark.parametrize("backend", ["numpy", "numba"])
@pytest.mark.parametrize("seed", range(3))
def test_batching_with_other_machines_changes_no_result(models, seed, backend, monkeypatch):
    monkeypatch.setenv("SOMWATCH_BACKEND", backend)
    assert len({(len(model.map.means), len(model.directions)) for model in models}) == 3
    machines = (
        changed(fan(STEP_COUNT, seed, ambient=0), "flow", slice(60, None), to=0.0),
        changed(healthy(STEP_COUNT, seed, sensors=9), "s3", slice(40, 80), by=30.0),
        changed(healthy(STEP_COUNT, seed + 9, sensors=9), "s2", slice(70, None), by=50.0),
    )
    values, random = (
        np.stack([readings.values for readings in machines], axis=1),
        np.random.default_rng(seed),
    )
    values[random.random(values.shape) < 0.03] = np.nan
    is_muted = random.random(values.shape) < 0.01

    parameters = stack_machines([model.parameters for model in models])
    state = stack_machines([ScoringState.create(model.parameters) for model in models])
    batches = [
        score_steps(parameters, state, values[[i]], is_muted[[i]]) for i in range(STEP_COUNT)
    ]
    for index, model in enumerate(models):
        own_state = ScoringState.create(model.parameters)
        alone = score_steps(model.parameters, own_state, values[:, [index]], is_muted[:, [index]])
        assert alone.score.max() > 1
        for name, expected, *columns in zip(alone._fields, alone, *batches, strict=True):
            actual = np.concatenate(columns)[:, index].astype(float)
            np.testing.assert_allclose(
                actual, expected[:, 0].astype(float), rtol=1e-6, atol=1e-8, err_msg=name
            )
