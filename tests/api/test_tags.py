"""Tags to machines, shared tags, work orders, and settings that match nothing."""

import json

import numpy as np
import polars as pl
import pytest

import somwatch
from somwatch.errors import InputError
from somwatch.lifecycle.catalog import build_catalog
from somwatch.modelfile import load_model
from somwatch.service.batch import Batch
from somwatch.service.decoders.messages import MessageDecoder
from somwatch.service.live.tags import TagRouter
from somwatch.settings.loader import load_config
from somwatch.settings.sources import MqttSettings
from somwatch.settings.templates import TopicPattern
from somwatch.tables.layout.naming import suggest_pattern
from tests.support.daemon import daemon_in_thread
from tests.support.sources import contents
from tests.support.tables import read, table

PATTERN = "{unit}_{machine}_{sensor}.PV"
SENSORS = ["FLOW", "AMPS", "VIB_DE", "VIB_NDE"]
HOURS = 24 * 20


def wide():
    random = np.random.default_rng(0)
    hours = np.arange(HOURS)
    load = np.sin(hours / 4)
    columns = {"time": np.datetime64("2026-01-01", "ms") + hours * 3_600_000}
    for machine in ("P101A", "P101B"):
        for level, sensor in enumerate(SENSORS, 5):
            values = level + load + random.normal(0, 0.1, HOURS)
            columns[f"U12_{machine}_{sensor}.PV"] = values.round(2)
    return pl.DataFrame(
        columns | {"SITE_AMB_TEMP.PV": (9 + np.cos(hours / 3.8)).round(2), "x": load}
    )


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wide().write_csv("wide.csv")
    wide().unpivot(index="time", variable_name="tag").write_csv("long.csv")
    (tmp_path / "tags.csv").write_text(
        "Tag list\nTag;Machine;Sensor\nsite_amb_temp.PV;P101[AB];AMB\n"
    )
    return tmp_path


@pytest.fixture
def train(cli, site):
    def run(*flags, config=""):
        (site / "c.yaml").write_text(config)
        tags = "--tag-pattern", PATTERN, "--tag-map", "tags.csv"
        return cli("train", "long.csv", *tags, "-c", "c.yaml", "--jobs", 1, *flags)

    return run


def test_long_and_wide_tables_give_the_same_machines(site):
    long, other = (
        read(name, tag_pattern=[PATTERN], tag_map=site / "tags.csv")
        for name in ("long.csv", "wide.csv")
    )
    assert list(long.histories) == ["P101A", "P101B"]
    assert table(long, "P101B") == table(other, "P101B")
    assert list(table(long, "P101B")) == ["time", *SENSORS, "AMB"]
    assert table(long, "P101B")["FLOW"] == wide()["U12_P101B_FLOW.PV"].to_list()
    assert table(long, "P101A")["AMB"] == wide()["SITE_AMB_TEMP.PV"].to_list()


def test_a_shared_tag_does_not_lengthen_a_short_history(site):
    late = pl.when(pl.int_range(HOURS) >= 400).then(pl.col("^U12_P101B.*$"))
    dataset = read(wide().with_columns(late), tag_pattern=[PATTERN], tag_map=site / "tags.csv")
    assert [len(history) for history in dataset.histories.values()] == [HOURS, 80]


def test_two_tags_never_become_one_sensor(site):
    data = wide().rename({"U12_P101B_FLOW.PV": "U14_P101A_FLOW.PV"})
    with pytest.raises(InputError, match=r'would both be "FLOW" of "P101A".*--tag-machine'):
        read(data, tag_pattern=[PATTERN])
    assert (
        "U14_P101A" in read(data, tag_pattern=[PATTERN], tag_machine="{unit}_{machine}").histories
    )


