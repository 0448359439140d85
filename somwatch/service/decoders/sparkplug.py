"""Sparkplug B. Births give each metric's name, type and alias; data messages give only changes.

A value holds until it changes, so whatever may have changed it unseen (a death, a new birth, a lost
message) makes it lapse.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from math import inf, isnan
from typing import Any

from somwatch.errors import InputError
from somwatch.service.batch import Batch
from somwatch.service.decoders.changes import Change, Tag, add_changes, on_senders_clock
from somwatch.service.decoders.memo import Memo
from somwatch.service.decoders.sparkplug_order import SEQS, Message, Sequence
from somwatch.service.decoders.sparkplug_schema import Payload, read_payload
from somwatch.settings.sources import SparkplugSettings
from somwatch.settings.templates import Pattern, Template
from somwatch.times import parse_duration
from somwatch.values.moments import LATEST_TIME
from somwatch.values.quality import is_good

NAMESPACE = "spBv1.0"

_KINDS = {"NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH"}
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_BOOLEAN = 11
_NUMERIC = range(1, _BOOLEAN + 1)
_HOUSEKEEPING = ("bdSeq", "Node Control/", "Device Control/", "Properties/")
_MOST_BYTES = 256 << 20
_ENTRY_BYTES = 400

NodeId = tuple[str, str]
"""Group and edge node."""


@dataclass(slots=True, eq=False)
class _Device:
    """What we know of one device, or of a node's own metrics."""

    place: tuple[str, str, str]
    """Group, node and device."""
    names: dict[int, str] = field(default_factory=dict)
    types: dict[str, int] = field(default_factory=dict)
    tags: set[Tag] = field(default_factory=set)
    """Those that it has reported."""
    born: bool = False
    last_sent: int = 0
    bytes: int = 0


@dataclass(slots=True)
class _Node:
    id: NodeId
    sequence: Sequence = field(default_factory=Sequence)
    devices: dict[str, _Device] = field(default_factory=dict)
    session: int | None = None
    """The `bdSeq` of its birth."""
    seq: int | None = None
    dead: bool = False


