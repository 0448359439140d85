import json
from dataclasses import replace

import numpy as np
import pytest

from somwatch.modelfile import save_model
from somwatch.times import DAY, SECOND
from tests.support.exports import save_csv
from tests.support.plant import START, changed, fit, healthy, with_sensor

QUIET = healthy(600, 1, sensors=4, start=START + 44 * DAY)  # from 14 February
FAULTY = changed(QUIET, "s2", slice(300, 360), by=10)
LABELS = np.isin(np.arange(600), range(300, 360))


@pytest.fixture(autouse=True)
def files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model, tmp_path / "p1.somw")
    save_csv("data.csv", with_sensor(FAULTY, "broken", LABELS))


@pytest.fixture
def evaluated(cli):
    def run(*arguments):
        outcome = cli("evaluate", *arguments, "--json")
        assert outcome.code == 0, outcome.err
        return json.loads(outcome.out)["machines"]

    return run


def test_without_labels_it_lists_alarms_and_sensitivity(cli):
    code, out, _ = cli("evaluate", "p1.somw", "data.csv")
    assert code == 0
    assert "1 in 10 h, or 72 a month against a budget of 1" in out
    assert "2025-02-14T05:0" in out and "s2 " in out and "expected" in out
    assert [line.split()[0] for line in out.splitlines()[-5:]] == ["Sensor", "s0", "s1", "s2", "s3"]


def test_with_labels_it_measures_detection(cli, evaluated):
    [result] = evaluated("p1.somw", "data.csv", "--labels", "broken")
    assert (result["false_alarms"], result["sensitivity"]) == (0, None)
    assert result["detection"]["faults"][0]["delay_seconds"] <= 600
    assert result["detection"]["f1"] > 0.5
    assert "1 of 1 detected" in cli("evaluate", "p1.somw", "data.csv", "--labels", "broken").out


@pytest.mark.parametrize(
    "config", ["data: {ignore: broken}", "machines: {p1: {data: {only: 's*'}}}"]
)
def test_the_config_that_hid_the_labels_from_training_still_serves(config, evaluated, tmp_path):
    (tmp_path / "config.yaml").write_text(config)
    [result] = evaluated("p1.somw", "data.csv", "--labels", "broken", "-c", "config.yaml")
    assert result["detection"]["detected"] == 1


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("start,end\n2025-02-14 05:00,2025-02-14 05:59", ()),
        ("\ufeffFaults\r\nWhat;From;To\r\nrub;14.02.2025 05:00;14.02.2025 05:59\r\n;;\r\n", ()),
        ("start,end\n2025-02-14 06:00,2025-02-14T05:59Z\n", ("--timezone", "Europe/Oslo")),
    ],
)
def test_a_file_of_ranges_gives_the_same_as_a_column(text, flags, evaluated, tmp_path):
    (tmp_path / "faults.csv").write_text(text)
    from_file = evaluated("p1.somw", "data.csv", "--labels", "faults.csv", *flags)
    assert from_file == evaluated("p1.somw", "data.csv", "--labels", "broken")


@pytest.mark.parametrize("end", ["2025-02-14", ""])
def test_a_date_alone_or_a_blank_ends_after_the_day_s_data(end, evaluated, tmp_path):
    (tmp_path / "faults.csv").write_text(f"start,end\n2025-02-14 05:00,{end}\n")
    [result] = evaluated("p1.somw", "data.csv", "--labels", "faults.csv")
    assert result["detection"]["faults"][0]["end"] == "2025-02-14T09:59:00Z"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n2025-02-14,2025-02-15\n", '"start" and "end"'),
        ("start,end\n2025-02-14,2025-02-15\n2025-02-16,soon\n", 'line 3: "soon" is not a time'),
        ("start,end\n2025-02-15,2025-02-13\n", "line 2: it ends before it starts"),
        ("start,end\n01/02/2025 10:00,01/03/2025 10:00\n", "--day-first or --month-first"),
        ("machine,start,end\na,2025-02-14,2025-02-15\nb,2025-02-14,2025-02-15\n", "names none"),
    ],
)
def test_a_bad_file_of_ranges_is_named(text, message, cli, tmp_path):
    (tmp_path / "faults.csv").write_text(text)
    code, _, err = cli("evaluate", "p1.somw", "data.csv", "--labels", "faults.csv")
    assert code == 2
    assert "faults.csv" in err and message in err


@pytest.mark.parametrize(
    ("column", "message"), [("broke", 'Did you mean "broken"?'), ("s1", "told the answers")]
)
def test_a_bad_column_of_labels_is_named(column, message, cli):
    code, _, err = cli("evaluate", "p1.somw", "data.csv", "--labels", column)
    assert code == 2
    assert message in err


def test_labels_in_words_are_not_taken_for_no_faults(cli, tmp_path):
    header, *rows = (tmp_path / "data.csv").read_text().splitlines()
    worded = [f"{row},{'fault' if bad else 'fine'}" for row, bad in zip(rows, LABELS, strict=True)]
    (tmp_path / "data.csv").write_text("\n".join([f"{header},verdict", *worded]))
    code, _, err = cli("evaluate", "p1.somw", "data.csv", "--labels", "verdict")
    assert (code, "0 for healthy and 1 for a fault" in err) == (2, True)


@pytest.mark.parametrize("timed_model", [False, True])
def test_ranges_are_step_numbers_where_the_data_has_no_times(timed_model, evaluated, tmp_path):
    def as_steps(readings):
        return replace(readings, times=np.arange(len(readings)) * SECOND, timed=False)

    if not timed_model:
        save_model(fit(as_steps(healthy(3000, sensors=4))), tmp_path / "p1.somw")
    save_csv("steps.csv", as_steps(with_sensor(FAULTY, "broken", LABELS)))
    (tmp_path / "faults.csv").write_text("start,end\n300,359\n")
    [result] = evaluated("p1.somw", "steps.csv", "--labels", "faults.csv")
    assert [result] == evaluated("p1.somw", "steps.csv", "--labels", "broken")
    assert result["detection"]["detected"] == 1
    assert (result["false_alarms_per_month"] is not None) == timed_model


def test_a_fleet_is_listed_worst_first_and_one_bad_machine_stops_no_other(model, cli, tmp_path):
    for name in ("calm", "worn"):
        save_model(model, tmp_path / "models" / f"{name}.somw")
    save_csv("fleet.csv", calm=QUIET, stray=QUIET, worn=FAULTY)
    (tmp_path / "faults.csv").write_text("pump,start,end\nworn,2025-02-14 05:00,2025-02-14 05:59")
    flags = "--machine-column", "pump", "--labels", "faults.csv", "--jobs", 1
    code, out, err = cli("evaluate", "models", "fleet.csv", *flags)
    assert code == 2
    assert 'no model for machine "stray"' in err
    rows = [line.split() for line in out.splitlines()[1:4]]
    assert [(row[0], *row[-4:-1]) for row in rows] == [
        ("worn", "1", "of", "1"),
        ("calm", "0", "of", "0"),
        ("All", "1", "of", "1"),
    ]


def test_a_dask_cluster_gives_the_same_results(evaluated):
    distributed = pytest.importorskip("distributed")
    save_csv("fleet.csv", calm=QUIET, worn=FAULTY)
    arguments = "p1.somw", "fleet.csv", "--machine-column", "pump", "--no-sensitivity"
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        remote = evaluated(*arguments, "--cluster", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 0
    assert remote == evaluated(*arguments, "--jobs", 1)
