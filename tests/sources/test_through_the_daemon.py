"""Sources and the real engine together: whichever way readings come, the events are the same."""

import json
import os
import random
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from influxdb_client import InfluxDBClient
from influxdb_client.client.write_api import SYNCHRONOUS

from somwatch.modelfile import save_model
from somwatch.service.decoders.sparkplug_schema import Payload
from somwatch.times import DAY
from tests.support import plant as made_up
from tests.support import plant_servers
from tests.support.brokers import MockKafka, Mosquitto
from tests.support.daemon import as_rows, daemon_in_process, daemon_in_thread, wait_for

MACHINES = [f"p{number}" for number in range(12)]
ROWS = 400


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "pump.somw"
    save_model(made_up.fit(made_up.healthy(3000, sensors=6)), path)
    return path


@pytest.fixture(scope="module")
def story():
    """All rows, in time order. Each machine has three faults or four, and alarms at row 200."""
    tables = []
    for seed, machine in enumerate(MACHINES, 1):
        readings = made_up.healthy(ROWS, seed, sensors=6, start=made_up.START + 30 * DAY)
        for sensor, start, end in [("s1", 20, 60), ("s2", 150, 250), ("s3", 310, 340)]:
            readings = made_up.changed(readings, sensor, slice(start + seed, end), by=30)
        if seed % 2:  # a second alarm, which starts just before a replica is killed
            readings = made_up.changed(readings, "s5", slice(196, 290), by=12)
        tables.append(as_rows(machine, readings))
    return [row for step in zip(*tables, strict=True) for row in step]


@pytest.fixture(scope="module")
def unbroken(model, story, tmp_path_factory):
    with daemon_in_thread(tmp_path_factory.mktemp("unbroken"), config(model)) as daemon:
        daemon.post("/api/v1/readings", story)
        events = essence(daemon.events())
    assert len(events) == 3.5 * len(MACHINES)
    return events


def config(model, *sources):
    return json.dumps(
        {"machines": {m: {"model": str(model)} for m in MACHINES}, "sources": sources}
    )


def essence(events):
    """All of each event, once, but for the last digits, in which the back ends may differ."""
    rounded = json.loads(json.dumps(events), parse_float=lambda text: round(float(text), 5))
    return set(map(json.dumps, rounded))


def scored(*daemons):
    return sum(daemon.metric("somwatch_samples_scored_total") or 0 for daemon in daemons)


@contextmanager
def serving(folder, settings):
    folder.mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(settings)
    with daemon_in_process(folder, "-c", folder / "config.yaml") as daemon:
        yield daemon


@pytest.fixture
def quick_start(monkeypatch):
    monkeypatch.setenv("SOMWATCH_BACKEND", "numpy")


def test_the_influx_client(model, story, unbroken, tmp_path):
    sensors = [f"s{number}" for number in range(6)]
    points = [
        {"measurement": "pump", "tags": {"machine": row["machine"]}, "time": row["time"]}
        | {"fields": {sensor: row[sensor] for sensor in sensors}}
        for row in story
    ]
    with (
        daemon_in_thread(tmp_path, config(model)) as daemon,
        InfluxDBClient(daemon.url, "unused", org="plant", enable_gzip=True) as client,
    ):
        writer = client.write_api(SYNCHRONOUS)
        writer.write("pumps", record=points[:2000])
        writer.write("pumps", record=points[2000:], write_precision="s")
        assert essence(daemon.events()) == unbroken


def test_mqtt_loses_nothing_to_kill_9(model, story, unbroken, program, tmp_path, quick_start):
    kills, chance = int(os.environ.get("SOMWATCH_TEST_KILLS", 2)), random.Random(0)
    options = "allow_anonymous true\nmax_queued_messages 0"
    messages = [(f"plant/{row['machine']}", json.dumps(row)) for row in story]
    share = len(messages) // kills + 1
    with Mosquitto(program("mosquitto"), tmp_path, options) as broker, ThreadPoolExecutor() as pool:
        settings = config(model, {"kind": "mqtt", "url": broker.url, "topic": "plant/{machine}"})
        for start in range(0, len(messages), share):
            with serving(tmp_path, settings) as daemon:
                wait_for(lambda: daemon.metric("somwatch_source_up"))
                sending = pool.submit(broker.publish, *messages[start : start + share])
                time.sleep(chance.uniform(0, 0.0002 * share))
                daemon.process.kill()
                sending.result()
        with serving(tmp_path, settings) as daemon:
            wait_for(lambda: scored(daemon) == len(story))
            assert essence(daemon.events()) == unbroken


