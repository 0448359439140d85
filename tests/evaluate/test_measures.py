from dataclasses import replace

import numpy as np
import pytest

from somwatch.detect import Alarm, Cause, Status, Steps
from somwatch.errors import InputError
from somwatch.evaluate import Backtest, Fault, add_up, backtest, evaluate, faults_in_column
from somwatch.evaluate.wording import describe_causes, format_value
from somwatch.readings import Readings, find_runs
from somwatch.times import DAY, MINUTE, format_time
from tests.support.plant import START, changed, fit, healthy, score

LATER = START + 30 * DAY


def at(step):
    return LATER + int(step) * MINUTE


def drawn(model, picture):
    """A backtest from a character a step: # in alarm, . quiet, and ? without data."""
    marks = np.array(list(picture))
    readings = healthy(len(marks), sensors=4, start=LATER)
    status = np.where(marks == "?", Status.NO_DATA, Status.SCORED).astype(np.uint8)
    nothing, alarm = np.zeros(len(marks)), marks == "#"
    columns = readings.times, status, nothing, nothing, nothing, alarm, nothing
    steps = Steps(
        *columns,
        2 * alarm,
        readings.values,
        readings.values,
        marks == "~",
        int((marks != "?").sum()),
        [],
        {},
    )
    alarms = [
        Alarm(at(first), at(end) if end < len(marks) else None, 2.0, (Cause("s1", 1, 5, 3),))
        for first, end in find_runs(alarm)
    ]
    return Backtest(model, readings, steps, tuple(alarms), {})


def test_measures_match_a_case_worked_by_hand(model):
    run = drawn(model, ".##....###..??..####")
    faults = [Fault(at(5), at(8)), Fault(at(11), at(12)), Fault(at(18), at(30))]
    result = evaluate(run, faults)
    found = result.detection
    assert [fault.delay_seconds for fault in found.faults] == [120, None, 0]
    assert [fault.already_in_alarm for fault in found.faults] == [False, False, True]
    assert (found.detected, found.mean_delay_seconds) == (2, 60)
    assert (found.true_positives, found.false_positives, found.false_negatives) == (4, 5, 4)
    assert (found.detection_rate, found.false_alarm_rate) == (4 / 8, 5 / 12)
    assert (found.precision, found.f1) == (4 / 9, 8 / 17)
    assert [alarm.false for alarm in result.alarms] == [True, False, False]
    assert result.false_alarms_per_month == pytest.approx(30 * 24 * 60 / 11)
    assert result.open_alarm.duration_seconds == 240


