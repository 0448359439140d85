import gzip
import socket
from urllib.parse import urlsplit

import pytest

from somwatch.service.live.alarms import Alarms
from tests.support.daemon import as_rows, wait_for
from tests.support.plant import healthy

READINGS = "/api/v1/readings"
PATTERN = 'machines: {"pump*": {model: pump.somw}}'


def rejected(daemon):
    samples = daemon.samples("somwatch_readings_rejected_total")
    return {sample.labels["reason"]: sample.value for sample in samples if sample.value}


def test_a_reply_means_that_the_row_is_scored(daemon):
    assert daemon.metric("somwatch_samples_scored_total", machine="p1") == 0
    reply = daemon.post(READINGS, as_rows("p1", healthy(1))[0])
    assert (reply.status, reply.json) == (200, {"accepted": 1, "rejected": 0, "errors": []})
    assert daemon.metric("somwatch_samples_scored_total", machine="p1") == 1
    assert 0 < daemon.metric("somwatch_novelty_score", machine="p1") < 1


def test_the_readings_of_one_request_may_come_in_any_order(daemon):
    assert daemon.post(READINGS, as_rows("p1", healthy(9))[::-1]).json["accepted"] == 9
    assert daemon.metric("somwatch_samples_scored_total", machine="p1") == 9


def test_every_dropped_reading_is_counted_by_reason(daemon):
    first, second, third = as_rows("p1", healthy(3))
    bad = [
        second,
        first,
        first | {"machine": "p11"},
        first | {"time": "2999-01-01T00:00:00Z"},
        first | {"time": "soon"},
        {"machine": "p1", "S0": 1},
        {"machine": "p1", "s0": "Bad"},
        "text",
    ]
    daemon.post(READINGS, [first, second])
    reply = daemon.post(READINGS, [*bad, third])
    assert (reply.status, reply.json["accepted"], reply.json["rejected"]) == (200, 1, len(bad))
    assert 'Did you mean "p1"?' in " ".join(reply.json["errors"])
    reasons = (
        "duplicate late unknown_machine stray_time bad_time no_known_sensor bad_value malformed"
    )
    assert rejected(daemon) == dict.fromkeys(reasons.split(), 1)
    assert daemon.metric("somwatch_samples_scored_total", machine="p1") == 3


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{nope", b"\xff\xfe", b'{"machine": "who", "s0": 1}']
)
def test_nothing_accepted_is_a_400_with_a_message(daemon, body):
    reply = daemon.post(READINGS, body)
    assert (reply.status, reply.json["accepted"], len(reply.json["errors"])) == (400, 0, 1)


def test_a_misspelt_tag_shows_against_what_the_model_expects(daemon):
    rows = as_rows("p1", healthy(5))
    for row in rows:
        row["S4 "], row["site"] = row.pop("s4"), "north"
    assert daemon.post(READINGS, [*rows, rows[0] | {"machine": "P-1"}]).json["accepted"] == 5
    machine = daemon.machine("p1")
    assert machine["missing_sensors"] == ["s4"]
    assert machine["unknown_sensors"] == [
        {"name": "S4 ", "readings": 5, "resembles": "s4"},
        {"name": "site", "readings": 5, "resembles": None},
    ]
    assert daemon.metric("somwatch_values_ignored_total", reason="unknown_sensor") == 10
    assert daemon.get("/api/v1/status").json["unknown_machines"] == {"P-1": 1}


def test_a_machine_that_comes_right_is_no_longer_unknown(serve):
    with serve("", PATTERN) as daemon:
        daemon.post(READINGS, {"machine": "pump1", "typo": 1})
        assert daemon.get("/api/v1/status").json["unknown_machines"] == {"pump1": 1}
        daemon.post(READINGS, as_rows("pump1", healthy(1)))
        assert daemon.get("/api/v1/status").json["unknown_machines"] == {}


def test_unknown_names_are_bounded(serve):
    row = as_rows("p1", healthy(1))[0]
    with serve("max_machines: 4", PATTERN) as daemon:
        daemon.post(READINGS, [row | {"machine": f"pump{n}"} for n in range(500)])
        daemon.post(READINGS, [row | {f"tag{n}": 1} for n in range(500)])
        assert daemon.metric("somwatch_machines") == 4
        assert rejected(daemon)["too_many_machines"] == 498
        assert len(daemon.get("/api/v1/status").json["unknown_machines"]) == 100
        assert len(daemon.machine("p1")["unknown_sensors"]) == 50


