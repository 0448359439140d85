import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import somwatch
from somwatch.api import training
from somwatch.errors import InputError
from somwatch.readings import Readings
from somwatch.times import MINUTE
from tests.support.plant import START, healthy, on_change
from tests.support.tables import pump_frame

FRAME = pump_frame(400, faulty=40)
ARRAY = FRAME.drop("time").to_numpy()


@pytest.fixture(scope="module")
def monitor():
    return somwatch.fit(FRAME.head(400))


def test_every_kind_of_frame_scores_alike(monitor, tmp_path):
    monitor.save(str(tmp_path / "m.somw"))
    loaded, expected = somwatch.load(str(tmp_path / "m.somw")), monitor.score(FRAME)
    for data in (FRAME.to_pandas().set_index("time"), FRAME.to_arrow()):
        assert loaded.score(data).equals(expected)
    assert monitor.model.id in repr(loaded)


def test_steps_are_scored_at_the_interval_of_a_timed_model(monitor):
    expected = monitor.score(FRAME).with_columns(time=pl.int_range(440))
    assert expected["alarm"][-1] == 1
    assert monitor.score(FRAME.drop("time")).equals(expected)
    assert monitor.score(ARRAY).equals(expected)


def test_a_model_without_times_goes_row_by_row():
    monitor = somwatch.fit(FRAME.drop("time").head(400))
    uneven = FRAME.with_columns(pl.col("time") + pl.duration(hours=pl.int_range(440) // 7))
    found = monitor.score(uneven)
    assert found["time"].dt.replace_time_zone(None).equals(uneven["time"])
    assert found.drop("time").equals(monitor.score(FRAME.drop("time")).drop("time"))


def test_an_interval_says_how_far_apart_steps_are(monitor):
    spaced = somwatch.fit(FRAME.drop("time"), interval="1m", exclude="400..")
    assert (spaced.model.interval, spaced.model.summary.steps) == (60e6, 400)
    assert spaced.score(FRAME).equals(monitor.score(FRAME))


def test_arrays_are_matched_by_place():
    with_constant = np.insert(ARRAY, 2, 1.0, axis=1)
    found = somwatch.fit(with_constant[:400]).score(with_constant)
    named = pl.DataFrame(with_constant, list("abcdefgh"))
    monitor = somwatch.fit(named.head(400))
    assert found["score"].equals(monitor.score(named)["score"])
    with pytest.raises(somwatch.InputError, match="lacks"):
        monitor.score(with_constant)


def test_sensor_faults_are_told_apart_from_alarms(caplog):
    healthy = FRAME.head(400).with_columns(setpoint=5.0)
    monitor = somwatch.fit(healthy)
    monitor.score(healthy)
    assert not caplog.text
    monitor.score(healthy.with_columns(setpoint=6.0, flow=None))
    assert 'Sensors dead at the end: "flow"' in caplog.text
    assert 'Sensors changed at the end: "setpoint"' in caplog.text


def test_options_take_pythons_own_types():
    options = {"ignore": "flow", "missing": -9999, "interval": timedelta(minutes=2)}
    model = somwatch.fit(FRAME, start=FRAME["time"][100], seed=np.int64(3), **options).model
    assert ("flow" in model.sensors, model.interval, model.settings.seed) == (False, 120e6, 3)
    assert model.summary.steps <= 171
    with pytest.raises(somwatch.InputError, match='Did you mean "ignore"'):
        somwatch.fit(FRAME, ignored="flow")


@pytest.mark.parametrize("data", [None, [], np.zeros((2, 2, 2)), [["a", 1]], pl.DataFrame()])
def test_what_is_no_table(data):
    with pytest.raises(somwatch.InputError):
        somwatch.fit(data)


def test_a_long_history_is_sampled_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(training, "MAX_TRAINING_CELLS", 7 * 480)
    assert somwatch.fit(pump_frame(1920)).model.summary.steps <= 480
    assert "Training on 25% of the 1,920 rows" in caplog.text


def test_pandas_frames_need_no_pyarrow():
    script = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import pandas as pd; from somwatch.tables import read_data\n"
        "frame = pd.DataFrame({'t': ['2024-03-14', '2024-03-15'], 'x': pd.array([1, None])})\n"
        "assert len(read_data(frame).histories['']) == 2"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_array_with_a_column_too_many_is_refused():
    rows = np.random.default_rng(0).normal(size=(100, 4))
    with pytest.raises(somwatch.InputError, match=r"4 columns.*first 3"):
        somwatch.fit(rows[:, 1:]).score(rows)


def test_options_are_spelt_as_flags_are():
    frame = pump_frame(400).rename(lambda name: name.split()[0])
    flagged = somwatch.fit(frame, running="speed>500", driver="speed", shape="2x2")
    running = {"sensor": "speed", "above": 500}
    keyed = somwatch.fit(frame, running=running, drivers=["speed"], map={"shape": (2, 2)})
    assert flagged.model.settings == keyed.model.settings
    assert flagged.model.settings.running.above == 500


def test_a_fleet_is_fitted_saved_loaded_and_shown(tmp_path):
    rows = {"<b>p1": 400, "p/2": 400, "p3": 2}
    data = pl.concat(pump_frame(n).with_columns(pump=pl.lit(name)) for name, n in rows.items())
    fleet = somwatch.fit(data, fleet=True, machine_column="pump", jobs=1)
    assert (list(fleet), list(fleet.problems)) == (["<b>p1", "p/2"], ["p3"])
    assert fleet.table()["machine"][0] == "p3"
    assert "<td>&lt;b&gt;p1</td>" in fleet._repr_html_() and "p/2" in repr(fleet)
    fleet.save(tmp_path)
    loaded = somwatch.load(tmp_path)
    assert loaded["p/2"].model.id == fleet["p/2"].model.id
    scores = loaded.score(data.head(800), machine_column="pump")
    assert scores["machine"].value_counts()["count"].to_list() == [400, 400]
    assert {"Fleet", "SOM", "fit", "load"} <= set(dir(somwatch))


def test_excluding_rows_gives_the_model_of_deleting_them():
    frame = pump_frame(600)
    stretch = f"{frame['time'][300].isoformat()}..{frame['time'][399].isoformat()}"
    deleted = somwatch.fit(pl.concat([frame[:300], frame[400:]])).model
    assert (
        somwatch.fit(frame, exclude=stretch).model.id == deleted.id != somwatch.fit(frame).model.id
    )


@pytest.mark.parametrize(
    ("stretch", "message"), [("2025-01-01", r"Write FROM\.\.TO"), ("2000-01-01..", "no rows")]
)
def test_an_exclusion_that_cannot_be_meant_says_why(stretch, message):
    with pytest.raises(InputError, match=message):
        somwatch.fit(pump_frame(100), exclude=stretch)


def test_unfamiliar_conditions_are_told(caplog):
    def frame(readings):
        return pl.DataFrame(readings.values, readings.sensors, orient="row")

    live = healthy(100, seed=1)
    live.values[:] = 10 * np.arange(10) + 110 * np.linspace(1, 0.2, 10) + live.values % 1
    assert not somwatch.fit(frame(healthy(2000))).score(frame(live))["alarm"].sum()
    assert "conditions that the history lacks" in caplog.text


def test_an_export_of_changes_alone_is_scored_at_the_pace_of_its_scans(monkeypatch):
    def export(rows, seed):
        hours = np.arange(rows) / 60
        load = 50 + 20 * np.sin(hours / 4) + 8 * np.sin(hours + seed)
        values = np.outer(load, [1, 0.8, 0.5, 0.6]) + np.random.default_rng(seed).normal(
            0, 0.2, (rows, 4)
        )
        values[700:, 2] += 20 * seed
        readings = Readings(tuple("abcd"), START + np.arange(rows) * MINUTE, values)
        for sensor in readings.sensors:
            readings = on_change(readings, sensor, 1.5)
        readings = readings.rows(np.isfinite(readings.values).any(axis=1))
        frame = pl.DataFrame(readings.values, list(readings.sensors), nan_to_null=True)
        return frame.with_columns(time=readings.times)

    monitor = somwatch.fit(export(6000, 0))
    monkeypatch.setattr("somwatch.tables.assemble.timeline.BLOCK_CELLS", 100)
    steps = monitor.score(export(800, 1))
    assert steps["time"].diff().dt.total_seconds().drop_nulls().unique().to_list() == [60]
    assert 700 <= steps["alarm"].arg_max() <= 702
