import subprocess

import pytest
from paho.mqtt import publish

from tests.support import plant_servers
from tests.support.brokers import Mosquitto
from tests.support.sources import NotingLink, eventually, running


@pytest.fixture
def plant(program, tmp_path):
    with plant_servers.mqtt(program, tmp_path) as plant:
        yield plant


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_the_broker_keeps_all_that_was_not_committed(plant, protocol):
    settings = plant.settings | {"protocol": protocol}
    with running(settings) as link:
        plant.send(0)
        eventually(link.values)
        link.disk_full = True
        plant.send(1)
        eventually(lambda: link.waiting)
    plant.server.publish(*(("plant/p101", f'{{"flow": {flow}}}') for flow in range(2, 100)))
    with running(settings) as link:
        eventually(lambda: 99 in link.values())
    assert link.values() == list(range(1, 100))


def test_two_daemons_with_one_config_do_not_evict_each_other(plant):
    with running(plant.settings) as one, running(plant.settings, NotingLink("two")) as two:
        plant.send(1)
        eventually(lambda: one.values() and two.values())
    assert one.problems == two.problems == one.warnings == []


def test_a_retained_message_is_no_reading(plant):
    plant.server.publish(("plant/p101", '{"flow": 1}'), retain=True)
    with running(plant.settings) as link:
        plant.server.publish(("plant/p101", '{"flow": 2}'), retain=True)
        eventually(link.values)
    assert (link.values(), link.rejected) == ([2], {"retained": 1})


def test_rubbish_and_large_messages_hold_nothing_up(plant):
    rows = "\n".join(
        f'{{"time": {time}, "flow": 7, "note": "{"x" * 5000}"}}' for time in range(400)
    )
    with running(plant.settings) as link:
        plant.server.publish(("plant/p101", b"\xff{"), ("plant/p101", rows))
        eventually(lambda: len(link.values()) == 400)
    assert (link.rejected, link.problems) == ({"malformed": 1}, [])


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_a_publishers_properties_and_qos_do_not_matter(plant, program, qos):
    with running(plant.settings) as link:
        for flow, note in enumerate(["short", "long" * 100]):
            options = f"-h 127.0.0.1 -p {plant.server.port} -V 5 -q {qos} -t plant/p101"
            options += f' -D publish user-property note {note} -m {{"flow":{flow}}}'
            subprocess.run([program("mosquitto_pub"), *options.split()], check=True)
        eventually(lambda: sorted(link.values()) == [0, 1])
    assert link.problems == []


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_broker_that_grants_only_qos_0_is_read_and_remarked_on(program, tmp_path, protocol):
    with Mosquitto(program("mosquitto"), tmp_path, "allow_anonymous true\nmax_qos 0") as broker:
        settings = {"kind": "mqtt", "url": broker.url, "topic": "{machine}/{sensor}"}
        with running(settings | {"protocol": protocol}) as link:
            publish.single("p101/flow", 3, hostname="127.0.0.1", port=broker.port)
            assert eventually(link.values) == [3]
    assert "only QoS 0" in link.warnings[0]


def test_tls_and_passwords(program, tmp_path, monkeypatch, caplog):
    cert, key = plant_servers.make_certificate(program, tmp_path, "broker")
    own, own_key = plant_servers.make_certificate(program, tmp_path, "client")
    users = tmp_path / "users"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "me", "hunter2"], check=True)
    options = f"certfile {cert}\nkeyfile {key}\ncafile {own}\nrequire_certificate true"
    monkeypatch.setenv("RIGHT", "hunter2")
    monkeypatch.setenv("WRONG", "hunter3")
    caplog.set_level("DEBUG")

    with Mosquitto(program("mosquitto"), tmp_path, f"{options}\npassword_file {users}") as broker:
        tls = {"ca_file": cert, "cert_file": own, "key_file": own_key}
        url = f"mqtts://127.0.0.1:{broker.port}"
        settings = {"kind": "mqtt", "url": url, "topic": "{machine}/{sensor}", "tls": tls}
        settings |= {"username": "me", "password": {"env": "RIGHT"}}
        with running(settings) as link:
            broker.publish(
                *(("p101/flow", flow) for flow in range(50)),
                auth={"username": "me", "password": "hunter2"},
                tls={"ca_certs": cert, "certfile": own, "keyfile": own_key},
            )
            eventually(lambda: link.values() == list(range(50)))

        for mistake, words in [
            ({"password": {"env": "WRONG"}}, "refused the connection"),
            ({"tls": tls | {"ca_file": own}}, "certificate verify failed"),
            ({"url": url.replace("127.0.0.1", "localhost")}, "Hostname mismatch"),
        ]:
            with running(settings | mistake, wait=False) as link:
                problem = eventually(lambda link=link: link.problems)[0]
            assert words in problem
            assert "hunter" not in problem + caplog.text

        with running(settings | {"password": {"env": "WRONG"}}, wait=False) as link:
            eventually(lambda: link.problems)
            monkeypatch.setenv("WRONG", "hunter2")
            eventually(lambda: link.is_up)
