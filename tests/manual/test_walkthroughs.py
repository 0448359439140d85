"""The README's and the tutorial's commands, run as they are shown but on free ports."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.brokers import Program, free_port
from tests.support.daemon import Client, daemon_in_process, wait_for

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "examples" / "tutorial"


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOMWATCH_BACKEND", "numpy")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.M | re.S)


def commands(page):
    return "".join(blocks(page, "sh")).splitlines()


def test_the_readme(cli, tmp_path):
    subprocess.run([sys.executable, TUTORIAL / "make_data.py"], check=True)
    lines = [shlex.split(line, comments=True) for line in commands(_read("README.md")) if line]
    for target in [words[1] for words in lines if words[0] == "make"]:
        assert f"\n{target}:" in _read("Makefile")

    *offline, serve = [words[1:] for words in lines if words[0] == "somwatch"]
    for arguments in offline:
        outcome = cli(*arguments)
        assert outcome.code == 0, outcome.err
    assert "flow 41 m3/h, expected 59" in Path("p101.html").read_text(encoding="utf-8")
    assert serve[0] == "serve"
    with daemon_in_process(tmp_path, *serve[1:]) as daemon:
        assert cli("replay", "today.csv", "--machine", "p101", "--to", daemon.url).code == 0
        [event] = daemon.events()
        assert set(event["sensors"][:2]) == {"flow", "discharge_pressure"}


def test_the_tutorial_shows_its_own_config():
    assert blocks(_read("docs/tutorial.md"), "yaml") == [_read(TUTORIAL / "somwatch.yaml")]


def test_the_tutorial(cli, program):
    ports = {usual: free_port() for usual in ("1883", "19766", "9090", "9093")}

    def relocated(text):
        text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), text)
        return text.replace("interval: 15s", "interval: 500ms")

    for name in (
        "examples/tutorial/make_data.py",
        "examples/tutorial/somwatch.yaml",
        "deploy/prometheus/prometheus.yml",
        "deploy/prometheus/rules.yml",
    ):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(relocated(_read(name)), encoding="utf-8")
    daemon, prometheus = (Client(f"http://127.0.0.1:{ports[usual]}") for usual in ("19766", "9090"))
    servers = {"mosquitto": "1883", "somwatch serve": "19766", "prometheus": "9090"}
    told, published = {}, 0

    with ExitStack() as running:
        for line in commands(relocated(_read("docs/tutorial.md"))):
            line = re.sub(r"\b[0-9a-f]{16}\b", lambda _: daemon.events()[0]["id"], line)
            name, *arguments = shlex.split(line)
            if port := next((servers[key] for key in servers if line.startswith(f"{key} ")), None):
                running.enter_context(Program([program(name), *arguments], ports[port]))
            elif name == "cd":
                os.chdir(*arguments)
            elif name == "somwatch":
                outcome = cli(*arguments)
                assert outcome.code == 0, outcome.err
                told[arguments[0]] = outcome.out + outcome.err
            elif program(name).endswith("mosquitto_pub"):
                published += len(Path(arguments[-1]).read_text().splitlines())
                _publish(line, daemon, published)
            else:
                subprocess.run(line, shell=True, check=True)
        wait_for(lambda: '"SomwatchAlarm"' in prometheus.get("/api/v1/alerts").text)

    assert "10 cells left out" in told["inspect"]
    assert "1 alarm\n" in told["score"]
    assert told["events"].count("resembles closed valve") == 1
    assert "by the verdicts" in told["train"]
    assert "Check:" not in told["compare"]
    assert told["promote"] != told["rollback"]


def _publish(line, daemon, total):
    wait_for(lambda: daemon.metric("somwatch_source_up"))
    subprocess.run(line, shell=True, check=True)
    wait_for(lambda: daemon.metric("somwatch_samples_scored_total") == total)


def _read(name):
    return (ROOT / name).read_text(encoding="utf-8")
