import zlib
from contextlib import ExitStack, contextmanager
from itertools import count

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from somwatch.service.batch import Batch
from somwatch.service.decoders import sparkplug
from somwatch.service.decoders.sparkplug import Sparkplug, rebirth_command
from somwatch.service.decoders.sparkplug_schema import Payload
from somwatch.settings.sources import SparkplugSettings
from somwatch.times import SECOND, parse_time
from tests.support import plant as made_up
from tests.support import plant_servers
from tests.support.peers import peer
from tests.support.simulation import Simulation, catalog_of
from tests.support.sources import TAHU, NotingLink, contents, eventually, running

T = parse_time("2027-01-02T09:00:00")
LAPSE = ("p101", ("flow", "offset"))


def topic(kind):
    return f"spBv1.0/site/{kind}/edge{'/p101' if kind[0] == 'D' else ''}"


def decoder(**settings):
    return Sparkplug(SparkplugSettings(url="mqtt://127.0.0.1", **settings))


def hear(decoder, kind, payload):
    batch = Batch()
    decoder.decode(topic(kind), TAHU[payload], batch, 0)
    decoder.stop_waiting(batch, 2 * SECOND)
    return batch


def message(seconds, seq, *changes):
    """Each change is a metric's name and value, and how many seconds earlier it is stamped."""
    sent = T // 1000 + 1000 * seconds
    metrics = [
        {"name": name.encode(), "double_value": value, "timestamp": sent - 1000 * age}
        for name, value, age in changes
    ]
    return Payload(timestamp=sent, seq=seq, metrics=metrics).SerializeToString()


