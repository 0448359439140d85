"""Wrong clocks, late gateways, backlogs and senders of changes, on a simulated clock."""

from dataclasses import replace

import numpy as np
import pytest

from somwatch.service.batch import Batch
from somwatch.settings.training import RunningSettings, SensorSettings
from somwatch.times import DAY, HOUR, MINUTE, SECOND
from tests.support.faults import faulty
from tests.support.plant import START, changed, fit, healthy, on_change, score, with_sensor
from tests.support.simulation import Simulation, catalog_of


@pytest.fixture
def watch(tmp_path):
    return lambda model, now=START, **serve: Simulation(catalog_of(model, tmp_path, **serve), now)


@pytest.fixture(scope="module")
def fast_model():
    return fit(healthy(1500, interval=SECOND))


def shifted(readings, by, rows=slice(None)):
    times = readings.times.copy()
    times[rows] += by
    return replace(readings, times=times)


def from_two_gateways(readings):
    """The rows of one with s0 to s5, and then those of one with the rest."""
    first = np.arange(10) < 6
    values = np.vstack([np.where(own, readings.values, np.nan) for own in (first, ~first)])
    return replace(readings, times=np.tile(readings.times, 2), values=values)


def story(daemon):
    return [(event.top_sensor, event.late) for event in daemon.events.values()]


@pytest.mark.parametrize("rows", [slice(0, 3), slice(10, 11), slice(10, 15)], ids=str)
@pytest.mark.parametrize("ahead", [10 * MINUTE, 20 * HOUR])
def test_rows_from_a_clock_that_is_ahead_cost_no_others(watch, model, rows, ahead):
    daemon, live = watch(model), faulty(40, (25, 40))
    sent = shifted(live, ahead, rows)
    rejected = daemon.live(sent.rows(slice(rows.stop)), live.times[: rows.stop])
    daemon.restart()
    rejected += daemon.live(sent.rows(slice(rows.stop, None)), live.times[rows.stop :])
    assert (rejected, story(daemon)) == (0, [("s3", False)])
    assert daemon.machine.detector.latest.time == live.times[-1]


@pytest.mark.parametrize("block", [1, 7, 12, 20, 60])
def test_misdated_rows_in_a_replay_cost_no_others(watch, model, block):
    daemon = watch(model, START + 100 * DAY)
    sent = shifted(faulty(60, (40, 60)), 20 * HOUR, slice(10, 15))
    receipts = [daemon.send(sent.rows(slice(at, at + block))) for at in range(0, 60, block)]
    assert sum(receipt.accepted for receipt in receipts) == 60
    assert story(daemon) == [("s3", False)]


def test_a_gateway_from_the_future_does_not_lock_the_other_out(watch, model):
    daemon, sent = watch(model), from_two_gateways(healthy(30, seed=1))
    rejected = daemon.live(shifted(sent, 20 * HOUR, slice(40, None)), sent.times)
    summary = daemon.summary()
    assert (rejected, summary["status"]) == (20, "scored")
    assert summary["faulty_sensors"] == dict.fromkeys(["s6", "s7", "s8", "s9"], "dead")


def test_a_gateway_that_is_on_time_takes_over_from_one_that_has_long_been_ahead(watch, model):
    daemon, sent = watch(model), from_two_gateways(healthy(100, seed=1))
    rows = np.r_[90:100, 100:190]
    daemon.live(shifted(sent, HOUR, slice(100, None)).rows(rows), sent.times[rows])
    assert daemon.summary()["status"] == "scored"
    assert daemon.machine.detector.latest.time >= sent.times[98]


def test_a_clock_set_back_is_followed_and_no_event_ends_before_it_starts(watch, model):
    daemon, live = watch(model), faulty(140, (80, 90))
    rejected = daemon.live(shifted(live, HOUR, slice(90)), live.times)
    [event] = daemon.events.values()
    assert rejected <= 3 and event.end == event.start
    assert daemon.machine.detector.latest.time == live.times[-1]


def test_hours_that_are_sent_again_are_not_taken_for_a_clock_set_back(watch, model):
    daemon, live = watch(model), healthy(100, seed=1)
    daemon.live(live, live.times)
    assert daemon.live(live, daemon.now + np.arange(100) * SECOND) == 100
    assert daemon.machine.saved.scored == 100


def test_a_batch_of_a_fast_feed_that_is_sent_again_closes_no_step(watch, model):
    live = healthy(63, seed=1, interval=10 * SECOND)
    daemon = watch(model, live.times[-1])
    daemon.send(live)
    scored = daemon.machine.saved.scored
    assert daemon.send(live.rows(slice(30, None))).accepted == 0
    assert daemon.machine.saved.scored == scored


