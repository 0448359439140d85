"""What becomes of an alarm: who is told, and how people answer it."""

import json
import shutil

import numpy as np
import pytest

from somwatch.errors import InputError
from somwatch.modelfile import save_model
from somwatch.service.live.links import EngineLink
from somwatch.settings.training import RunningSettings
from somwatch.times import DAY, HOUR, MINUTE, format_time
from tests.support.daemon import wait_for
from tests.support.faults import faulty
from tests.support.plant import START, changed, fit, healthy, with_sensor


def calling(daemon):
    """The notices that Alertmanager would pass on, as (event, number)."""

    def keys(name):
        return {(s.labels["event"], s.labels["notice"]) for s in daemon.samples(name) if s.value}

    return keys("somwatch_alarm_notice") - keys("somwatch_alarm_acknowledged")


def raise_alarm(daemon, machine="p1"):
    daemon.send(machine, faulty(60, (20, 60)))
    key = daemon.machine(machine)["event_id"]
    return key, f"/api/v1/events/{key}"


def test_an_acknowledgement_outlives_a_restart_while_scoring_goes_on(serve):
    with serve() as daemon:
        key, path = raise_alarm(daemon)
        assert calling(daemon) == {(key, "1")}
        assert daemon.post(path + "/acknowledge", {"note": "on it"}).json["acknowledged"]
    with serve() as daemon:
        daemon.send("p1", faulty(90, (20, 90)))
        assert daemon.get(path).json["acknowledged"]["note"] == "on it"
        assert (calling(daemon), daemon.metric("somwatch_alarm_notice")) == (set(), 1)
        assert daemon.machine("p1")["samples_scored"] == 90
        assert daemon.request("DELETE", path + "/acknowledge").json["acknowledged"] is None
        assert calling(daemon) == {(key, "2")}


def test_a_shelf_takes_the_next_alarm_of_its_kind_and_then_runs_out(daemon):
    _, path = raise_alarm(daemon)
    for body in ({}, {"duration": "999d"}, {"until": "2020-01-01"}, {"duration": "1h", "x": 1}):
        assert daemon.post(path + "/shelve", body).status == 400
    assert daemon.post(path + "/shelve", {"duration": "8h"}).json["shelved"]["until"]
    daemon.send("p1", faulty(400, (20, 60), (350, 400)))
    second, first = daemon.events()
    assert first["end"] and second["shelved"] == first["shelved"]
    assert not calling(daemon)
    daemon.clock.advance(8 * 3600)
    assert wait_for(lambda: calling(daemon)) == {(second["id"], "2")}
    assert [bool(event["shelved"]) for event in daemon.events()] == [False, True]


def test_a_shelf_does_not_take_another_sensor(daemon):
    daemon.post(raise_alarm(daemon)[1] + "/shelve", {"duration": "8h"})
    daemon.send("p1", faulty(400, (350, 400), sensor="s6").rows(slice(60, None)))
    assert calling(daemon) == {(daemon.events()[0]["id"], "1")}


@pytest.mark.parametrize("answer", ["acknowledge", "shelve"])
def test_a_rise_to_critical_and_another_sensor_break_through(daemon, answer):
    readings = changed(healthy(900, 1), "s3", slice(20, None), by=6)
    readings = changed(
        changed(readings, "s7", slice(300, None), by=6), "s3", slice(600, None), by=60
    )
    body = {"duration": "8h"} if answer == "shelve" else {}

    def answer_after(rows):
        daemon.send("p1", readings.rows(rows))
        called = calling(daemon)
        for key, _ in called:
            daemon.post(f"/api/v1/events/{key}/{answer}", body)
        assert not calling(daemon)
        return called, daemon.metric("somwatch_alarm_severity", machine="p1")

    story = [answer_after(slice(at, at + 300)) for at in (0, 300, 600)]
    second, first = (event["id"] for event in daemon.events())
    assert story == [({(first, "1")}, 1), ({(second, "1")}, 1), ({(first, "2")}, 2)]
    assert daemon.metric("somwatch_alarm_notice", event=first, notice="2", severity="critical")


