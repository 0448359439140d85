"""Each source, from its real server to a commit. Kafka's server is librdkafka's mock cluster.

The figure is the daemon's CPU time, since the pace of OPC UA and Prometheus is set by a clock.
Each kind yields its settings, and a function that offers readings for the whole fleet.
"""

import logging
import shutil
import time
from contextlib import contextmanager
from typing import get_args

import msgspec
from confluent_kafka import Producer

from benchmarks.backlog import accepted, paused
from benchmarks.everything import cost
from benchmarks.everything.workload import simulate
from somwatch.service.decoders.sparkplug_schema import Payload
from somwatch.settings.sources import SourceSettings
from tests.support.brokers import MockKafka, Mosquitto
from tests.support.daemon import wait_for
from tests.support.plant_servers import QUICK_KAFKA, OpcUaServer, WritablePrometheus
from tests.support.sources import on_a_loop

TITLE, SCALE = "Sources, in microseconds of the daemon's CPU time for a machine's row", 1e6
QUEUED_STEPS, PACED_STEPS = 50, 5
PACED_MACHINES = 20  # their servers take one value at a time
PERIOD = 0.1


def everything():
    return {kind.__struct_config__.tag for kind in get_args(SourceSettings)}


def mosquitto(work):
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    return Mosquitto(program, work.scratch(), "allow_anonymous true\nmax_queued_messages 0")


@contextmanager
def mqtt(work, sensors):
    def offer(readings):
        rows = work.rows(readings)
        broker.publish(*((f"plant/{row['machine']}", msgspec.json.encode(row)) for row in rows))

    with mosquitto(work) as broker:
        yield {"url": broker.url, "topic": "plant/{machine}"}, offer


@contextmanager
def sparkplug(work, sensors):
    def offer(readings):
        nonlocal kind
        messages = []
        for moment, row in zip(readings.times.tolist(), readings.values.tolist(), strict=True):
            metrics = [
                {"name": name.encode(), "datatype": 10, "double_value": value}
                for name, value in zip(sensors, row, strict=True)
            ]
            payload = Payload(timestamp=moment // 1000, metrics=metrics).SerializeToString()
            messages += [(f"spBv1.0/site/{kind}/edge/{name}", payload) for name in work.machines]
            kind = "DDATA"
        broker.publish(*messages)

    kind = "DBIRTH"
    with mosquitto(work) as broker:
        yield {"url": broker.url}, offer


@contextmanager
def kafka(work, sensors):
    def offer(readings):
        for row in work.rows(readings):
            producer.produce("readings", msgspec.json.encode(row), row["machine"])
        producer.flush()

    with MockKafka() as cluster:
        for topic in ("readings", "somwatch.readings.state"):
            cluster.make_topic(topic, 4)
        producer = Producer({"bootstrap.servers": cluster.address, "log_level": 0})
        settings = {"brokers": [cluster.address], "topic": "readings"}
        yield settings | {"properties": QUICK_KAFKA | {"session.timeout.ms": "30000"}}, offer


@contextmanager
def opcua(work, sensors):
    def offer(readings):
        for row in readings.values.tolist():
            for machine in machines:
                for sensor, value in zip(sensors, row, strict=True):
                    server.write(f"{machine}.{sensor}", value)
            time.sleep(PERIOD)

    machines = work.machines[:PACED_MACHINES]
    nodes = {m: {s: f"nsu=urn:test:plant;s={m}.{s}" for s in sensors} for m in machines}
    with on_a_loop() as run:
        server = OpcUaServer(run)
        for machine in machines:
            for sensor in sensors:
                server.add(f"{machine}.{sensor}")
        server.start()
        try:
            yield {"url": server.url, "nodes": nodes, "every": f"{PERIOD}s"}, offer
        finally:
            server.stop()


@contextmanager
def prometheus(work, sensors):
    with WritablePrometheus(shutil.which("prometheus"), work.scratch()) as server:
        values = simulate(work.size, 40, 1).values[0].tolist()
        for machine in work.machines[:PACED_MACHINES]:
            for sensor, value in zip(sensors, values, strict=True):
                server.write(sensor, value, age=1, machine=machine)
        settings = {"url": server.url, "query": [f'{{__name__=~"{"|".join(sensors)}"}}']}
        yield settings | {"every": f"{PERIOD}s"}, lambda steps: time.sleep(PERIOD * len(steps))


def measure_one(work, source):
    is_paced = source in (opcua, prometheus)
    steps = PACED_STEPS if is_paced else QUEUED_STEPS
    machines = len(work.machines[: PACED_MACHINES if is_paced else None])
    readings = simulate(work.size, 40, 1 + steps)
    with (
        source(work, readings.sensors) as (settings, offer),
        work.daemon(sources=[{"kind": source.__name__, **settings}]) as daemon,
    ):

        def take():
            if is_paced:
                offer(readings.rows(slice(1, None)))
            else:
                with paused(daemon.process):
                    offer(readings.rows(slice(1, None)))
            wait_for(lambda: accepted(daemon) >= before + steps * machines)

        wait_for(lambda: daemon.metric("somwatch_source_up"))
        offer(readings.rows(slice(1)))
        wait_for(lambda: accepted(daemon) >= machines)
        before = accepted(daemon)
        _, cpu, megabytes = cost.of_job(take, daemon.process.pid)
        # Prometheus repeats its latest values for as long as it is asked.
        cpu /= accepted(daemon) - before if source is prometheus else steps * machines
    note = f"{PACED_MACHINES} machines at most" if is_paced else f"a backlog of {steps} steps"
    return f"`{source.__name__}`, {note}", cost.Cost(cpu, cpu, megabytes)


def measure(work):
    for name in ("asyncua", "paho"):  # they warn of having no security, and of disconnecting
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return (measure_one(work, source) for source in (mqtt, sparkplug, kafka, opcua, prometheus))
