"""A table gives the same steps from a file as through each decoder of a running daemon."""

import json
from itertools import count
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import somwatch
from somwatch.service.batch import Batch
from somwatch.service.decoders.messages import MessageDecoder
from somwatch.settings.sources import MqttSettings
from somwatch.settings.templates import TopicPattern
from somwatch.times import MINUTE, format_time, parse_time
from somwatch.values.conventions import Conventions
from somwatch.values.moments import read_time
from tests.support.daemon import daemon_in_thread

START = 29_000_000 * MINUTE
ROWS = 12
LOCAL = {"timezone": "Asia/Kolkata", "good_quality": "0", "decimal": ",", "keep": -300}
machines = (f"p{number}" for number in count())


def pump(rows):
    random = np.random.default_rng(0)
    load = np.sin(np.arange(rows) / 9)
    columns = {"flow": 30 + 5 * load, "heat": 60 + 2 * load, "motor.amps": 20 + 3 * load}
    noisy = {name: (own + random.normal(0, 0.2, rows)).round(2) for name, own in columns.items()}
    return pl.DataFrame({"time": START + MINUTE * np.arange(rows), **noisy})


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    history = pump(600).with_columns(run=pl.int_range(600) % 200 > 10)
    monitor = somwatch.fit(history, running={"sensor": "run", "above": 0.5, "settle": "1m"})
    monitor.save(folder / "pump.somw")
    config = {"machines": {"*": {"model": "pump.somw"}, "local*": {"data": LOCAL}}}
    with daemon_in_thread(folder, json.dumps(config)) as daemon:
        yield monitor, daemon, folder


TIMES = {
    "text": format_time,
    "local": lambda time: format_time(time + 330 * MINUTE).removesuffix("Z"),
    "seconds": lambda time: time // 10**6,
    "milliseconds": lambda time: time // 1000,
    "nanoseconds": lambda time: time * 1000,
}
QUALITIES = [(None, None), ("Good", "Bad"), (192, 0), ("192", "24"), (1, 0), (True, False)]
STATES = [(1, 0), ("ON", "OFF"), ("Running", "stopped"), (True, False), ("TRUE", "0")]
ODD = [None, -200, -9999, "-9999", 32767, 3.4e38, "Bad", "Open", "OFF", "31,5", " 31.5 ", "(2)", 45]
places = st.integers(1, ROWS - 2)


@st.composite
def tables(draw):
    """Rows of (time, values, quality), and how to write the time."""
    on, off = draw(st.sampled_from(STATES))
    good, bad = draw(st.sampled_from(QUALITIES))
    rows = [[row.pop("time"), row | {"run": on}, good] for row in pump(ROWS).to_dicts()]
    for place in draw(st.sets(places, max_size=2)):
        rows[place][1]["run"] = off
    for place in draw(st.sets(places, max_size=2)):
        rows[place][2] = bad
    for place, value in draw(st.dictionaries(places, st.sampled_from(ODD), max_size=3)).items():
        rows[place][1]["flow"] = value
    key = draw(st.sampled_from(["time", "timestamp", "ts", "DateTime"]))
    return rows, key, draw(st.sampled_from(list(TIMES)[:1] + list(TIMES)[2:]))


def as_objects(rows, key, form):
    return [
        {key: TIMES[form](time), **values, **({} if quality is None else {"quality": quality})}
        for time, values, quality in rows
    ]


def as_json(*table):
    return [("m", "\n".join(map(json.dumps, as_objects(*table))))]


def as_nested_json(*table):
    return [
        (
            "m",
            as_json(*table)[0][1]
            .replace('"motor.amps"', '"motor": {"amps"')
            .replace(', "run"', '}, "run"'),
        )
    ]


def as_bulk_json(*table):
    return [("m", as_json(*table)[0][1] + " " * 10_000)]


def as_values(rows, key, form):
    return [
        (name, json.dumps({"value": value, key: TIMES[form](time), "quality": quality}))
        for time, values, quality in rows
        for name, value in values.items()
    ]


def as_lines(rows, key, form):
    def fields(row):
        return ",".join(
            f"{k}={json.dumps(value, ensure_ascii=False)}"
            for k, value in row.items()
            if value is not None
        )

    return [("m", f"pump {fields(row | {'quality': q})} {time}000") for time, row, q in rows]


FEEDS = {
    as_json: "json",
    as_nested_json: "json",
    as_bulk_json: "json",
    as_values: "value",
    as_lines: "influx",
}


def live(daemon, feed, table, prefix=""):
    machine, batch = prefix + next(machines), Batch(conventions=daemon.daemon.fleet.conventions)
    topic = "{machine}/{sensor}"
    source = MqttSettings(url="mqtt://127.0.0.1", topic=topic, format=FEEDS[feed])
    decoder = MessageDecoder(source, TopicPattern(topic))
    for sensor, payload in feed(*table):
        decoder.decode(f"{machine}/{sensor}", payload.encode(), batch, 0)
    daemon.call(lambda: daemon.daemon.engine.submit(batch, "test"))
    state = daemon.machine(machine)
    return state["samples_scored"], state["score"], parse_time(state["last_time"]) - START


@settings(max_examples=25)
@given(tables())
def test_every_decoder_gives_the_steps_that_a_file_does(plant, table):
    """The last score averages over the steps before it, so it differs if any of them does."""
    monitor, daemon, folder = plant
    objects = as_objects(*table)
    cells = [{k: None if v is None else str(v) for k, v in row.items()} for row in objects]
    pl.DataFrame(cells).write_csv(folder / "table.csv", separator=";")
    (folder / "table.jsonl").write_text(as_nested_json(*table)[0][1])
    steps = monitor.score(folder / "table.csv")
    assert steps.equals(monitor.score(folder / "table.jsonl"))
    for feed in FEEDS:
        assert live(daemon, feed, table) == outcome(steps), feed.__name__


def outcome(steps):
    last = steps["time"].dt.epoch()[-1] - START
    return pytest.approx(((steps["status"] == "scored").sum(), steps["score"][-1], last))


def test_feeds_follow_the_settings_that_a_file_is_read_with(plant):
    monitor, daemon, folder = plant
    rows = [[row.pop("time"), row | {"run": 1}, 0] for row in pump(ROWS).to_dicts()]
    for _, values, _ in rows:
        values["heat"] = f"{values['heat']:.3f} °C".replace(".", ",")
    rows[3][2], rows[8][1]["flow"] = 1, -300
    table = rows, "time", "local"
    pl.DataFrame(as_objects(*table)).write_ndjson(folder / "local.jsonl")
    steps = monitor.score(folder / "local.jsonl", **LOCAL)
    for feed in FEEDS:
        assert live(daemon, feed, table, "local") == outcome(steps), feed.__name__


def test_a_value_in_another_unit_than_the_models_is_no_reading():
    read = Conventions(units={"power": "kW"}).reading
    assert [read("power", "1.5 kW"), read("power", "1.5 MW"), read("x", "5 errors")] == [
        1.5,
        inf,
        inf,
    ]


def test_the_hour_that_comes_twice_is_told_by_arrival_and_the_one_that_is_skipped_is_refused():
    oslo = ZoneInfo("Europe/Oslo")
    for time in map(parse_time, ["2026-10-25T00:30Z", "2026-10-25T01:30Z"]):
        assert read_time("2026-10-25 02:30", oslo, time + MINUTE) == time
    with pytest.raises(ValueError):
        read_time("2026-03-29 02:30", oslo)
