import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from somwatch.demo import Pump
from somwatch.demo.plant import MACHINES, Plant, train_models
from somwatch.demo.show import without_compiling
from somwatch.detect import Detector
from somwatch.modelfile import load_model
from somwatch.times import SECOND, parse_time
from tests.support.brokers import Mosquitto
from tests.support.daemon import Client, daemon_in_thread, wait_for

START = parse_time("2026-06-01")
COMPOSE = Path(__file__).parents[2] / "deploy/compose"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with without_compiling():
        train_models(folder)
    return folder


@contextmanager
def demo(folder, *arguments):
    command = [sys.executable, "-m", "somwatch", "demo", "--duration", "2m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        try:
            yield process
        finally:
            process.kill()


def test_each_scripted_fault_alarms_promptly_on_its_own_sensors_and_nothing_else_does(models):
    plant = Plant(start=START, tell=lambda _: None)
    detectors = {name: Detector(load_model(models / f"{name}.somw")) for name in MACHINES}
    alarms = {name: [] for name in MACHINES}
    for blocks in [plant.run_healthy(240), *(plant.step() for _ in range(2 * 180))]:
        for name, readings in blocks.items():
            alarms[name] += detectors[name].feed(readings.times, readings.values).ended

    hydraulic = {"flow", "suction_pressure", "discharge_pressure"}
    for name, cues, sensors in [
        ("p101", [1, 181], {"vibration", "bearing_temperature"}),
        ("p102", [20, 110, 200, 290], hydraulic),
        ("p103", [65, 245], hydraulic),
        ("p104", [], set()),
    ]:
        starts = [(alarm.start - START) / SECOND - 240 for alarm in alarms[name]]
        assert starts == pytest.approx([cue + 4 for cue in cues], abs=4), name
        assert {alarm.top_sensor for alarm in alarms[name]} <= sensors


def test_a_healthy_pump_stays_quiet(models):
    readings = Pump(seed=99).run(5000)
    steps = Detector(load_model(models / "p104.somw")).feed(readings.times, readings.values)
    assert steps.scored == 5000
    assert not steps.alarm.any()


def test_the_demo_serves_an_alarm_and_leaves_nothing_behind(tmp_path):
    with demo(tmp_path, "--listen", "127.0.0.1:0") as process:
        client = Client(re.search(r"Open (\S+)/ ", process.stdout.readline())[1])
        assert client.get("/").status == 200
        assert wait_for(client.events)[-1]["machine"] == "p101"
        assert client.metric("somwatch_alarm", machine="p101") == 1
        assert client.metric("somwatch_alarm", machine="p104") == 0
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert not list(tmp_path.iterdir())


def test_the_simulator_feeds_the_compose_config_over_mqtt(tmp_path, models, program):
    sources = (COMPOSE / "somwatch.yaml").read_text().partition("sources:")[2]
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        sources = sources.replace("mqtt://mosquitto:1883", broker.url)
        with (
            daemon_in_thread(tmp_path, f"serve: {{models: {models}}}\nsources:{sources}") as client,
            demo(tmp_path, "--publish", broker.url, "--models", "kept"),
        ):
            wait_for(lambda: all(client.machine(n)["status"] == "scored" for n in MACHINES))
    assert load_model(tmp_path / "kept/p104.somw").id == load_model(models / "p104.somw").id


def test_the_demo_ends_by_itself(cli):
    assert cli("demo", "--duration", "0.2s", "--listen", "127.0.0.1:0").code == 0


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        outcome = cli("demo", "--listen", address)
    assert outcome.code == 1
    assert f"Cannot listen on {address}" in outcome.err