def test_inspect_suggests_a_pattern_and_previews_it(cli, site):
    assert json.loads(cli("inspect", "long.csv", "--json").out)["suggested_pattern"] == PATTERN
    found = json.loads(cli("inspect", "long.csv", "--json", "--tag-pattern", PATTERN).out)
    assert found["unmatched_tags"] == ["x"]
    assert found["machines"][0]["sensors"]["VIB_DE"] == "U12_P101A_VIB_DE.PV"
    assert '"SITE_AMB_TEMP.PV" would each be a machine of one sensor' in found["notes"][-1]


@pytest.mark.parametrize(
    "tags",
    [
        [f"FIC10{n}.{part}" for n in range(6) for part in ("PV", "SP", "OP", "MODE")],
        [f"ch{n}.{part}" for n in range(4) for part in ("rms", "peak", "crest", "skew")],
        ["L_T1", "L_T2", "F_PU1", "F_PU2", "S_PU1", "S_PU2", "P_J280", "P_J269"],
    ],
)
def test_the_parts_of_one_machine_are_not_taken_for_machines(tags):
    found = suggest_pattern(tags)
    assert not (found and found.certain)


def test_a_plant_is_not_trained_as_one_machine_unasked(cli, site):
    outcome = cli("train", "long.csv", "-o", "all.somw")
    assert (outcome.code, f"--tag-pattern '{PATTERN}'" in outcome.err) == (2, True)
    assert cli("train", "long.csv", "-o", "all.somw", "--tag-pattern", "{sensor}").code == 0


def test_exclusions_add_up_and_a_date_is_its_whole_day(train, site):
    (site / "orders.csv").write_text("machine,start,end\nP101A,2026-01-05,2026-01-06\n")
    config = "machines: {P101A: {train: {exclude: [2026-01-10..2026-01-10]}}}"
    flags = "--exclude", "2026-01-01..2026-01-01", "--exclude-file", "orders.csv"
    assert train("-o", "models", *flags, config=config).code == 0
    a, b = (load_model(site / f"models/P101{side}.somw") for side in "AB")
    assert (a.summary.steps, b.summary.steps) == (HOURS - 4 * 24, HOURS - 24)
    assert train("-o", "pooled.somw", *flags, config=config).code == 0
    assert load_model(site / "pooled.somw").summary.steps == 2 * HOURS - 5 * 24


def test_sensor_settings_take_patterns(train, site):
    config = (
        "train: {drivers: [A*], sensors: {vib_*: {max: 20, direction: high}, VIB_DE: {max: 9}}}"
    )
    assert train("-o", "models", "--machine", "*A", config=config).code == 0
    [model] = map(load_model, (site / "models").iterdir())
    limits = {name: (own.max, own.direction) for name, own in model.settings.sensors.items()}
    assert limits == {"VIB_DE": (9, "high"), "VIB_NDE": (20, "high")}
    assert model.settings.drivers == ("AMPS", "AMB")


@pytest.mark.parametrize("output", ["models", "pooled.somw"])
@pytest.mark.parametrize(
    ("config", "file", "message"),
    [
        ("machines: {P-101A: {train: {seed: 1}}}", "", 'no machine. Did you mean "P101A"'),
        ("machines: {K*: {train: {seed: 1}}}", "", '"K*" under `machines` matches no machine'),
        ("machines: {P101A: {data: {decimal: ','}}}", "", "`decimal` cannot differ"),
        ("machines: {P101A: {data: {ignore: [OIL]}}}", "", '"OIL" in `ignore` matches no'),
        ("train: {sensors: {VIBDE*: {max: 1}}}", "", 'no sensor. Did you mean "VIB_DE"'),
        ("train: {exclude_file: f.csv}", "machine,start,end\nP102A,2026-01-01,", "f.csv, line 2"),
        ("train: {exclude_file: f.csv}", "pump,start,end\nP101A,2026-01-01,", '"machine" column'),
    ],
)
def test_a_setting_is_never_ignored(train, site, output, config, file, message):
    (site / "f.csv").write_text(file)
    outcome = train("-o", output, config=config)
    assert (outcome.code, message in outcome.err) == (2, True), outcome.err
    assert not (site / output).exists()


