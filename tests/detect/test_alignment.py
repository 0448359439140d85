import numpy as np
import pytest

from somwatch.detect import Detector, Health, Status, Steps, alignment
from somwatch.detect.alignment import FOREVER, NEVER, AlignmentState, align
from somwatch.readings import Readings, usual_interval
from somwatch.settings.training import SensorSettings, TrainSettings
from somwatch.times import DAY, HOUR, MINUTE, SECOND
from somwatch.train.prepare.timing import learn_timing
from tests.support.plant import START, changed, feed, fit, healthy, on_change, score

YEAR = 365 * DAY


def one_tag_a_message(readings, jitter=0, seed=0):
    rows, sensors = readings.values.shape
    values = np.full((rows * sensors, sensors), np.nan)
    values[np.arange(rows * sensors), np.tile(np.arange(sensors), rows)] = readings.values.ravel()
    delay = np.random.default_rng(seed).integers(-jitter, jitter + 1, rows * sensors)
    return Readings(readings.sensors, np.repeat(readings.times, sensors) + delay, values)


def test_a_complete_row_is_scored_on_arrival_with_its_own_time(model):
    live = healthy(40, seed=1)
    live.times[:] += np.random.default_rng(0).integers(-10 * SECOND, 10 * SECOND, 40)
    detector = Detector(model)
    for row in [*range(10), *range(15, 40)]:
        steps = feed(detector, live.rows(slice(row, row + 1)))
        assert (steps.times.tolist(), steps.scored) == ([live.times[row]], 1)


@pytest.mark.parametrize("jitter", [0, 5 * SECOND])
def test_one_tag_a_message_scores_like_whole_rows(model, jitter):
    live = healthy(50, seed=1)
    steps = feed(Detector(model), one_tag_a_message(live, jitter))
    np.testing.assert_allclose(steps.score, score(model, live).score)
    assert np.abs(steps.times - live.times).max() <= jitter


def test_a_lost_message_does_not_pair_readings_of_different_steps(model):
    live = healthy(30, seed=1)
    tags = one_tag_a_message(live, 3 * SECOND)
    tags = tags.rows(np.arange(len(tags)) != 50)
    expected = score(model, changed(live, "s0", 5, to=np.nan))
    np.testing.assert_allclose(score(model, tags).score, expected.score)


def test_tags_that_arrive_in_separate_bursts_wait_for_each_other():
    model = fit(healthy(600, interval=SECOND))
    live = healthy(8, seed=1, interval=SECOND)
    by_tag = np.arange(80).reshape(8, 10).T.ravel()
    steps = feed(Detector(model), one_tag_a_message(live).rows(by_tag))
    np.testing.assert_allclose(steps.score, score(model, live).score)


def test_a_reading_later_than_the_bound_is_counted_and_dropped(model):
    tags = one_tag_a_message(healthy(3, seed=1))
    steps = score(model, tags.rows(np.array([*range(9), *range(10, 30), 9])))
    assert (len(steps), steps.dropped) == (3, {29: "late"})


def test_redelivered_readings_change_nothing(model):
    tags = one_tag_a_message(healthy(6, seed=1))
    steps = score(model, tags.rows(np.array([*range(35), *range(12, 60)])))
    np.testing.assert_array_equal(steps.score, score(model, tags).score)
    assert sorted(steps.dropped) == list(range(35, 58))


def test_faster_input_is_averaged_and_closes_on_a_later_reading():
    model = fit(healthy(6000, interval=10 * SECOND), interval="1m")
    live = healthy(60, seed=1, interval=10 * SECOND)
    means = Readings(live.sensors, live.times[::6], live.values.reshape(10, 6, -1).mean(axis=1))
    detector = Detector(model)
    steps = feed(detector, live)
    assert (len(steps), detector.has_open_step) == (9, True)
    steps = Steps.join([steps, detector.flush()])
    np.testing.assert_array_equal(steps.times, means.times)
    np.testing.assert_allclose(steps.score, score(model, means).score)


def test_a_slow_sensor_is_held_for_its_own_age_and_then_dies():
    def slow(readings):
        return changed(readings, "s9", np.arange(len(readings)) % 10 > 0, to=np.nan)

    model = fit(slow(healthy(2000)))
    assert model.interval == MINUTE
    live = changed(slow(healthy(60, seed=1)), "s9", slice(21, None), to=np.nan)
    detector = Detector(model)
    assert feed(detector, live.rows(slice(29))).scored == 29
    assert {cause.sensor: cause.actual for cause in detector.causes()}["s9"] == live.values[20, 9]
    assert detector.health()["s9"] == Health.OK
    feed(detector, live.rows(slice(29, None)))
    assert "s9" not in [cause.sensor for cause in detector.causes()]
    assert detector.health()["s9"] == Health.DEAD


def test_a_row_of_nothing_or_of_infinities_is_no_data(model):
    live = healthy(5, seed=1)
    live.values[1], live.values[3] = np.nan, np.inf
    steps = score(model, live)
    assert steps.status.tolist() == [0, Status.NO_DATA, 0, Status.NO_DATA, 0]
    assert np.isnan(steps.score).tolist() == [False, True, False, True, False]


def test_a_small_fault_adds_up_across_long_gaps(model):
    """As it must on a standby pump, which runs for a while each day."""
    detector = Detector(model)
    for day in range(40):
        run = changed(healthy(6, seed=day, start=START + day * DAY), "s3", by=3.0)
        feed(detector, run.rows(slice(6 if day % 2 else 5)))
    assert [alarm.top_sensor for alarm in detector.open_alarms] == ["s3"]


