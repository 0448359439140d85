"""The Kafka clients of one connection. Every method blocks, and all belong on one thread.

Partition n of the state topic holds the checkpoints of the machines in partition n of the readings.
"""

import logging
import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
    admin,
)
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from somwatch.errors import InputError
from somwatch.service.sources.kafka_state import StatePartition
from somwatch.settings.sources import KafkaSettings

PATIENCE_SECONDS = 5
_RESTORE_SECONDS = 120
_SEGMENT_BYTES = 50 << 20
"""The newest segment is never compacted, so a takeover reads all of it. The default is 1 GB."""
_STATE_CONFIG = {"cleanup.policy": "compact", "segment.bytes": str(_SEGMENT_BYTES)}
_STATE_CONFIG_TEXT = " and ".join(f"{name}={value}" for name, value in _STATE_CONFIG.items())
_OURS = {
    "group.id": "`group`",
    "bootstrap.servers": "`brokers`",
    "auto.offset.reset": "`start`",
    "enable.auto.commit": "`checkpoint_every`",
}

log = logging.getLogger(__name__)


def client_properties(settings: KafkaSettings) -> dict[str, Any]:
    """What all clients share, checked by a client that has no broker to connect to."""
    secrets = {name: secret.reveal() for name, secret in settings.secrets.items()}
    for name in _OURS.keys() & {*settings.properties, *secrets}:
        raise InputError(f"somwatch sets {name} itself. Use {_OURS[name]}.")
    # Failures reach the log once, through the supervisor.
    properties = {"client.id": "somwatch", "log_level": 0, **settings.properties, **secrets}
    try:
        Producer(properties | {"logger": log})
    except KafkaException as error:
        problem = error.args[0].str()
        for secret in secrets.values():
            problem = problem.replace(secret, "(secret)")
        raise InputError(f"Kafka `properties`: {problem}") from None
    return properties | {"bootstrap.servers": ",".join(settings.brokers)}