def test_patterns_share_one_model_and_their_machines_outlive_a_restart(serve):
    with serve("", PATTERN) as daemon:
        for name in ("pump7", 'pump/"8" {é}'):
            assert daemon.send(name, healthy(2)).status == 200
            assert daemon.machine(name)["samples_scored"] == 2
        assert daemon.send("pump\n9", healthy(2)).status == 400
        first, second = (m.model for name, m in daemon.daemon.fleet.machines.items() if "u" in name)
        assert first is second
    with serve("", PATTERN) as daemon:
        assert daemon.metric("somwatch_samples_scored_total", machine='pump/"8" {é}') == 2
        assert daemon.request("DELETE", "/api/v1/machines/pump7").status == 204
        assert daemon.request("DELETE", "/api/v1/machines/p1").status == 409
    with serve("", PATTERN) as daemon:
        assert daemon.get("/api/v1/machines/pump7").status == 404


def test_an_exception_costs_one_machine_one_block(daemon, monkeypatch):
    readings, follow = healthy(20), Alarms.follow

    def fail_for_p1(alarms, *arguments):
        assert alarms.machine != "p1"
        follow(alarms, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Alarms, "follow", fail_for_p1)
        reply = daemon.post(READINGS, as_rows("p1", readings) + as_rows("p2", readings))
    assert (reply.json["accepted"], rejected(daemon)) == (20, {"internal_error": 20})
    assert daemon.metric("somwatch_scoring_errors_total") == 1
    assert daemon.send("p1", readings).json["accepted"] == 20


def test_line_protocol_answers_as_telegraf_needs(daemon):
    line = gzip.compress(b"pump,machine=p1 s0=20,s1=28i 1735689600")
    packed = {"Content-Encoding": "gzip"}
    assert daemon.post("/api/v2/write?precision=s", line, packed).status == 204
    assert daemon.post("/write?precision=s", line, packed).status == 204
    assert daemon.metric("somwatch_readings_accepted_total") == 1
    assert daemon.post("/api/v2/write?precision=h", line, packed).status == 400
    assert daemon.post("/api/v2/write", b"pump,machine=who s0=1").json["code"] == "invalid"
    assert daemon.post("/api/v2/write", b"not gzip at all", packed).status == 400


def test_a_body_is_limited_once_unpacked(serve):
    with serve("max_body_megabytes: 1") as daemon:
        bomb = gzip.compress(b" " * (20 << 20))
        assert daemon.post(READINGS, bomb, {"Content-Encoding": "gzip"}).status == 413
        assert daemon.metric("somwatch_queued_bytes") == 0


def test_overload_asks_the_largest_upload_to_try_again(serve):
    with serve("max_queued_megabytes: 1") as daemon:
        with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), 30) as slow:
            head = f"POST {READINGS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 3000000\r\n\r\n"
            slow.sendall(head.encode() + b" " * 2_000_000)
            wait_for(lambda: daemon.daemon.uploads.queued_bytes > 2_016_000)
            assert daemon.send("p1", healthy(1)).status == 200
            reply = slow.recv(4096)
            assert b" 503 " in reply and b"Retry-After: 1" in reply
        assert daemon.metric("somwatch_queued_bytes") == 0
        assert daemon.metric("somwatch_requests_refused_total", code="503") == 1


def test_a_body_with_too_many_names_is_refused(daemon):
    names = [f"x{number}" for number in range(20_001)]
    for path, body in [
        (READINGS, [{"machine": name, "s0": 1} for name in names]),
        (READINGS, [{"machine": name, "time": 1.7e9, "s0": 1} for name in names]),
        (READINGS, [{"machine": "p1", name: 1} for name in names]),
        ("/api/v2/write", "".join(f"m,machine=p1 {name}=1\n" for name in names).encode()),
    ]:
        assert daemon.post(path, body).status == 413
    wide = {"machine": "p1"} | dict.fromkeys(names, 1)
    assert daemon.post(READINGS, [wide, *as_rows("p2", healthy(1))]).json["accepted"] == 1
    assert rejected(daemon) == {"too_large": 1}


def test_shards_split_the_fleet_as_hashmod_does(serve):
    # Prometheus's own relabelling tests put "baz" at 976 of 1000.
    with serve("shard: {index: 976, count: 1000}", 'machines: {"*": {model: pump.somw}}') as daemon:
        daemon.post(READINGS, as_rows("baz", healthy(1)) + as_rows("p1", healthy(1)))
        assert [m["machine"] for m in daemon.get("/api/v1/machines").json] == ["baz"]
        assert rejected(daemon) == {"other_shard": 1}
