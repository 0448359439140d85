"""Verdicts, retraining and versions, through a real daemon and the commands."""

import json
import shutil
from dataclasses import replace

import pytest

from somwatch.modelfile import load_model, save_model
from somwatch.times import format_time
from tests.loop.plant import SPELL
from tests.support.daemon import daemon_in_thread, wait_for
from tests.support.plant import changed, fit, healthy

ADMIN = "the-admin-token-of-this-test"


def route(event):
    return f"/api/v1/events/{event['id']}/verdict"


def test_a_normal_verdict_outlives_a_restart_and_can_be_undone(plant, model):
    original = (plant.folder / "models/p1.somw").read_bytes()
    with plant.serving():
        event = plant.event(s3=10)
        assert (event["verdict"], event["resembles"]) == (None, None)
        given = plant.judge(event, "normal", note="summer oil").json["verdict"]
        assert (given["verdict"], given["note"]) == ("normal", "summer oil")
        version = plant.model_id()
        assert version != model.id == plant.model_id("p2")
        assert plant.daemon.machine("p1")["threshold"] == model.threshold
        assert plant.event(s3=10) is None
        assert plant.event("p2", s3=10)
    with plant.serving() as daemon:
        assert plant.model_id() == version
        assert plant.event(s3=10) is None
        assert plant.event(s3=20) and plant.event(s4=5)
        assert daemon.request("DELETE", route(event)).json["verdict"] is None
        assert plant.model_id() == model.id
        assert plant.event(s3=10)
        assert daemon.request("DELETE", route(event)).status == 409
    assert (plant.folder / "models/p1.somw").read_bytes() == original


def test_an_open_alarm_ends_once_it_is_accepted(plant):
    with plant.serving() as daemon:
        event = plant.event(s3=10, length=SPELL)
        assert event["end"] is None
        plant.judge(event, "normal")
        daemon.send("p1", changed(plant.spell(), "s3", by=10))
        assert [bool(event["end"]) for event in daemon.events()] == [True]


def test_undoing_one_verdict_leaves_the_later_one(plant):
    with plant.serving() as daemon:
        first, second = plant.event(s3=10), plant.event(s1=-10)
        plant.judge(first, "normal"), plant.judge(second, "normal")
        daemon.request("DELETE", route(first))
        assert plant.event(s1=-10) is None and plant.event(s3=10)
        plant.judge(second, "sensor")
        assert plant.event(s1=-10)


def test_maintenance_within_an_alarm_is_not_learned(plant):
    with plant.serving() as daemon:
        readings = changed(plant.spell(s3=10), "s5", slice(90, 120), by=30)
        start, end = (format_time(time) for time in readings.times[[90, 120]])
        daemon.post("/api/v1/machines/p1/maintenance", {"start": start, "end": end})
        daemon.send("p1", readings)
        plant.judge(daemon.events()[0], "normal")
        assert plant.event(s3=10) is None
        assert plant.event(s3=10, s5=30)["peak_score"] > 3


def test_verdicts_may_not_contradict_each_other(plant, model):
    with plant.serving() as daemon:
        fault, same = plant.event(s3=10), plant.event(s3=10)
        plant.judge(fault, "fault", name="rub")
        refusal = plant.judge(same, "normal")
        assert refusal.status == 409
        assert '"rub"' in refusal.json["error"] and fault["id"] in refusal.json["error"]
        assert plant.model_id() == model.id and daemon.events()[0]["verdict"] is None

        assert plant.judge(fault, "normal").status == 200
        refusal = plant.judge(same, "fault")
        assert refusal.status == 409 and fault["id"] in refusal.json["error"]


def test_a_brief_fault_on_top_of_an_accepted_pattern_can_be_confirmed(plant):
    with plant.serving() as daemon:
        plant.judge(plant.event(s3=10), "normal")
        daemon.send("p1", changed(plant.spell(s3=10), "s5", slice(90, 92), by=30))
        assert daemon.events()[0]["top_sensor"] == "s5"
        assert plant.judge(daemon.events()[0], "fault").status == 200


def test_a_named_fault_is_recognized_across_the_fleet(plant):
    with plant.serving() as daemon:
        plant.judge(plant.event(s3=10), "fault", name='dry "seal"')
        assert plant.event("p2", s1=10)["resembles"] == "new"
        assert plant.event("p2", s3=25)["resembles"] == 'dry "seal"'
        assert daemon.metric("somwatch_alarm_resembles", machine="p2", fault='dry "seal"') == 1
    listing = plant.run("events").out
    assert 'resembles dry "seal"' in listing and 'fault dry "seal"' in listing


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        {"verdict": "fine"},
        {"verdict": "fault", "nmae": "rub"},
        {"verdict": "fault", "name": "New"},
        {"verdict": "fault", "name": "x" * 81},
        {"verdict": "normal", "note": "x" * 2001},
    ],
)
def test_a_bad_verdict_changes_nothing(plant, body):
    with plant.serving() as daemon:
        assert daemon.post(route(plant.event(s3=10)), body).status == 400
        assert daemon.events()[0]["verdict"] is None


