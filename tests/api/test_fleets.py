import csv
import io
import json
import socket

import polars as pl
import pytest
from distributed import LocalCluster

from somwatch.api import parallel
from somwatch.modelfile import load_model
from tests.support.tables import pump_frame

HOSTILE = ["../../escape", '=cmd|"x",y', "a\\b", ".hidden"]


@pytest.fixture
def exports(tmp_path):
    (folder := tmp_path / "exports").mkdir()
    for seed in range(3):
        pump_frame(200, seed=seed).write_csv(folder / f"p{seed}.csv")
    return folder


def fleet_file(path, names):
    frames = (
        pump_frame(120, seed=n).with_columns(pump=pl.lit(name)) for n, name in enumerate(names)
    )
    pl.concat(frames).rename({"flow": "=flow"}).sort("time", maintain_order=True).write_csv(path)
    return path


def ids(folder):
    return {path.stem: load_model(path).id for path in folder.iterdir()}


def test_a_bad_machine_stops_no_other_and_is_listed_first(cli, exports, tmp_path):
    (exports / "p8.csv").write_text("")
    pump_frame(5).write_csv(exports / "p9.csv")
    (config := tmp_path / "c.yaml").write_text("machines: {p1: {data: {ignore: flow}}}")
    outcome = cli("train", exports, "-o", tmp_path / "m", "-c", config, "--jobs", 1, "--json")
    machines = json.loads(outcome.out)["machines"]
    assert (outcome.code, sorted(ids(tmp_path / "m"))) == (2, ["p0", "p1", "p2"])
    assert {machine["machine"] for machine in machines[:2]} == {"p8", "p9"}
    assert [m["machine"] for m in machines[2:] if "flow" not in m["sensors"]] == ["p1"]

    outcome = cli("score", tmp_path / "m", exports)
    assert pl.read_csv(io.StringIO(outcome.out))["machine"].unique_counts().to_list() == [200] * 3
    assert (outcome.code, 'no model for machine "p8"' in outcome.err) == (2, True)
    assert len(cli("inspect", tmp_path / "m").out.partition("\n\n")[0].splitlines()) == 4


def test_local_workers_and_a_dask_cluster_make_the_same_models(cli, exports, tmp_path):
    assert cli("train", exports, "-o", tmp_path / "serial", "--jobs", 1).code == 0
    assert cli("train", exports, "-o", tmp_path / "local", "--jobs", 2).code == 0
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        address = cluster.scheduler_address
        assert cli("train", exports, "-o", tmp_path / "dask", "--cluster", address).code == 0
        assert cluster.scheduler.n_tasks >= 3
    assert ids(tmp_path / "serial") == ids(tmp_path / "local") == ids(tmp_path / "dask")
    assert len(set(ids(tmp_path / "dask").values())) == 3


def test_a_cluster_that_is_not_there(cli, exports, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        outcome = cli("train", exports, "-o", tmp_path / "m", "--cluster", address)
    assert (outcome.code, "No Dask scheduler answers" in outcome.err) == (2, True)


def test_sisters_are_pooled_and_scored_apart(cli, tmp_path):
    data, model = fleet_file(tmp_path / "f.csv", ["a", "b"]), tmp_path / "m.somw"
    cli("train", data, "--machine-column", "pump", "-o", model)
    assert load_model(model).summary.machines == 2
    both = pl.read_csv(io.StringIO(cli("score", model, data, "--machine-column", "pump").out))
    pl.read_csv(data).filter(pump="b").write_csv(data)
    alone = pl.read_csv(io.StringIO(cli("score", model, data).out))
    assert both.filter(machine="b").drop("machine").equals(alone)


def test_names_stay_text_and_stay_in_the_folder(cli, tmp_path):
    data, folder = fleet_file(tmp_path / "f.csv", HOSTILE), tmp_path / "a/b/models"
    assert cli("train", data, "--machine-column", "pump", "-o", folder, "--jobs", 1).code == 0
    assert {path.parent for path in tmp_path.rglob("*.somw")} == {folder}
    described = json.loads(cli("inspect", folder, "--json").out)["machines"]
    assert {machine["machine"] for machine in described} == set(HOSTILE)
    outcome = cli("score", folder, data, "--machine-column", "pump")
    rows = list(csv.DictReader(io.StringIO(outcome.out)))
    assert {row["machine"] for row in rows} == {name.replace("=", "'=") for name in HOSTILE}
    assert "'=flow" in {row["top_sensor"] for row in rows}