def hear_all(decoder, story):
    """A message comes every tenth of a second."""
    batch = Batch()
    for tenth, (place, payload) in enumerate(story):
        decoder.decode(place, payload, batch, tenth * SECOND // 10)
        decoder.stop_waiting(batch, tenth * SECOND // 10)
    return batch


@pytest.fixture
def born():
    born = decoder()
    assert not contents(hear(born, "NBIRTH", "node_birth"))
    birth = hear(born, "DBIRTH", "birth")
    assert contents(birth) == [("p101", T, {"flow": 31.5, "offset": -5})]
    assert birth.by_exception
    return born


def test_data_is_read_by_alias_at_its_own_time(born):
    assert contents(hear(born, "DDATA", "change")) == [
        ("p101", T + 1_500_000, {"flow": 32.25}),
        ("p101", T + 2 * SECOND, {"offset": -6}),
    ]
    assert not born.out_of_step


def test_every_numeric_type():
    row = {"Int8": -128, "Int16": -5, "Int32": -2e9, "Int64": -5e9, "UInt8": 255, "UInt16": 65535}
    row |= {"UInt32": 4e9, "UInt64": 5e9, "Float": 1.5, "Double": -0.1, "Boolean": 1}
    assert contents(hear(decoder(), "DBIRTH", "every_type")) == [("p101", T, row)]


def test_a_birth_replaces_the_aliases(born):
    assert contents(hear(born, "DBIRTH", "swapped_birth"))[0] == LAPSE
    assert contents(hear(born, "DDATA", "next_change")) == [
        ("p101", T + 3 * SECOND, {"offset": 33})
    ]


@pytest.mark.parametrize(
    ("kind", "payload"), [("NDEATH", "node_death"), ("DDEATH", "device_death")]
)
def test_a_death_ends_values_and_aliases(born, kind, payload):
    assert contents(hear(born, kind, payload)) == [LAPSE]
    assert hear(born, "DDATA", "next_change").rejected == {"no_birth": 1}
    assert born.out_of_step == {("site", "edge")}


def test_the_will_of_an_earlier_session_is_ignored(born):
    assert not contents(hear(born, "NDEATH", "older_node_death"))
    assert contents(hear(born, "DDATA", "change"))


def test_a_lost_message_ends_held_values(born):
    batch = hear(born, "DDATA", "next_change")
    assert contents(batch) == [LAPSE, ("p101", T + 3 * SECOND, {"flow": 33})]
    assert (batch.rejected, born.out_of_step) == ({"lost": 1}, {("site", "edge")})


def session(start, length):
    kinds = ["NBIRTH", "DBIRTH"] + ["DDATA"] * length
    return [
        (topic(kind), message(start + n, n % 256, *[("flow", start + n, 0)] * (n > 0)))
        for n, kind in enumerate(kinds)
    ]


@given(st.sets(st.integers(0, 138).map(lambda pair: 2 * pair), max_size=40), st.integers(0, 1))
@example({0, 254}, 0)
@example({0, 254}, 1)
@example({262}, 0)
def test_swapped_messages_are_read_as_if_in_order(pairs, offset):
    story = session(0, 260) + session(1000, 20)
    swapped = list(story)
    for at in {pair + offset for pair in pairs} - {261}:  # not across the second birth
        swapped[at], swapped[at + 1] = swapped[at + 1], swapped[at]
    node = decoder()
    batch = hear_all(node, swapped)
    assert contents(batch) == contents(hear_all(decoder(), story))
    assert not batch.rejected
    assert not node.out_of_step


def test_a_repeat_or_a_straggler_from_before_a_birth_costs_only_itself():
    first, second = session(0, 3), session(100, 40)
    story = [*first[:-1], second[0], first[-1], *second[1:5], *second[3:]]
    node = decoder()
    batch = hear_all(node, story)
    assert contents(batch) == contents(hear_all(decoder(), first[:-1] + second))
    assert (batch.rejected, node.out_of_step) == ({"late": 3}, set())


def test_data_that_follows_its_nodes_death_is_not_held(born):
    hear(born, "NDEATH", "node_death")
    batch = hear_all(born, [(topic("DDATA"), message(2, 2, ("flow", 1, 0)))])
    assert (contents(batch), batch.rejected) == ([], {"no_birth": 1})


@pytest.mark.parametrize("lag", [0, 120, -3600])
def test_a_batch_keeps_its_spacing_on_the_nodes_clock_whatever_the_devices_says(born, lag):
    changes = [("flow", second, lag + 10 - second) for second in range(1, 11)]
    batch = hear_all(born, [(topic("DDATA"), message(10, 2, *changes, ("offset", 7, 3)))])
    assert contents(batch) == [
        ("p101", T + second * SECOND, {"flow": second} | ({"offset": 7} if second == 7 else {}))
        for second in range(1, 11)
    ]


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    model = made_up.fit(made_up.healthy(1500, sensors=4, interval=SECOND))
    return catalog_of(model, tmp_path_factory.mktemp("fleet"))


@pytest.mark.parametrize("period", [1, 10])
@pytest.mark.parametrize("lag", [0, 120])
def test_a_fault_alarms_whatever_the_batching_and_the_devices_clock(catalog, period, lag):
    readings = made_up.changed(made_up.healthy(201, 1, sensors=4), "s3", slice(120, None), by=30)
    daemon, node = Simulation(catalog, T), decoder(machine="p1")
    node.decode(topic("NBIRTH"), message(0, 0), Batch(), T)
    unsent, seq = [], count(1)
    for second, row in enumerate(readings.values.tolist()):
        daemon.wait_until(T + second * SECOND)
        unsent += [(*pair, second) for pair in zip(readings.sensors, row, strict=True)]
        if second % period == 0:
            changes = [(name, value, lag + second - at) for name, value, at in unsent]
            batch, unsent, kind = Batch(), [], "DDATA" if second else "DBIRTH"
            node.decode(topic(kind), message(second, next(seq), *changes), batch, daemon.now)
            assert not daemon.take(batch).rejected
    assert daemon.scored("times").tolist() == [T + second * SECOND for second in range(201)]
    (event,) = daemon.events.values()
    assert 120 <= (event.start - T) / SECOND < 140
    assert event.end is None


@pytest.mark.parametrize("devices", [["s0 s1 s2 s3"], ["s0 s1", "s2 s3"]], ids=["one", "two"])
def test_changes_that_a_node_stored_in_an_outage_give_a_late_event(catalog, devices):
    readings = made_up.changed(made_up.healthy(120, 1, sensors=4), "s3", slice(70, 90), by=30)
    daemon, node = Simulation(catalog, T), decoder(machine="p1")

    def send(kind, device, second, seq, rows=(), historical=False):
        changes = [
            (name, readings.values[row, int(name[1])], second - row)
            for row in rows
            for name in device.split()
            if not historical or row % 2 == 0 or name == "s3"
        ]
        payload, batch = Payload.FromString(message(second, seq, *changes)), Batch()
        for metric in payload.metrics:
            metric.is_historical = historical
        place = f"spBv1.0/site/{kind}/edge{device and '/'}{device}"
        daemon.wait_until(T + second * SECOND)
        node.decode(place, payload.SerializeToString(), batch, daemon.now)
        assert not daemon.take(batch).rejected + daemon.take(node.take_history()).rejected

    for second in (0, 119):
        seq = count()
        send("NBIRTH", "", second, next(seq))
        for device in devices:
            send("DBIRTH", device, second, next(seq), [second])
        if not second:
            send("NDEATH", "", 10, 0)
    for device in devices:
        for start in range(11, 119, 27):
            send("DDATA", device, 119, next(seq), range(start, start + 27), historical=True)
    (event,) = daemon.events.values()
    assert (event.late, event.top_sensor) == (True, "s3")
    assert 70 <= (event.start - T) / SECOND <= 72 and 90 <= (event.end - T) / SECOND < 119
    daemon.wait_until(T + 125 * SECOND)
    np.testing.assert_array_equal(daemon.scored("actual")[-1], readings.values[-1])


def test_equal_device_names_under_two_nodes_are_not_mixed(born):
    twin = [(place.replace("edge", "other"), payload) for place, payload in session(0, 1)]
    batch = hear_all(born, [*twin, (topic("DDATA"), TAHU["change"])])
    assert contents(batch) == [("p101", ("flow",)), ("p101", T + 2 * SECOND, {"offset": -6})]
    assert batch.rejected == {"unmapped": 3}
    assert batch.errors[0].startswith("site/edge/p101 and site/other/p101 both pass for")

    hear_all(born, twin)
    assert not born.out_of_step  # or the two would be asked for births in turn, without end

    hear_all(born, [("spBv1.0/site/NDEATH/other", b"")])
    assert born.out_of_step == {("site", "edge")}
    assert contents(hear(born, "DDATA", "next_change")) == [("p101", T + 3 * SECOND, {"flow": 33})]
    assert not born.clashes


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"rubbish", "neither DEFLATE nor GZIP"),
        (zlib.compress(TAHU["change"])[:-9], "cut short"),
        (zlib.compress(bytes(17 << 20), 1), "over 16 MB"),
        (zlib.compress(b"\xff"), "not Sparkplug B"),
    ],
    ids=["rubbish", "cut", "huge", "other"],
)
def test_a_compressed_payload_that_cannot_be_read_is_counted(born, body, words):
    payload = Payload(uuid=b"SPBV1.0_COMPRESSED", body=body).SerializeToString()
    batch = hear_all(born, [(topic("DDATA"), payload)])
    assert batch.rejected == {"malformed": 1}
    assert words in batch.errors[0]


