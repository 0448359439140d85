"""MQTT at QoS 1 from Mosquitto: the daemon beside a paho subscriber that only acknowledges."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from benchmarks.backlog import MACHINES, Rows, clearing_rate, paused, subscriber
from benchmarks.daemon import write_models
from benchmarks.measure import print_table
from tests.support.brokers import Mosquitto

STEPS = 100
ROUNDS = 3
PROTOCOLS = {"5": MQTTv5, "3.1.1": MQTTv311}


def only_acknowledge(port, protocol):
    """Print a line once subscribed, and another after each round."""
    client, count = (
        Client(CallbackAPIVersion.VERSION2, protocol=PROTOCOLS[protocol]),
        itertools.count(1),
    )
    client.on_subscribe = lambda *_: print(flush=True)
    client.on_message = lambda *_: next(count) % (STEPS * MACHINES) or print(flush=True)
    window = Properties(PacketTypes.CONNECT)
    window.ReceiveMaximum = 8000  # as wide as somwatch's
    client.connect("127.0.0.1", int(port), properties=window if protocol == "5" else None)
    client.subscribe("paho/+", qos=1)
    client.loop_forever()


@contextmanager
def baseline(port, protocol):
    command = [sys.executable, "-m", "benchmarks.mqtt", str(port), protocol]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def publish(port, root, rows):
    client = Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages = 0
    client.connect("127.0.0.1", port)
    receipts = [client.publish(f"{root}/p{machine}", row, qos=1) for machine, row in rows]
    while not receipts[-1].is_published():
        client.loop()
    client.disconnect()


def race(folder, protocol):
    program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
    rows, ours, theirs = Rows(), [], []
    with Mosquitto(program, folder, "allow_anonymous true\nmax_queued_messages 0") as broker:
        source = {
            "kind": "mqtt",
            "url": broker.url,
            "topic": "plant/{machine}",
            "protocol": protocol,
        }
        with (
            subscriber(folder, protocol, source) as daemon,
            baseline(broker.port, protocol) as paho,
        ):
            for _ in range(ROUNDS):
                load = rows(STEPS)
                ours.append(clearing_rate([daemon], partial(publish, broker.port, "plant"), load))
                with paused(paho):
                    publish(broker.port, "paho", load)
                start = time.perf_counter()
                paho.stdout.readline()
                theirs.append(len(load) / (time.perf_counter() - start))
    return f"MQTT {protocol}", max(ours), max(theirs), max(ours) / max(theirs)


def main():
    with tempfile.TemporaryDirectory() as name:
        write_models(Path(name), MACHINES)
        print_table(
            "Messages a second, each one row; 200 machines x 16 sensors",
            ("Protocol", "somwatch", "paho, only acknowledging", "Ratio"),
            (race(Path(name), protocol) for protocol in PROTOCOLS),
        )


if __name__ == "__main__":
    only_acknowledge(*sys.argv[1:]) if sys.argv[1:] else main()
