from contextlib import ExitStack, closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import ConfigEntry

from somwatch.service.sources import kafka, kafka_cluster
from somwatch.service.sources.kafka_cluster import Cluster
from somwatch.service.sources.kafka_state import StatePartition
from somwatch.times import SECOND
from tests.support import plant_servers
from tests.support.sources import NotingLink, eventually, running, source_settings

STATE = "somwatch.readings.state"
PRODUCE, COMMIT = 0, 8


@pytest.fixture
def plant():
    with plant_servers.kafka() as plant:
        plant.settings["checkpoint_every"] = "10ms"
        yield plant


@pytest.fixture
def committed(plant):
    client = Consumer({"bootstrap.servers": plant.server.address, "group.id": "somwatch"})
    yield lambda: client.committed([TopicPartition("readings", 0)])[0].offset
    client.close()


def test_an_offset_waits_for_the_disk_and_then_for_the_state(plant, committed):
    with running(plant.settings) as link:
        plant.send(1)
        eventually(lambda: committed() == 1)
        link.disk_full = True
        plant.send(2)
        eventually(lambda: link.waiting)
        assert committed() == 1

        offsets_at_failure = []
        link.down = lambda problem: offsets_at_failure.append((problem, committed()))
        plant.server.fail_next(PRODUCE, KafkaError.MSG_SIZE_TOO_LARGE)
        link.disk_full = False
        eventually(lambda: committed() == 2)
    assert offsets_at_failure == [
        (f'State could not be written to "{STATE}": Broker: Message size too large.', 1)
    ]


def test_machines_follow_their_partitions_between_replicas(plant):
    settings = plant.settings | {"checkpoint_every": "1h"}  # so only a hand-over carries state
    whole = {"a": [1 * SECOND, 3 * SECOND], "b": [2 * SECOND, 4 * SECOND]}
    with running(settings) as one:
        for count in (2, 4):
            plant.send(0, "a", partition=0)
            plant.send(0, "b", partition=1)
            eventually(lambda count=count: len(one.seen) == count)
        assert one.alone
        with running(settings, NotingLink()) as two:
            eventually(lambda: two.state and not one.alone)
            assert len(one.state) == len(two.state) == 1
            assert one.state | two.state == whole
        assert not two.state
        eventually(lambda: one.state == whole)


def test_what_a_replaced_replica_writes_late_is_ignored(plant):
    for offset, state in [("9", b"[1, 2]"), ("5", b"[1]")]:
        plant.producer.produce(STATE, state, "p101", partition=0, headers={"offset": offset})
    plant.producer.flush()
    with running(plant.settings) as link:
        assert eventually(lambda: link.state) == {"p101": [1, 2]}


def compacted(plant):
    """What a broker would leave of partition 0 of the state topic: each key's last record."""
    reader = Consumer(
        {"bootstrap.servers": plant.server.address, "group.id": "x", "enable.partition.eof": True}
        | plant_servers.QUICK_KAFKA
    )
    reader.assign([TopicPartition(STATE, 0, OFFSET_BEGINNING)])
    last = {}
    while not (record := reader.poll()).error():
        last[record.key()] = record
    reader.close()
    return [record for record in last.values() if record.value()]


def test_compaction_cannot_leave_a_replaced_replicas_state_in_place_of_newer(plant):
    def take_over():
        cluster = stack.enter_context(closing(Cluster(source_settings(plant.settings))))
        cluster.read_state({0: -1})
        return cluster

    with ExitStack() as stack:
        stalled = take_over()
        stalled.save({0: (3, {"p101": b"first"})})
        take_over().save({0: (9, {"p101": b"newer"})})
        stalled.save({0: (5, {"p101": b"stale"})})
    left = StatePartition()
    for record in compacted(plant):
        left.read(record.key(), record.value(), dict(record.headers()))
    assert left.take_checkpoints(0) == {"p101": b"newer"}

    with ExitStack() as stack:
        take_over().save({0: (10, {"p101": b"newest"})})
    assert [record.value() for record in compacted(plant)] == [b"newest"]