@pytest.mark.parametrize("behind", [30, 300])
def test_a_gateway_that_runs_behind_is_waited_for_through_a_restart(watch, fast_model, behind):
    count = 2 * behind + 60
    live = faulty(count, (count - 20, count), sensor="s8", interval=SECOND)
    daemon, sent = watch(fast_model), from_two_gateways(live)
    arrivals = sent.times + np.repeat([0, behind * SECOND], count)
    for part in (arrivals < live.times[-30], arrivals >= live.times[-30]):
        daemon.restart()
        daemon.live(sent.rows(part), arrivals[part])
    np.testing.assert_array_equal(daemon.scored("actual")[-50:], live.values[-50:])
    assert story(daemon) == [("s8", False)]
    assert (daemon.summary()["not_scored"], daemon.summary()["faulty_sensors"]) == (None, {})


def test_waiting_readings_follow_their_sensors_to_a_new_model(watch, model, tmp_path):
    live = healthy(30, seed=1)
    daemon, sent = watch(model), from_two_gateways(live)
    arrivals = sent.times + np.repeat([0, 5 * MINUTE], 30)
    early = arrivals < live.times[25]
    daemon.live(sent.rows(early), arrivals[early])
    reversed_model = fit(healthy(1000).select(live.sensors[:0:-1]))
    daemon.fleet.configure(catalog_of(reversed_model, tmp_path), daemon.now)
    known = len(daemon.steps)
    daemon.live(sent.rows(~early), arrivals[~early])
    actual = np.concatenate([steps.actual for steps in daemon.steps[known:]])
    np.testing.assert_array_equal(actual, live.values[20:, :0:-1])


@pytest.mark.parametrize("behind", [3 * MINUTE, -3 * MINUTE, HOUR, -20 * HOUR])
def test_a_gateway_whose_clock_differs_is_named_until_it_is_set(watch, model, behind):
    daemon, sent = watch(model), from_two_gateways(healthy(40, seed=1))
    wrong = sent.times < START + 20 * MINUTE
    daemon.live(shifted(sent, -behind, slice(40, None)).rows(wrong), sent.times[wrong])
    named = {"sensors": ["s6", "s7", "s8", "s9"], "seconds": behind / SECOND}
    assert daemon.summary()["clocks_differ"] == named
    daemon.live(sent.rows(~wrong), sent.times[~wrong])
    assert daemon.summary()["clocks_differ"] is None


@pytest.mark.parametrize(
    ("delays", "serve"),
    [(4 - np.arange(30) % 5, {}), (np.full(30, 3), {"expected_delay": "3m"})],
    ids=["batches", "declared"],
)
def test_a_gateway_that_is_merely_slow_is_not_blamed_for_its_clock(watch, model, delays, serve):
    daemon, sent = watch(model, **serve), from_two_gateways(healthy(30, seed=1))
    arrivals = sent.times + np.append(np.zeros(30, int), delays * MINUTE)
    daemon.live(sent, arrivals)
    assert daemon.summary()["clocks_differ"] is None


def test_a_gateway_too_far_behind_is_named(watch, model):
    daemon, sent = watch(model), from_two_gateways(healthy(30, seed=1))
    daemon.live(shifted(sent, -HOUR, slice(30, None)), sent.times)
    assert list(daemon.summary()["faulty_sensors"]) == ["s6", "s7", "s8", "s9"]


def test_a_sensor_that_comes_only_now_and_then_is_named_until_it_is_steady(watch, model):
    daemon, live = watch(model), changed(healthy(30, seed=1), "s2", slice(0, 24, 2), to=np.nan)
    daemon.send(live.rows(slice(24)))
    assert daemon.summary()["faulty_sensors"] == {"s2": "intermittent"}
    daemon.send(live.rows(slice(24, None)))
    assert daemon.summary()["faulty_sensors"] == {}


