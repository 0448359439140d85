import json
import time

import numpy as np
import pytest

from somwatch.demo import Pump
from somwatch.demo.replay import _requests
from somwatch.detect import Detector
from somwatch.modelfile import save_model
from somwatch.settings.training import TrainSettings
from somwatch.times import SECOND, format_time
from somwatch.train import train
from tests.support.brokers import free_port
from tests.support.daemon import daemon_in_thread


@pytest.fixture(scope="module")
def model():
    return train([Pump().run(1000)], TrainSettings())


@pytest.fixture
def daemon(tmp_path, model):
    for name in ("p1", "p2"):
        save_model(model, tmp_path / f"{name}.somw")
    with daemon_in_thread(tmp_path, "serve: {models: .}") as client:
        yield client


def saved(path, **machines):
    """A CSV file, with an `asset` column if there are several machines."""
    lines = [["asset", "time", *next(iter(machines.values())).sensors]]
    for name, readings in machines.items():
        for moment, row in zip(readings.times, readings.values, strict=True):
            lines.append([name, format_time(moment), *map(str, row)])
    path.write_text("".join(",".join(line[len(machines) == 1 :]) + "\n" for line in lines))
    return path


def test_a_replayed_file_scores_as_it_does_offline(tmp_path, cli, daemon, model):
    pump = Pump(1)
    pump.start_fault("bearing_wear", ramp=3000)
    readings = pump.run(3000)
    readings.values[100:110, 2] = np.nan
    outcome = cli("replay", saved(tmp_path / "p1.csv", p1=readings), "--to", daemon.url, "--json")
    assert json.loads(outcome.out) == {"accepted": 3000, "rejected": 0, "errors": []}

    detector = Detector(model)
    steps = detector.feed(readings.times, readings.values)
    assert daemon.machine("p1")["score"] == pytest.approx(steps.score[-1], rel=1e-5)
    assert daemon.events()[-1]["start"] == format_time(detector.open_alarms[0].start)


def test_a_fleet_goes_to_its_machines_or_just_the_one_named(tmp_path, cli, daemon):
    fleet = saved(tmp_path / "all.csv", p1=Pump(1).run(40), p2=Pump(2).run(50))
    command = ("replay", fleet, "--to", daemon.url, "--machine-column", "asset")
    assert cli(*command, "--machine", "p2").out == "50 readings accepted, 0 rejected\n"
    assert cli(*command).out == "40 readings accepted, 50 rejected\n"
    assert [daemon.machine(name)["samples_scored"] for name in ("p1", "p2")] == [40, 50]
    assert 'has no "p3"' in cli(*command, "--machine", "p3").err


def test_speed_spaces_the_rows_out(tmp_path, cli, daemon):
    began = time.monotonic()
    file = saved(tmp_path / "a.csv", a=Pump().run(31))
    assert cli("replay", file, "--to", daemon.url, "--machine", "p1", "--speed", 60).code == 0
    assert time.monotonic() - began >= 0.5


def test_rows_of_one_moment_share_a_request():
    timeline = [(seconds * SECOND, {"n": n}) for n, seconds in enumerate([0, 0, 7200, 7200, 9000])]
    dues, requests = zip(*_requests(timeline, speed=2), strict=True)
    assert [len(rows) for rows in requests] == [2, 2, 1]
    assert np.diff(dues) == pytest.approx([3600, 900])


def test_failures_name_their_cause(tmp_path, cli, daemon):
    file = saved(tmp_path / "p9.csv", p9=Pump().run(40))
    for url, message in [
        (daemon.url, "p9"),
        (daemon.url + "/wrong", "answered 404"),
        (f"127.0.0.1:{free_port()}", "does not answer"),
        ("mqtt://127.0.0.1", "Write --to like"),
    ]:
        outcome = cli("replay", file, "--to", url)
        assert outcome.code == 2
        assert message in outcome.err


def test_the_token_comes_from_the_environment(tmp_path, cli, model, monkeypatch):
    save_model(model, tmp_path / "p1.somw")
    (tmp_path / "token").write_text("sesame")
    file = saved(tmp_path / "p1.csv", p1=Pump().run(40))
    with daemon_in_thread(
        tmp_path, "serve: {models: ., tokens: {ingest: {file: token}}}"
    ) as daemon:
        monkeypatch.delenv("SOMWATCH_TOKEN", raising=False)
        assert "Set SOMWATCH_TOKEN" in cli("replay", file, "--to", daemon.url).err
        monkeypatch.setenv("SOMWATCH_TOKEN", "sesame")
        assert cli("replay", file, "--to", daemon.url).code == 0
