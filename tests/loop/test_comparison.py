import numpy as np
import pytest

from somwatch.evaluate.comparison import compare, losses
from tests.support.plant import changed, fit, healthy


def test_a_retrain_on_a_healthy_machine_moves_nothing(model):
    later = healthy(3000, 1, sensors=6)
    result = compare(model, fit(later), later)
    assert result.warnings == []
    assert max(abs(movement.spreads) for movement in result.movements) < 0.5


def test_wear_that_a_retrain_would_hide_is_named_with_its_size(model):
    worn = changed(healthy(3000, 1, sensors=6), "s3", by=4)
    result = compare(model, fit(worn), worn)
    assert result.running.in_alarm_ratio > 0.9 > 0.05 > result.candidate.in_alarm_ratio
    first = result.movements[0]
    assert (first.sensor, first.candidate - first.running) == ("s3", pytest.approx(4, abs=0.3))
    moved, quiet, learned = result.warnings
    assert "s3 has moved" in moved and "quiet on the alarm in s3" in quiet
    assert result.objections == [quiet, learned]


def test_wear_that_grew_during_the_new_history_is_named(model):
    wearing = changed(healthy(3000, 1, sensors=6), "s3", by=np.linspace(0, 1, 3000) ** 4 * 10)
    assert "s3" in compare(model, fit(wearing), wearing).warnings[0]


def test_a_lost_sensor_and_another_interval(model):
    later = healthy(3000, 1, sensors=6)
    result = compare(model, fit(later.select(later.sensors[:5]), interval="2m"), later)
    assert "The candidate does not score s5." in result.warnings
    assert len(result.movements) == 5


def test_the_models_alone_show_that_a_fault_was_learned(model):
    later = healthy(3000, 1, sensors=6)
    assert losses(model, fit(later)) == []
    assert "mostly in s3" in losses(model, fit(changed(later, "s3", by=6)))[-1]