@pytest.mark.parametrize("starts", [[20], range(20, 120, 10), [70, 20]], ids=str)
def test_a_backlog_after_live_rows_gives_its_event_marked_as_late(watch, model, starts):
    live = faulty(140, (35, 50))
    daemon, size = watch(model, live.times[-1]), 100 // len(starts)
    daemon.send(live.rows(slice(20)))
    for row, start in enumerate(starts, 125):
        daemon.send(live.rows(slice(120, row)))
        daemon.restart()
        assert daemon.send(live.rows(slice(start, start + size))).accepted == size
        assert not daemon.summary()["alarm"]
    [event], [alarm] = daemon.events.values(), score(model, live.rows(slice(20, 120))).ended
    assert (event.late, event.top_sensor, event.start) == (True, "s3", alarm.start)
    assert event.end == min(alarm.end, live.times[19 + size] if starts == [70, 20] else alarm.end)
    assert daemon.send(live.rows(slice(20, 120))).accepted == 0
    assert sorted(daemon.scored("times")) == live.times[:row].tolist()


def test_a_backlog_of_a_fault_that_was_in_alarm_throughout_adds_no_event(watch, model):
    live = faulty(100, (10, 100))
    daemon = watch(model, live.times[-1])
    for rows in (slice(20), slice(90, None), slice(20, 90)):
        assert not daemon.send(live.rows(rows)).rejected
    assert story(daemon) == [("s3", False)]


@pytest.mark.parametrize(
    ("lost", "size", "live_first"), [(3, 1, True), (3, 60, False), (7, 7, False), (7, 60, True)]
)
def test_a_backlog_of_some_sensors_is_scored_with_the_others(watch, model, lost, size, live_first):
    live = faulty(90, (35, 50), sensor="s8")
    backlog = live.rows(slice(20, 80)).select(live.sensors[-lost:])
    sent = replace(live, values=live.values.copy())
    sent.values[20 : 80 if live_first else None, -lost:] = np.nan
    daemon = watch(model)
    daemon.live(sent, sent.times)
    for start in range(0, 60, size):
        daemon.restart()
        assert not daemon.send(backlog.rows(slice(start, start + size))).rejected
    [event], [alarm] = daemon.events.values(), score(model, live).ended
    assert (event.late, event.top_sensor) == (True, "s8")
    # The steps are scored again after a short warm-up, from other baselines.
    assert (event.start, abs(event.end - alarm.end) <= MINUTE) == (alarm.start, True)
    assert daemon.send(backlog).accepted == 0
    assert daemon.machine.saved.scored == (90 if lost == 3 or live_first else 80)


