"""History from a real Prometheus."""

import json
import ssl
import subprocess
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.request import urlopen

import numpy as np
import pytest

from somwatch.errors import InputError
from somwatch.times import SECOND, format_time
from tests.support.plant_servers import VictoriaMetrics, make_certificate
from tests.support.prometheus import _server
from tests.support.tables import read

START, STEPS, OUTAGE = 1_710_374_400, 12_000, range(500, 520)
RANGE = {"from": "2024-03-14 00:00:00", "until": "2024-03-14 03:19:59", "query_step": "1s"}
VALUES = np.random.default_rng(0).normal(50, 5, (3, 2, STEPS)).round(3)
SERIES = [
    'flow{{machine="{}"}}',
    'temp{{machine="{}",end="drive"}}',
    'temp{{machine="{}",end="free"}}',
]


@pytest.fixture(scope="module")
def url(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    lines = [
        f"{series.format(machine)} {value} {START + step}\n"
        for series, machines in zip(SERIES, VALUES, strict=True)
        for machine, values in zip(["p1", "p2"], machines, strict=True)
        for step, value in enumerate(values)
        if step not in OUTAGE
    ]
    (folder / "history.txt").write_text("".join(lines) + "# EOF\n")
    backfill = ["tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
    subprocess.run([program("promtool"), *backfill], cwd=folder, check=True, capture_output=True)
    flags = f"--storage.tsdb.path={folder / 'data'}", "--storage.tsdb.retention.time=100y"
    with _server(program("prometheus"), folder / "server", {}, *flags) as address:
        yield address


def test_history_is_paged_and_an_outage_stays_a_gap(url):
    dataset = read(url, query=['{__name__=~"flow|temp"}'], machine_column="machine", **RANGE)
    assert sorted(dataset.histories) == ["p1", "p2"]
    readings = dataset.histories["p2"].readings().select(["flow", "temp.drive", "temp.free"])
    kept = np.delete(np.arange(STEPS), OUTAGE)
    assert np.array_equal(readings.times, (START + kept) * 1_000_000)
    assert np.array_equal(readings.values, VALUES[:, 1, kept].T)


@pytest.fixture(scope="module")
def victoria(program, tmp_path_factory):
    with VictoriaMetrics(program("victoria-metrics"), tmp_path_factory.mktemp("vm")) as server:
        yield server


def test_a_server_whose_ranges_leave_out_their_start_loses_no_sample(victoria):
    for name, offset in {"level": 1000, "after": 1, "before": 999}.items():
        victoria.write(name, [(1000 * (START + step) + offset, step) for step in range(5)])
    dataset = read(victoria.url, query=["level", "after", "before"], **RANGE)
    assert dataset.histories[""].readings().values.tolist() == [[step] * 3 for step in range(5)]


def test_history_ends_where_the_server_begins_to_withhold_it(victoria):
    now = int(time.time())
    victoria.write("clock", [(1000 * at, at) for at in range(now - 90, now + 60)])
    recent = {"from": format_time((now - 80) * SECOND), "query_step": "1s"}
    readings = read(victoria.url, query=["clock"], **recent).histories[""].readings()
    assert len(readings) >= 45
    np.testing.assert_array_equal(readings.values[:, 0], readings.times // SECOND)


def test_train_and_score_from_a_url(url, cli, tmp_path):
    source = [url, "--from", RANGE["from"], "--until", "2024-03-14 00:05:00", "--query-step", "1s"]
    source += ["--query", 'lps=flow{machine="p1"} / 3.6', "--query", 'temp{machine="p1"}']
    trained = cli("train", *source, "-o", tmp_path / "m.somw", "--json")
    assert json.loads(trained.out)["sensors"] == ["lps", "drive", "free"]
    assert len(cli("score", tmp_path / "m.somw", *source).out.splitlines()) == 302


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"query": ["flow"]}, 'column "machine" seems to tell machines'),
        ({"query": ["flow"], "machine_column": "machin"}, 'Did you mean "machine"'),
        ({"query": ["rate(flow"]}, "answered 400.*parse error"),
        ({"query": ["absent_metric"]}, "has no data for absent_metric"),
        ({}, "needs --query"),
    ],
)
def test_bad_queries(url, settings, message):
    with pytest.raises(InputError, match=message):
        read(url, **RANGE | {"query_step": "1m"} | settings)


@pytest.fixture
def guarded_url(url, program, tmp_path):
    """Prometheus checks no bearer tokens itself, so plants put a proxy in front of it."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == "Bearer s3cret"
            self.send_response(200 if is_known else 401)
            self.end_headers()
            if is_known:
                with urlopen(url + self.path) as answer:
                    self.wfile.write(answer.read())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*make_certificate(program, tmp_path, "proxy"))
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_https_and_a_token(guarded_url, saved, tmp_path, monkeypatch):
    def rows(token):
        settings = RANGE | {"query_step": "1m", "token_file": saved(token, "token")}
        return len(read(guarded_url, query=['flow{machine="p1"}'], **settings).histories[""])

    with pytest.raises(InputError, match=r"certificate verify failed.*SSL_CERT_FILE"):
        rows("s3cret")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "proxy.pem"))
    assert rows("s3cret\n") == rows("s3cret\r\n".encode("utf-16")) == 200
    with pytest.raises(InputError, match=r"answered 401.*--token-file"):
        rows("other")
    with pytest.raises(InputError, match=r"must hold one line: the token\.$"):
        rows("s3cret\nmore")


def test_a_url_that_is_no_prometheus(url):
    with pytest.raises(InputError, match=r"answered 404.*Check the URL"):
        read(f"{url}/nothing", query=["flow"], **RANGE)