class Sparkplug:
    """Follows the nodes seen on one connection."""

    def __init__(self, settings: SparkplugSettings) -> None:
        self._pattern = Pattern(settings.metric)
        default = "{machine}" if "machine" in self._pattern.fields else "{device}"
        self._machine, self._sensor = (
            Template(settings.machine or default),
            Template(settings.sensor),
        )
        self._timeout = parse_duration(settings.reorder_timeout)
        self._routes = Memo(self._route)
        self._nodes: dict[NodeId, _Node] = {}
        self._unordered: dict[NodeId, _Node] = {}
        self._reporters: dict[Tag, set[_Device]] = {}
        self._bytes = 0
        self._history = Batch(by_exception=True, historical=True)
        self.out_of_step: set[NodeId] = set()
        """Nodes of which we have missed a birth or another message."""
        self.clashes: dict[Tag, str] = {}
        """Tags that several living devices report, each with what to do about it."""

    def decode(self, topic: str, content: bytes, batch: Batch, now: int) -> None:
        levels = topic.split("/")
        if len(levels) not in (4, 5) or levels[2] not in _KINDS:
            return  # commands, and the state of host applications
        _, group, kind, name, *device = levels
        try:
            payload, size = read_payload(content)
        except InputError as error:
            batch.reject("malformed", f"{topic}: the payload {error}.")
            return
        batch.by_exception = True
        if self._bytes > _MOST_BYTES:
            batch.reject("too_large", "Too many Sparkplug metrics. Follow one `group`.")
            self._forget_all(batch)
        if not (node := self._nodes.get((group, name))):
            node = self._nodes[group, name] = _Node((group, name))
            self._bytes += _ENTRY_BYTES + len(topic)
        message = Message(topic, kind, "".join(device), payload, now, size + _ENTRY_BYTES)
        if kind == "NDEATH":
            # A will can arrive after the node has been born again.
            if node.session is None or _session_of(payload) in (node.session, None):
                self._follow(node, node.sequence.give_up(), batch)
                self._end_session(node, batch, died=True)
                node.dead = True
        elif node.sequence.has_passed(message):
            batch.reject("late", f"{topic}: seq {payload.seq} came twice, or too late.")
        else:
            self._bytes += message.bytes
            self._follow(node, node.sequence.add(message), batch)
            if node.sequence.waiting:
                self._unordered[node.id] = node

    def stop_waiting(self, batch: Batch, now: int) -> None:
        """Read on past messages that have been missing for too long."""
        batch.by_exception = True
        for node in list(self._unordered.values()):
            self._follow(node, node.sequence.give_up(now - self._timeout), batch)
            if not node.sequence.waiting:
                del self._unordered[node.id]

    def take_history(self) -> Batch:
        """What nodes have sent, since the last call, of the changes stored while they were away."""
        history, self._history = self._history, Batch(by_exception=True, historical=True)
        return history

    def _follow(self, node: _Node, messages: list[Message], batch: Batch) -> None:
        for message in messages:
            self._bytes -= message.bytes
            if message.kind == "NBIRTH":
                self._end_session(node, batch, died=False)
                node.session = _session_of(message.payload)
            if message.payload.HasField("seq"):
                self._count(node, message, batch)
            if message.kind in ("DBIRTH", "DDEATH") and message.device in node.devices:
                self._drop(node.devices.pop(message.device), batch, message.kind == "DDEATH")
            if message.kind != "DDEATH":
                self._hear(node, message, batch)

    def _count(self, node: _Node, message: Message, batch: Batch) -> None:
        seq = message.payload.seq
        if node.seq is not None and seq != (node.seq + 1) % SEQS:
            batch.reject("lost", f"{message.topic}: seq {seq} came after {node.seq}.")
            self.out_of_step.add(node.id)
            for device in node.devices.values():
                _lapse(device.tags, batch)
        node.seq = seq

    def _hear(self, node: _Node, message: Message, batch: Batch) -> None:
        if not (device := node.devices.get(message.device)):
            device = _Device((*node.id, message.device or node.id[1]))
            node.devices[message.device] = device
            self._grow(device, message.topic)
        if birth := message.kind.endswith("BIRTH"):
            device.born, node.dead = True, False
        if not device.born:
            self.out_of_step.add(node.id)
        if node.dead:  # No later death would end these values.
            batch.reject("no_birth", f"{message.topic}: the node has died since its last birth.")
            return
        payload = message.payload
        sent = payload.timestamp * 1000 or message.arrived
        stored: list[Change] = []
        changes = list(self._changes(payload, birth, sent, device, batch, stored))
        if stored:
            machines = {machine for _, (machine, _), _ in stored}
            _lapse((tag for tag in device.tags if tag[0] in machines), self._history)
            add_changes(stored, self._history)
        if payload.timestamp:
            changes = on_senders_clock(changes, device.last_sent or sent, sent)
            device.last_sent = sent
        if any(time > LATEST_TIME for time, _, _ in changes):
            batch.reject("bad_time", f"{message.topic}: times must be in milliseconds.")
            _lapse((tag for _, tag, _ in changes), batch)
        else:
            add_changes(changes, batch)

    def _changes(
        self,
        payload: Any,
        birth: bool,
        sent: int,
        device: _Device,
        batch: Batch,
        stored: list[Change],
    ) -> Iterator[Change]:
        """The live ones. Those that are marked as historical go into `stored`."""
        for name, metric, time in self._leaves(payload.metrics, device, birth, sent):
            if name is None:
                place = "/".join(device.place)
                batch.reject("no_birth", f"{place}: alias {metric.alias} is unknown.")
                continue
            datatype = device.types.get(name, metric.datatype)
            if name.startswith(_HOUSEKEEPING) or (datatype and datatype not in _NUMERIC):
                continue
            if not (tag := self._routes[device.place, name]):
                batch.reject("unmapped", f'"{name}" does not fit "{self._pattern.text}".')
                continue
            if tag not in device.tags:
                device.types[name] = datatype
                self._claim(tag, device, batch)
            if tag in self.clashes:
                batch.reject("unmapped", self.clashes[tag])
            elif metric.is_historical:
                value = _value_of(metric, name, datatype, batch)
                stored.append((min(time, LATEST_TIME), tag, inf if value is None else value))
            else:
                # A birth's metric may bear the time of its last change, yet it is true now.
                yield sent if birth else time, tag, _value_of(metric, name, datatype, batch)

    def _leaves(
        self, metrics: Iterable[Any], device: _Device, birth: bool, time: int, prefix: str = ""
    ) -> Iterator[tuple[str | None, Any, int]]:
        """Each metric with its full name, if known, and its time. Templates become folders."""
        for metric in metrics:
            if metric.name:
                name: str | None = prefix + metric.name.decode(errors="replace")
                if birth and name and metric.HasField("alias"):
                    device.names[metric.alias] = name
                    self._grow(device, name)
            else:
                name = device.names.get(metric.alias) if metric.HasField("alias") else None
            own_time = metric.timestamp * 1000 or time
            if name is None or not metric.HasField("template_value"):
                if birth and name and name not in device.types:
                    device.types[name] = metric.datatype
                    self._grow(device, name)
                yield name, metric, own_time
            elif not metric.template_value.is_definition:
                members = metric.template_value.metrics
                yield from self._leaves(members, device, birth, own_time, f"{name}/")

    def _route(self, key: tuple[tuple[str, str, str], str]) -> Tag | None:
        (group, node, device), name = key
        if (fields := self._pattern.match(name)) is None:
            return None
        fields = {"group": group, "node": node, "device": device, **fields}
        return self._machine.fill(fields), self._sensor.fill(fields)

    def _claim(self, tag: Tag, device: _Device, batch: Batch) -> None:
        """A device's name is unique only within its node, so two may pass for one machine."""
        device.tags.add(tag)
        self._grow(device, "".join(tag))
        reporters = self._reporters.setdefault(tag, set())
        reporters.add(device)
        if len(reporters) == 2:
            one, other = sorted("/".join(reporter.place) for reporter in reporters)
            self.clashes[tag] = (
                f'{one} and {other} both pass for the machine "{tag[0]}". '
                'Tell them apart, as with `machine: "{node}-{device}"`.'
            )
            _lapse([tag], batch)

    def _grow(self, device: _Device, name: str) -> None:
        device.bytes += _ENTRY_BYTES + len(name)
        self._bytes += _ENTRY_BYTES + len(name)

    def _drop(self, device: _Device, batch: Batch, died: bool) -> None:
        _lapse(device.tags, batch)
        self._bytes -= device.bytes
        for tag in device.tags:
            reporters = self._reporters[tag]
            reporters.remove(device)
            if not reporters:
                del self._reporters[tag]
            elif len(reporters) == 1:
                del self.clashes[tag]
                if died:  # We need anew what the other said during the clash.
                    self.out_of_step.update(reporter.place[:2] for reporter in reporters)

    def _end_session(self, node: _Node, batch: Batch, died: bool) -> None:
        while node.devices:
            self._drop(node.devices.popitem()[1], batch, died)
        node.session = node.seq = None
        self.out_of_step.discard(node.id)

    def _forget_all(self, batch: Batch) -> None:
        _lapse(self._reporters, batch)
        for known in self._nodes, self._unordered, self._reporters, self.clashes, self.out_of_step:
            known.clear()
        self._bytes = 0