@pytest.mark.parametrize("row", [0, 10])
@pytest.mark.parametrize("stray", [0, START + 30 * YEAR])
def test_a_stray_time_is_refused_and_blocks_nothing(model, row, stray):
    live = healthy(20, seed=1)
    live.times[row] = stray
    steps = Detector(model).feed(live.times, live.values, now=START + 2 * YEAR)
    assert (len(steps), steps.dropped) == (19, {row: "stray_time"})


def test_a_leap_of_years_in_replayed_history_needs_a_second_reading(model):
    live = healthy(20, seed=1)
    live.times[5] += 2 * YEAR
    live.times[15:] += 3 * YEAR
    steps = Detector(model).feed(live.times, live.values, now=START + 5 * YEAR)
    assert steps.dropped == {5: "stray_time", 15: "stray_time"}


@pytest.mark.parametrize("burst", [1, 3])
def test_a_feed_far_slower_than_its_model_alarms(model, burst):
    live = changed(healthy(30, seed=1), "s3", slice(15, None), by=4.0 if burst > 1 else 40.0)
    live.times[:] += np.arange(30) // burst * 2 * HOUR
    alarm = score(model, live).alarm
    assert alarm[-1] and not alarm[:15].any()


@pytest.mark.parametrize("again_from", [0, 7, 20, 31])
def test_a_batch_of_a_fast_feed_that_is_sent_again_changes_nothing(model, again_from):
    live = healthy(60, seed=1, interval=10 * SECOND)
    steps = score(model, live.rows(np.array([*range(33), *range(again_from, 60)])))
    np.testing.assert_array_equal(steps.score, score(model, live).score)
    assert len(steps.dropped) == 33 - again_from


def test_a_sensor_whose_readings_all_come_too_late_is_dead(model):
    tags = one_tag_a_message(healthy(20, seed=1))
    arrival = tags.times + 3 * MINUTE * np.isfinite(tags.values[:, 9])
    detector = Detector(model)
    feed(detector, tags.rows(np.argsort(arrival, kind="stable")))
    assert [name for name, health in detector.health().items() if health] == ["s9"]


def test_a_dead_sensor_is_waited_for_again_once_it_reports(model):
    live = changed(healthy(30, seed=1), "s9", slice(5, 20), to=np.nan)
    tags = one_tag_a_message(live)
    steps = score(model, tags.rows(np.isfinite(tags.values).any(axis=1)))
    np.testing.assert_array_equal(steps.actual[21:], live.values[21:])


def test_a_sensor_that_reports_on_change_is_learned_and_its_step_up_alarms():
    def sparse(readings):
        patchy = np.random.default_rng(0).random(len(readings)) < 0.5
        readings = changed(readings, "s7", patchy, to=np.nan)
        readings = changed(readings, "s8", np.arange(len(readings)) % 10 > 0, to=np.nan)
        return on_change(readings, "s9", 2.5)

    model = fit(sparse(healthy(2000)))
    assert (model.max_age > YEAR).tolist() == [False] * 9 + [True]
    detector = Detector(model)
    steps = feed(detector, sparse(changed(healthy(400, seed=1), "s9", slice(50, None), to=160.0)))
    assert steps.alarm[60:].all() and detector.health()["s9"] != Health.DEAD


def test_a_sensor_declared_to_report_on_change_is_dead_until_its_first_reading():
    model = fit(healthy(600), sensors={"s9": SensorSettings(on_change=True)})
    live, detector = (
        changed(healthy(60, seed=1), "s9", np.arange(60) != 20, to=np.nan),
        Detector(model),
    )
    assert feed(detector, live.rows(slice(20))).scored == 20
    assert detector.health()["s9"] == Health.DEAD
    assert (feed(detector, live.rows(slice(20, None))).actual[:, 9] == live.values[20, 9]).all()
    assert detector.health()["s9"] != Health.DEAD


@pytest.mark.parametrize("interval", [SECOND, MINUTE])
@pytest.mark.parametrize("seed", range(4))
def test_regular_rows_pass_as_arrays_with_the_result_of_gathering(seed, interval, monkeypatch):
    random = np.random.default_rng(seed)
    live = healthy(300, seed, sensors=4, interval=interval)
    live.values[random.random(live.values.shape) < 0.1 + seed / 8] = np.nan
    live.values[40:70, 1] = np.nan
    live.times[random.choice(300, 3)] -= 3 * interval
    ages = np.array([0.9, 0.9, 4, FOREVER / interval]) * interval
    timing = learn_timing([live], TrainSettings())._replace(interval=interval, max_age=ages)

    def aligned():
        state = AlignmentState.create(timing)
        return align(timing, state, live.times, live.values, NEVER, False), (
            state.progress,
            *state[2:6],
        )

    gathered, gather = [], alignment._gather
    monkeypatch.setattr(alignment, "_gather", lambda *a: gathered.extend(a[2]) or gather(*a))
    quick = aligned()
    assert len(gathered) < 80
    monkeypatch.setattr(alignment, "_count_own_steps", lambda *_: 0)
    np.testing.assert_equal(quick, aligned())


def test_the_usual_interval_sees_through_jitter_and_tags_on_separate_rows():
    assert usual_interval(one_tag_a_message(healthy(200), SECOND)) == MINUTE
