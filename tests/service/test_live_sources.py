"""A recorded pump fault, published in real time, becomes an alert in Prometheus 3."""

import csv
import time

import pytest
import yaml

from tests.support import plant_servers
from tests.support.daemon import daemon_in_thread
from tests.support.prometheus import prometheus
from tests.support.sources import eventually

HEALTHY_ROW_COUNT = 15
ONSET_ROW_COUNT = 5
"""Rows before the labelled fault that are not required to be healthy: one has a vibration spike."""
MAX_FAULT_ROW_COUNT = 120
CRITICAL_ALERTS = 'ALERTS{alertname="SomwatchAlarm", alertstate="firing", severity="critical"}'
MACHINES = {"opcua_pump", "prometheus_pump"}


def test_skab_fault_alerts_through_opcua_and_prometheus(tmp_path, cli, public_data, program):
    data_path = public_data / "skab/other/6.csv"
    with data_path.open() as stream:
        rows = list(csv.DictReader(stream, delimiter=";"))
    sensors = [name for name in rows[0] if name not in ("datetime", "anomaly", "changepoint")]
    label_index = next(index for index, row in enumerate(rows) if float(row["anomaly"]))
    fault_index = label_index - ONSET_ROW_COUNT
    options = ("--ignore", "anomaly", "--ignore", "changepoint", "--until", "2020-02-08 16:34:07")
    for machine in MACHINES:
        model_path = tmp_path / f"models/{machine}.somw"
        assert cli("train", data_path, *options, "-o", model_path).code == 0

    with (
        plant_servers.opcua() as plc,
        plant_servers.WritablePrometheus(program("prometheus"), tmp_path) as historian,
    ):
        for sensor in sensors:
            plc.server.add(sensor, float(rows[fault_index - HEALTHY_ROW_COUNT - 1][sensor]))
        nodes = {sensor: f"nsu=urn:test:plant;s={sensor}" for sensor in sensors}
        sources = [
            {"kind": "opcua", "url": plc.server.url, "nodes": {"opcua_pump": nodes}},
            {"kind": "prometheus", "url": historian.url, "query": ['{machine="prometheus_pump"}']},
        ]
        sources = [source | {"every": "1s"} for source in sources]
        config = yaml.safe_dump({"serve": {"models": "models"}, "sources": sources})

        def publish_row(row):
            # Both servers use the wall clock, so rows are paced at the recording's 1 Hz,
            # halfway between two step boundaries.
            time.sleep((0.5 - time.time()) % 1)
            for sensor in sensors:
                plc.server.write(sensor, float(row[sensor]))
                historian.write(sensor, float(row[sensor]), machine="prometheus_pump")

        with (
            daemon_in_thread(tmp_path, config) as daemon,
            prometheus(program("prometheus"), tmp_path, daemon.url) as monitor,
        ):
            version = monitor.get("/api/v1/status/buildinfo").json["data"]["version"]
            if int(version.partition(".")[0]) < 3:
                pytest.skip(f"Prometheus 3 is not installed (found {version})")
            eventually(lambda: daemon.metric("somwatch_source_up") == len(sources))

            for row in rows[fault_index - HEALTHY_ROW_COUNT : fault_index]:
                publish_row(row)
            assert all(daemon.machine(machine)["samples_scored"] for machine in MACHINES)
            assert daemon.metric("somwatch_alarm") == 0

            for row in rows[fault_index : fault_index + MAX_FAULT_ROW_COUNT]:
                publish_row(row)
                alerts = monitor.query(CRITICAL_ALERTS)
                alerting_machines = {alert["metric"]["machine"] for alert in alerts}
                if alerting_machines == MACHINES:
                    break

            assert alerting_machines == MACHINES
            for machine in MACHINES:
                causes = daemon.samples("somwatch_alarm_cause_actual", machine=machine)
                assert any(cause.labels["sensor"].startswith("Accelerometer") for cause in causes)