def test_seq_wraps():
    node = decoder()
    hear(node, "DBIRTH", "last_seq")
    assert not hear(node, "DDATA", "first_seq").rejected


@pytest.mark.parametrize(
    ("payload", "expected", "rejected"),
    [
        ("null_value", [("p101", ("flow",))], {}),
        (
            "bad_quality",
            [("p101", T + 2 * SECOND, {"offset": 1}), ("p101", ("flow",))],
            {"bad_quality": 1},
        ),
        ("history", [], {}),
    ],
)
def test_values_that_are_no_readings(born, payload, expected, rejected):
    batch = hear(born, "DDATA", payload)
    assert (contents(batch), batch.rejected) == (expected, rejected)


def test_nan_ends_a_value_as_null_does(born):
    batch = Batch()
    born.decode(topic("DDATA"), message(2, 2, ("flow", np.nan, 0)), batch, 0)
    born.stop_waiting(batch, 2 * SECOND)
    assert contents(batch) == [("p101", ("flow",))]


def test_one_node_may_hold_many_machines_in_folders_and_templates():
    batch = hear(decoder(metric="Pumps/{machine}/{sensor}"), "NBIRTH", "templates")
    assert contents(batch) == [("p101", T, {"flow": 2.5}), ("p102", T, {"motor/amps": 8})]
    assert batch.errors == ['"Weather/wind" does not fit "Pumps/{machine}/{sensor}".']


