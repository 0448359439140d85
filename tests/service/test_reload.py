import os

import pytest

from somwatch.errors import InputError
from somwatch.modelfile import save_model
from somwatch.service import daemon as daemon_module
from tests.support.daemon import as_rows, daemon_in_thread, wait_for
from tests.support.faults import faulty
from tests.support.plant import fit, healthy

RELOADED = "somwatch_config_last_reload_successful"
FAULT = faulty(300, (50, 150))


@pytest.fixture(autouse=True)
def quick_watch(monkeypatch):
    monkeypatch.setattr(daemon_module, "WATCH_SECONDS", 0.02)


@pytest.mark.parametrize("sensors", [10, 6])
def test_an_open_alarm_survives_a_new_model(daemon, folder, sensors):
    daemon.send("p1", FAULT.rows(slice(100)))
    [before] = daemon.events()
    successor = fit(healthy(3000, seed=5).select(FAULT.sensors[:sensors]))
    save_model(successor, folder / "models/p1.somw")
    assert daemon.post("/-/reload").status == 200
    assert daemon.metric("somwatch_model_info", machine="p1", model_id=successor.id) == 1
    assert daemon.metric("somwatch_alarm", machine="p1") == 1
    assert daemon.send("p1", FAULT.rows(slice(90, None))).json["accepted"] == 200
    [after] = daemon.events()
    assert (after["id"], after["start"], bool(after["end"])) == (
        before["id"],
        before["start"],
        True,
    )
    assert daemon.metric("somwatch_alarms_total", machine="p1") == 1


def test_changed_files_and_swapped_symlinks_are_noticed(serve, folder, other_model):
    save_model(other_model, folder / "next.somw")
    (folder / "models/linked.somw").symlink_to(folder / "pump.somw")
    with serve() as daemon:
        (folder / "draft").symlink_to(folder / "next.somw")
        (folder / "draft").replace(folder / "models/linked.somw")
        wait_for(lambda: daemon.machine("linked")["model_id"] == other_model.id)
        for name in ("p1", "new"):
            save_model(other_model, folder / f"models/{name}.somw")
        wait_for(lambda: daemon.metric("somwatch_model_info", model_id=other_model.id) == 3)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("serve: {modles: models}", 'Did you mean "models"?'),
        ("serve: {models: models, tokens: {read: {file: absent}}}", "absent cannot be read"),
        ("serve: {models: nowhere.somw}", "nowhere.somw"),
        ("", "no models"),
    ],
)
def test_a_bad_config_changes_nothing_and_shows(daemon, config, message):
    good = daemon.config.read_text()
    daemon.config.write_text(config)
    reply = daemon.post("/-/reload")
    assert (reply.status, message in reply.text, daemon.metric(RELOADED)) == (500, True, 0)
    assert daemon.send("p1", healthy(1)).status == 200
    daemon.config.write_text(good)
    assert (daemon.post("/-/reload").status, daemon.metric(RELOADED)) == (200, 1)


def test_a_bad_model_leaves_the_old_one_running(daemon, folder, model):
    (folder / "models/p1.somw").write_bytes(b"half a file")
    wait_for(lambda: daemon.metric("somwatch_model_load_failed", machine="p1"))
    assert daemon.metric(RELOADED) == 0
    assert daemon.send("p1", healthy(1)).status == 200
    assert daemon.machine("p1")["model_id"] == model.id
    save_model(model, folder / "models/p1.somw")
    wait_for(lambda: daemon.metric(RELOADED))


def test_with_200_models_and_one_corrupt_199_are_scoring(serve, folder):
    with serve() as daemon:
        daemon.send("p1", FAULT.rows(slice(100)))
    for number in range(3, 201):
        os.link(folder / "pump.somw", folder / f"models/p{number}.somw")
    (folder / "models/p1.somw").write_bytes(b"PK")
    with serve() as daemon:
        rows = [as_rows(f"p{number}", healthy(1))[0] for number in range(1, 201)]
        assert daemon.post("/api/v1/readings", rows).json["accepted"] == 199
        assert daemon.metric("somwatch_machine_status", status="scored") == 199
        assert daemon.metric("somwatch_machine_status", machine="p1", status="no_data") == 1
        assert daemon.metric("somwatch_alarm", machine="p1") == 1
        assert "p1.somw" in daemon.machine("p1")["problem"]


def test_a_removed_machine_ends_its_event_and_takes_it_up_on_return(daemon, folder):
    daemon.send("p1", FAULT.rows(slice(100)))
    [event] = daemon.events()
    (folder / "models/p1.somw").rename(folder / "aside")
    wait_for(lambda: daemon.events()[0]["end"])
    assert daemon.metric("somwatch_alarm", machine="p1") is None
    (folder / "aside").rename(folder / "models/p1.somw")
    wait_for(lambda: daemon.events() == [event])


def test_a_mapped_file_is_not_also_a_machine(serve):
    with serve("", "machines: {north: {model: models/p1.somw}}") as daemon:
        assert [m["machine"] for m in daemon.get("/api/v1/machines").json] == ["north", "p2"]


def test_two_files_cannot_name_one_machine(folder, model):
    save_model(model, folder / "more/p1.somw")
    with (
        pytest.raises(InputError, match='both name the machine "p1"'),
        daemon_in_thread(folder, "serve: {models: [models, more]}"),
    ):
        pass


def test_only_changed_sources_are_restarted(serve, refusing_port):
    def sources(*names):
        url = f"mqtt://127.0.0.1:{refusing_port}"
        return "sources:\n" + "".join(
            f"- {{kind: mqtt, name: {name}, url: '{url}', topic: 'a/{{machine}}'}}\n"
            for name in names
        )

    with serve("", sources("kept", "dropped")) as daemon:
        kept = daemon.daemon.feeds.links["kept"]
        daemon.config.write_text("serve: {models: models}\n" + sources("kept", "added"))
        assert daemon.post("/-/reload").status == 200
        assert [s.labels["source"] for s in daemon.samples("somwatch_source_up")] == [
            "kept",
            "added",
        ]
        assert daemon.daemon.feeds.links["kept"] is kept
        assert daemon.metric("somwatch_no_data_excused", reason="source_down") == 2
        daemon.config.write_text("serve: {models: models}\n" + sources("twin", "twin"))
        assert "Give each its own `name`" in daemon.post("/-/reload").text
