import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import yaml

from somwatch.modelfile import save_model
from tests.support.daemon import daemon_in_thread, wait_for
from tests.support.plant import changed, healthy
from tests.support.prometheus import prometheus

DEPLOY = Path(__file__).parents[2] / "deploy"
GRAFANA = DEPLOY / "grafana"
BOARDS = {path.name: json.loads(path.read_text()) for path in GRAFANA.glob("dashboards/*.json")}
VARIABLES = {"machine": "worn", "sensor": "s2", "__range": "60s", "__rate_interval": "60s"}


def filled_in(expression):
    return re.sub(r"\$(\w+)", lambda found: VARIABLES[found[1]], expression)


def test_the_dashboards_are_what_their_script_builds(tmp_path):
    subprocess.run([sys.executable, GRAFANA / "build_dashboards.py", tmp_path], check=True)
    assert {path.name: json.loads(path.read_text()) for path in tmp_path.iterdir()} == BOARDS


def test_provisioning_fits_the_compose_file():
    def load(path):
        return yaml.safe_load((DEPLOY / path).read_text())

    services = load("compose/compose.yaml")["services"]
    [provider] = load("grafana/provisioning/dashboards/somwatch.yml")["providers"]
    [source] = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert (
        f"../grafana/dashboards:{provider['options']['path']}:ro" in services["grafana"]["volumes"]
    )
    assert re.fullmatch(r"http://(\w+):9090", source["url"])[1] in services


def test_every_query_gets_data_from_a_real_prometheus(model, program, tmp_path):
    for name in ("calm", "silent", "worn"):
        save_model(model, tmp_path / f"{name}.somw")
    quiet = healthy(100, 1, sensors=4)
    worn = changed(changed(quiet, "s2", slice(60, None), by=12), "s3", slice(5, None), to=np.nan)
    with (
        daemon_in_thread(tmp_path, "serve: {models: .}") as daemon,
        prometheus(program("prometheus"), tmp_path, daemon.url) as server,
    ):
        daemon.send("calm", quiet)
        daemon.send("worn", worn)
        severity = daemon.machine("worn")["severity"]
        wait_for(lambda: server.query("count_over_time(somwatch_sensor_fault[1m]) > 3"))

        def ask(route, **parameters):
            reply = server.get(f"/api/v1/{route}?{urlencode(parameters)}")
            assert reply.status == 200, reply.text
            return reply.json["data"]

        answers, now = {}, time.time()
        for name, board in BOARDS.items():
            for panel in board["panels"]:
                for target in panel["targets"]:
                    query = filled_in(target["expr"])
                    span = {"start": now - 10, "end": now, "step": 1}
                    series = (
                        server.query(query)
                        if target["instant"]
                        else ask("query_range", query=query, **span)["result"]
                    )
                    assert series, f"{name}, {panel['title']}: {query}"
                    for label in re.findall("{{(.*?)}}", target["legendFormat"]):
                        assert all(label in each["metric"] for each in series)
                    answers[name, panel["title"]] = series
            for variable in board["templating"]["list"][1:]:
                match, label = re.fullmatch(
                    r"label_values\((.*), (\w+)\)", variable["query"]
                ).groups()
                values = ask(f"label/{label}/values", **{"match[]": filled_in(match)})
                assert VARIABLES[variable["name"]] in values

    figures = {"Machines": 3, "In alarm": 1, "No data": 1, "Faulty sensors": 1, "Daemons down": 0}
    assert {
        title: float(answers["fleet.json", title][0]["value"][1]) for title in figures
    } == figures
    [alarm] = answers["fleet.json", "Open alarms"]
    assert alarm["metric"] == {"machine": "worn", "sensor": "s2", "severity": severity}
