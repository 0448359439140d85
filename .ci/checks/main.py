"""Runs the checks. Those of deploy/ run again on copies, broken in ways that they must notice."""

import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import files
from image import check_image
from installing import check_git_url, check_wheel
from kubernetes import check_kubernetes
from tools import DEPLOY, Failure


class Check(NamedTuple):
    run: Callable[[Path], None]
    covers: list[str]
    breakages: list[tuple[str, str, str]]
    """A file, a text in it, and what to put in its place."""


CHECKS = {
    "compose": Check(
        files.check_compose,
        ["compose/compose.yaml"],
        [
            ("compose/compose.yaml", "read_only:", "readonly:"),
            ("compose/compose.yaml", "./mosquitto.conf:", "./mosquito.conf:"),
            ("compose/compose.yaml", "127.0.0.1:9090:", "9090:"),
            ("compose/compose.yaml", "--publish", "--publisher"),
        ],
    ),
    "mosquitto": Check(
        files.check_mosquitto,
        ["compose/mosquitto.conf"],
        [("compose/mosquitto.conf", "allow_anonymous true", "allow_anonymous false")],
    ),
    "prometheus": Check(
        files.check_prometheus,
        ["*/prometheus.yml", "*/alertmanager.yml", "prometheus/rules.yml", "prometheus/*test*"],
        [
            ("compose/prometheus.yml", "scrape_configs:", "scrape_config:"),
            ("prometheus/alertmanager.yml", "name: operators", "name: nobody"),
            ("prometheus/rules.yml", 'up{job="somwatch"} == 0', 'up{job="somwatch"} == 1'),
        ],
    ),
    "grafana": Check(
        files.check_grafana,
        [
            "grafana/build_dashboards.py",
            "grafana/dashboards/*.json",
            "grafana/provisioning/*/*.y*ml",
        ],
        [
            ("compose/compose.yaml", ":/var/lib/grafana/dashboards:", ":/dashboards:"),
            ("grafana/build_dashboards.py", "$machine", "$pump"),
        ],
    ),
    "kubernetes": Check(
        check_kubernetes,
        ["kubernetes/*"],
        [
            ("kubernetes/kustomization.yaml", "- service.yaml", "- services.yaml"),
            ("kubernetes/statefulset.yaml", "livenessProbe:", "livelinessProbe:"),
            ("kubernetes/statefulset.yaml", "runAsNonRoot: true", "runAsNonRoot: false"),
            ("kubernetes/statefulset.yaml", "- name: tmp", "- name: temporary"),
            ("kubernetes/servicemonitor.yaml", "port: http", "port: web"),
            ("prometheus/rules.yml", "severity: ", "severity: very-"),
        ],
    ),
    "systemd": Check(
        files.check_systemd,
        ["systemd/somwatch.service"],
        [
            ("systemd/somwatch.service", "ProtectHome=", "ProtectHomes="),
            ("systemd/somwatch.service", "CapabilityBoundingSet=", "#"),
            ("systemd/somwatch.service", "serve -c", "serve --conf"),
        ],
    ),
    "telegraf": Check(
        files.check_telegraf,
        ["telegraf/telegraf.conf"],
        [
            ("telegraf/telegraf.conf", "[agent]", "[agent"),
            ("telegraf/telegraf.conf", '"speed", type = "UINT16"', '"speed", type = "UINT32"'),
            ("telegraf/telegraf.conf", "machine =", "pump ="),
        ],
    ),
    "configs": Check(
        files.check_configs,
        ["*/somwatch.yaml"],
        [("compose/somwatch.yaml", "allow_unauthenticated: true", "allow_unauthenticated: false")],
    ),
    "image": Check(
        check_image,
        ["docker/*"],
        [
            ("docker/Dockerfile.dockerignore", "!README.md", ""),
            ("docker/Dockerfile", "FROM python:3", "FROM python:2"),
            ("docker/Dockerfile", "USER 19766:19766", ""),
            ("docker/Dockerfile", "-o 19766 -g 19766", ""),
        ],
    ),
    "wheel": Check(lambda _: check_wheel(), [], []),
    "git-url": Check(lambda _: check_git_url(), [], []),
}


def problems_of(name: str) -> list[str]:
    check = CHECKS[name]
    try:
        check.run(DEPLOY)
    except Failure as failure:
        return [f"{name}: {failure}"]
    problems = []
    for file, old, new in check.breakages:
        if old not in (DEPLOY / file).read_text():
            problems.append(f"{file} no longer has {old!r}. Give {name} another way to break it.")
            continue
        with TemporaryDirectory() as scratch:
            broken = Path(shutil.copytree(DEPLOY, Path(scratch, "deploy")))
            (broken / file).write_text((DEPLOY / file).read_text().replace(old, new))
            try:
                check.run(broken)
            except Failure as failure:
                cause = str(failure).splitlines()[-1][:110]
                print(f"  {name} notices {old!r} -> {new!r}: {cause}")
            else:
                problems.append(f"{name} still passes after {old!r} -> {new!r} in {file}")
    return problems


def unchecked_files() -> list[str]:
    covered = {
        path for check in CHECKS.values() for glob in check.covers for path in DEPLOY.glob(glob)
    }
    present = (path for path in DEPLOY.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return [f"No check covers {path}" for path in present if path not in covered]


def run_in_turn(names: list[str]) -> list[str]:
    problems = []
    for name in names:
        began, found = time.monotonic(), problems_of(name)
        print(f"{name}: {'FAILED' if found else 'ok'}, {time.monotonic() - began:.0f} s")
        problems += found
    return problems


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    names = sys.argv[1:] or list(CHECKS)
    # The image check takes about as long as all the others, so it runs in its own thread.
    with ThreadPoolExecutor() as pool:
        image = pool.submit(run_in_turn, [name for name in names if name == "image"])
        problems = run_in_turn([name for name in names if name != "image"]) + image.result()
    problems += unchecked_files()
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
