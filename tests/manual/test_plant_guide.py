"""The guide's commands, as they are shown, on a simulated site of 200 pumps."""

import json
import re
import shlex
from pathlib import Path

from tests.support.daemon import daemon_in_thread
from tests.support.site import DAYS, LIVE_DAYS, Site

GUIDE = (Path(__file__).parents[2] / "docs/plant.md").read_text(encoding="utf-8")


def shown(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.M | re.S))


def test_two_hundred_pumps_go_live_and_are_retrained(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    site, end = Site(pairs=100), DAYS + LIVE_DAYS
    site.export(0, DAYS).write_csv("export.csv")
    site.export(DAYS, end).write_csv("today.csv")
    site.export(0, end).write_csv("later-export.csv")
    Path("work-orders.csv").write_text(site.work_orders())
    Path("tags.csv").write_text(shown("csv"))
    Path("site.yaml").write_text(shown("yaml"))
    lines = [shlex.split(line)[1:] for line in shown("sh").splitlines()]
    inspect, train, pool, serve, replay, retrain, compare, promote = lines

    def run(*arguments, codes=(0,)):
        outcome = cli(*arguments)
        assert outcome.code in codes, outcome.err
        return outcome

    def table(*command):
        return {row["machine"]: row for row in json.loads(run(*command, "--json").out)["machines"]}

    assert "--tag-pattern '{unit}_{machine}_{sensor}.PV'" in run(*inspect).out
    printed = run(*train, "--jobs", 1).out
    rows = table("inspect", "models")
    assert sorted(rows) == site.machines
    flagged = [name for name, row in rows.items() if row["fitness"] != "ready"]
    assert {*site.short, *site.worn} <= {*flagged}
    assert list(rows)[: len(flagged)] == flagged
    sound = len(rows) - len(site.short) - len(site.worn)
    assert len(rows) - len(flagged) >= 0.95 * sound
    assert all("VIB" in " ".join(rows[name]["reasons"]) for name in site.worn)
    assert all(rows[name]["stretches_excluded"] == 1 for name in site.repaired)
    assert f"To pool {site.short[0]} " in printed
    assert json.loads(run(*pool, "--json").out)["fitness"] == "ready"

    assert serve == ["serve", "-c", "site.yaml"]
    with daemon_in_thread(tmp_path, shown("yaml")) as daemon:
        state = "--state-dir", tmp_path / "state"
        assert run(*replay[:-1], daemon.url).out.endswith(" 0 rejected\n")
        alarmed = {event["machine"] for event in daemon.events() if event["end"] is None}
        assert {*site.wearing_live} <= alarmed

        told = run(*retrain, *state, "--jobs", 1).err
        assert all(f"rows of {name}, in alarms without" in told for name in site.wearing_live)
        assert len(table(*compare, *state)) == 200
        run(*promote, *state, codes=(0, 2))
        new = table("inspect", "new")
        states = {name: daemon.machine(name) for name in site.machines}
        switched = [name for name in states if states[name]["model_id"] == new[name]["id"]]
        assert len(switched) >= 0.95 * sound
        still = {event["machine"] for event in daemon.events() if event["end"] is None}
        assert {*site.wearing_live} <= still
