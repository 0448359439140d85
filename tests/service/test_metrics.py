import re
import subprocess

import numpy as np

from somwatch.modelfile import save_model
from somwatch.service.metrics import machines, process
from tests.support.faults import faulty
from tests.support.plant import changed, fit, healthy
from tests.support.prometheus import SHIPPED

KNOWN = {f"somwatch_{name}" for name in machines.HELP | process.HELP}


def test_promtool_accepts_every_series(serve, folder, program, refusing_port):
    (folder / "models/broken.somw").touch()
    sections = f"""
machines: {{'odd*': {{model: pump.somw, criticality: high, labels: {{area: 'a "b"'}}}}}}
sources: [{{kind: mqtt, url: 'mqtt://127.0.0.1:{refusing_port}', topic: 'a/{{machine}}'}}]"""
    with serve("", sections) as daemon:
        readings = changed(faulty(200, (150, 200)), "s7", slice(20, None), to=np.nan)
        daemon.send('odd "name" \\ é', readings)
        daemon.send('odd "name" \\ é', readings.rows([0]))
        verdict = {"verdict": "fault", "name": 'a "rub"'}
        daemon.post(f"/api/v1/events/{daemon.events()[0]['id']}/verdict", verdict)
        daemon.post(f"/api/v1/events/{daemon.events()[0]['id']}/acknowledge")
        daemon.post("/api/v1/machines/p1/mute", {"sensor": "s1", "duration": "1h"})
        text = daemon.get("/metrics").text
    tested_elsewhere = {
        "somwatch_clock_offset_seconds",
        "somwatch_machine_unassigned",
        "somwatch_model_suspect",
        "somwatch_sensor_unfamiliar",
        "somwatch_unfamiliar",
    }
    assert set(re.findall(r"^somwatch_\w+", text, re.MULTILINE)) == KNOWN - tested_elsewhere
    checked = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_past_the_budget_only_an_alarms_top_three_sensors_have_series(serve):
    for budget, expected in ((60, 20), (59, 3)):
        with serve(f"sensor_series_budget: {budget}") as daemon:
            daemon.send("p1", faulty(60, (20, 60)))
            daemon.send("p2", healthy(60))
            shares = daemon.samples("somwatch_sensor_contribution_ratio")
            assert len(shares) == expected
            assert shares[0].labels == {"machine": "p1", "sensor": "s3"}


def test_the_rules_pass_their_tests_and_use_only_real_series(program):
    command = [program("promtool"), "test", "rules", *SHIPPED.glob("*_test.yml")]
    tested = subprocess.run(command, capture_output=True, text=True)
    assert tested.returncode == 0, tested.stdout + tested.stderr
    assert set(re.findall(r"somwatch_\w+", (SHIPPED / "rules.yml").read_text())) <= KNOWN


def test_unfamiliar_conditions_have_a_series_and_are_no_alarm(serve, folder):
    save_model(fit(healthy(3000), drivers=("s0",)), folder / "models/driven.somw")
    readings = healthy(300, 1)
    readings.values[100:] += 70 * np.linspace(1.0, 0.2, 10)  # a load that it has never run at
    readings.values[-1] = readings.values[readings.values[:, 0].argmax()]
    with serve() as daemon:
        daemon.send("driven", readings)
        assert (daemon.metric("somwatch_unfamiliar"), daemon.metric("somwatch_alarm")) == (1, 0)
        samples = daemon.samples("somwatch_sensor_unfamiliar")
        assert {(sample.labels["machine"], sample.value) for sample in samples} == {("driven", 1)}
        sensors = [sample.labels["sensor"] for sample in samples]
        assert "s0" in sensors
        assert sensors == daemon.get("/api/v1/machines/driven").json["unfamiliar"]

        daemon.post("/api/v1/machines/driven/mute", {"sensor": "s0", "duration": "1h"})
        samples = daemon.samples("somwatch_sensor_unfamiliar")
        assert "s0" not in [sample.labels["sensor"] for sample in samples]


def test_familiar_conditions_have_no_unfamiliar_series(serve):
    with serve() as daemon:
        daemon.send("p1", healthy(60))
        assert daemon.metric("somwatch_novelty_score") < 1
        assert not daemon.samples("somwatch_unfamiliar")
        assert not daemon.samples("somwatch_sensor_unfamiliar")