def test_invented_nodes_cannot_fill_memory(born, monkeypatch):
    monkeypatch.setattr(sparkplug, "_MOST_BYTES", 20_000)
    batch = Batch()
    for number in range(500):
        born.decode(f"spBv1.0/site/DDATA/edge{number}/p1", TAHU["change"], batch, 0)
    assert batch.rejected["too_large"]
    assert LAPSE in contents(batch)
    assert len(born.out_of_step) < 60


def test_our_rebirth_command_is_the_one_tahu_would_send():
    assert rebirth_command(("site", "edge"), T) == (topic("NCMD"), TAHU["rebirth_command"])


@contextmanager
def eavesdropping(broker):
    topics, subscribed = [], []
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: topics.append(message.topic)
    client.on_subscribe = lambda *_: subscribed.append(True)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#")
    client.loop_start()
    eventually(lambda: subscribed)
    yield topics
    broker.publish(("the/end", b""))
    eventually(lambda: "the/end" in topics)
    client.disconnect()
    client.loop_stop()


@pytest.mark.parametrize("may_ask", [False, True])
def test_asks_for_a_birth_once_and_only_if_allowed(may_ask, program, tmp_path):
    with (
        plant_servers.sparkplug(program, tmp_path) as plant,
        eavesdropping(plant.server) as topics,
        running(plant.settings | {"request_rebirth": may_ask, "reorder_timeout": "0s"}) as link,
    ):
        for total, payload in [(2, "change"), (3, "next_change")]:
            plant.server.publish((topic("DDATA"), TAHU[payload]))
            eventually(lambda total=total: link.rejected["no_birth"] == total)
        assert "site/edge" in link.warnings[0]

        story = [("NBIRTH", "node_birth"), ("DBIRTH", "birth"), ("DDATA", "change")]
        plant.server.publish(*((topic(kind), TAHU[payload]) for kind, payload in story))
        eventually(lambda: link.values() == [31.5, 32.25] and not link.warnings)
    assert [t for t in topics if "CMD" in t or "STATE" in t] == [topic("NCMD")] * may_ask


def test_history_comes_in_a_batch_of_its_own_that_names_the_devices_sensors(program, tmp_path):
    link, history = NotingLink(), []
    submit = link.submit
    link.submit = lambda batch: history.extend(contents(batch) * batch.historical) or submit(batch)
    story = [("NBIRTH", "node_birth"), ("DBIRTH", "birth"), ("DDATA", "history")]
    with plant_servers.sparkplug(program, tmp_path) as plant, running(plant.settings, link):
        plant.server.publish(*((topic(kind), TAHU[payload]) for kind, payload in story))
        assert eventually(lambda: history) == [LAPSE, ("p101", T - 5 * SECOND, {"flow": 1})]


def test_tahus_edge_nodes(program, tmp_path):
    """They compress, were born before we came, share a device's name, and die by their wills."""

    def flow(value, **more):
        return [{"alias": 1, "type": "Int16", "value": value, **more}]

    ways = {"a": {"compress": True}, "b": {"compress": True, "algorithm": "GZIP"}}
    with plant_servers.sparkplug(program, tmp_path) as plant, ExitStack() as nodes:
        command = nodes.enter_context(peer(program("node"), "edge_node.js", tmp_path))
        for name, options in ways.items():
            command("start", plant.server.url, name, "pump", flow(-1, name="flow"), options)
        settings = plant.settings | {"reorder_timeout": "0s"}
        named = settings | {"machine": "{node}-{device}", "request_rebirth": True}
        with running(settings, NotingLink("unnamed")) as unnamed, running(named) as link:
            for name, options in ways.items():
                command("send", name, "pump", flow(-2), options)
                eventually(lambda name=name: -1 in link.values(f"{name}-pump"))
                command("send", name, "pump", flow(-3), options)
                eventually(lambda name=name: link.values(f"{name}-pump")[-1] == -3)
            eventually(lambda: "site/a/pump and site/b/pump" in str(unnamed.warnings))
            heard = len(link.seen)
            nodes.close()
            eventually(lambda: {*link.seen[heard:]} == {(f"{n}-pump", ("flow",)) for n in ways})
