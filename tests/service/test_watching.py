"""Live results equal offline ones, and what the passing of time does to a machine."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from somwatch.modelfile import save_model
from somwatch.service.batch import Batch, Block
from somwatch.service.live.intake.repeats import Repeater
from somwatch.service.live.links import EngineLink
from somwatch.times import MINUTE, SECOND, format_time, parse_time
from tests.support.daemon import as_rows, wait_for
from tests.support.faults import alarms_live, alarms_offline, faulty
from tests.support.plant import START, changed, fit, healthy, score


def status(daemon, machine="p1"):
    samples = daemon.samples("somwatch_machine_status", machine=machine)
    [label] = [sample.labels["status"] for sample in samples if sample.value]
    assert daemon.machine(machine)["status"] == label
    return label


def one_tag_a_reading(machine, readings):
    return [
        {"machine": machine, "time": row["time"], sensor: row[sensor]}
        for row in as_rows(machine, readings)
        for sensor in readings.sensors
    ]


def link_to(daemon, name):
    link = daemon.daemon.feeds.links[name] = EngineLink(name, daemon.daemon.engine, "id")
    daemon.call(link.up)
    return link


@pytest.mark.parametrize("arrange", [as_rows, one_tag_a_reading])
def test_live_scores_equal_offline_ones_however_the_rows_are_cut(daemon, model, arrange):
    readings = faulty(400, (100, 130), (300, 400))
    rows = arrange("p1", readings)
    cuts = sorted(np.random.default_rng(0).choice(len(rows), 12, replace=False))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        assert daemon.post("/api/v1/readings", rows[start:end]).json["rejected"] == 0
    steps, history = score(model, readings), daemon.get("/api/v1/machines/p1/history").json
    np.testing.assert_allclose(history["score"], steps.score, atol=1e-4)
    assert history["alarm"] == steps.alarm.tolist()
    assert daemon.metric("somwatch_novelty_score", machine="p1") == pytest.approx(steps.score[-1])
    assert alarms_live(daemon, "p1") == alarms_offline(model, readings)
    assert daemon.metric("somwatch_alarms_total", machine="p1") == 2
    recent = daemon.get("/api/v1/machines/p1/readings").json
    assert recent["sensors"]["s3"] == readings.values[-240:, 3].tolist()


def test_a_six_hour_backlog_gives_the_events_of_score(serve, folder):
    model = fit(healthy(3000, interval=SECOND))
    save_model(model, folder / "models/fast.somw")
    readings = faulty(6 * 3600, (900, 1500), (9000, 9100), (21_000, None), interval=SECOND)
    with serve() as daemon:
        assert daemon.send("fast", readings).json["accepted"] == len(readings)
        assert alarms_live(daemon, "fast") == alarms_offline(model, readings)
        assert len(daemon.events()) >= 3


def test_a_silent_machine_has_no_data_and_keeps_its_alarm(daemon):
    assert status(daemon) == "no_data"
    daemon.send("p1", faulty(60, (20, 60)))
    assert status(daemon) == "scored"
    daemon.clock.advance(4 * 60)
    daemon.post("/api/v1/readings", {"machine": "p1", "time": "2025-01-01T01:00:00Z", "s0": None})
    daemon.send("p1", faulty(60, (20, 60)))
    assert status(daemon) == "no_data"
    assert daemon.metric("somwatch_novelty_score", machine="p1") is None
    assert daemon.metric("somwatch_no_data_excused", machine="p1") is None
    assert daemon.metric("somwatch_alarm", machine="p1") == 1


def test_a_machine_that_reports_every_15_minutes_is_given_time(serve, folder):
    save_model(fit(healthy(3000, interval=15 * MINUTE)), folder / "models/slow.somw")
    with serve() as daemon:
        daemon.clock.advance(5 * 60)
        assert daemon.metric("somwatch_no_data_excused", machine="slow", reason="waiting") == 1
        daemon.send("slow", healthy(1))
        daemon.clock.advance(40 * 60)
        assert status(daemon, "slow") == "scored"
        daemon.clock.advance(6 * 60)
        assert status(daemon, "slow") == "no_data"


def test_a_step_that_lacks_a_sensor_is_closed_by_time(daemon):
    rows = as_rows("p1", healthy(4))
    del rows[-1]["s5"]
    daemon.post("/api/v1/readings", rows)
    assert daemon.machine("p1")["samples_scored"] == 3
    daemon.clock.advance(80)
    wait_for(lambda: daemon.machine("p1")["samples_scored"] == 4)


def test_a_dead_sensor_is_a_sensor_fault_and_no_alarm(daemon):
    daemon.send("p1", changed(healthy(200), "s2", slice(50, None), to=np.nan))
    [fault] = daemon.samples("somwatch_sensor_fault")
    assert fault.labels == {"machine": "p1", "sensor": "s2", "fault": "dead"}
    assert (status(daemon), daemon.events()) == ("scored", [])


def test_a_model_without_times_takes_each_row_as_a_step(serve, folder):
    untimed = replace(healthy(3000, interval=SECOND, start=0), timed=False)
    save_model(fit(untimed), folder / "models/rig.somw")
    rows = [row | {"time": None} for row in as_rows("rig", healthy(50))]
    with serve() as daemon:
        daemon.post("/api/v1/readings", rows[:20])
        daemon.post("/api/v1/readings", rows[20:])
        assert daemon.machine("rig")["samples_scored"] == 50


def test_maintenance_outlives_a_restart_and_expires(serve):
    with serve() as daemon:
        window = daemon.post("/api/v1/machines/p1/maintenance", {"duration": "1h", "note": "seal"})
        assert status(daemon) == "maintenance"
    readings = faulty(100, (0, 55), start=parse_time(window.json["start"]))
    with serve() as daemon:
        assert daemon.machine("p1")["maintenance"] == [window.json]
        daemon.clock.advance(100 * 60)
        daemon.send("p1", readings)
        assert (status(daemon), daemon.events()) == ("scored", [])
        assert daemon.get("/api/v1/machines/p1/history").json["status"].count("maintenance") == 60


def test_maintenance_needs_an_end_and_can_be_ended_early(daemon):
    path = "/api/v1/machines/p1/maintenance"
    for body in (
        b"",
        {},
        {"duration": "soon"},
        {"duration": "999d"},
        {"duration": "9" * 400},
        {"end": "2020-01-01"},
    ):
        assert daemon.post(path, body).status == 400
    assert daemon.post(path, {"duration": 600}).status == 200
    assert daemon.request("DELETE", path).status == 204
    assert status(daemon) == "no_data"


def test_a_source_that_is_down_excuses_its_machines(daemon):
    link, readings, batch = link_to(daemon, "broker"), healthy(1), Batch()
    batch.add_block("p1", readings.sensors, readings.times, readings.values)
    daemon.call(lambda: link.submit(batch))
    daemon.send("p2", readings)

    def excuses_after_a_while():
        daemon.clock.advance(100)
        return [tuple(s.labels.values()) for s in daemon.samples("somwatch_no_data_excused")]

    daemon.call(lambda: link.down("refused"))
    daemon.clock.advance(600)
    assert excuses_after_a_while() == [("p1", "source_down")]
    assert daemon.metric("somwatch_source_up", source="broker") == 0
    daemon.call(link.up)
    assert excuses_after_a_while() == [("p1", "waiting")]
    assert excuses_after_a_while() == []


def test_a_source_that_keeps_dropping_out_excuses_nothing(daemon):
    link = link_to(daemon, "broker")
    for _ in range(3):
        daemon.clock.advance(90)
        daemon.call(lambda: link.down("refused"))
        daemon.clock.advance(30)
        daemon.call(link.up)
    assert daemon.samples("somwatch_no_data_excused") == []


def test_rejections_and_old_readings_are_told_of_by_machine(daemon):
    daemon.send("p2", healthy(10, start=daemon.clock() - 10 * MINUTE))
    daemon.send("p1", healthy(10))
    daemon.send("p1", healthy(3))
    outcomes = daemon.samples("somwatch_machine_readings_total")
    assert {(*s.labels.values(), s.value) for s in outcomes} == {
        ("p1", "accepted", 10),
        ("p1", "late", 3),
    }
    [stale] = daemon.samples("somwatch_not_scored")
    assert stale.labels == {"machine": "p1", "reason": "stale"}


def test_a_backlog_has_its_event_with_a_recording_and_a_notice(daemon):
    readings = faulty(200, (80, 100), start=daemon.clock() - 200 * MINUTE)
    for rows in (slice(50), slice(190, 200), slice(50, 190)):
        assert daemon.send("p1", readings.rows(rows)).json["rejected"] == 0
    [event] = daemon.events()
    assert (event["late"], event["top_sensor"], daemon.machine("p1")["alarm"]) == (
        True,
        "s3",
        False,
    )
    assert daemon.metric("somwatch_alarm_notice", event=event["id"]) == 1
    assert daemon.get(f"/api/v1/events/{event['id']}/readings").text.count("\n") > 60
    assert len(daemon.get("/api/v1/machines/p1/history").json["score"]) == 200


def test_posts_can_be_declared_to_be_changes_only(serve):
    first = healthy(1)
    with serve("on_change: true") as daemon:
        daemon.send("p1", first)
        later = [
            {"machine": "p1", "time": format_time(START + n * MINUTE), "s0": first.values[0, 0]}
            for n in range(1, 11)
        ]
        assert daemon.post("/api/v1/readings", later).json["accepted"] == 10
        assert daemon.machine("p1")["samples_scored"] >= 10


def test_silence_means_unchanged_until_values_lapse(daemon):
    link, readings = link_to(daemon, "plc"), healthy(1)
    start, batch = daemon.clock(), Batch(by_exception=True)
    batch.add("p1", start - 10 * MINUTE, readings.sensors, readings.values[0].tolist())
    for minute in range(9, -1, -1):
        batch.add("p1", start - minute * MINUTE, ("s0",), [readings.values[0, 0] + minute / 10])
    daemon.call(lambda: link.submit(batch))
    daemon.clock.advance(5.5 * 60)
    wait_for(lambda: daemon.machine("p1")["samples_scored"] == 16)
    assert (status(daemon), daemon.metric("somwatch_readings_rejected_total")) == ("scored", 0)

    death = Batch(by_exception=True)
    death.lapse("p1")
    daemon.call(lambda: link.submit(death))
    daemon.clock.advance(5 * 60)
    daemon.call(lambda: daemon.daemon.fleet.tick(daemon.clock()))
    assert (status(daemon), daemon.machine("p1")["samples_scored"]) == ("no_data", 16)


def test_a_clock_that_runs_ahead_is_followed_but_one_stray_time_is_not(model):
    fill, now = Repeater(model, {}), START

    def report(ahead, after):
        fill.fill([Block(("s0",), [now + after + ahead], [1.0])], now + after)

    report(ahead=10 * MINUTE, after=0)
    report(ahead=600 * MINUTE, after=SECOND)
    repeats = fill.repeats_due(now + 150 * SECOND)
    assert [block.times for block in repeats] == [[now + 11 * MINUTE], [now + 12 * MINUTE]]


def test_an_absurd_value_leaves_every_answer_readable(daemon):
    daemon.send("p1", changed(healthy(30), "s3", slice(10, None), to=1e19))
    assert daemon.metric("somwatch_scoring_errors_total") == 0
    assert daemon.metric("somwatch_novelty_score", machine="p1") > 1
    assert daemon.get("/api/v1/machines/p1/history").json["score"][-1] > 1
    assert daemon.events()[0]["top_sensor"] == "s3"


def test_a_machine_moves_between_daemons_with_its_alarm(daemon, model):
    link, readings = link_to(daemon, "kafka"), faulty(200, (50, 120))
    daemon.send("p1", readings.rows(slice(100)))
    [opened], checkpoints = daemon.events(), daemon.call(lambda: link.checkpoints(["p1", "who"]))
    daemon.call(lambda: link.release(["p1"]))
    assert (daemon.metric("somwatch_alarm", machine="p1"), daemon.events()) == (None, [])
    daemon.call(lambda: link.adopt(checkpoints))
    assert daemon.events() == [opened]
    daemon.send("p1", readings.rows(slice(90, None)))
    assert alarms_live(daemon, "p1") == alarms_offline(model, readings)


def test_events_are_paged_newest_first(daemon):
    for machine in ("p1", "p2"):
        daemon.send(machine, faulty(700, (100, 120), (400, 420), (680, 700)))
    events = daemon.events()
    assert [e["start"] for e in events] == sorted((e["start"] for e in events), reverse=True)
    first = daemon.get("/api/v1/events?limit=3")
    second = daemon.get("/api/v1/events" + first.headers["Link"][1:].partition(">")[0])
    assert (first.json + second.json, "Link" in second.headers) == (events, False)
    [open_event] = daemon.get("/api/v1/events?open=true&machine=p2").json
    assert daemon.get(f"/api/v1/events/{open_event['id']}").json == open_event
    assert (open_event["end"], open_event["top_sensor"]) == (None, "s3")
    assert daemon.get("/api/v1/events?limit=-1").status == 400
    assert daemon.get("/api/v1/events/none").status == 404


@pytest.mark.parametrize("block", [37, 900])
def test_the_readings_around_an_event_are_kept(daemon, block):
    readings = faulty(900, (400, 450))
    for at in range(0, 900, block):
        daemon.send("p1", readings.rows(slice(at, at + block)))
    event = daemon.events()[-1]
    text = daemon.get(f"/api/v1/events/{event['id']}/readings").text
    rows = list(csv.DictReader(io.StringIO(text)))
    start, end = parse_time(event["start"]) - 240 * MINUTE, parse_time(event["end"]) + 60 * MINUTE
    around = readings.rows((readings.times >= start) & (readings.times <= end))
    assert [row["time"] for row in rows] == [format_time(time) for time in around.times]
    assert [float(row["s3"]) for row in rows] == around.values[:, 3].tolist()
