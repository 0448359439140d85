import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from uuid import UUID

import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole

from somwatch.errors import InputError
from somwatch.service.sources import build_source, opcua, opcua_subscription
from somwatch.times import SECOND, from_datetime
from tests.support import plant_servers
from tests.support.brokers import free_port
from tests.support.peers import peer
from tests.support.sources import NotingLink, eventually, on_a_loop, running, source_settings


@pytest.fixture(scope="module")
def plant():
    with plant_servers.opcua() as plant:
        yield plant


@pytest.fixture(autouse=True)
def frequent_checks(monkeypatch):
    monkeypatch.setattr(opcua, "_CHECK_SECONDS", 0)


@pytest.fixture(scope="module")
def node_opcua(program, tmp_path_factory):
    """Another maker's server, which takes 100 items a call and has 250."""
    port, sensors = free_port(), tuple(f"s{number}" for number in range(250))
    with peer(program("node"), "opcua_server.js", tmp_path_factory.mktemp("opcua")) as command:
        command("start", port, [f"p101.{sensor}" for sensor in sensors], 100)
        settings = {"kind": "opcua", "url": f"opc.tcp://127.0.0.1:{port}", "every": "50ms"}
        settings["node"] = "nsu=urn:test:plant;s={machine}.{sensor}"
        yield SimpleNamespace(command=command, settings=settings, sensors=sensors)


def watching(*sensors):
    link = NotingLink()
    link.watched = {"p101": sensors}
    return link


@pytest.mark.parametrize("stated", [True, False])
def test_a_server_that_takes_few_items_a_call_is_asked_in_several(node_opcua, stated):
    node_opcua.command("stateLimit", stated)
    with running(node_opcua.settings, watching(*node_opcua.sensors)) as link:
        eventually(lambda: all(link.values(sensor=sensor) for sensor in node_opcua.sensors))
        link.watched = {}
        lapsed = eventually(lambda: [entry[1] for entry in link.seen if len(entry) == 2])
    assert lapsed == [node_opcua.sensors]
    assert link.problems == link.warnings == []


def test_a_server_that_has_failed_is_down_until_it_runs_again(node_opcua):
    with running(node_opcua.settings, watching("s0")) as link:
        node_opcua.command("setState", ua.ServerState.CommunicationFault)
        node_opcua.command("write", "p101.s0", 1, 0)
        eventually(lambda: 1 in link.values(sensor="s0"))
        assert not link.problems

        node_opcua.command("setState", ua.ServerState.Failed)
        try:
            assert "state as Failed" in eventually(lambda: link.problems)[0]
            node_opcua.command("write", "p101.s0", 2, 0)
            eventually(lambda: len(link.problems) > 2)
            assert not link.is_up
            assert 2 not in link.values(sensor="s0")
        finally:
            node_opcua.command("setState", ua.ServerState.Running)
        eventually(lambda: 2 in link.values(sensor="s0"))


def test_devices_with_clocks_of_their_own_are_read_by_the_servers(node_opcua):
    began, lags = time.time(), {"s1": 120, "s2": 0, "s3": -3600}
    with running(node_opcua.settings, watching(*lags)) as link:
        for value in (1, 2, 3):
            for sensor, lag in lags.items():
                node_opcua.command("write", f"p101.{sensor}", value, lag)
            eventually(lambda value=value: all(value in link.values(sensor=s) for s in lags))
    assert all(began - 1 < at / SECOND < time.time() for _, at, _ in link.seen)


