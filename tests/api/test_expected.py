from dataclasses import replace

import polars as pl
import pytest

import somwatch
from somwatch.modelfile import save_model
from tests.support.exports import save_csv
from tests.support.plant import changed, fit, healthy

QUIET = healthy(200, 1, sensors=4)


@pytest.fixture(scope="module")
def model():
    return fit(healthy(3000, sensors=4))


def test_the_command_and_python_give_each_sensor_and_its_expected_value(cli, model, tmp_path):
    save_model(model, tmp_path / "p1.somw")
    data = save_csv(tmp_path / "p1.csv", changed(QUIET, "s2", slice(100, None), by=12))
    cli("score", tmp_path / "p1.somw", data, "--expected", "-o", tmp_path / "out.parquet")
    table = pl.read_parquet(tmp_path / "out.parquet")
    assert table.equals(somwatch.load(tmp_path / "p1.somw").score(data, expected=True))
    assert table["s1"].to_numpy() == pytest.approx(QUIET.values[:, 1])
    deviation = table["s2"] - table["s2.expected"]
    assert (deviation[:100].mean(), deviation[100:].mean()) == pytest.approx((0, 12), abs=1.5)


def test_machines_with_other_sensors_share_a_table_and_no_sensor_hides_a_column(
    cli, model, tmp_path
):
    names = ("s0", "s1", "score", "other")
    (tmp_path / "data").mkdir()
    for machine, own in {"a": model, "b": replace(model, sensors=names)}.items():
        save_model(own, tmp_path / "models" / f"{machine}.somw")
        save_csv(tmp_path / "data" / f"{machine}.csv", replace(QUIET, sensors=own.sensors))
    out = cli("score", tmp_path / "models", tmp_path / "data", "--expected").out
    a, b = pl.read_csv(out.encode(), infer_schema_length=None).partition_by("machine")
    assert a["score"].equals(b["score"])
    assert a["s2.expected"].equals(b["score.sensor.expected"])
    assert a["other"].null_count() == b["s3"].null_count() == len(QUIET)
