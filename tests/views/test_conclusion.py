from dataclasses import replace

import msgspec
import numpy as np
import pytest

from somwatch.evaluate import VerdictSpan, backtest, evaluate
from somwatch.settings.training import RunningSettings
from somwatch.times import format_time
from somwatch.views.conclusion import conclude
from tests.support.plant import changed, fit, healthy

QUIET = healthy(400, 1, sensors=4)


def summed_up(model, readings, judged=()):
    conclusion = conclude(evaluate(backtest(model, readings), judged=judged))
    return conclusion.tone, f"{conclusion.headline} {conclusion.detail}"


def with_all(sensors, rows, **change):
    readings = QUIET
    for sensor in sensors:
        readings = changed(readings, sensor, rows, **change)
    return readings


@pytest.mark.parametrize(
    ("sensors", "rows", "change", "tone", "words"),
    [
        ([], slice(0), {}, "ok", "No alarm in 6.67 h"),
        ([], slice(0), {}, "ok", "Judged 100.0% of 6.67 h; last judged at 2025-01-01T06:39:00Z"),
        (["s2"], slice(350, None), {"by": 12}, "alarm", "In alarm for"),
        (["s2"], slice(100, 130), {"by": 12}, "warning", "1 alarm in 6.67 h, now cleared"),
        (["s2"], slice(200, None), {"to": np.nan}, "warning", "s2 is dead"),
        (["s2"], slice(20, 380), {"to": np.nan}, "warning", "Missing from the scored steps: s2"),
        (["s0", "s1", "s2"], slice(380, None), {"to": np.nan}, "warning", "the end included"),
        (["s0", "s1", "s2"], slice(None), {"to": np.nan}, "warning", "Nothing could be scored"),
    ],
)
def test_it_is_good_only_if_all_was_seen_and_quiet(model, sensors, rows, change, tone, words):
    found, text = summed_up(model, with_all(sensors, rows, **change))
    assert found in (("alarm", "caution") if tone == "alarm" else (tone,))
    assert words in text


def test_rows_that_are_not_there_count_as_unseen(model):
    tone, text = summed_up(model, QUIET.rows(np.r_[:20, 380:400]))
    assert tone == "warning"
    assert "Judged 10.0% of 6.67 h" in text


def test_a_stop_is_not_green_and_a_dead_tachometer_is_no_stop(model):
    stopping = fit(healthy(3000, sensors=4), running=RunningSettings("s0", 10))
    model = replace(stopping, summary=model.summary)
    tone, text = summed_up(model, with_all(QUIET.sensors, slice(200, None), to=0))
    assert tone == "idle"
    assert f"stopped 50.0% of 6.67 h; last judged at {format_time(QUIET.times[199])}" in text
    assert summed_up(model, with_all(QUIET.sensors, slice(150, 250), to=0))[0] == "ok"

    tone, text = summed_up(model, with_all(["s0"], slice(150, 250), to=0))
    assert tone == "warning"
    assert "s0 says that the machine is stopped" in text


def test_it_says_when_the_alarm_began_and_how_many_came_before(model):
    readings = with_all(["s2"], np.r_[50:80, 350:400], by=12)
    began = format_time(backtest(model, readings).alarms[-1].start)
    assert f"It began at {began}, and 1 alarm came before it" in summed_up(model, readings)[1]


def test_a_verdict_of_normal_covers_only_its_own_alarm(model):
    readings = with_all(["s2"], slice(100, 130), by=12)
    normal = VerdictSpan(QUIET.times[100], QUIET.times[130], ("s2",), "normal")
    tone, text = summed_up(model, readings, [normal])
    assert tone == "ok"
    assert "1 alarm with the verdict normal" in text
    for other in ({"sensors": ("s1",)}, {"end": QUIET.times[100]}):
        assert summed_up(model, readings, [normal._replace(**other)])[0] == "warning"
    assert "(verdict: fault)" in summed_up(model, readings, [normal._replace(verdict="fault")])[1]


def test_rows_without_times_are_told_by_their_number(model):
    run = backtest(model, with_all(["s2"], slice(350, None), by=12))
    detail = conclude(evaluate(replace(run, origin=QUIET.times[0]))).detail
    assert "It began at step 35" in detail
    assert "2025" not in detail


def test_unfamiliar_conditions_and_an_unfit_model_are_not_green(model):
    run = backtest(model, QUIET)
    run.steps.unfamiliar[300:] = True
    conclusion = conclude(evaluate(run))
    assert conclusion.tone == "notice"
    assert "For 25.0% of the time, conditions were unlike" in conclusion.detail

    unfit = replace(model, summary=msgspec.structs.replace(model.summary, fitness="reject"))
    assert summed_up(unfit, QUIET)[0] == "warning"
