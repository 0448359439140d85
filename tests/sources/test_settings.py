import pytest

from somwatch.errors import InputError
from somwatch.service.sources import build_source
from somwatch.settings.loader import load_config

MQTT = "kind: mqtt, url: 'mqtt://127.0.0.1'"
KAFKA = "kind: kafka, brokers: '127.0.0.1:9', topic: t"
OPCUA = "kind: opcua, url: 'opc.tcp://127.0.0.1:9'"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("kind: mqtt, url: 'mqtt://me:hunter2@127.0.0.1', topic: a", "must hold no login"),
        ("kind: mqtt, url: '127.0.0.1:1883', topic: a", "Write `url` as mqtt://HOST:PORT"),
        ("kind: mqtt, url: 'mqtt://127.0.0.1:x', topic: a", "Write `url` as"),
        (f"{MQTT}, topic: a, username: me, password: hunter2", "password"),
        (f"{MQTT}, topic: a, password: {{env: SECRET}}", "needs a `username`"),
        (f"{MQTT}, topic: a, username: me, password: {{env: UNSET_}}", "UNSET_ holds no secret"),
        (f"{MQTT}, topic: a, tls: {{ca_file: ca.pem}}", "no effect unless `url` starts with mqtts"),
        ("kind: mqtt, url: 'mqtts://127.0.0.1', topic: a, tls: {ca_file: no.pem}", "no.pem cannot"),
        (f"{MQTT}, topic: 'a/#/b'", "# the whole last one"),
        (f"{MQTT}, topic: '$share/g/a'", "would split"),
        (f"{MQTT}, topic: 'a/{{machine'", "is not a template"),
        (f"{MQTT}, topic: 'a/{{machine}}{{sensor}}'", "Two placeholders touch"),
        (f"{MQTT}, topic: 'a/{{machin}}/{{sensor}}'", 'Did you mean "machin"?'),
        (f"{MQTT}, topic: 'a/{{machin}}'", 'Nothing uses the {machin} in "a/{machin}"'),
        (f"{MQTT}, topic: 'a/{{machine}}', format: value", "Nothing gives the {sensor}"),
        (f"{OPCUA}", "Say what to read"),
        (f"{OPCUA}, node: '{{machine}}.{{sensor}}'", "is not a node id"),
        (f"{OPCUA}, node: 'svr=1;ns=2;s={{sensor}}'", "refers to another server"),
        (f"{OPCUA}, node: 'ns=2;s={{pump}}'", "Nothing gives the {pump}"),
        ("kind: prometheus, url: 'http://127.0.0.1:9', query: up, every: 0", "at least 10ms"),
        (f"{KAFKA}, properties: {{sasl.password: hunter2}}", "Move sasl.password to `secrets`"),
        (f"{KAFKA}, properties: {{enable.auto.commit: true}}", "sets enable.auto.commit itself"),
        (f"{KAFKA}, properties: {{securty.protocol: ssl}}", '"securty.protocol"'),
        (f"{KAFKA}, secrets: {{security.protocol: {{env: SECRET}}}}", "(secret)"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is_repeated(source, words, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    (tmp_path / "c.yaml").write_text(f"sources: [{{{source}}}]")
    with pytest.raises(InputError) as refusal:
        build_source(*load_config(tmp_path / "c.yaml").sources)
    assert words in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
