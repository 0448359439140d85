"""The daemon as Influx clients of both versions meet it."""

import json
from base64 import b64encode

import pytest
from influxdb_client import InfluxDBClient
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from somwatch.times import HOUR, MINUTE
from tests.support.plant import START, healthy

FIELDS = ",".join(f"{name}=1" for name in healthy(1).sensors)


@pytest.fixture
def daemon(serve, monkeypatch):
    monkeypatch.setenv("INGEST", "in:gest")
    monkeypatch.setenv("READ", "read")
    with serve("tokens: {ingest: {env: INGEST}, read: {env: READ}}") as daemon:
        yield daemon


def basic(login):
    return {"Authorization": f"Basic {b64encode(login).decode()}"}


def test_a_version_1_login_opens_the_write_routes_and_no_others(daemon):
    logins = [
        ("", basic(b"telegraf:in:gest"), 204),
        ("", basic(b":in:gest"), 204),
        ("?db=plant&u=me&p=in:gest", {}, 204),
        ("", {"Authorization": "Token me:in:gest"}, 204),
        ("", basic(b"me:read"), 403),
        ("", basic(b"me:\xff"), 401),
        ("", {"Authorization": "Basic é"}, 401),
        ("?u=in:gest&p=", {}, 401),
    ]
    line = f"pump,machine=p1 {FIELDS}".encode()
    for query, headers, status in logins:
        for path in ("/write", "/api/v2/write"):
            assert daemon.post(path + query, line, headers).status == status
        assert daemon.get(f"/metrics{query}", headers).status == 401


def test_times_in_minutes_and_hours(daemon):
    for precision, unit, count in [("m", MINUTE, START // MINUTE), ("h", HOUR, START // HOUR + 1)]:
        line = f"pump,machine=p1 {FIELDS} {count}".encode()
        assert daemon.post(f"/write?p=in:gest&precision={precision}", line).status == 204
        metrics = daemon.get("/metrics", {"Authorization": "Bearer read"}).text
        assert f'last_sample_timestamp_seconds{{machine="p1"}} {count * unit / 1e6}' in metrics


@pytest.mark.filterwarnings("ignore:This method is deprecated")
def test_the_client_finds_us_healthy_and_understands_each_refusal(daemon):
    refusals = [("wrong", "ns", "unauthorized"), ("read", "ns", "forbidden")]
    refusals += [("in:gest", "ns", "invalid"), ("in:gest", "weeks", "invalid")]
    for token, precision, code in refusals:
        with InfluxDBClient(daemon.url, token, org="plant") as client:
            assert (client.ping(), client.build()) == (True, "somwatch")
            assert client.health().status == "pass"
            with pytest.raises(ApiException) as refusal:
                client.write_api(SYNCHRONOUS).write("b", record="pump", write_precision=precision)
        body = json.loads(refusal.value.body)
        assert body["code"] == code
        assert body["error"] == body["message"] == refusal.value.message