def test_unchanged_values_hold_until_the_broker_dies_and_then_only_it_is_blamed(
    model, story, program, tmp_path
):
    values = {name: value for name, value in story[0].items() if name.startswith("s")}
    birth = Payload(metrics=[{"name": k.encode(), "double_value": v} for k, v in values.items()])
    with (
        plant_servers.sparkplug(program, tmp_path) as plant,
        daemon_in_thread(tmp_path, config(model, plant.settings)) as daemon,
    ):
        wait_for(lambda: daemon.metric("somwatch_source_up"))
        topics = [f"spBv1.0/site/DBIRTH/edge/{machine}" for machine in MACHINES]
        plant.server.publish(*((topic, birth.SerializeToString()) for topic in topics))
        wait_for(lambda: scored(daemon) == len(MACHINES))
        daemon.clock.advance(5 * 60 + 10)
        wait_for(lambda: scored(daemon) == 6 * len(MACHINES))

        plant.server.stop()
        wait_for(lambda: daemon.metric("somwatch_source_up") == 0)
        daemon.clock.advance(3600)
        assert daemon.metric("somwatch_machine_status", status="no_data") == len(MACHINES)
        assert daemon.metric("somwatch_no_data_excused", reason="source_down") == len(MACHINES)
        assert scored(daemon) == 6 * len(MACHINES)


def test_a_restart_costs_no_step_from_prometheus(model, story, program, tmp_path):
    query = [f"{name}=vector({value})" for name, value in story[0].items() if name.startswith("s")]
    with plant_servers.prometheus(program, tmp_path) as plant:
        settings = config(model, plant.settings | {"query": query, "machine": "p0"})
        with daemon_in_thread(tmp_path, settings) as daemon:
            wait_for(lambda: daemon.metric("somwatch_readings_accepted_total"))
        stopped = time.time()
        time.sleep(0.3)
        with daemon_in_thread(tmp_path, settings) as daemon:
            wait_for(lambda: daemon.metric("somwatch_readings_accepted_total"))
            assert daemon.get("/api/v1/machines/p0/readings").json["time"][0] <= stopped
            assert not daemon.metric("somwatch_readings_rejected_total")


@pytest.fixture
def kafka():
    """A source's settings, on the brokers that SOMWATCH_KAFKA_BROKERS names, or else the mock."""
    topic = f"somwatch-test-{uuid.uuid4().hex}"
    topics = [topic, f"{topic}.state"]
    settings = {"kind": "kafka", "topic": topic, "group": topic, "state_topic": topics[1]}
    settings["checkpoint_every"] = "1s"
    if brokers := os.environ.get("SOMWATCH_KAFKA_BROKERS"):
        admin = AdminClient({"bootstrap.servers": brokers})
        admin.create_topics([NewTopic(topic, 6)])[topic].result()
        properties = plant_servers.QUICK_KAFKA | {"session.timeout.ms": "6000"}
        yield settings | {"brokers": [brokers], "properties": properties}
        for deletion in admin.delete_topics(topics).values():
            deletion.result()
    else:
        with MockKafka() as cluster:
            for name in topics:
                cluster.make_topic(name, 6)
            yield settings | {"brokers": [cluster.address], "properties": plant_servers.QUICK_KAFKA}


def test_a_machine_that_has_never_sent_to_kafka_is_named(kafka, model, story, tmp_path):
    producer = Producer({"bootstrap.servers": kafka["brokers"][0], "log_level": 0})
    producer.produce(kafka["topic"], json.dumps(story[0]), "p0", 0)
    producer.flush()
    with daemon_in_thread(tmp_path, config(model, kafka)) as daemon:
        wait_for(lambda: scored(daemon))
        named = [
            sample.labels["machine"] for sample in daemon.samples("somwatch_machine_unassigned")
        ]
        assert named == daemon.get("/api/v1/status").json["unassigned_machines"]
        listed = daemon.get("/api/v1/machines").json
        assert daemon.machine("p1")["status"] == "no_data"
    assert sorted(named) == sorted(MACHINES[1:])
    silent = [each["machine"] for each in listed if each["last_time"] is None]
    assert silent == sorted(named) and listed[-1]["not_scored"]["reason"] == "silent"