def test_a_subscription_that_falls_silent_is_made_afresh(plant, monkeypatch):
    monkeypatch.setattr(opcua_subscription, "_KEEP_ALIVE", SECOND // 50)
    monkeypatch.setattr(opcua_subscription, "_PATIENCE_SECONDS", 0.9)
    with running(plant.settings) as link:
        eventually(link.values)
        service = plant.server.ua.iserver.subscription_service
        for subscription_id, subscription in list(service.subscriptions.items()):
            plant.server.run(
                service.delete_subscriptions([subscription_id], subscription.session_id)
            )
        plant.send(8.5)
        eventually(lambda: 8.5 in link.values())
    assert link.problems[0] == "The server has stopped reporting."


def test_times_and_quality(plant):
    now = datetime.now(UTC)
    plant.server.write("p101.flow", 1.0, at=now - timedelta(days=3))
    with running(plant.settings) as link:
        eventually(link.values)
        assert link.seen[0][1] > from_datetime(now - timedelta(minutes=1))

        now = datetime.now(UTC)
        for tenth, status in enumerate(["GoodLocalOverride", "Uncertain", "BadSensorFailure"], 1):
            at = now + timedelta(seconds=tenth / 10)
            plant.server.write("p101.flow", 1.0 + tenth, status, at)
        eventually(lambda: len(link.seen) == 4)
    good = ("p101", from_datetime(now + timedelta(seconds=0.1)), {"flow": 2})
    assert link.seen[1:] == [good, ("p101", ("flow",)), ("p101", ("flow",))]
    assert link.rejected == {"bad_quality": 2}


def test_nan_ends_a_value(plant):
    plant.server.write("p101.flow", 1.0)
    with running(plant.settings) as link:
        eventually(link.values)
        plant.server.write("p101.flow", float("nan"))
        eventually(lambda: link.seen[-1] == ("p101", ("flow",)))


def test_a_tag_that_is_gone_after_a_restart_costs_only_itself(plant, monkeypatch):
    monkeypatch.setattr(opcua, "_RETRY_SECONDS", 0)
    plant.server.add("p101.amps", 5.0)
    link = NotingLink()
    link.watched = {"p101": ("amps", "flow")}
    with running(plant.settings, link):
        eventually(lambda: link.values(sensor="amps"))
        plant.server.stop()
        plant.server.remove("p101.amps")
        plant.server.start()
        assert eventually(lambda: link.warnings) == [
            "nsu=urn:test:plant;s=p101.amps: BadNodeIdUnknown"
        ]
        plant.server.add("p101.amps", 6.0)
        plant.send(7.0)
        eventually(lambda: 7 in link.values() and 6 in link.values(sensor="amps"))
        assert not link.warnings


def test_follows_the_machines_that_are_watched_and_listed_nodes(plant):
    plant.server.add("p102.running", True)
    plant.server.add("FT-17", 17)
    plant.send(1.0)
    nodes = {"p103": {"flow": f"ns={plant.server.namespace};s=FT-17"}}
    with running(plant.settings | {"nodes": nodes}) as link:
        eventually(lambda: link.values("p103") == [17])
        link.watched = {"p102": ("running",)}
        plant.send(2.0)
        eventually(lambda: link.values("p102", "running") == [1])
    assert ("p101", ("flow",)) in link.seen


def test_overflow_is_counted_and_the_present_value_is_fetched_again(plant, monkeypatch):
    monkeypatch.setattr(opcua_subscription, "_MOST_CHANGES", 2)
    plant.send(0.0)
    with running(plant.settings) as link:
        eventually(link.values)
        for flow in range(1, 9):
            link.disk_full = True
            plant.send(float(flow))
            eventually(lambda: link.waiting)
        link.disk_full = False
        eventually(lambda: link.rejected["overflow"] and link.values()[-1] == 8)


class OneUser:
    def get_user(self, iserver, username=None, password=None, certificate=None):
        return User(UserRole.User) if (username, password) == ("me", "hunter2") else None


def test_security_modes_and_passwords(program, tmp_path, monkeypatch):
    cert, key = plant_servers.make_certificate(program, tmp_path, "plc")
    own, own_key = plant_servers.make_certificate(program, tmp_path, "client")
    monkeypatch.setenv("RIGHT", "hunter2")
    monkeypatch.setenv("WRONG", "hunter3")
    policies = ua.SecurityPolicyType
    with on_a_loop() as run:
        server = plant_servers.OpcUaServer(run, user_manager=OneUser())
        run(server.ua.load_certificate(cert))
        run(server.ua.load_private_key(key))
        offered = [policies.Basic256Sha256_SignAndEncrypt, policies.Aes256Sha256RsaPss_Sign]
        server.ua.set_security_policy(offered)
        server.add("flow", 3.0)
        server.start()
        security = {"cert_file": own, "key_file": own_key, "server_cert_file": cert}
        settings = {"kind": "opcua", "url": server.url, "node": "ns=2;s={sensor}", "every": "20ms"}
        settings |= {"username": "me", "password": {"env": "RIGHT"}, "security": security}

        for choice in [{}, {"mode": "Sign", "policy": "Aes256Sha256RsaPss"}]:
            with running(settings | {"security": security | choice}) as link:
                assert eventually(link.values) == [3]
        with running(settings | {"password": {"env": "WRONG"}}, wait=False) as link:
            assert "BadUserAccessDenied" in eventually(lambda: link.problems)[0]
        with running(settings | {"security": None}, wait=False) as link:
            assert "Set `security`" in eventually(lambda: link.problems)[0]
        monkeypatch.setattr(opcua, "_PATIENCE_SECONDS", 0.5)
        impostor = security | {"server_cert_file": own}
        with running(settings | {"security": impostor}, wait=False) as link:
            eventually(lambda: link.problems)
        assert not link.seen
        server.stop()

    with pytest.raises(InputError, match="is not the key of"):
        build_source(source_settings(settings | {"security": security | {"key_file": key}}))


def test_namespace_uri_resolves_every_identifier_type(plant):
    uri, guid = "urn:test:line;2", UUID("72962b91-fa75-4ae6-8d28-b404dc7daf63")
    namespace_index = plant.server.run(plant.server.ua.register_namespace(uri))
    identifiers = {"i=1042": 1042, "s=a;b=c": "a;b=c", f"g={guid}": guid, "b=cDEwMQ==": b"p101"}
    nodes = {"unknown": "nsu=urn:test:unknown;i=1042"}
    for index, (text, identifier) in enumerate(identifiers.items()):
        node_id = ua.NodeId(identifier, namespace_index)
        browse_name = ua.QualifiedName(f"s{index}", namespace_index)
        objects = plant.server.ua.nodes.objects
        value = ua.Variant.from_python(10.0 + index)
        plant.server.run(objects.add_variable_with_id(node_id, browse_name, value))
        nodes[f"s{index}"] = f"nsu=urn:test:line%3B2;{text}"

    with running(plant.settings | {"nodes": {"p104": nodes}}) as link:
        eventually(lambda: all(link.values("p104", f"s{index}") for index in range(4)))

    assert [link.values("p104", f"s{index}") for index in range(4)] == [[10], [11], [12], [13]]
    assert link.warnings == ["nsu=urn:test:unknown;i=1042: the server has no such namespace."]
