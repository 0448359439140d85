"""Mosquitto and librdkafka's mock Kafka cluster, on loopback. Both can be stopped and restarted."""

import ctypes
import getpass
import socket
import subprocess
import time
from pathlib import Path

import confluent_kafka
from paho.mqtt import publish


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Program:
    """A server that is ready once its port is open."""

    def __init__(self, command, port):
        self.command, self.port = [str(part) for part in command], port

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.01)
        raise RuntimeError(f"{self.command} did not start")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Mosquitto(Program):
    def __init__(self, program, folder, options="allow_anonymous true"):
        port, config = free_port(), folder / "mosquitto.conf"
        config.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\n{options}\n")
        super().__init__([program, "-c", config], port)
        self.url = f"mqtt://127.0.0.1:{port}"

    def publish(self, *messages, retain=False, **options):
        """Each message is a topic and a payload. Returns once the broker has them all."""
        messages = [(topic, payload, 1, retain) for topic, payload in messages]
        publish.multiple(messages, "127.0.0.1", self.port, **options)


class MockKafka:
    """Through the C interface, since Python's cannot make topics or take the broker down."""

    def __init__(self):
        package = Path(confluent_kafka.__file__).parent
        bundled = [*package.parent.glob("confluent_kafka.libs/librdkafka*")]
        self._library = ctypes.CDLL(str([*bundled, *package.glob(".dylibs/librdkafka*")][0]))
        config = ctypes.c_void_p(self._function("conf_new")())
        self._function("conf_set")(config, b"log_level", b"0", None, 0)
        self._handle = ctypes.c_void_p(self._function("new")(0, config, None, 0))
        self._cluster = ctypes.c_void_p(self._function("mock_cluster_new")(self._handle, 1))
        self._mock("group_initial_rebalance_delay_ms", 0)
        self.address = ctypes.string_at(self._mock("cluster_bootstraps")).decode()

    def make_topic(self, name, partitions):
        self._mock("topic_create", name.encode(), partitions, 1)

    def fail_next(self, api_key, error_code):
        self._mock("push_request_errors_array", api_key, 1, (ctypes.c_int * 1)(error_code))

    def start(self):
        self._mock("broker_set_up", 1)

    def stop(self):
        self._mock("broker_set_down", 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._mock("cluster_destroy")
        self._function("destroy")(self._handle)

    def _mock(self, name, *arguments):
        return self._function(f"mock_{name}")(self._cluster, *arguments)

    def _function(self, name):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = ctypes.c_void_p
        return function
