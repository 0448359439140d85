import json

import numpy as np
import pytest

import somwatch
from somwatch.modelfile import save_model
from somwatch.times import DAY, HOUR, format_time, parse_time
from tests.support.daemon import daemon_in_thread
from tests.support.exports import save_csv
from tests.support.plant import START, changed, fit, healthy

LATER = START + 200 * DAY
HOURS = np.arange(42 * 24)
WEEKS_OF_WEAR = np.maximum(HOURS / 168 - 2, 0)


def month(seed, per_week=0.0):
    quiet = healthy(len(HOURS), seed, sensors=4, interval=HOUR, start=LATER)
    return changed(quiet, "s2", by=per_week * WEEKS_OF_WEAR)


FLEET = {"calm": month(1), "slow": month(2, 1), "fast": month(3, 2)}


@pytest.fixture(scope="module")
def model():
    return fit(healthy(3000, sensors=4, interval=HOUR))


@pytest.fixture
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in FLEET:
        save_model(model, tmp_path / "models" / f"{name}.somw")
    save_csv("fast.csv", FLEET["fast"])
    return tmp_path


def by_machine(outcome):
    machines = json.loads(outcome.out)["machines"]
    return {each["machine"]: {s["name"]: s for s in each["sensors"]} for each in machines}


def test_a_ramp_gets_its_slope_and_the_date_at_which_it_reaches_the_limit(cli, folder, model):
    arguments = "trend", "models/fast.somw", "fast.csv", "--limit", "s2=80"
    sensors = by_machine(cli(*arguments, "--json"))["fast"]
    assert [name for name in sensors if sensors[name]["trending"]] == ["s2"]
    worn = sensors["s2"]
    assert (worn["deviation"], worn["per_week"]) == pytest.approx((8, 2), rel=0.15)
    # At full load s2 reads 20 + 80 * 7 / 15, and the wear began after two weeks.
    true = LATER + (2 + (80 - 20 - 80 * 7 / 15) / 2) * 7 * DAY
    assert abs(parse_time(worn["reaches_limit"]) - true) < 10 * DAY
    assert worn["reaches_limit_range"][0] < format_time(true) < worn["reaches_limit_range"][1]
    assert abs(sensors["s1"]["per_week"]) < 1
    assert sensors["s1"]["reaches_limit"] is None

    out = cli(*arguments).out
    assert "reaches its limit of 80 between 2025-" in out
    assert out.count("no trend") == 3
    critical = by_machine(cli(*arguments[:-2], "--json"))["fast"]["s2"]
    left = (model.critical["s2"] - 8) / 2
    assert (critical["limit_kind"], critical["weeks_left"]) == (
        "critical",
        pytest.approx(left, rel=0.25),
    )
    assert "has reached its limit" in cli(*arguments[:-1], "s2=55").out
    table = somwatch.load("models/fast.somw").trend("fast.csv", limit={"s2": 80})
    assert table.filter("trending")["reaches_limit"].to_list() == [worn["reaches_limit"]]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (["fast.csv", "--limit", "s22=5"], 'Did you mean "s2"'),
        (["fast.csv", "--limit", "s2"], "not like"),
        ([], "a model and data, or neither"),
    ],
)
def test_a_bad_question_is_explained(cli, folder, more, words):
    outcome = cli("trend", "models/fast.somw", *more)
    assert outcome.code == 2
    assert words in outcome.err


def test_a_fleet_s_files_and_the_daemon_s_history_give_the_same_watch_list(cli, folder):
    save_csv("fleet.csv", **FLEET)
    arguments = "trend", "models", "fleet.csv", "--machine-column", "pump", "--jobs", 1
    from_files = by_machine(cli(*arguments, "--json"))
    sisters = from_files["fast"]["s2"]["sisters"]
    assert (sisters["machines"], sisters["per_week"]) == pytest.approx((2, 0.5), abs=0.3)
    lines = cli(*arguments, "--limit", "s2=80").out.splitlines()
    assert lines[0] == "2 sensors trending on 3 machines."
    assert [line.split()[0] for line in lines[3:]] == ["fast", "slow"]

    with daemon_in_thread(folder, "serve: {models: models}") as daemon:
        for name, readings in FLEET.items():
            daemon.send(name, readings)
        listed = daemon.get("/api/v1/trends").json
    assert [(each["machine"], each["name"]) for each in listed] == [("fast", "s2"), ("slow", "s2")]
    from_history = by_machine(cli("trend", "--state-dir", "state", "--json"))
    for name in ("fast", "slow"):
        rates = (found[name]["s2"]["per_week"] for found in (from_files, from_history))
        assert next(rates) == pytest.approx(next(rates), rel=1e-3)


def test_reports_honour_the_verdicts_in_the_daemon_s_state(cli, folder):
    upset = changed(changed(month(1), "s1", slice(200, 230), by=25), "s3", slice(700, 730), by=25)
    save_csv("calm.csv", upset)
    with daemon_in_thread(folder, "serve: {models: models}") as daemon:
        daemon.send("calm", upset)
        daemon.send("slow", month(2, 0.5))
        first, second = (daemon.get(f"/api/v1/events?sensor={s}").json[-1] for s in ("s1", "s3"))
        for event, verdict in (
            (first, {"verdict": "fault", "name": "<seal>"}),
            (second, {"verdict": "sensor"}),
        ):
            assert daemon.post(f"/api/v1/events/{event['id']}/verdict", verdict).status == 200

    def report(*arguments):
        assert cli("report", *arguments, "--state-dir", "state", "-o", "out.html").code == 0
        return (folder / "out.html").read_text()

    page = report()
    assert "1 fault confirmed" in page
    assert "1 real, 1 from a bad sensor" in page
    assert "&lt;seal&gt;. s1" in page
    assert "Trending: 1 sensor. Only partly seen: 1 machine." in page
    late = report("--from", format_time(upset.times[500]), "--machine", "calm")
    assert "Fault" not in late
    assert "1 from a bad sensor" in late
    assert "(fault: &lt;seal&gt;) s1" in report("models/calm.somw", "calm.csv")


def test_python_evaluates_and_reports_as_the_commands_do(cli, folder):
    printed = json.loads(
        cli("evaluate", "models/fast.somw", "fast.csv", "--no-sensitivity", "--json").out
    )
    found = somwatch.load("models/fast.somw").evaluate("fast.csv", sensitivity=False)
    assert json.loads(json.dumps(found["machines"])) == printed["machines"]

    fleet = somwatch.load("models")
    assert "3 models" in fleet.report()
    fleet.report("fast.csv", "fleet.html")
    assert "calm</strong>: It has a model, but" in (folder / "fleet.html").read_text()
