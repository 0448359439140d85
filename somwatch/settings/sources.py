"""The `sources` section: where the daemon fetches readings, and how their tags become names."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from somwatch.errors import InputError
from somwatch.settings.base import Duration, Settings
from somwatch.settings.secret import Secret
from somwatch.settings.templates import Pattern, Template, TopicPattern
from somwatch.times import SECOND, parse_duration

Format = Literal["json", "value", "influx"]
Precision = Literal["ns", "us", "ms", "s"]

_SECRET_PROPERTY = re.compile(r"password|passphrase|secret|key\.pem|oauthbearer\.config")


class LineProtocolSettings(Settings, frozen=True):
    machine: str = "{machine}"
    """The machine's name, from any of a line's tags, `{measurement}` and `{field}`."""
    sensor: str = "{field}"
    """The sensor's name, from the same placeholders."""

    def __post_init__(self) -> None:
        Template(self.machine)
        Template(self.sensor)


class ClientTlsSettings(Settings, frozen=True):
    ca_file: Path | None = None
    """The authority that signed the server's certificate, as PEM. Default: the system's."""
    cert_file: Path | None = None
    """Our own certificate, as PEM, where the server asks for one."""
    key_file: Path | None = None
    """Its private key, as PEM without a passphrase. Default: within `cert_file`."""

    def __post_init__(self) -> None:
        if self.key_file and not self.cert_file:
            raise InputError("`key_file` needs its `cert_file`.")


class _Source(Settings, frozen=True, kw_only=True, tag_field="kind"):
    name: str | None = None
    """The `source` label in metrics. Default: the address, and the topic if there is one."""


class _Server(_Source, frozen=True, kw_only=True):
    username: str | None = None
    """Whom to log in as."""
    password: Secret | None = None
    """That user's password."""

    def _check_server(self, url: str, *schemes: str, tls: ClientTlsSettings | None = None) -> None:
        # These messages do not repeat the URL, which may hold a password.
        if "@" in url:
            raise InputError("`url` must hold no login. Use `username` and `password`.")
        try:
            parts = urlsplit(url)
            valid = parts.scheme in schemes and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or parts.query:
            raise InputError(f"Write `url` as {' or '.join(f'{s}://HOST:PORT' for s in schemes)}.")
        if tls and parts.scheme != schemes[-1]:
            raise InputError(f"`tls` has no effect unless `url` starts with {schemes[-1]}://.")
        if self.password and not self.username:
            raise InputError("`password` needs a `username`.")


class BrokerSettings(_Server, frozen=True, kw_only=True):
    url: str
    """`mqtt://HOST:PORT`, or `mqtts://HOST:PORT` for TLS."""
    tls: ClientTlsSettings | None = None
    """Certificates for `mqtts`."""
    protocol: Literal["5", "3.1.1"] = "5"
    """The MQTT version. Under 3.1.1 a broker sends far fewer messages at a time."""
    client_id: str | None = None
    """Must differ between daemons. Default: one that lasts as long as the state folder."""

    def __post_init__(self) -> None:
        self._check_server(self.url, "mqtt", "mqtts", tls=self.tls)


class MqttSettings(BrokerSettings, frozen=True, kw_only=True, tag="mqtt"):
    topic: str
    """What to subscribe to, with `+`, `#` and placeholders, such as `plant/{machine}/{sensor}`."""
    format: Format | None = None
    """What a message holds. Default: `value` if the sensor is named here, else `json`."""
    machine: str | None = None
    """The machine's name, from placeholders. Default: `{machine}`, from the topic or the row."""
    sensor: str | None = None
    """The sensor's name, from placeholders. Default: `{sensor}`, or `{field}` for `influx`."""
    precision: Precision = "ns"
    """The unit of times in `influx` messages."""
    on_change: bool = False
    """The senders report only changes, so a value holds until the next."""
    session_expiry: Duration = "1d"
    """How long the broker keeps messages for us while we are away."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_names(self, TopicPattern(self.topic))
        if parse_duration(self.session_expiry) >= 2**32 * SECOND:
            raise InputError("`session_expiry` is longer than MQTT allows. Try 30d.")


class SparkplugSettings(BrokerSettings, frozen=True, kw_only=True, tag="sparkplug"):
    group: str = "+"
    """The group to follow. Default: all."""
    metric: str = "{sensor}"
    """The metrics to take, as a pattern such as `Pumps/{machine}/{sensor}`."""
    machine: str | None = None
    """The machine's name, from the pattern's placeholders, `{group}`, `{node}` and `{device}`.
    Default: `{machine}` if the pattern has it, else `{device}`, which for a node is its own name.
    """
    sensor: str = "{sensor}"
    """The sensor's name, from the same placeholders."""
    request_rebirth: bool = False
    """Ask a node to repeat its birth when we lack it. This publishes a command to the broker."""
    reorder_timeout: Duration = "2s"
    """How long a message waits for an earlier one, before that counts as lost."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group != "+" and not re.fullmatch(r"[^/+#]+", self.group):
            raise InputError("`group` is one group's name, without / + or #.")
        fields = [*Pattern(self.metric).fields, "group", "node", "device"]
        Template(self.machine or "{device}").require(fields)
        Template(self.sensor).require(fields)


class OpcUaSecuritySettings(Settings, frozen=True):
    cert_file: Path
    """Our certificate, as PEM or DER. It must name an application URI."""
    key_file: Path
    """Its private key, as PEM or DER, without a passphrase."""
    server_cert_file: Path
    """The server's certificate. No other server is trusted."""
    mode: Literal["Sign", "SignAndEncrypt"] = "SignAndEncrypt"
    """The message security mode."""
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = (
        "Basic256Sha256"
    )
    """The security policy."""