@pytest.mark.parametrize(
    ("row", "message"),
    [("SITE_AMB.PV,*,AMB", 'Did you mean "SITE_AMB_TEMP.PV"'), ("x,K*,x", '"K*" matches no')],
)
def test_a_row_of_the_tag_map_is_never_ignored(train, site, row, message):
    (site / "tags.csv").write_text(f"tag,machine,sensor\n{row}")
    outcome = train("-o", "models")
    assert (outcome.code, message in outcome.err.splitlines()[-1]) == (2, True), outcome.err


def test_work_orders_need_to_know_whose_history_it_is(cli, site):
    wide().select("time", "^U12_P101A.*$").write_csv("export.csv")
    (site / "orders.csv").write_text("machine,start,end\nP101A,2026-01-05,2026-01-06\n")
    command = "train", "export.csv", "--exclude-file", "orders.csv", "-o", "new.somw"
    assert "with --machine" in cli(*command).err
    assert cli(*command, "--machine", "P101A").code == 0
    assert load_model(site / "new.somw").summary.steps == HOURS - 48


def as_tags(rows):
    return rows


def as_machines(rows):
    """As a source that takes names apart hands them over, with the ambient from a sender apart."""
    ambient = [
        {"machine": "weather", "time": r["time"], "SITE_AMB_TEMP.PV": r["SITE_AMB_TEMP.PV"]}
        for r in rows
    ]
    return ambient + [
        {"machine": machine, "time": row["time"]}
        | {s: row[f"U12_{machine}_{s}.PV"] for s in SENSORS}
        for machine in ("P101A", "P101B")
        for row in rows
    ]


@pytest.mark.parametrize("shape", [as_tags, as_machines])
def test_live_tags_are_scored_as_the_file_is(train, site, shape):
    train("-o", "models", "--driver", "AMB")
    later = wide().head(30).with_columns(pl.col("time").dt.offset_by("30d").dt.to_string("%FT%T"))
    steps = somwatch.load("models").score(later, tag_pattern=PATTERN, tag_map="tags.csv")
    config = f"serve: {{models: models}}\ndata: {{tag_pattern: '{PATTERN}', tag_map: tags.csv}}"
    with daemon_in_thread(site, config) as daemon:
        assert daemon.post("/api/v1/readings", shape(later.to_dicts())).json["rejected"] == 0
        for (machine,), own in steps.group_by("machine"):
            state = daemon.machine(machine)
            assert (state["samples_scored"], state["score"]) == (
                30,
                pytest.approx(own["score"][-1]),
            )
        refused = daemon.post("/api/v1/readings", {"U12_P999_FLOW.PV": 1})
        assert (refused.status, "are no tags" in refused.json["errors"][0]) == (400, True)


def test_a_source_may_pass_whole_tags_on_and_end_them(train, site):
    train("-o", "models")
    config = f"serve: {{models: models}}\ndata: {{tag_pattern: '{PATTERN}', tag_map: tags.csv}}"
    (site / "c.yaml").write_text(config)
    catalog = build_catalog(load_config(site / "c.yaml"))
    source = MqttSettings(url="mqtt://127.0.0.1", topic="plant/{sensor}", machine="historian")
    decoder, batch = MessageDecoder(source, TopicPattern(source.topic)), Batch(by_exception=True)
    for tag in ("U12_P101B_FLOW.PV", "SITE_AMB_TEMP.PV"):
        decoder.decode(f"plant/{tag}", b"7", batch, 5)
    batch.lapse("historian", ("SITE_AMB_TEMP.PV",))
    batch.blocks = TagRouter(catalog, catalog.tags, catalog.named).route(batch)
    assert contents(batch) == [
        ("P101B", 5, {"FLOW": 7}),
        *[("P101B", 5, {"AMB": 7}), ("P101B", ("AMB",))],
        *[("P101A", 5, {"AMB": 7}), ("P101A", ("AMB",))],
    ]
