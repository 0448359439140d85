"""Kafka with one and two replicas, on librdkafka's mock cluster, beside batched HTTP.

`--fleet` instead gives one replica 5,000 machines at 1 Hz, and projects its costs to 100,000.
"""

import argparse
import math
import tempfile
import time
from functools import partial
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.backlog import MACHINES, Rows, accepted, clearing_rate, subscriber
from benchmarks.daemon import write_models
from benchmarks.measure import print_table
from tests.support.brokers import MockKafka
from tests.support.daemon import wait_for

PARTITIONS = 20  # The mock keeps 5 MiB of each.
STEPS = 750
ROUNDS = 3
STATE_TOPIC = "somwatch.readings.state"


def http_rate(daemon, rows):
    starts = range(0, len(rows), 5000)
    bodies = [b"\n".join(row for _, row in rows[start : start + 5000]) for start in starts]
    began = time.perf_counter()
    accepted = sum(daemon.post("/api/v1/readings", body).json["accepted"] for body in bodies)
    return accepted / (time.perf_counter() - began)


def cpu_seconds(daemons):
    return sum(daemon.metric("process_cpu_seconds_total") for daemon in daemons)


def measure(daemons, rate_of, rows):
    """The best rate, and the CPU microseconds that a row took over all rounds."""
    began = cpu_seconds(daemons)
    rate = max(rate_of(rows(STEPS)) for _ in range(ROUNDS))
    return rate, 1e6 * (cpu_seconds(daemons) - began) / (ROUNDS * STEPS * MACHINES)


def send(producer, load):
    for machine, row in load:
        producer.produce("readings", row, f"p{machine}", machine % PARTITIONS)
    producer.flush()


def throughput(folder, source, publish):
    write_models(folder, MACHINES)
    rows = Rows()

    def kafka(*daemons):
        share = MACHINES // len(daemons)
        publish(rows(1))
        wait_for(lambda: all(d.metric("somwatch_machines") == share for d in daemons))
        time.sleep(1)
        return measure(daemons, lambda load: clearing_rate(daemons, publish, load), rows)

    with subscriber(folder, "one", source) as one:
        http, cpu = measure([one], lambda load: http_rate(one, load), rows)
        yield "HTTP, 5,000-line requests", http, 1.0, cpu
        rate, cpu = kafka(one)
        yield "Kafka, one replica", rate, rate / http, cpu
        with subscriber(folder, "two", source) as two:
            rate, cpu = kafka(one, two)
            yield "Kafka, two replicas", rate, rate / http, cpu


def checkpoint_bytes(source):
    reader = Consumer({"bootstrap.servers": source["brokers"][0], "group.id": "measuring"})
    reader.assign([TopicPartition(STATE_TOPIC, 0, OFFSET_BEGINNING)])
    size = len(reader.poll(30).value())
    reader.close()
    return size


def fleet(folder, source, publish, machines=5000, seconds=30, goal=100_000):
    write_models(folder, machines)
    rows = Rows(machines)
    with subscriber(folder, "one", source) as daemon:
        publish(rows(1))
        wait_for(lambda: accepted(daemon) == machines)
        began, start = cpu_seconds([daemon]), time.perf_counter()
        for second in range(seconds):
            time.sleep(max(start + second - time.perf_counter(), 0))
            publish(rows(1))
        wait_for(lambda: accepted(daemon) == machines * (seconds + 1))
        cores = (cpu_seconds([daemon]) - began) / seconds
        memory = daemon.metric("process_resident_memory_bytes") / 2**20
    state, scale = machines * checkpoint_bytes(source) / 5 / 2**20, goal / machines
    yield "Cores in use", cores, cores * scale
    yield "Memory (MB)", memory, memory * scale
    yield "State written, saving every 5 s (MB/s)", state, state * scale
    yield "Replicas, each at most half busy", math.ceil(2 * cores), math.ceil(2 * cores * scale)


def main(is_fleet):
    with tempfile.TemporaryDirectory() as name, MockKafka() as cluster:
        for topic in ("readings", STATE_TOPIC):
            cluster.make_topic(topic, PARTITIONS)
        unbounded = {"queue.buffering.max.messages": 0, "log_level": 0}
        publish = partial(send, Producer({"bootstrap.servers": cluster.address, **unbounded}))
        source = {"kind": "kafka", "brokers": [cluster.address], "topic": "readings"}
        source["properties"] = {"session.timeout.ms": "10000", "heartbeat.interval.ms": "500"}
        if is_fleet:
            header = "At 1 Hz", "5,000 machines, measured", "100,000 machines, projected"
            print_table("Kafka, 16 sensors a machine", header, fleet(Path(name), source, publish))
        else:
            print_table(
                "200 machines x 16 sensors, one row a message; the broker shares the host",
                ("Way in", "Rows a second", "Ratio to HTTP", "CPU µs a row"),
                throughput(Path(name), source, publish),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fleet", action="store_true")
    main(parser.parse_args().fleet)
