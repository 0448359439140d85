"""`train`, `score` and `inspect` for one machine."""

import io
import json

import polars as pl
import pytest

import somwatch
from somwatch.modelfile import load_model
from somwatch.settings.loader import load_config
from tests.support.tables import pump_frame

COLUMNS = [
    "time",
    "status",
    "score",
    "quantization_error",
    "unit",
    "alarm",
    "top_sensor",
    "severity",
]
FRAME = pump_frame(700, faulty=60)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    somwatch.fit(FRAME.head(600)).save(path := tmp_path_factory.mktemp("model") / "pump.somw")
    return path


@pytest.fixture
def data(tmp_path):
    FRAME.write_csv(tmp_path / "pump.csv")
    return tmp_path / "pump.csv"


def scores(outcome):
    assert outcome.code == 0, outcome.err
    return pl.read_csv(io.StringIO(outcome.out), infer_schema_length=None)


def test_the_command_and_the_call_make_the_same_model(cli, model, data, tmp_path):
    outcome = cli("train", data, "--until", FRAME["time"][599], "-o", tmp_path / "new/m.somw")
    assert load_model(tmp_path / "new/m.somw").id == load_model(model).id
    assert load_model(model).id in outcome.out
    assert "160 rows left out: after --until" in outcome.err


def test_a_row_for_each_row_and_a_list_of_alarms(cli, model, data):
    outcome = cli("score", model, data)
    found = scores(outcome)
    assert found.columns == COLUMNS
    assert found["time"].equals(FRAME["time"].dt.strftime("%FT%TZ"))
    assert (found["alarm"].head(600).sum(), found["alarm"][-1]) == (0, 1)
    assert "to the end, peak" in outcome.err and ", critical: vibration" in outcome.err


def test_wide_long_and_parquet_give_the_same_scores(cli, model, data, tmp_path):
    long = FRAME.unpivot(index="time", variable_name="tag").sample(fraction=1, shuffle=True, seed=1)
    long.write_csv(tmp_path / "long.csv")
    FRAME.reverse().rename(str.upper).write_parquet(tmp_path / "wide.parquet")
    expected = scores(cli("score", model, data))
    for name in ("long.csv", "wide.parquet"):
        assert scores(cli("score", model, tmp_path / name)).equals(expected)


@pytest.mark.parametrize(
    ("name", "read"), [("s.parquet", pl.read_parquet), ("s.csv.gz", pl.read_csv)]
)
def test_output_files_and_the_json_summary(cli, model, data, tmp_path, name, read):
    outcome = cli("score", model, data, "-o", tmp_path / name, "--json")
    (summary,) = json.loads(outcome.out)["machines"]
    assert summary["alarms"][-1]["end"] is None
    assert read(tmp_path / name)["score"].equals(somwatch.load(model).score(data)["score"])


def test_a_flag_overrides_the_config(cli, data, tmp_path):
    (config := tmp_path / "c.yaml").write_text(
        "data: {ignore: flow, timezone: Europe/Oslo}\ntrain: {seed: 1, false_alarms_per_month: 3}\n"
        "machines: {p7: {train: {seed: 2, drivers: speed}}}"
    )
    flags = ["--seed", 5, "--interval", "2m", "--running", "speed > 10", "--shape", "3x4"]
    flags += ["--exclude", "2026-01-01 11:00..", "--threshold", 9]
    assert cli("train", data, "-c", config, *flags, "-o", tmp_path / "p7.somw").code == 0
    found = json.loads(cli("inspect", tmp_path / "p7.somw", "--json").out)
    assert (found["interval_seconds"], found["shape"], "flow" in found["sensors"]) == (
        120,
        [3, 4],
        False,
    )
    assert found["threshold"] == pytest.approx(9)
    expected = {"seed": 5, "false_alarms_per_month": 3, "drivers": ["speed"]}
    expected |= {"exclude": ["2026-01-01T10:00:00Z.."], "running": {"sensor": "speed", "above": 10}}
    assert expected.items() <= found["settings"].items()


def test_inspect_describes_data_and_saves_how_it_was_read(cli, tmp_path):
    frame = (
        pl.concat([FRAME[:100], FRAME[130:200]])
        .with_row_index("record")
        .rename({"flow": 'a: "#1"'})
    )
    frame.write_csv(path := tmp_path / "d.csv", separator=";", decimal_comma=True)
    config = tmp_path / "read.yaml"
    outcome = cli("inspect", path, "--ignore", 'a: "#1"', "--write-config", config, "--json")
    found = json.loads(outcome.out)
    assert (found["rows"], found["interval_seconds"], found["gaps"]) == (170, 60, 1)
    assert [sensor["name"] for sensor in found["sensors"] if not sensor["used"]] == ["record"]
    assert found["sensors"][1]["mean"] == pytest.approx(frame["speed"].mean())
    assert load_config(config).data.decimal == ","
    assert json.loads(cli("inspect", path, "-c", config, "--json").out) == found
    assert "the longest 31 min" in cli("inspect", path).out
    assert "exists" in cli("inspect", path, "--write-config", config).err


@pytest.mark.parametrize(
    ("frame", "flags", "message"),
    [
        (None, [], "d.csv cannot be read: No such file"),
        (FRAME.head(5), [], "too few"),
        (FRAME.select("time"), [], "no numeric column"),
        (FRAME, ["--running", "speed"], "is not like"),
        (FRAME, ["--timezone", "Mars"], "is not a time zone"),
        (FRAME, ["--from", "2030-01-01"], "760 rows left out: before --from"),
        (FRAME, ["--machine-column", "sped"], 'Did you mean "speed"'),
        (FRAME, ["--threshold", "-1"], "train.threshold"),
        (FRAME, ["-c", "absent.yaml"], "absent.yaml cannot be read"),
    ],
)
def test_bad_training_input_leaves_no_file(cli, tmp_path, frame, flags, message):
    if frame is not None:
        frame.write_csv(tmp_path / "d.csv")
    outcome = cli("train", tmp_path / "d.csv", *flags, "-o", tmp_path / "out/m.somw")
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_an_absent_sensor_is_an_error_that_spares_the_old_output(cli, model, data, tmp_path):
    FRAME.rename({"flow": "flow rate"}).write_csv(data)
    (output := tmp_path / "out.csv").write_text("old")
    outcome = cli("score", model, data, "-o", output)
    assert (outcome.code, output.read_text()) == (2, "old")
    assert 'lacks "flow"' in outcome.err
    assert 'Did you mean "flow rate"' in outcome.err


def test_an_output_never_replaces_an_input(cli, model, data):
    assert "would be overwritten" in cli("score", model, data, "-o", data).err
    assert "would be overwritten" in cli("train", data, "-o", data).err


def test_missing_readings_never_read_as_healthy(cli, model, data):
    gone = pl.when(pl.int_range(pl.len()) < 50).then(pl.exclude("time")).otherwise(float("inf"))
    FRAME.head(100).with_columns(gone).with_columns(flow=pl.lit("Bad")).write_csv(data)
    found = scores(cli("score", model, data))
    assert found["status"].to_list() == ["scored"] * 50 + ["no_data"] * 50
    assert found["score"].tail(50).null_count() == 50