def test_a_checkpoint_larger_than_a_record_moves_whole(plant):
    wide = NotingLink()
    wide.state["p101"] = [-number for number in range(200_000)]
    with running(plant.settings, wide):
        plant.send(1)
        eventually(wide.values)
        saved = wide.checkpoints(["p101"])
    assert len(saved["p101"]) > 1_400_000
    with running(plant.settings) as link:
        assert eventually(lambda: link.checkpoints(["p101"])) == saved
    assert not wide.problems


def test_a_large_checkpoint_that_was_written_in_part_gives_way_to_the_one_before():
    writer, reader, whole = StatePartition(), StatePartition(), b"a" * 1_200_000
    torn = writer.records("p101", 7, b"b" * 1_200_000)[:-1]
    for key, value, headers in writer.records("p101", 7, whole) + torn:
        reader.read(key, value, {name: text.encode() for name, text in headers.items()})
    assert reader.take_checkpoints(0) == {"p101": whole}


@pytest.mark.parametrize(
    ("policy", "segment", "fine"),
    [("compact", 50 << 20, True), ("compact", 1 << 30, False), ("delete", 50 << 20, False)],
)
def test_a_state_topic_that_would_be_slow_to_read_is_remarked_on(plant, policy, segment, fine):
    config = {"cleanup.policy": policy, "segment.bytes": str(segment)}
    with closing(Cluster(source_settings(plant.settings))) as cluster:
        advice = cluster.advice_on({key: ConfigEntry(key, text) for key, text in config.items()})
    assert ("segment.bytes=52428800" not in advice) == fine


def test_a_save_that_was_cut_short_skips_nothing(plant, committed):
    plant.producer.produce(STATE, b"[]", "other", partition=0, headers={"offset": "9"})
    plant.send(1)
    with running(plant.settings):
        assert eventually(lambda: max(committed(), 0)) == 1


def test_machines_stay_through_an_outage(plant, monkeypatch):
    monkeypatch.setattr(kafka_cluster, "PATIENCE_SECONDS", 0.5)
    with running(plant.settings) as link:
        plant.send(1)
        eventually(link.values)
        link.disk_full = True
        plant.send(2)
        eventually(lambda: link.waiting)
        plant.server.stop()
        link.disk_full = False  # so the outage meets a save
        eventually(lambda: link.problems)
        assert link.state == {"p101": [SECOND, 2 * SECOND]}
        plant.server.start()


def test_a_refused_commit_is_shown_and_costs_no_connection(plant, monkeypatch):
    monkeypatch.setattr(kafka, "PATIENCE_SECONDS", 0.2)
    plant.server.fail_next(COMMIT, KafkaError.GROUP_AUTHORIZATION_FAILED)
    plant.send(1)
    with running(plant.settings) as link:
        assert "Offsets cannot be committed" in eventually(lambda: link.warnings)[0]
        plant.send(2)
        eventually(lambda: not link.warnings)
    assert not link.problems


def test_keys_name_machines_and_records_give_times(plant):
    for partition in (0, 1):
        plant.producer.produce("readings", b"2.5", "p101/flow", partition, timestamp=7)
    plant.producer.flush()
    with running(plant.settings | {"key": "{machine}/{sensor}"}) as link:
        assert "p101 is in several partitions" in eventually(lambda: link.warnings)[0]
    assert link.seen == [("p101", 7000, {"flow": 2.5})] * 2


def test_a_bad_or_timeless_record_does_not_change_its_neighbours(plant):
    records = [b'{"machine": "a", "time": 1, "x": 1}', b"{", None, b'{"machine": "a", "x": 2}']
    for record in records:
        plant.producer.produce("readings", record, partition=0, timestamp=2000)
    plant.producer.flush()
    with running(plant.settings) as link:
        eventually(lambda: len(link.seen) == 2)
    assert link.seen == [("a", SECOND, {"x": 1}), ("a", 2 * SECOND, {"x": 2})]
    assert link.rejected == {"malformed": 1}


def test_topics_that_cannot_work_are_named(plant):
    plant.server.make_topic("narrow", 1)
    with running(plant.settings | {"state_topic": "narrow"}, wait=False) as link:
        assert eventually(lambda: link.problems)[0] == '"narrow" needs 2 partitions. Add some.'
    with running(plant.settings | {"topic": "misspelt"}, wait=False) as link:
        assert eventually(lambda: link.problems)[0] == 'The topic "misspelt" does not exist.'