def test_a_gateway_that_uploads_every_quarter_of_an_hour_has_all_its_readings_scored(watch, model):
    daemon, sent = watch(model), from_two_gateways(faulty(60, (33, 38), sensor="s8"))
    uploads = START + (np.arange(60) // 15 * 15 + 15) * MINUTE + SECOND
    assert daemon.live(sent, np.append(sent.times[:60], uploads)) == 0
    assert {sensor for sensor, _ in story(daemon)} == {"s8"}


@pytest.mark.parametrize("lost", [["s8", "run"], ["s8"]], ids=str)
def test_a_backlog_is_not_scored_where_the_machine_was_off(watch, lost):
    def with_stop(readings, stop):
        running = ~np.isin(np.arange(len(readings)), stop)
        stopped = replace(readings, values=readings.values * running[:, np.newaxis])
        return with_sensor(stopped, "run", running)

    running = RunningSettings("run", 0.5, settle="3m")
    daemon = watch(fit(with_stop(healthy(1500), range(700, 750)), running=running))
    live = with_stop(faulty(90, (60, 70), sensor="s8"), range(30, 40))
    live = changed(live, "s8", slice(40, 43), by=-30)  # still cold
    sent = live
    for sensor in lost:
        sent = changed(sent, sensor, slice(20, 80), to=np.nan)
    daemon.live(sent, sent.times)
    for start in range(20, 80, 7):
        daemon.send(live.rows(slice(start, min(start + 7, 80))).select(lost))
    [event] = daemon.events.values()
    assert (event.top_sensor, (event.start - START) // MINUTE) == ("s8", 61)


def test_a_backlog_adds_no_event_for_the_sensors_that_were_scored_on_time(watch, model):
    live = faulty(200, (25, 35), (120, 130), sensor="s2")
    daemon, backlog = watch(model), live.rows(slice(20, 60)).select(["s9"])
    daemon.live(changed(live, "s9", slice(20, 60), to=np.nan), live.times)
    assert daemon.send(backlog).accepted == 40
    assert story(daemon) == [("s2", False)] * 2


def test_a_clock_an_hour_behind_is_not_taken_for_a_backlog(watch, model):
    daemon, sent = watch(model), from_two_gateways(healthy(200, seed=1))
    daemon.live(shifted(sent, -HOUR, slice(200, None)), sent.times)
    assert story(daemon) == []


def test_a_daemon_pairs_a_backlog_from_its_history_after_a_restart(serve):
    live = faulty(90, (35, 50), sensor="s8")
    with serve() as daemon:
        daemon.send("p1", changed(live, "s8", slice(20, 80), to=np.nan))
    with serve() as daemon:
        daemon.send("p1", live.rows(slice(20, 80)).select(["s8"]))
        assert [(e["top_sensor"], e["late"]) for e in daemon.events()] == [("s8", True)]
        history = daemon.get("/api/v1/machines/p1/history?sensor=s8").json
    np.testing.assert_allclose(history["actual"], live.values[:, 8], rtol=1e-5)


def test_a_backlog_of_changes_after_live_ones_is_scored(watch, model):
    live = changes_of_s9(changed(healthy(20, seed=1), "s9", slice(8, 12), by=40))
    daemon = watch(model)
    daemon.live(live.rows([0]), live.times[:1], on_change=True)
    daemon.wait_until(START + 10 * MINUTE)
    daemon.live(live.rows([19]), live.times[19:], on_change=True)
    daemon.wait_until(daemon.now + 90 * SECOND)
    assert daemon.send(live.rows([8, 12]), on_change=True).accepted == 2
    assert story(daemon) == [("s9", True)]


def test_readings_that_are_old_when_they_arrive_are_scored_and_named_as_stale(watch, model):
    daemon, live = watch(model), healthy(20, seed=1)
    daemon.live(shifted(live, -3 * DAY).rows(slice(19)), live.times[:19])
    assert (daemon.summary()["status"], daemon.summary()["not_scored"]["reason"]) == (
        "scored",
        "stale",
    )
    daemon.live(live.rows([19]), live.times[19:])
    assert daemon.summary()["not_scored"] is None


def test_a_sender_whose_clock_stands_still_is_named_as_rejected(watch, model):
    daemon, live = watch(model), healthy(6, seed=1)
    daemon.live(replace(live, times=np.full(6, START)), live.times)
    assert daemon.summary()["not_scored"]["reason"] == "rejected"
    daemon.wait_until(daemon.now + 4 * MINUTE)
    assert daemon.summary()["not_scored"]["reason"] == "silent"


def changes_of_s9(readings):
    values = readings.values.copy()
    values[1:, :9] = np.nan
    return replace(readings, values=values)


def test_repeats_keep_behind_changes_that_come_in_batches(watch, fast_model):
    live = changes_of_s9(healthy(60, seed=1, interval=SECOND))
    daemon = watch(fast_model)
    daemon.send(live.rows([0]), by_exception=True)
    for second in range(1, 80):
        daemon.wait_until(START + second * SECOND)
        if second % 10 == 0:
            batch = live.rows(slice(max(second - 9, 1), second + 1))
            assert not daemon.send(batch, by_exception=True).rejected
    np.testing.assert_array_equal(daemon.scored("times")[:60], live.times)
    np.testing.assert_array_equal(daemon.scored("actual")[10:60, 9], live.values[10:, 9])


def test_a_change_that_a_repeat_has_overtaken_shows_in_the_next_step(watch, fast_model):
    live, daemon = changes_of_s9(healthy(2, seed=1, interval=SECOND)), watch(fast_model)
    daemon.send(live.rows([0]), by_exception=True)
    daemon.wait_until(START + 9 * SECOND)
    assert daemon.send(live.rows([1]), by_exception=True).accepted == 1
    daemon.wait_until(START + 34 * SECOND)
    assert daemon.scored("actual")[7:, 9].tolist() == [live.values[1, 9]] * 9


@pytest.mark.parametrize("ahead", [5 * MINUTE, 20 * HOUR])
def test_changes_follow_a_clock_that_is_corrected(watch, model, ahead):
    live, daemon = changes_of_s9(healthy(40, seed=1)), watch(model)
    daemon.live(shifted(live, ahead, slice(10, 30)), live.times, by_exception=True)
    daemon.wait_until(daemon.now + 5 * SECOND)
    np.testing.assert_array_equal(daemon.scored("times")[-5:], live.times[-5:])
    np.testing.assert_array_equal(daemon.scored("actual")[-5:, 9], live.values[-5:, 9])


def test_a_change_from_a_gateway_that_is_far_ahead_replaces_the_value_that_is_repeated(
    watch, model
):
    daemon, sent = watch(model), from_two_gateways(faulty(30, (20, 30), sensor="s8"))
    daemon.live(shifted(sent, 20 * HOUR, slice(35, None)), sent.times, on_change=True)
    assert "s8" in daemon.summary()["open_events"][0]["sensors"]


@pytest.mark.parametrize("declared_by", ["source", "model"])
def test_one_change_alarms_after_a_restart_and_a_sender_that_dies_is_missed(
    watch, model, declared_by
):
    if declared_by == "model":
        sensors = dict.fromkeys(model.sensors, SensorSettings(on_change=True))
        model = fit(healthy(1000), sensors=sensors)
    live = changes_of_s9(changed(healthy(20, seed=1), "s9", 19, by=40))
    daemon, kind = watch(model), {"on_change": declared_by == "source"}
    daemon.live(live.rows(slice(19)), live.times[:19], **kind)
    daemon.restart()
    daemon.live(live.rows([19]), live.times[19:], **kind)
    daemon.wait_until(daemon.now + 190 * SECOND)
    assert (daemon.summary()["top_sensor"], daemon.summary()["faulty_sensors"]) == ("s9", {})
    daemon.wait_until(daemon.now + 4 * MINUTE)
    assert daemon.summary()["not_scored"]["reason"] == "silent"


def test_an_overtaken_change_outlives_a_crash(watch, model):
    live, daemon = changes_of_s9(healthy(5, seed=1)), watch(model)
    daemon.send(live.rows([0]), on_change=True)
    daemon.wait_until(START + 150 * SECOND)
    assert daemon.send(live.rows([1]), on_change=True).accepted == 1
    daemon.restart()
    assert daemon.machine.saved.last_changes["feed"]["s9"][1] == live.values[1, 9]


def test_a_history_of_changes_alone_gives_a_model_that_is_quiet_and_sees_one_step_up(watch):
    def only_changes(readings):
        for sensor in readings.sensors:
            readings = on_change(readings, sensor, 3.5)
        return readings.rows(np.isfinite(readings.values).any(axis=1))

    daemon = watch(fit(only_changes(healthy(6000, sensors=4))))
    assert daemon.machine.model.interval <= 2 * MINUTE  # where a sensor changes every 20
    live = only_changes(healthy(300, seed=1, sensors=4))
    daemon.live(live, live.times)
    assert (story(daemon), daemon.summary()["not_scored"]) == ([], None)
    step_up = Batch()
    step_up.add("p1", daemon.now + MINUTE, ("s2",), [daemon.scored("actual")[-1, 2] + 40])
    daemon.wait_until(daemon.now + MINUTE)
    daemon.take(step_up)
    daemon.wait_until(daemon.now + 3 * daemon.machine.model.interval)
    assert story(daemon) == [("s2", False)]


def test_a_value_that_lapses_is_not_held_by_the_model_either(watch):
    daemon = watch(fit(healthy(1000), sensors={"s9": SensorSettings(on_change=True)}))
    daemon.send(healthy(1, seed=1), by_exception=True)
    bad_quality = Batch(by_exception=True)
    bad_quality.lapse("p1", ("s9",))
    daemon.take(bad_quality)
    daemon.wait_until(START + 10 * MINUTE)
    assert daemon.summary()["faulty_sensors"] == {"s9": "dead"}


@pytest.mark.parametrize("declared_by", ["source", "model"])
@pytest.mark.parametrize("shown_by", ["heartbeat", "load"])
def test_a_sensor_of_changes_that_dies_among_live_ones_is_silent(
    watch, model, declared_by, shown_by
):
    if declared_by == "model":
        model = fit(healthy(1000), sensors={"s4": SensorSettings(on_change=True)})
    live = changed(healthy(40, seed=2), "s4", slice(10, None), to=np.nan)
    daemon = watch(model, **({"heartbeat": "4m"} if shown_by == "heartbeat" else {}))
    steps = 18 if shown_by == "heartbeat" else 24
    daemon.live(live.rows(slice(14)), live.times[:14], on_change=declared_by == "source")
    assert daemon.summary()["faulty_sensors"] == {}
    daemon.live(
        live.rows(slice(14, steps)), live.times[14:steps], on_change=declared_by == "source"
    )
    assert daemon.summary()["faulty_sensors"] == {"s4": "silent"}


def test_a_deadband_is_no_fault_of_its_sensor(watch, model):
    daemon, live = watch(model), on_change(healthy(60, seed=1), "s9", 4)
    for row in range(60):
        daemon.live(live.rows([row]), live.times[[row]], by_exception=True)
        assert daemon.summary()["faulty_sensors"].get("s9") != "quiet"
