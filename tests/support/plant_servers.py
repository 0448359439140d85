"""For each kind of source, its real server and a way to make p101's flow take a value."""

import json
import struct
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from itertools import count
from types import SimpleNamespace

import asyncua
from asyncua import ua
from confluent_kafka import Producer

from somwatch.service.decoders.sparkplug_schema import Payload
from tests.support.brokers import MockKafka, Mosquitto, Program, free_port
from tests.support.sources import eventually, on_a_loop

QUICK_KAFKA = {
    "session.timeout.ms": "2000",
    "heartbeat.interval.ms": "100",
    "fetch.wait.max.ms": "20",
    "reconnect.backoff.max.ms": "200",
}


def make_certificate(program, folder, name):
    """A self-signed certificate that serves both TLS and OPC UA, and its key."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}"
    names = f"subjectAltName=IP:127.0.0.1,URI:urn:test:{name}"
    command = [program("openssl"), *request.split(), "-addext", names, "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def make_certificate_chain(program, directory, name):
    """Create a CA with plain `openssl req -x509`, and a certificate for 127.0.0.1 signed by it.

    Returns the paths of the CA certificate, the server certificate and the server key.
    """
    directory = directory / name
    directory.mkdir()
    (directory / "extensions").write_text("subjectAltName=IP:127.0.0.1")
    new_key = "-newkey rsa:2048 -nodes -keyout"
    for arguments in (
        f"req -x509 {new_key} ca.key -subj /CN={name}-ca -out ca.pem",
        f"req {new_key} server.key -subj /CN={name} -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -extfile extensions -out server.pem",
    ):
        command = [program("openssl"), *arguments.split()]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory / "ca.pem", directory / "server.pem", directory / "server.key"


@contextmanager
def mqtt(program, folder):
    with Mosquitto(program("mosquitto"), folder) as server:
        yield SimpleNamespace(
            server=server,
            settings={"kind": "mqtt", "url": server.url, "topic": "plant/{machine}"},
            send=lambda flow: server.publish(("plant/p101", json.dumps({"flow": flow}))),
        )


@contextmanager
def sparkplug(program, folder):
    def send(flow):
        birth = Payload(metrics=[{"name": b"flow", "datatype": 10, "double_value": flow}])
        server.publish(("spBv1.0/site/DBIRTH/edge/p101", birth.SerializeToString()))

    with Mosquitto(program("mosquitto"), folder) as server:
        settings = {"kind": "sparkplug", "url": server.url}
        yield SimpleNamespace(server=server, settings=settings, send=send)


@contextmanager
def kafka(program=None, folder=None):
    seconds = count(1)

    def send(flow, machine="p101", partition=0):
        row = {"machine": machine, "time": next(seconds), "flow": flow}
        producer.produce("readings", json.dumps(row), partition=partition)
        producer.flush()

    with MockKafka() as server:
        server.make_topic("readings", 2)
        server.make_topic("somwatch.readings.state", 2)
        quick = {"log_level": 0, "linger.ms": 0, "reconnect.backoff.max.ms": 200}
        producer = Producer({"bootstrap.servers": server.address, **quick})
        settings = {"kind": "kafka", "brokers": [server.address], "topic": "readings"}
        settings["properties"] = QUICK_KAFKA
        yield SimpleNamespace(server=server, settings=settings, send=send, producer=producer)


class OpcUaServer:
    def __init__(self, run, **options):
        self.run, self.url = run, f"opc.tcp://127.0.0.1:{free_port()}"
        self.ua = asyncua.Server(**options)
        self.ua.set_endpoint(self.url)
        self.ua.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        run(self.ua.init())
        self.namespace = run(self.ua.register_namespace("urn:test:plant"))

    def add(self, name, value=0.0):
        node = ua.NodeId(name, self.namespace)
        browse_name, variant = ua.QualifiedName(name, self.namespace), ua.Variant.from_python(value)
        self.run(self.ua.nodes.objects.add_variable_with_id(node, browse_name, variant))

    def remove(self, name):
        self.run(self.ua.delete_nodes([self.ua.get_node(ua.NodeId(name, self.namespace))]))

    def write(self, name, value, status="Good", at=None):
        change = ua.DataValue(
            ua.Variant.from_python(value),
            StatusCode=ua.StatusCode(getattr(ua.StatusCodes, status)),
            SourceTimestamp=at or datetime.now(UTC),
        )
        self.run(self.ua.write_attribute_value(ua.NodeId(name, self.namespace), change))

    def start(self):
        self.run(self.ua.start())

    def stop(self):
        self.run(self.ua.stop())


@contextmanager
def opcua(program=None, folder=None):
    with on_a_loop() as run, ExitStack() as stack:
        server = OpcUaServer(run)
        server.add("p101.flow")
        server.start()
        stack.callback(server.stop)
        settings = {"kind": "opcua", "url": server.url, "every": "20ms"}
        settings["node"] = "nsu=urn:test:plant;s={machine}.{sensor}"
        yield SimpleNamespace(
            server=server, settings=settings, send=lambda flow: server.write("p101.flow", flow)
        )


class WritablePrometheus(Program):
    """Takes samples by remote write, which spares the seconds before a first scrape."""

    def __init__(self, program, folder, *flags):
        port, config = free_port(), folder / "prometheus.yml"
        config.write_text("{}")
        flags += (f"--config.file={config}", f"--storage.tsdb.path={folder / 'tsdb'}")
        flags += (f"--web.listen-address=127.0.0.1:{port}", "--web.enable-remote-write-receiver")
        super().__init__([program, *flags], port)
        self.url = f"http://127.0.0.1:{port}"

    def write(self, name, value, age=0, **labels):
        pairs = sorted({"__name__": name, **labels}.items())
        series = b"".join(
            _field(1, _field(1, k.encode()) + _field(2, v.encode())) for k, v in pairs
        )
        sample = (
            b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(int((time.time() - age) * 1000))
        )
        request = _field(1, series + _field(2, sample))
        snappy = _varint(len(request)) + bytes([60 << 2, len(request) - 1]) + request  # one literal
        eventually(lambda: self._post(snappy))

    def _post(self, body):
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}
        request = urllib.request.Request(f"{self.url}/api/v1/write", body, headers)
        try:
            with urllib.request.urlopen(request):
                return True
        except urllib.error.HTTPError as error:
            assert error.code == 503  # still starting
            return False


class VictoriaMetrics(Program):
    """With its default settings, but for keeping old samples."""

    def __init__(self, program, folder):
        port = free_port()
        flags = f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={folder / 'victoria'}"
        super().__init__([program, *flags, "-retentionPeriod=100y"], port)
        self.url = f"http://127.0.0.1:{port}"

    def write(self, series, points):
        """Each point is a time in milliseconds and a value."""
        lines = "".join(f"{series} {value} {moment}\n" for moment, value in points)
        urllib.request.urlopen(f"{self.url}/api/v1/import/prometheus", lines.encode()).close()

        def is_searchable():
            urllib.request.urlopen(f"{self.url}/internal/force_flush").close()
            with urllib.request.urlopen(f"{self.url}/api/v1/export?match={series}") as reply:
                return reply.read()

        eventually(is_searchable)


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


@contextmanager
def prometheus(program, folder):
    with WritablePrometheus(program("prometheus"), folder) as server:
        yield SimpleNamespace(
            server=server,
            settings={"kind": "prometheus", "url": server.url, "query": ["flow"], "every": "50ms"},
            send=lambda flow: server.write("flow", flow, machine="p101"),
        )