def test_a_verdict_needs_its_event_and_the_admin_token(plant):
    with plant.serving():
        event = plant.event(s3=10)
    (plant.folder / "admin").write_text(ADMIN)
    with plant.serving("tokens: {admin: {file: admin}}") as daemon:
        body, token = {"verdict": "sensor"}, {"Authorization": f"Bearer {ADMIN}"}
        assert daemon.post(route(event), body).status == 401
        assert daemon.post(route({"id": "0" * 16}), body, token).status == 404
        assert daemon.post(route(event), body, token).status == 200


def test_the_command_works_with_and_without_a_daemon(plant, model):
    with plant.serving():
        event = plant.event(s3=10)["id"]
        given = plant.run("verdict", event, "normal", "--note", "é", "--json")
        assert json.loads(given.out)["model_id"] == plant.model_id() != model.id
        assert given.err == ""
    assert json.loads(plant.run("events", "--json").out)[0]["verdict"]["note"] == "é"
    undone = plant.run("verdict", event, "--undo")
    assert model.id in undone.out and "No daemon" in undone.err
    for wrong in (["nothing", "normal"], [event], [event, "normal", "--undo"], [event, "--undo"]):
        assert plant.run("verdict", *wrong).code == 2


def test_a_copy_of_the_state_folder_has_verdicts_of_its_own(plant, cli):
    with plant.serving():
        event = plant.event(s3=10)
        plant.judge(event, "fault", name="rub")
    copy = "--state-dir", shutil.copytree(plant.folder / "state", plant.folder / "copy")
    assert "fault rub" in cli("events", *copy).out
    assert cli("verdict", event["id"], "--undo", *copy).code == 0
    assert "fault rub" not in cli("events", *copy).out
    assert "fault rub" in plant.run("events").out


def test_two_hours_accepted_survive_a_retrain_on_a_year(plant, model):
    year = healthy(525_600, 7, sensors=6)
    year = changed(year, "s3", slice(300_000, 300_120), by=10)
    with plant.serving():
        plant.judge(plant.event(s3=10, length=120), "normal")
        accepted = plant.model_id()
        assert plant.run("promote", "p1", plant.candidate(year)).code == 0
        assert plant.model_id() not in (accepted, model.id)
        assert plant.event(s3=10, length=120) is None and plant.event(s4=5)
        assert plant.run("rollback", "p1").code == 0
        assert plant.model_id() == accepted
        assert "--undo" in plant.run("rollback", "p1").err


def test_replacing_the_users_file_overrules_a_promotion_and_keeps_the_verdicts(plant):
    with plant.serving():
        plant.judge(plant.event(s3=10), "normal")
        plant.run("promote", "p1", plant.candidate(healthy(3000, 8, sensors=6)))
        replacement = fit(healthy(3000, 9, sensors=6))
        save_model(replacement, plant.folder / "models/p1.somw")
        wait_for(lambda: plant.daemon.machine("p1")["threshold"] == replacement.threshold)
        assert plant.event(s3=10) is None


def test_confirmed_faults_stay_out_of_retraining(plant):
    history = healthy(3000, 7, sensors=6)
    with plant.serving():
        for _ in range(4):
            plant.judge(plant.event(s3=10, length=100), "fault", name="rub")
        data, candidate = plant.csv("history.csv", history, *plant.sent), plant.folder / "new.somw"

        assert "--machine" in plant.run("train", data, "-o", candidate).err
        assert "silence" in plant.run("compare", "p1", candidate, data).out
        refusal = plant.run("promote", "p1", candidate)
        assert refusal.code == 2 and '"rub"' in refusal.err

        assert plant.run("train", data, "-o", candidate, "--machine", "p9").code == 2
        assert "Left out" in plant.run("train", data, "-o", candidate, "--machine", "p1").err
        assert load_model(candidate).summary.steps < len(history) + 4 * 100
        assert plant.run("promote", "p1", candidate).code == 0
        assert plant.model_id() == load_model(candidate).id
        assert plant.event(s3=10)["resembles"] == "rub"


def test_alarms_without_a_verdict_stay_out_of_retraining(plant):
    with plant.serving():
        ended = plant.event(s3=10)
        assert plant.event(s1=10, length=SPELL)["end"] is None
    data = plant.csv("history.csv", healthy(1000, 7, sensors=6), *plant.sent)

    def steps(*flags):
        outcome = plant.run("train", data, "-o", plant.folder / "p1.somw", "--json", *flags)
        return json.loads(outcome.out)["steps"], "without a verdict" in outcome.err

    without_both, told = steps()
    assert told and without_both < 1000 + SPELL - 80
    assert steps("--keep-unjudged") == (1000 + 2 * SPELL, False)
    assert plant.run("verdict", ended["id"], "normal").code == 0
    assert 1000 + SPELL - 10 < steps()[0] <= 1000 + SPELL + 60