def test_a_verdict_follows_its_machine_to_another_replica(kafka, model, tmp_path):
    producer = Producer({"bootstrap.servers": kafka["brokers"][0], "log_level": 0})
    readings = made_up.healthy(400, 1, sensors=6)
    for during in (slice(60, 140), slice(260, 340)):
        readings = made_up.changed(readings, "s3", during, by=10)

    @contextmanager
    def replica(name, first, **serve):
        (folder := tmp_path / name).mkdir()
        settings = {"serve": serve, "machines": {"*": {"model": str(model)}}, "sources": [kafka]}
        with daemon_in_thread(folder, json.dumps(settings)) as daemon:
            for row in as_rows("p0", readings.rows(slice(first, first + 200))):
                producer.produce(kafka["topic"], json.dumps(row), "p0", 0)
            producer.flush()
            wait_for(lambda: scored(daemon) == first + 200)
            yield daemon

    shared = str(tmp_path / "versions")
    with replica("a", 0) as daemon:
        verdict = f"/api/v1/events/{daemon.events()[0]['id']}/verdict", {"verdict": "normal"}
        assert "versions_dir" in daemon.post(*verdict).json["error"]
        settings = json.loads(daemon.config.read_text()) | {"serve": {"versions_dir": shared}}
        daemon.config.write_text(json.dumps(settings))
        daemon.post("/-/reload")
        assert daemon.post(*verdict).status == 200
    with replica("b", 200, versions_dir=shared) as daemon:
        assert daemon.metric("somwatch_alarms_total") == 1
        assert daemon.events()[0]["verdict"]["verdict"] == "normal"


def test_kafka_replicas_come_and_go_while_alarms_are_open(
    kafka, model, story, unbroken, tmp_path, quick_start, cli
):
    producer = Producer({"bootstrap.servers": kafka["brokers"][0], "log_level": 0})

    def send(start, end):
        for row in story[start * len(MACHINES) : end * len(MACHINES)]:
            partition = MACHINES.index(row["machine"]) % 6
            producer.produce(kafka["topic"], json.dumps(row), row["machine"], partition)
        producer.flush()

    def shares(*daemons):
        return [[s.labels["machine"] for s in d.samples("somwatch_alarm")] for d in daemons]

    def settled(rows, *daemons):
        """Each has a third of the machines, no two the same one, and all have scored every row."""
        owned = shares(*daemons)
        even = {len(share) for share in owned} == {4}
        return even and {*chain(*owned)} == {*MACHINES} and scored(*daemons) == rows * len(MACHINES)

    with ExitStack() as stack, ThreadPoolExecutor() as pool:

        def start(name):
            return stack.enter_context(serving(tmp_path / name, config(model, kafka)))

        victim, *others = pool.map(start, "abc")
        send(0, 190)
        wait_for(lambda: settled(190, victim, *others))
        for rows in (195, 200):  # The last rows are scored, and most likely not yet saved.
            send(rows - 5, rows)
            wait_for(lambda rows=rows: settled(rows, victim, *others))
        assert victim.metric("somwatch_alarm") == 4
        victim.process.kill()
        send(200, 220)
        others.append(start("d"))
        wait_for(lambda: settled(220, *others))
        assert [daemon.metric("somwatch_alarm") for daemon in others] == [4, 4, 4]
        send(220, ROWS)
        wait_for(lambda: settled(ROWS, *others))

        events = [event for daemon in others for event in daemon.events()]
        assert sum(daemon.metric("somwatch_alarms_total") for daemon in others) == len(unbroken)
    left_behind = json.loads(cli("events", "--state-dir", tmp_path / "a" / "state", "--json").out)
    assert essence(events + [event for event in left_behind if event["end"]]) == unbroken