@pytest.mark.parametrize(
    ("picture", "delay", "already"),
    [(".####.", 0, True), (".##...", 0, True), ("...##.", 50, False), ("#....#", None, False)],
)
def test_a_fault_between_two_steps_is_detected_by_the_alarm_around_it(
    model, picture, delay, already
):
    result = evaluate(drawn(model, picture), [Fault(at(2) + MINUTE // 6, at(2) + MINUTE // 2)])
    [fault] = result.detection.faults
    assert (fault.delay_seconds, fault.already_in_alarm) == (delay, already)
    assert result.false_alarms == (2 if delay is None else 0)


def test_without_labels_every_alarm_is_false_and_unseen_time_earns_nothing(model):
    result = evaluate(drawn(model, "..#.#.....??????????"))
    assert (result.false_alarms, result.healthy_seconds, result.detection) == (2, 600, None)


def test_nothing_scored_is_unknown_rather_than_quiet(model):
    result = evaluate(drawn(model, "????"), sensitivity=True)
    assert result.false_alarms_per_month is result.in_alarm_ratio is result.sensitivity is None
    assert "says nothing" in result.notes[0]
    assert result.concern > evaluate(drawn(model, ".##.")).concern


def test_overlapping_faults_are_one_and_those_outside_the_data_are_left_out(model):
    faults = [Fault(at(3), at(5)), Fault(at(-9), at(-1)), Fault(at(1), at(3))]
    result = evaluate(drawn(model, "..##...."), faults)
    [fault] = result.detection.faults
    assert (fault.start, fault.end) == (format_time(at(1)), format_time(at(5)))
    assert "1 labelled fault outside" in result.notes[0]


def test_a_fleet_pools_its_steps(model):
    fault = [Fault(at(0), at(1))]
    total = add_up([evaluate(drawn(model, picture), fault) for picture in ("##..", "...#")])
    assert (total.faults, total.detected, total.false_alarms, total.open_alarms) == (2, 1, 1, 1)
    assert (total.f1, total.in_alarm_ratio) == (4 / 7, 3 / 8)
    assert total.false_alarms_per_month == pytest.approx(30 * 24 * 60 / 4)


def test_data_that_trained_the_model_is_pointed_out(model):
    assert "training period" in evaluate(backtest(model, healthy(50, sensors=4))).notes[0]


@pytest.mark.parametrize(
    ("labels", "faults"),
    [
        ([0, 1, 1, 0, 3], [(1, 2), (4, 4)]),
        ([np.nan, 1, 1, np.nan, np.nan], [(1, 2)]),
        ([np.nan, 1, np.nan, 0, np.nan], [(1, 2)]),
        ([0, 0, 0, 0, 0], []),
    ],
)
def test_faults_in_a_column(labels, faults):
    readings = Readings(("label",), np.arange(5), np.array(labels, float)[:, None])
    assert faults_in_column(readings, "label") == faults


def test_a_negative_label_is_ambiguous():
    with pytest.raises(InputError, match="holds -1"):
        faults_in_column(Readings(("y",), np.arange(2), np.array([[1.0], [-1.0]])), "y")


def test_a_backtest_is_the_detector_s_own_result(model):
    clean = healthy(400, 1, sensors=4, start=LATER)
    faulty = changed(clean, "s2", slice(300, None), by=12)
    run = backtest(model, faulty.select(["s3", "s2", "s1", "s0"]))
    np.testing.assert_array_equal(run.steps.score, score(model, faulty).score)
    [alarm] = run.alarms
    assert (alarm.end, alarm.top_sensor) == (None, "s2")
    np.testing.assert_allclose(run.steps.actual, faulty.values)
    np.testing.assert_allclose(
        run.steps.expected[[100, 390], 2], clean.values[[100, 390], 2], atol=5
    )


def test_checkpoints_change_no_result(model, monkeypatch):
    readings = changed(healthy(400, 2, sensors=4), "s2", slice(300, None), by=15)
    readings = readings.rows(np.sort([*range(400), 20, 119]))  # each is its block's row 21
    whole = backtest(model, readings)

    monkeypatch.setattr("somwatch.evaluate.runs._ROWS_A_CHECKPOINT", 100)
    cut = backtest(model, readings)
    assert (len(whole.checkpoints), len(cut.checkpoints)) == (1, 5)
    assert cut.steps.dropped == whole.steps.dropped == {21: "duplicate", 121: "duplicate"}
    assert cut.steps.score == pytest.approx(whole.steps.score, nan_ok=True)
    assert cut.steps.expected == pytest.approx(whole.steps.expected, nan_ok=True)


def test_the_smallest_shift_predicts_what_alarms_on_fresh_data(model):
    run = backtest(model, healthy(1000, 2, sensors=4, start=LATER))
    table = evaluate(run, sensitivity=True).sensitivity
    assert [found.sensor for found in table.sensors] == list(model.mapped)

    def alarms(found, factor):
        fresh = (healthy(150, seed, sensors=4) for seed in range(10, 16))
        shift = factor * found.shift
        shifted = (changed(r, found.sensor, slice(100, None), by=shift) for r in fresh)
        return sum(score(model, readings).alarm.any() for readings in shifted)

    for found in table.sensors[2:]:
        assert found.blamed == found.sensor
        assert found.doubled_delay_seconds <= found.delay_seconds < table.horizon_seconds
        assert alarms(found, 1.5) == 6
        assert alarms(found, 0.25) <= 1


def test_shifts_are_in_the_sensor_s_own_units(model):
    def smallest(model, scale):
        readings = healthy(300, 2, sensors=4)
        run = backtest(model, replace(readings, values=readings.values * scale))
        return evaluate(run, sensitivity=True).sensitivity.sensors[3].shift

    scale, history = [1, 1, 1, 1000], healthy(3000, sensors=4)
    rescaled = fit(replace(history, values=history.values * scale))
    assert smallest(rescaled, scale) == pytest.approx(1000 * smallest(model, 1), rel=0.15)


def test_causes_in_words(model):
    model = replace(model, units={"bearing": "C", "load": "%"})
    bearing, load = Cause("bearing", 0.7, 78.2, 64.4), Cause("load", 0.25, 97.0, 80.0)
    assert describe_causes([bearing, Cause("x", 0.1, 1, 2)], model) == "bearing 78 C, expected 64"
    assert describe_causes([bearing, load], model).endswith("64; load 97 %, expected 80")
    feature = Cause("ch1.outer_race", 1, 6.0, 1.0)
    assert describe_causes([feature], model).startswith("bearing 1, outer-race frequency, 6 times")
    swinging = Cause("bearing", 1, 64.7749, 64.7828, swing=3.2, shift=0.1)
    assert describe_causes([swinging], model) == "bearing swings by 3.2 C about the expected 64.8"
    hidden = Cause("bearing", 1, 64.7749, 64.7828, swing=1.6, shift=1.5)
    assert describe_causes([hidden], model) == "bearing 64.8 C, and on average 1.5 C above expected"
    assert describe_causes([], model) == ""


@pytest.mark.parametrize(
    ("value", "gap", "text"),
    [
        (1e9 + 0.25, 0.25, "1000000000.25"),
        (2950.4, 120, "2950"),
        (-0.001, 5, "0.0"),
        (0, 0, "0"),
        (3e30, 3e30, "3e+30"),
    ],
)
def test_a_value_has_the_digits_that_show_its_gap(value, gap, text):
    assert format_value(value, gap) == text