def test_training_finds_the_only_machine_but_spares_a_new_one(plant):
    (plant.folder / "models/p2.somw").unlink()
    with plant.serving():
        plant.judge(plant.event(s3=10), "fault")
    data = plant.csv("history.csv", healthy(1000, 7, sensors=6), *plant.sent)
    assert "Left out" in plant.run("train", data, "-o", plant.folder / "new.somw").err
    (plant.folder / "models/p1.somw").unlink()
    assert "Left out" not in plant.run("train", data, "-o", plant.folder / "models/p1.2.somw").err
    assert "Left out" in plant.run("train", data, "-o", plant.folder / "models/p1.somw").err


def test_a_fleet_is_retrained_each_machine_without_its_own_faults(plant):
    with plant.serving():
        event = plant.event(s3=10, length=SPELL)
        plant.judge(event, "sensor")
        assert plant.event() is None  # the alarm ends after its verdict
    (plant.folder / "data").mkdir()
    for name in ("p1", "p2"):
        plant.csv(f"data/{name}.csv", healthy(1000, 7, sensors=6), *plant.sent)
    new = plant.folder / "new"
    assert plant.run("train", plant.folder / "data", "-o", new, "--jobs", 1).code == 0
    first, second = (load_model(new / f"{name}.somw").summary for name in ("p1", "p2"))
    assert first.steps < 1000 + SPELL < second.steps
    assert first.end == second.end


def test_compare_takes_a_machine_or_a_file(plant):
    worn = changed(healthy(2000, 7, sensors=6), "s3", by=4)
    data, candidate = plant.csv("worn.csv", worn), plant.candidate(worn)
    with plant.serving():
        plant.event()
    assert "The normal of s3 has moved" in plant.run("compare", "p1", candidate, data).out
    by_file = plant.run("compare", plant.folder / "models/p1.somw", candidate, data, "--json")
    assert json.loads(by_file.out)["movements"][0]["sensor"] == "s3"
    assert 'Did you mean "p1"' in plant.run("compare", "p1x", candidate, data).err


def test_another_machines_model_is_promoted_only_by_force(plant):
    other = replace(healthy(500, sensors=3), sensors=("a", "b", "c"))
    with plant.serving() as daemon:
        plant.event()
        assert plant.run("promote", "p1", plant.candidate(other)).code == 2
        assert plant.run("promote", "p1", plant.folder / "candidate.somw", "--force").code == 0
        assert daemon.machine("p1")["missing_sensors"] == ["a", "b", "c"]


def test_a_damaged_ledger_is_reported_and_the_machine_stays_watched(plant, model):
    ledger = plant.folder / "state/versions/p1/ledger.json"
    with plant.serving() as daemon:
        event = plant.event(s3=10)
        plant.judge(event, "normal")
        version = plant.model_id()
        ledger.write_text("{")
        assert "damaged" in wait_for(lambda: daemon.machine("p1")["problem"])
        assert plant.model_id() == version
        assert plant.judge(event, "sensor").status == 400 and ledger.read_text() == "{"
    ledger.write_text('{"format": 99}')
    with plant.serving() as daemon:
        assert "newer" in daemon.machine("p1")["problem"]
        assert plant.model_id() == model.id


def test_replicas_that_share_the_versions_folder_learn_from_each_other(plant, tmp_path, cli):
    (other := tmp_path / "other").mkdir()
    config = "serve: {models: ../models, versions_dir: ../common}"
    with plant.serving("versions_dir: common"), daemon_in_thread(other, config) as replica:
        plant.judge(plant.event(s1=10), "fault", name="rub")
        plant.judge(plant.event(s3=10), "normal")
        wait_for(lambda: replica.machine("p1")["model_id"] == plant.model_id())
        replica.send("p1", plant.spell(s3=10))
        replica.send("p1", plant.spell(s1=10))
        assert [event["resembles"] for event in replica.events()] == ["rub"]
        accepted = plant.daemon.events()[0]["id"]
        assert cli("verdict", accepted, "--undo", "--state-dir", other / "state").code == 0
        wait_for(lambda: plant.model_id() == plant.model_id("p2"))


@pytest.mark.parametrize("name", ["..", "a/b.c", "P 1%é"])
def test_any_name_stays_inside_the_versions_folder(plant, name):
    config = "machines: {'*': {model: models/p1.somw}}"
    with daemon_in_thread(plant.folder, config) as plant.daemon:
        plant.judge(plant.event(name, s3=10), "normal")
        assert plant.event(name, s3=10) is None and plant.event("sister", s3=10)
    assert len(list((plant.folder / "state/versions").glob("*/ledger.json"))) == 1
