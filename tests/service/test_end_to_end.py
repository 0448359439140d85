"""The main job, with the real programs: a pump's file in, a notification out."""

import csv
import io
import json
import signal

from somwatch.modelfile import save_model
from tests.support.daemon import daemon_in_process, wait_for
from tests.support.faults import faulty
from tests.support.prometheus import alertmanager, prometheus


def test_a_real_fault_reaches_a_webhook(tmp_path, cli, public_data, program, model):
    data = (public_data / "skab/other/6.csv", "--ignore", "anomaly", "--ignore", "changepoint")
    pump, until = tmp_path / "models/pump.somw", ("--until", "2020-02-08 16:43:00")
    assert cli("train", *data, "--until", "2020-02-08 16:34:07", "-o", pump).code == 0
    *_, last_step = steps = list(csv.DictReader(io.StringIO(cli("score", pump, *data, *until).out)))
    save_model(model, tmp_path / "models/brief.somw")

    with (
        daemon_in_process(tmp_path, pump.parent, "--log-format", "json") as daemon,
        alertmanager(program("prometheus-alertmanager"), tmp_path) as (manager, notifications),
        prometheus(program("prometheus"), tmp_path, daemon.url, alertmanager_url=manager),
    ):
        assert cli("replay", *data, *until, "--to", daemon.url, "--machine", "pump").code == 0
        live = daemon.machine("pump")
        assert live["samples_scored"] == len(steps)
        assert abs(live["score"] / float(last_step["score"]) - 1) < 1e-4
        alarms = daemon.get("/api/v1/machines/pump/history").json["alarm"]
        assert alarms == [step["alarm"] == "1" for step in steps[-len(alarms) :]]

        # This alarm starts and ends within one request, so no scrape can see it open.
        daemon.send("brief", faulty(200, (50, 70)))
        assert daemon.metric("somwatch_alarm", machine="brief") == 0

        def alert(machine, sensor):
            alerts = (alert for each in notifications for alert in each["alerts"])
            own = (alert for alert in alerts if alert["labels"]["machine"] == machine)
            return next((alert for alert in own if sensor in alert["annotations"]["summary"]), None)

        found = wait_for(lambda: alert("pump", "Accelerometer1RMS"), 120)
        assert found["labels"]["alertname"] == "SomwatchAlarm"
        link = f"{daemon.url}/#/machine/pump?event={found['labels']['event']}"
        assert found["annotations"]["link"] == link
        wait_for(lambda: alert("brief", "s3"))

        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "Reloaded" in daemon.log.read_text())

    assert daemon.process.returncode == 0
    messages = [json.loads(line)["message"] for line in daemon.log.read_text().splitlines()]
    assert messages[-1] == "Stopping"
