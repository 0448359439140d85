"""The `serve` section: the daemon's address, access, storage and limits."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from somwatch.errors import InputError
from somwatch.settings.base import Duration, Settings
from somwatch.settings.secret import Secret
from somwatch.settings.sources import LineProtocolSettings
from somwatch.times import parse_duration

Count = Annotated[int, Meta(ge=1)]

_LABEL_NAME = re.compile("(?!__)[a-zA-Z_][a-zA-Z0-9_]*")
_TAKEN_LABELS = {
    *("machine", "sensor", "unit", "fault", "status", "reason", "model_id", "event", "notice"),
    *("severity", "group", "fitness", "outcome", "alertname", "job", "instance"),
    *("namespace", "service", "pod", "container", "endpoint"),  # Kubernetes', which the rules drop
}


class TokenSettings(Settings, frozen=True):
    read: Secret | None = None
    """Opens `/metrics` and every `GET` of the API."""
    ingest: Secret | None = None
    """Opens the routes that take readings."""
    admin: Secret | None = None
    """Opens every route, reload, maintenance and verdicts among them."""


class TlsSettings(Settings, frozen=True):
    cert_file: Path
    """The certificate chain, as PEM."""
    key_file: Path
    """Its private key, as PEM without a passphrase."""


class ShardSettings(Settings, frozen=True):
    index: Annotated[int, Meta(ge=0)] = 0
    """Which shard this daemon is, from 0."""
    count: Count = 1
    """How many daemons share the fleet. Names are split as by Prometheus's `hashmod`."""

    def __post_init__(self) -> None:
        if self.index >= self.count:
            raise InputError(f"Of {self.count} shards the last is {self.count - 1}. Lower `index`.")


class ServeSettings(Settings, frozen=True):
    models: tuple[Path, ...] = ()
    """Model files, or folders of them. A file's stem is its machine's name."""
    listen: str = "127.0.0.1:19766"
    """`HOST:PORT`. Any address but loopback needs `tokens` or `allow_unauthenticated`."""
    external_url: str | None = None
    """Where people reach the live page, for the links in alerts. Default: from `listen`."""
    state_dir: Path | None = None
    """The folder for events and detector state. Default: `somwatch-state` in the working folder."""
    versions_dir: Path | None = None
    """For verdicts and model versions; replicas share it. Default: `versions` in `state_dir`."""
    tokens: TokenSettings = TokenSettings()
    """Bearer tokens. Once one is set, all but the page's files and the probes need a token."""
    allow_unauthenticated: bool = False
    """Listen beyond loopback without tokens."""
    tls: TlsSettings | None = None
    """Serve HTTPS."""
    line_protocol: LineProtocolSettings = LineProtocolSettings()
    """How the lines sent to `/api/v2/write` name their machines and sensors."""
    on_change: bool = False
    """What is posted are only changes, so a value holds until the next."""
    heartbeat: Duration | None = None
    """How often senders of changes repeat a steady value. A sensor that does not is `silent`."""
    expected_delay: Duration | None = None
    """How far a gateway really runs behind another. Any more is put down to its clock."""
    no_data_after: Duration | None = None
    """The silence after which a machine is `no_data`. Default: 3 steps, and at least 1 minute."""
    shard: ShardSettings = ShardSettings()
    """Watch only a share of the machines."""
    max_machines: Count = 10_000
    """The most machines that name patterns may bring into being."""
    max_body_megabytes: Count = 16
    """The largest request, once unpacked."""
    max_queued_megabytes: Count = 64
    """Requests get 503 while this much is being received or waits to be committed."""
    max_events: Count = 100_000
    """Ended events beyond this many are deleted, oldest first."""
    max_recordings_megabytes: Count = 512
    """Room for the raw readings around events. The oldest make way."""
    max_history_megabytes: Count = 1700
    """Room for scores and actual and expected values: a year of 200 machines of 30 sensors."""
    recent_readings: Count = 240
    """Rows of raw readings kept in memory for each machine, and stored from before each event."""
    sensor_series_budget: Annotated[int, Meta(ge=0)] = 30_000
    """Each sensor has 3 series. If that makes more than this, only an alarm's top 3 have them."""
    log_format: Literal["plain", "json"] = "plain"
    """One line of text, or one JSON object, for each message."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe messages to write."""

    @property
    def state_folder(self) -> Path:
        return self.state_dir or Path("somwatch-state")

    def __post_init__(self) -> None:
        split_address(self.listen)
        for duration in (self.no_data_after, self.heartbeat, self.expected_delay):
            parse_duration(duration or 0)
        if self.external_url and not self.external_url.startswith(("http://", "https://")):
            raise InputError("`external_url` must start with http:// or https://.")


def split_address(address: str) -> tuple[str, int]:
    """Read `HOST:PORT`. As in Prometheus, `:PORT` means every interface."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 2**16):
        raise InputError(f'"{address}" is not an address. Write it like 127.0.0.1:19766.')
    return host.strip("[]"), int(port)


def check_labels(names: Iterable[str]) -> None:
    for name in names:
        if not _LABEL_NAME.fullmatch(name):
            raise InputError(f'"{name}" is not a label name. Use letters, digits and underscores.')
        if name in _TAKEN_LABELS:
            raise InputError(f'The label "{name}" is taken. Choose another, like "plant_{name}".')