def rebirth_command(node_id: NodeId, now: int) -> tuple[str, bytes]:
    """The topic and payload that ask a node to repeat its births."""
    message = Payload(timestamp=now // 1000)
    message.metrics.add(
        name=b"Node Control/Rebirth", timestamp=now // 1000, datatype=_BOOLEAN, boolean_value=True
    )
    return f"{NAMESPACE}/{node_id[0]}/NCMD/{node_id[1]}", message.SerializeToString()


def _value_of(metric: Any, name: str, datatype: int, batch: Batch) -> float | None:
    if metric.HasField("properties"):
        for key, value in zip(metric.properties.keys, metric.properties.values, strict=False):
            quality = value.int_value or value.long_value
            if key == b"Quality" and not is_good(quality):
                batch.reject("bad_quality", f'"{name}" has quality {quality}.')
                return None
    if metric.is_null or not (holder := metric.WhichOneof("value")):
        return None
    number = getattr(metric, holder)
    if holder in ("int_value", "long_value"):
        if not datatype:
            batch.reject("no_birth", f'Without its birth, the sign of "{name}" is unknown.')
            return None
        if bits := _SIGNED_BITS.get(datatype):  # Signed values travel in unsigned fields.
            half = 1 << (bits - 1)
            number = (number + half) % (2 * half) - half
    return None if isnan(number) else float(number)


def _session_of(message: Any) -> int | None:
    return next((m.long_value or m.int_value for m in message.metrics if m.name == b"bdSeq"), None)


def _lapse(tags: Iterable[Tag], batch: Batch) -> None:
    sensors = defaultdict(list)
    for machine, sensor in sorted(tags):
        sensors[machine].append(sensor)
    for machine, names in sensors.items():
        batch.lapse(machine, tuple(names))
