"""Rebaselines and muted sensors, and the guards on calling an alarm normal."""

import json
import re
import shutil
from pathlib import Path

import numpy as np

from somwatch.times import MINUTE, format_time
from tests.loop.plant import SPELL
from tests.support.daemon import daemon_in_thread
from tests.support.plant import changed, healthy

P1 = "/api/v1/machines/p1"


def run_with(plant, **offsets):
    """Send a spell with these offsets throughout. Returns its start, and the open events."""
    readings = plant.spell()
    for sensor, offset in offsets.items():
        readings = changed(readings, sensor, by=offset)
    assert plant.daemon.send("p1", readings).json["rejected"] == 0
    return format_time(readings.times[0]), open_sensors(plant)


def open_sensors(plant):
    return sorted(event["top_sensor"] for event in plant.daemon.machine("p1")["open_events"])


def test_a_rebaseline_replaces_the_old_normal_and_can_be_undone(plant, model):
    with plant.serving():
        since, alarms = run_with(plant, s3=-10)
        assert alarms == ["s3"]
        given = plant.run("rebaseline", "p1", "--since", since, "--note", "overhaul", "--json")
        move = re.search(r"moves s3 by (\S+)\. ", json.loads(given.out)["effect"])
        assert abs(float(move[1]) + 10) < 0.5
        assert open_sensors(plant) == []
    with plant.serving() as daemon:
        assert daemon.machine("p1")["rebaselines"][0]["note"] == "overhaul"
        assert run_with(plant, s3=-10)[1] == []
        assert run_with(plant)[1] == ["s3"]  # wear back to the level from before the overhaul
        assert daemon.request("DELETE", P1 + "/rebaseline").json["model_id"] == model.id
        assert run_with(plant)[1] == []
        assert plant.run("rebaseline", "p1", "--undo").code == 2


def test_a_rebaseline_of_one_sensor_leaves_the_other_alarm_and_drops_its_old_patterns(plant):
    with plant.serving() as daemon:
        plant.judge(plant.event(s3=20), "normal")
        since, _ = run_with(plant, s3=-10)
        assert run_with(plant, s3=-10, s5=10)[1] == ["s3", "s5"]
        assert daemon.post(P1 + "/rebaseline", {"since": since, "sensors": ["s3"]}).status == 200
        assert open_sensors(plant) == ["s5"]
        assert run_with(plant, s3=-10)[1] == []
        assert run_with(plant, s3=10)[1] == run_with(plant, s3=20)[1] == ["s3"]


def test_a_rebaseline_reaches_an_older_candidate_and_is_made_again_if_deleted(plant):
    with plant.serving() as daemon:
        daemon.post(P1 + "/rebaseline", {"since": run_with(plant, s3=-10)[0]})
        version = plant.model_id()
    [derived] = plant.folder.glob("state/versions/p1/*.somw")
    derived.unlink()
    with plant.serving():
        assert plant.model_id() == version
        assert plant.run("promote", "p1", plant.candidate(healthy(3000, 8, sensors=6))).code == 0
        assert run_with(plant, s3=-10)[1] == []


def test_a_bad_rebaseline_changes_nothing(plant, model):
    with plant.serving() as daemon:
        since, _ = run_with(plant, s3=-10)
        for body, words in [
            ({}, "since"),
            ({"since": "soon"}, "not a time"),
            ({"since": "2030-01-01"}, "Only 0 steps"),
            ({"since": since, "until": since}, "Only 1 steps"),
            ({"since": since, "sensors": ["S3"]}, "no sensor"),
        ]:
            refusal = daemon.post(P1 + "/rebaseline", body)
            assert refusal.status == 400 and words in refusal.json["error"]
        assert (plant.model_id(), open_sensors(plant)) == (model.id, ["s3"])


def test_a_muted_sensor_is_named_hides_no_other_and_comes_back(plant):
    with plant.serving() as daemon:
        run_with(plant, s3=10)
        until = format_time(plant.spell().times[0] + 3 * SPELL * MINUTE)
        assert daemon.post(P1 + "/mute", {"sensor": "s9", "until": until}).status == 400
        assert daemon.post(P1 + "/mute", {"sensor": "s3", "until": until}).status == 200
        assert open_sensors(plant) == []
    with plant.serving() as daemon:
        assert run_with(plant, s3=np.nan)[1] == []
        assert daemon.metric("somwatch_sensor_muted", sensor="s3") == 1
        assert daemon.metric("somwatch_sensor_fault") is None
        assert run_with(plant, s3=30, s5=10)[1] == ["s5"]
        assert run_with(plant, s3=10)[1] == ["s3"]
        assert daemon.machine("p1")["muted_sensors"] == []


def test_a_new_probe_can_be_rebaselined_from_while_it_was_muted(plant):
    with plant.serving() as daemon:
        daemon.post(P1 + "/mute", {"sensor": "s3", "duration": "1d"})
        since, _ = run_with(plant, s3=10)
        assert daemon.post(P1 + "/rebaseline", {"since": since, "sensors": ["s3"]}).status == 200
        assert daemon.request("DELETE", P1 + "/mute?sensor=s3").status == 204
        assert run_with(plant, s3=10)[1] == []


def test_normal_takes_force_where_the_alarm_looks_like_a_fault(plant):
    with plant.serving():
        mild = plant.event(s3=10)
        plant.judge(plant.event("p2", s3=6), "fault", name="rub")
        critical = plant.event(s1=60)
        growing = plant.event(s4=np.linspace(0, 7, SPELL - 60), length=SPELL - 60)
        for event, sign in ((mild, '"rub"'), (critical, "critical"), (growing, "growing")):
            refusal = plant.judge(event, "normal", force=False)
            assert (refusal.status, refusal.json["needs_force"]) == (409, True)
            assert sign in refusal.json["error"]
        assert "--force" in plant.run("verdict", mild["id"], "normal").err
        forced = plant.run("verdict", mild["id"], "normal", "--force")
        assert "no longer alarms on s3 about" in forced.out


def test_normal_covers_only_the_events_own_sensor(plant):
    with plant.serving() as daemon:
        run_with(plant, s3=5)
        [offset] = daemon.events()
        assert run_with(plant, s3=5, s5=20)[1] == ["s3", "s5"]
        assert plant.judge(offset, "normal", force=False).status == 200
        assert run_with(plant, s3=5, s5=20)[1] == ["s5"]


def test_format_1_state_takes_todays_answers(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", tmp_path / "old")
    config = (folder / "somwatch.yaml").read_text()
    with daemon_in_thread(folder, config) as daemon:
        before = daemon.events()
        [still_open] = [event for event in before if event["end"] is None]
        assert daemon.metric("somwatch_alarm_notice", event=still_open["id"], severity="critical")
        path = f"/api/v1/events/{still_open['id']}"
        daemon.post(path + "/acknowledge")
        assert daemon.post(path + "/verdict", {"verdict": "sensor"}).status == 200
    with daemon_in_thread(folder, config) as daemon:
        assert daemon.get(path).json["acknowledged"]
        ended = [event for event in daemon.events() if event["end"]]
        assert ended == [event for event in before if event["end"]]
