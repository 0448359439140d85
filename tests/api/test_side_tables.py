"""A work-order file, a label file or a tag map either takes effect, or is reported."""

import json
from pathlib import Path

import pytest

from somwatch.modelfile import load_model, save_model
from tests.support.exports import save_csv
from tests.support.plant import fit, healthy

ROW_COUNT = 600
READINGS = healthy(ROW_COUNT, sensors=3)  # one a minute from 2025-01-01 00:00
START, END = "2025-01-01 02:00", "2025-01-01 02:59"
FLEET = "fleet.csv", "--machine-column", "pump", "--jobs", 1


@pytest.fixture(scope="module")
def model():
    return fit(READINGS)


@pytest.fixture(autouse=True)
def data_files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model, Path("pump.somw"))
    save_csv("p1.csv", READINGS)
    save_csv("fleet.csv", p1=READINGS, p2=READINGS)


@pytest.fixture
def run_with_table(cli):
    """Return the outcomes of `train` with the table as exclusions, and `evaluate` as labels."""

    def run(text):
        Path("table.csv").write_text(text)
        return (
            cli("train", "p1.csv", "--exclude-file", "table.csv", "-o", "p1.somw"),
            cli("evaluate", "pump.somw", "p1.csv", "--labels", "table.csv", "--json"),
        )

    return run


def get_faults(outcome):
    return {
        result["machine"]: [(each["start"], each["end"]) for each in result["detection"]["faults"]]
        for result in json.loads(outcome.out)["machines"]
    }


@pytest.mark.parametrize(
    "text",
    [
        f"Order,Equipment,Basic start date,Basic finish date\n4001,p1,{START},{END}",
        f"Event;Failure start date;Failure end date;Assigned to\n1;{START};{END};Kim",
        f"Orders from January to May\n\nWONUM\tACTSTART\tACTFINISH\n7\t{START}\t{END}",
        "Start time,Start date,End date,End time\n02:00,2025-01-01,2025-01-01,02:59",
        f"Basic start,Basic finish,Actual start,Actual finish\n2025-01-01,,{START},{END}",
        f"started_at,ended_at\n{START},{END}\n# checked",
        "start end\n2025-01-01T02:00 2025-01-01T02:59",
    ],
)
def test_range_columns_are_found_under_export_names(run_with_table, text):
    trained, evaluated = run_with_table(text)
    assert (trained.code, evaluated.code) == (0, 0), trained.err + evaluated.err
    assert load_model(Path("p1.somw")).summary.steps == ROW_COUNT - 60
    assert get_faults(evaluated) == {"": [("2025-01-01T02:00:00Z", "2025-01-01T02:59:00Z")]}


@pytest.mark.parametrize(
    ("text", "exit_code", "message"),
    [
        (f"Order,Beginn,Ende\n1,{START},{END}", 2, 'no column for "start" and "end". Its header'),
        (f"Order,Basic start date\n1,{START}", 2, 'no column for "end"'),
        (f"Basic start,Planned start,End\n{START},{START},{END}", 2, 'several columns for "start"'),
        ("Order,Start,End\n1,,\n2,,", 2, "2 rows with no start or end (first on line 2)"),
        (f"Order,Start,End\n1,{START},{END}\n2,,", 0, "1 row with no start or end"),
        (f"Start,Basic start,End\n{START},{END},{END}", 0, 'from "Start", not "Basic start"'),
        ("Order,Start,End\n", 0, "has no rows"),
    ],
)
def test_unused_part_of_a_range_table_is_reported(run_with_table, text, exit_code, message):
    for outcome in run_with_table(text):
        assert (outcome.code, message in outcome.err) == (exit_code, True), outcome.err


def test_ranges_outside_the_data_are_reported(run_with_table, cli):
    trained, evaluated = run_with_table("machine,start,end\np1,2024-01-01,2024-01-02")
    assert "table.csv excludes nothing" in trained.err
    assert "1 labelled fault outside" in evaluated.out
    command = "train", *FLEET, "--exclude-file", "table.csv", "-o", "models"
    assert "table.csv excludes nothing" in cli(*command).err
    Path("table.csv").write_text(f"machine,start,end\np1,{START},{END}")
    assert "excludes nothing" not in cli(*command).err
    assert "excludes nothing" in cli(*command, "--machine", "p2").err


@pytest.mark.parametrize(
    ("column", "cell", "fault_counts", "notice"),
    [
        ("machine", "P1", {"p1": 1, "p2": 0}, ""),
        ("machine", "*", {"p1": 1, "p2": 1}, ""),
        ("machine", "p3", {"p1": 0, "p2": 0}, "not in the data: p3"),
        ("location", "p1", {"p1": 1, "p2": 1}, "apply to every machine"),
    ],
)
def test_labels_match_machines_as_exclusions_do(cli, column, cell, fault_counts, notice):
    Path("table.csv").write_text(f"{column},start,end\n{cell},{START},{END}")
    outcome = cli("evaluate", "pump.somw", *FLEET, "--labels", "table.csv", "--json")
    assert {name: len(faults) for name, faults in get_faults(outcome).items()} == fault_counts
    assert notice in outcome.err if notice else "table.csv" not in outcome.err


@pytest.mark.parametrize(
    ("text", "exit_code", "message"),
    [
        ("tag,sensor\ns0,flow", 2, 'no column for "machine". Its header has "tag", "sensor"'),
        ("point;unit;signal\ns0;p1;flow", 2, 'no column for "tag" and "machine" and "sensor"'),
        ("tag,machine,sensor\n", 2, "has no rows"),
        ("tag,machine,sensor\ns0,P1a,flow\ns1,P1A,head", 0, '"P1A", "P1a" differ only in case'),
    ],
)
def test_fault_in_a_tag_map_is_named(cli, text, exit_code, message):
    Path("tags.csv").write_text(text)
    outcome = cli("inspect", "p1.csv", "--tag-map", "tags.csv")
    assert (outcome.code, message in outcome.out + outcome.err) == (exit_code, True), outcome
