import json
import logging
import socket
from pathlib import Path
from unittest.mock import Mock

import pytest

from somwatch.modelfile import save_model
from somwatch.service import app
from somwatch.service.live.fleet import Fleet
from somwatch.service.logs import LineFormatter
from tests.support.faults import faulty

SAMPLES = Path(__file__).parents[2] / "configs"


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(app, "configure_logging", lambda _: None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "no models to serve"),
        (("absent.somw",), "absent.somw"),
        (("empty",), "holds no .somw file"),
        (("models", "--listen", "19766"), "is not an address"),
        (("models", "--listen", "0.0.0.0:0"), "no token is set"),
        (("models", "--shard", "3/3"), "the last is 2"),
        (("models", "--state-dir", "pump.somw"), "cannot hold the state"),
    ],
)
def test_serve_refuses_with_one_message(cli, folder, arguments, message):
    (folder / "empty").mkdir()
    code, _, error = cli("serve", *arguments)
    assert (code, error.count("\n"), message in error) == (2, 1, True), error


def test_serve_names_a_port_in_use(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        code, _, error = cli("serve", "models", "--listen", address)
    assert (code, f"{address}: Address already in use" in error) == (1, True)


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("serve*.yaml")), ids=lambda path: path.name)
def test_the_sample_configs_pass_check(cli, folder, sample, monkeypatch):
    monkeypatch.setenv("SOMWATCH_INGEST_TOKEN", "a")
    for name in ("read-token", "admin-token"):
        (folder / name).write_text(name)
    (folder / "sample.yaml").write_text(sample.read_text())
    code, out, _ = cli("check", "sample.yaml")
    assert (code, "is valid" in out) == (0, True)
    assert not (folder / "somwatch-state").exists()


def test_check_names_every_bad_model(cli, folder, model):
    (folder / "c.yaml").write_text("serve: {models: models}")
    save_model(model, folder / "models/north%2F3.somw")
    assert json.loads(cli("check", "c.yaml", "--json").out)["machines"] == ["north/3", "p1", "p2"]
    for name in ("p1", "p2"):
        (folder / f"models/{name}.somw").write_text("damaged")
    code, _, error = cli("check", "c.yaml")
    assert (code, "p1.somw" in error, "p2.somw" in error) == (2, True, True)


def test_events_reads_the_state_of_a_running_or_stopped_daemon(cli, serve):
    assert "holds no somwatch state" in cli("events").err
    with serve() as daemon:
        daemon.send("p1", faulty(300, (50, 70), (280, 300)))
        events = daemon.events()
        assert json.loads(cli("events", "--state-dir", "state", "--json").out) == events
    _, newest, oldest = cli("events", "--state-dir", "state").out.splitlines()
    assert newest.split()[:4] == [events[0]["id"], "p1", events[0]["start"], "open"]
    assert events[1]["summary"] in oldest
    assert cli("events", "--state-dir", "state", "--machine", "p2").out == ""

    Path("kept.csv").write_text(
        cli("events", "--state-dir", "state", "--readings", events[1]["id"]).out
    )
    assert events[1]["start"] in cli("score", "pump.somw", "kept.csv").out


@pytest.mark.parametrize("as_json", [False, True])
def test_a_log_message_is_one_line(as_json):
    record = logging.makeLogRecord({"msg": "tag %s", "args": ("a\nb",), "levelname": "INFO"})
    [line] = LineFormatter(as_json).format(record).splitlines()
    assert r"tag a\nb" in line


def test_a_failed_engine_ends_the_process(cli, monkeypatch, caplog):
    monkeypatch.setattr(Fleet, "tick", lambda *_: 1 / 0)
    monkeypatch.setattr(app, "gc", Mock())
    assert cli("serve", "models", "--listen", "127.0.0.1:0").code == 1
    assert "ZeroDivisionError" in caplog.text
