"""One function for each kind of file. Each takes the deploy folder, or a broken copy of it."""

import json
import os
import re
import shlex
import shutil
import tomllib
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from tools import (
    Failure,
    free_port,
    from_conda_forge,
    listens,
    require,
    run,
    scratch_folder,
    serving,
)

from somwatch.demo import Pump
from somwatch.demo.plant import train_models


def parse_command(arguments: list[str]) -> None:
    """somwatch reports an unknown option even where it is asked for help."""
    run("somwatch", *arguments, "--help")


def _compose_services(deploy: Path) -> dict:
    compose = from_conda_forge("docker-compose") / "bin/docker-compose"
    config = run(compose, "-f", deploy / "compose/compose.yaml", "config", "--format=json")
    return json.loads(config)["services"]


def check_compose(deploy: Path) -> None:
    for name, service in _compose_services(deploy).items():
        for volume in service.get("volumes", []):
            is_there = volume["type"] != "bind" or Path(volume["source"]).exists()
            require(is_there, f"{name} mounts {volume['source']}, which does not exist")
        for port in service.get("ports", []):
            require(port.get("host_ip") == "127.0.0.1", f"{name} is published beyond loopback")
        if build := service.get("build"):
            require(Path(build["context"], build["dockerfile"]).exists(), "No such Dockerfile")
            parse_command(service.get("command") or [])


def check_mosquitto(deploy: Path) -> None:
    port = free_port()
    text = (deploy / "compose/mosquitto.conf").read_text()
    require("listener 1883\n" in text, "Mosquitto does not listen on 1883")
    with TemporaryDirectory() as scratch:
        config = Path(scratch, "mosquitto.conf")
        config.write_text(text.replace("listener 1883", f"listener {port} 127.0.0.1"))
        with serving(["mosquitto", "-c", config], lambda: listens(port)):
            run("mosquitto_pub", "-h", "127.0.0.1", "-p", port, "-t", "plant/p101", "-m", "{}")


def check_prometheus(deploy: Path) -> None:
    run("promtool", "check", "rules", deploy / "prometheus/rules.yml")
    run("promtool", "test", "rules", *deploy.glob("prometheus/*test*"))
    for config in deploy.glob("*/prometheus.yml"):
        with TemporaryDirectory() as mounted:
            shutil.copy(deploy / "prometheus/rules.yml", mounted)
            run("promtool", "check", "config", shutil.copy(config, mounted))
    run("amtool", "check-config", *deploy.glob("*/alertmanager.yml"))


def check_grafana(deploy: Path) -> None:
    """The wiring, and that the dashboards are what their builder writes."""

    def provisioned(kind: str, key: str) -> list[dict]:
        files = (deploy / "grafana/provisioning" / kind).glob("*.y*ml")
        return [entry for file in files for entry in yaml.safe_load(file.read_text())[key]]

    mounts = {v["source"]: v["target"] for v in _compose_services(deploy)["grafana"]["volumes"]}
    folders = [provider["options"]["path"] for provider in provisioned("dashboards", "providers")]
    dashboards = deploy / "grafana/dashboards"
    require(mounts.get(str(dashboards)) in folders, "No provider reads the mounted dashboards")
    urls = [source["url"] for source in provisioned("datasources", "datasources")]
    require("http://prometheus:9090" in urls, "No data source is the stack's Prometheus")
    with TemporaryDirectory() as scratch:
        run("python", deploy / "grafana/build_dashboards.py", scratch)
        run("diff", "--brief", scratch, dashboards)


def check_systemd(deploy: Path) -> None:
    text = (deploy / "systemd/somwatch.service").read_text()
    program, *arguments = shlex.split(re.findall("ExecStart=(.*)", text)[0])
    parse_command(arguments)
    with TemporaryDirectory() as scratch:
        unit = Path(scratch, "somwatch.service")
        unit.write_text(text.replace(program, shutil.which("somwatch") or program))
        # Without --recursive-errors, a misspelt key is only a warning.
        run("systemd-analyze", "verify", "--recursive-errors=no", unit)
        run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def check_telegraf(deploy: Path) -> None:
    """Only the syntax, the register map and the names that somwatch needs."""
    try:
        config = tomllib.loads((deploy / "telegraf/telegraf.conf").read_text())
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"telegraf.conf: {error}") from None
    for request in config["inputs"]["modbus"][0]["request"]:
        require("machine" in request["tags"], "A request has no machine tag")
        names = tuple(field["name"] for field in request["fields"])
        require(names == Pump().run(1).sensors, "The fields are not the demo's sensors")
        for field, following in pairwise(request["fields"]):
            end = field["address"] + int(field["type"][-2:]) // 16
            require(end <= following["address"], f"{field['name']} overlaps {following['name']}")


def check_configs(deploy: Path) -> None:
    for config in deploy.glob("*/somwatch.yaml"):
        with TemporaryDirectory() as root:
            shutil.copytree(_demo_models(), Path(root, "var/lib/somwatch/models"))
            (tokens := Path(root, "etc/somwatch/tokens")).mkdir(parents=True)
            for role in ("read", "ingest", "admin"):
                (tokens / role).write_text(f"the-{role}-token")
            moved = Path(root, "somwatch.yaml")
            moved.write_text(re.sub("/(var/lib|etc)/somwatch", rf"{root}\g<0>", config.read_text()))
            run("somwatch", "check", moved, env=os.environ | {"SOMWATCH_TOKEN": "the-token"})


@cache
def _demo_models() -> Path:
    train_models(folder := scratch_folder())
    return folder