class Cluster:
    def __init__(self, settings: KafkaSettings) -> None:
        properties = client_properties(settings)
        self.topic = settings.topic
        self.state_topic = settings.state_topic or f"{settings.group}.{settings.topic}.state"
        self.complaint = ""
        """The last error that a client reported, such as a refused login."""
        self.commit_problem = ""
        self.partition_count = 0
        self._state: dict[int, StatePartition] = {}
        self._properties = {**properties, "allow.auto.create.topics": False}
        self._reading = {"group.id": settings.group, "enable.auto.commit": False}
        noting: dict[str, Any] = {"error_cb": self._note}
        self._admin = admin.AdminClient(self._properties | noting)
        self._producer = Producer(self._properties | {"enable.idempotence": True})
        # Only the partitions that move should pause. The newer group protocol always works so.
        classic = properties.get("group.protocol", "classic") == "classic"
        self.consumer = Consumer(
            {
                **({"partition.assignment.strategy": "cooperative-sticky"} if classic else {}),
                "queued.max.messages.kbytes": 16 << 10,
                "fetch.queue.backoff.ms": 10,
                **self._properties,
                **self._reading,
                "auto.offset.reset": settings.start,
                "on_commit": self._note_commit,
                **noting,
            }
        )

    def check_topics(self) -> None:
        """Make the state topic if it is not there. This also shows that the brokers answer."""
        self.complaint = ""
        if not (count := self._count_partitions(self.topic)):
            raise ConnectionError(f'The topic "{self.topic}" does not exist.')
        self.partition_count = count
        if not (state_count := self._count_partitions(self.state_topic)):
            wanted = NewTopic(self.state_topic, count, config=_STATE_CONFIG)
            (made,) = self._admin.create_topics([wanted], request_timeout=15).values()
            error = made.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise ConnectionError(
                    f'"{self.state_topic}" cannot be made: {error.args[0].str()}. '
                    f"Create it with {count} partitions, {_STATE_CONFIG_TEXT}."
                )
        elif state_count < count:
            raise ConnectionError(f'"{self.state_topic}" needs {count} partitions. Add some.')

    def ask_state_config(self) -> Any:
        """A future of the state topic's configuration. Not every broker will answer."""
        resource = admin.ConfigResource("topic", self.state_topic)  # type: ignore[attr-defined]
        return self._admin.describe_configs([resource])[resource]

    def advice_on(self, config: Mapping[str, Any]) -> str:
        """What to mend in a state topic that has this configuration, if anything."""
        given = _STATE_CONFIG | {name: entry.value for name, entry in config.items() if entry.value}
        if (
            "compact" in given["cleanup.policy"]
            and int(given["segment.bytes"]) < 4 * _SEGMENT_BYTES
        ):
            return ""
        return f"Set {_STATE_CONFIG_TEXT} on {self.state_topic}, or takeovers will be slow."

    def read_state(self, beyond: Mapping[int, int]) -> dict[int, dict[str, bytes]]:
        """Begin to own these partitions, and give their checkpoints that are past these offsets."""
        found = {number: StatePartition() for number in beyond}
        reader = Consumer(
            self._properties
            | self._reading
            | {"enable.partition.eof": True, "fetch.wait.max.ms": 10}
            | {"auto.offset.reset": "earliest"}
        )
        try:
            reader.assign([TopicPartition(self.state_topic, n, OFFSET_BEGINNING) for n in beyond])
            unfinished, deadline = set(beyond), time.monotonic() + _RESTORE_SECONDS
            while unfinished:
                if time.monotonic() > deadline:
                    raise TimeoutError(f'"{self.state_topic}" could not be read to its end.')
                record: Any = reader.poll(1)
                if record is None:
                    self.check_topics()
                elif (error := record.error()) and error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition())
                elif error:
                    raise KafkaException(error)
                elif record.key():
                    headers = dict(record.headers() or ())
                    found[record.partition()].read(record.key(), record.value(), headers)
        finally:
            reader.close()
        self._state |= found
        return {number: found[number].take_checkpoints(beyond[number]) for number in found}

    def save(self, progress: Mapping[int, tuple[int, Mapping[str, bytes]]]) -> None:
        """Write each partition's checkpoints, and only then commit the offset that they reach."""
        outcomes: list[KafkaError | None] = []

        def note(error: KafkaError | None, _: object) -> None:
            outcomes.append(error)

        for number, (offset, checkpoints) in progress.items():
            for machine, checkpoint in checkpoints.items():
                for key, value, headers in self._state[number].records(machine, offset, checkpoint):
                    self._write(number, key, value, headers=headers, on_delivery=note)
        if self._producer.flush(2 * PATIENCE_SECONDS) or any(outcomes):
            cause = next((error.str() for error in outcomes if error), "the brokers did not answer")
            raise ConnectionError(f'State could not be written to "{self.state_topic}": {cause}.')
        for number, (_, checkpoints) in progress.items():
            for machine in checkpoints:
                for key in self._state[number].take_older_keys(machine):
                    self._write(number, key, None)
        offsets = [TopicPartition(self.topic, n, offset) for n, (offset, _) in progress.items()]
        # Waiting could last as long as an outage, and a failed commit only means reading again.
        self.consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        self._producer.flush(1)  # deletions, which the next owner would otherwise repeat
        self._producer.purge(blocking=False)
        self.consumer.close()

    def _write(self, partition: int, key: bytes, value: bytes | None, **options: Any) -> None:
        self._producer.produce(self.state_topic, value, key, partition=partition, **options)

    def _count_partitions(self, topic: str) -> int:
        try:
            found = self._admin.list_topics(topic, timeout=PATIENCE_SECONDS).topics[topic]
        except KafkaException as error:
            self._admin.poll(0)
            raise ConnectionError(self.complaint or error.args[0].str()) from None
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise ConnectionError(f'The topic "{topic}": {found.error.str()}.')
        return len(found.partitions)

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN or not self.complaint:
            self.complaint = error.str()

    def _note_commit(self, error: KafkaError | None, _: object) -> None:
        self.commit_problem = f"Offsets cannot be committed: {error.str()}." if error else ""