class OpcUaSettings(_Server, frozen=True, kw_only=True, tag="opcua"):
    url: str
    """`opc.tcp://HOST:PORT/PATH`."""
    node: str | None = None
    """The node of each sensor of each watched machine, such as `ns=2;s={machine}.{sensor}`."""
    nodes: dict[str, dict[str, str]] = {}
    """Node ids by machine and sensor, for those that `node` does not fit."""
    every: Duration = "1s"
    """How often the server samples and reports."""
    security: OpcUaSecuritySettings | None = None
    """Sign or encrypt the connection. Default: neither."""

    def __post_init__(self) -> None:
        self._check_server(self.url, "opc.tcp")
        _check_period(self.every, "every")
        if self.node:
            Template(self.node).require(("machine", "sensor"))
        elif not self.nodes:
            raise InputError("Say what to read, with `node` or `nodes`.")


class PrometheusSettings(_Server, frozen=True, kw_only=True, tag="prometheus"):
    url: str
    """The server, such as `http://127.0.0.1:9090`."""
    query: tuple[str, ...]
    """PromQL for one or more sensors, as `EXPRESSION` or `SENSOR=EXPRESSION`."""
    machine: str = "{machine}"
    """The machine's name, from a series' labels."""
    sensor: str = "{__name__}"
    """The sensor's name, from a series' labels, where the query gives none."""
    every: Duration = "15s"
    """The time between readings."""
    query_delay: Duration | None = None
    """How old a step must be before it is queried. Default: measured from the server's scrapes."""
    allow_partial_response: bool = False
    """Use a result that the server marks as partial, in place of waiting for a complete one."""
    token: Secret | None = None
    """A bearer token."""
    tls: ClientTlsSettings | None = None
    """Certificates for `https`."""

    def __post_init__(self) -> None:
        self._check_server(self.url, "http", "https", tls=self.tls)
        _check_period(self.every, "every")
        Template(self.machine)
        Template(self.sensor)
        if not self.query:
            raise InputError("Give at least one `query`.")
        if self.token and self.username:
            raise InputError("Give either `token` or `username`.")


class KafkaSettings(_Source, frozen=True, kw_only=True, tag="kafka"):
    brokers: tuple[str, ...]
    """`HOST:PORT` of one or more brokers."""
    topic: str
    """The topic of readings. All of one machine's must go to one partition."""
    group: str = "somwatch"
    """The consumer group. Daemons in one group share the fleet."""
    state_topic: str | None = None
    """The compacted topic for detector state. Default: `GROUP.TOPIC.state`."""
    format: Format | None = None
    """What a message holds. Default: `value` if the sensor is named here, else `json`."""
    key: str | None = None
    """A pattern for message keys, such as `{machine}/{sensor}`. Default: keys are not read."""
    machine: str | None = None
    """The machine's name, from placeholders. Default: `{machine}`, from the key or the row."""
    sensor: str | None = None
    """The sensor's name, from placeholders. Default: `{sensor}`, or `{field}` for `influx`."""
    precision: Precision = "ns"
    """The unit of times in `influx` messages."""
    on_change: bool = False
    """The senders report only changes, so a value holds until the next."""
    start: Literal["earliest", "latest"] = "earliest"
    """Where a new group starts to read."""
    checkpoint_every: Duration = "5s"
    """How often state and offsets are saved. After a crash, this much is read again."""
    properties: dict[str, str] = {}
    """librdkafka properties, such as `security.protocol`, `ssl.ca.location` or `sasl.username`."""
    secrets: dict[str, Secret] = {}
    """librdkafka properties that are secret, such as `sasl.password`."""

    def __post_init__(self) -> None:
        if not self.brokers or any("@" in broker for broker in self.brokers):
            raise InputError("Give `brokers` as a list of HOST:PORT.")
        for topic in (self.topic, self.state_topic or f"{self.group}.{self.topic}.state"):
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic):
                raise InputError(f'"{topic}" cannot name a topic. Use letters, digits and . _ -.')
        if self.state_topic == self.topic:
            raise InputError("`state_topic` must differ from `topic`.")
        for name in filter(_SECRET_PROPERTY.search, self.properties):
            raise InputError(f"Move {name} to `secrets`, as {{file: PATH}} or {{env: NAME}}.")
        _check_period(self.checkpoint_every, "checkpoint_every")
        _check_names(self, Pattern(self.key) if self.key else None)


SourceSettings = (
    MqttSettings | SparkplugSettings | OpcUaSettings | PrometheusSettings | KafkaSettings
)


def format_of(settings: MqttSettings | KafkaSettings, fields: Sequence[str]) -> Format:
    """The format of messages whose topic or key gives these fields."""
    return settings.format or ("value" if settings.sensor or "sensor" in fields else "json")


def _check_names(
    settings: MqttSettings | KafkaSettings, pattern: Pattern | TopicPattern | None
) -> None:
    fields = pattern.fields if pattern else []
    machine, sensor = settings.machine or "{machine}", settings.sensor or "{sensor}"
    match format_of(settings, fields):
        case "value":
            Template(machine).require(fields)
            Template(sensor).require(fields)
        case "json" if settings.sensor:
            raise InputError("JSON rows name their own sensors. Drop `sensor` or `format`.")
        case "json" if settings.machine:
            Template(machine).require(fields)
        case "json" if pattern and fields and "machine" not in fields:
            raise InputError(
                f'Nothing uses the {{{fields[0]}}} in "{pattern.text}". '
                "Call it {machine}, or use it in `machine`."
            )
        case "influx":
            LineProtocolSettings(machine, sensor)


def _check_period(period: Duration, key: str) -> None:
    if parse_duration(period) < SECOND // 100:
        raise InputError(f"`{key}` must be at least 10ms.")