def test_the_cause_is_the_present_one(daemon):
    readings = changed(faulty(100, (20, 100)), "s3", slice(60, 62), by=40)
    daemon.send("p1", readings)
    [event] = daemon.events()
    cause, values = event["causes"][0], readings.values[:, 3]
    assert cause["actual"] == values[-1] == daemon.metric("somwatch_alarm_cause_actual")
    assert cause["first"] in values[20:25] and cause["peak"] in values[60:62]
    assert f"s3 {values[-1]:.0f}, " in event["summary"]
    assert f"peak {cause['peak']:.0f})" in event["summary"]


@pytest.mark.parametrize("repaired", [True, False])
def test_after_maintenance_only_a_fault_that_is_still_there_calls(daemon, repaired):
    start = daemon.clock() // MINUTE * MINUTE - 59 * MINUTE
    readings = faulty(200, (20, 80 if repaired else 200), start=start)
    daemon.send("p1", readings.rows(slice(60)))
    [(old, _)] = calling(daemon)
    daemon.post("/api/v1/machines/p1/maintenance", {"duration": "1h"})
    assert not calling(daemon)
    daemon.clock.advance(3601)  # and nothing has come from it meanwhile
    assert not calling(daemon)
    for row in range(121, 200, 8):
        daemon.clock.advance(8 * 60)
        daemon.send("p1", readings.rows(slice(row, row + 8)))
        assert old not in dict(calling(daemon))
    assert len(calling(daemon)) == (not repaired)
    assert daemon.events()[-1]["seconds_in_alarm"] < 40 * 60


def test_several_events_and_their_answers_move_with_the_machine(serve, folder):
    readings = changed(faulty(700, (20, 500)), "s7", slice(200, 550), by=8)
    with serve() as daemon:
        daemon.send("p2", readings)
        daemon.send("p1", readings.rows(slice(300)))
        older, _ = daemon.machine("p1")["open_events"]
        daemon.post(f"/api/v1/events/{older['id']}/acknowledge")
        before, unbroken = (
            daemon.get("/api/v1/events?machine=p1").json,
            daemon.get("/api/v1/events?machine=p2").json,
        )
        checkpoints = daemon.call(lambda: daemon.daemon.fleet.checkpoints(["p1"]))
    shutil.rmtree(folder / "state")
    with serve() as other:
        other.call(lambda: EngineLink("kafka", other.daemon.engine, "id").adopt(checkpoints))
        assert other.events() == before and len(calling(other)) == 1
        other.send("p1", readings.rows(slice(280, None)))
        own = {"id": None, "machine": None, "acknowledged": None}
        assert [event | own for event in other.events()] == [event | own for event in unbroken]


def test_an_alarm_between_two_scrapes_calls_for_three_minutes(daemon):
    daemon.send("p1", faulty(200, (50, 70)))
    assert (daemon.metric("somwatch_alarm"), len(calling(daemon))) == (0, 1)
    daemon.clock.advance(181)
    assert daemon.metric("somwatch_alarm_notice") == 0


def test_the_command_is_never_staler_than_the_api(daemon, folder, cli):
    readings = faulty(70, (20, 70))
    readings.values[60:, 3] += 10 * np.arange(10)
    for rows in (slice(60), slice(60, 65), slice(65, 70)):
        daemon.send("p1", readings.rows(rows))
        printed = json.loads(cli("events", "--json", "--state-dir", folder / "state").out)
        assert printed == daemon.events()
        assert printed[0]["peak_score"] >= daemon.machine("p1")["score"]


def test_stops_and_outages_are_not_time_in_alarm(serve, folder):
    history = with_sensor(healthy(3000), "on", 1.0)
    save_model(fit(history, running=RunningSettings("on", above=0.5)), folder / "models/fan.somw")
    readings = with_sensor(faulty(600, (20, 600)), "on", 1.0)
    readings.values[140:500, -1] = 0
    readings.times[550:] += 20 * DAY
    with serve() as daemon:
        for at in range(0, 600, 70):
            daemon.send("fan", readings.rows(slice(at, at + 70)))
        [event] = daemon.events()
        assert 180 * 60 < event["seconds_in_alarm"] < 220 * 60
        assert daemon.metric("somwatch_alarm_duration_seconds") == event["seconds_in_alarm"]


def test_ending_maintenance_leaves_the_planned_windows(daemon):
    path = "/api/v1/machines/p1/maintenance"
    later = {"start": format_time(daemon.clock() + DAY), "duration": "1h"}
    planned = daemon.post(path, later).json
    assert daemon.post(path, later).json == planned
    daemon.post(path, {"duration": "1h"})
    daemon.request("DELETE", path)
    assert daemon.machine("p1")["maintenance"] == [planned]
    assert daemon.request("DELETE", f"{path}?start=2020-01-01").status == 409
    daemon.request("DELETE", f"{path}?start={planned['start']}")
    assert daemon.machine("p1")["maintenance"] == []


def test_sisters_that_deviate_alike_within_an_hour_share_a_group(serve):
    with serve("", "machines: {'q*': {model: pump.somw}}") as daemon:
        cases = {"q1": (0, "s3"), "q2": (50 * MINUTE, "s3"), "q3": (0, "s6"), "q4": (DAY, "s3")}
        for name, (later, sensor) in cases.items():
            daemon.send(name, faulty(60, (20, 60), sensor=sensor, start=START + later))
        groups = [daemon.machine(name)["open_events"][0]["group"] for name in cases]
        assert groups[0] == groups[1] and len(set(groups)) == 3
        assert len(calling(daemon)) == 4


def test_the_configs_labels_are_on_the_machines_series(serve):
    machines = "machines: {'p*': {criticality: low, labels: {area: N}}, p1: {criticality: high}}"
    with serve("", machines) as daemon:
        raise_alarm(daemon)
        assert daemon.metric("somwatch_alarm_notice", criticality="high", area="N") == 1
        assert daemon.machine("p2")["labels"] == {"criticality": "low", "area": "N"}
    for name in ("severity", "my area"):
        machines = f"machines: {{p1: {{labels: {{{name}: x}}}}}}"
        with pytest.raises(InputError, match=name), serve("", machines):
            pass


def test_events_are_filtered_and_added_up_alike_by_command_and_api(daemon, folder, cli):
    daemon.send("p1", faulty(700, (100, 120), (400, 420), (680, 700)))
    daemon.send("p2", faulty(300, (100, 120), sensor="s6"))
    oldest = daemon.get("/api/v1/events?machine=p1").json[-1]
    daemon.post(f"/api/v1/events/{oldest['id']}/verdict", {"verdict": "sensor"})
    time = format_time(START + 5 * HOUR)
    critical = sum(event["severity"] == "critical" for event in daemon.events())
    for query, flags, count in [
        ("", (), 4),
        (f"from={time}", ("--from", time), 2),
        (f"to={time}&machine=p1", ("--until", time, "--machine", "p1"), 1),
        ("verdict=none", ("--verdict", "none"), 3),
        ("sensor=s6", ("--sensor", "s6"), 1),
        ("severity=warning", ("--severity", "warning"), 4 - critical),
    ]:
        command = "events", "--json", "--state-dir", folder / "state", *flags
        events = daemon.get(f"/api/v1/events?{query}").json
        totals = daemon.get(f"/api/v1/events/totals?{query}").json
        assert (len(events), totals["events"]) == (count, count)
        assert totals["seconds_in_alarm"] == sum(event["seconds_in_alarm"] for event in events)
        assert [json.loads(cli(*command, *more).out) for more in ((), ["--totals"])] == [
            events,
            totals,
        ]
    assert daemon.get("/api/v1/events?severity=bad").status == 400
    assert "4 events on 2 machines: 1 open" in cli("events", "--state-dir", folder / "state").err
