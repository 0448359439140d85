"""Topics, formats, and decoders that meet rubbish."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from somwatch.service.batch import Batch
from somwatch.service.decoders import memo
from somwatch.service.decoders.messages import MessageDecoder
from somwatch.service.decoders.sparkplug import Sparkplug
from somwatch.settings.sources import MqttSettings, SparkplugSettings
from somwatch.settings.templates import Pattern, TopicPattern
from somwatch.values.moments import EARLIEST_TIME, LATEST_TIME
from somwatch.values.numbers import ON
from tests.support.sources import TAHU, contents

NOW = 77
URL = "mqtt://127.0.0.1"


def decode(pattern, topic, payload, **options):
    decoder = MessageDecoder(MqttSettings(url=URL, topic=pattern, **options), TopicPattern(pattern))
    batch = Batch()
    decoder.decode(topic, payload, batch, NOW)
    return batch


@pytest.mark.parametrize(
    ("pattern", "topic", "payload", "options", "machine"),
    [
        ("plant/{machine}", "plant/p1", b'{"machine": "other", "flow": 2}', {}, "p1"),
        ("plant/#", "plant/a/b", b'{"machine": "p1", "flow": 2}', {}, "p1"),
        ("/+/{machine}/{sensor}", "/x/p1/flow", b"2", {}, "p1"),
        ("tags/{machine}.{sensor}", "tags/p1.flow", b"2", {}, "p1"),
        (
            "{site}/pump-{n}",
            "oslo/pump-1",
            b"2",
            {"machine": "{site}{n}", "sensor": "flow"},
            "oslo1",
        ),
        ("t/{machine}", "t/p1", b"pump flow=2", {"format": "influx"}, "p1"),
        ("t", "t", b"pump,host=p1 flow=2", {"format": "influx", "machine": "{host}"}, "p1"),
    ],
)
def test_names(pattern, topic, payload, options, machine):
    assert contents(decode(pattern, topic, payload, **options)) == [(machine, NOW, {"flow": 2})]


@pytest.mark.parametrize(
    ("payload", "time", "value"),
    [
        (b"-31.9\r\n", NOW, -31.9),
        (b'"4e2"', NOW, 400),
        (b"ON", NOW, ON),
        (b"31,9", NOW, 31.9),
        (b'{"value": 1, "timestamp": 1798880400000}', 1_798_880_400_000_000, 1),
        (b'{"value": false, "unit": "bar"}', NOW, 0),
        (b'{"value": 3, "time": 2.5, "quality": "Good"}', 2_500_000, 3),
        (b'{"value": "3", "timestamp": "1970-01-01T01:00:02+01:00", "quality": 192}', 2_000_000, 3),
    ],
)
def test_bare_values(payload, time, value):
    assert contents(decode("{machine}/{sensor}", "p1/a", payload)) == [("p1", time, {"a": value})]


@pytest.mark.parametrize(
    ("topic", "payload", "reason"),
    [
        ("p1/a.pv", b"31,900", "bad_value"),
        ("p1/a.pv", b"", "bad_value"),
        ("p1/a.pv", b'{"v": 1}', "malformed"),
        ("p1/a.pv", b'{"value": 1, "quality": 0}', "bad_quality"),
        ("p1/a.pv", b'{"value": 1, "time": 202701020900}', "bad_time"),
        ("p1/a.setpoint", b"1", "unmapped"),
        pytest.param("p1/a.pv", b"1" * (17 << 20), "too_large", id="large"),
    ],
)
def test_refusals_name_the_topic(topic, payload, reason):
    batch = decode("{machine}/{sensor}.pv", topic, payload)
    assert (contents(batch), batch.rejected) == ([], {reason: 1})
    assert batch.errors[0].startswith(f"{topic}: ")


@given(st.text("ab{}(.*", min_size=1), st.text("ab_/{}", min_size=1))
def test_a_pattern_undoes_its_template(machine, sensor):
    pattern, fields = Pattern("[x]{machine}_{sensor}.*"), {"machine": machine, "sensor": sensor}
    assert pattern.match(pattern.fill(fields)) == fields
    assert pattern.match(pattern.fill(fields) + "!") is None


def test_invented_names_cannot_fill_a_memo(monkeypatch):
    monkeypatch.setattr(memo, "_MOST_BYTES", 10_000)
    lengths = memo.Memo(len)
    assert [lengths["x" * count] for count in range(500)] == list(range(500))
    assert len(lengths) < 30


@st.composite
def damaged(draw, *samples):
    payload = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(payload)))
        filling = draw(
            st.binary(max_size=3) | st.sampled_from([b"9" * 400, b"\xff" * 9, b"[" * 2000])
        )
        payload = payload[:start] + filling + payload[start + draw(st.integers(0, 3)) :]
    return payload


def assert_sound(batch):
    assert not batch.rejected["internal_error"]
    found = contents(batch)
    assert all(EARLIEST_TIME <= entry[1] <= LATEST_TIME for entry in found if len(entry) == 3)
    for text in [*batch.errors, *(entry[0] + "".join(entry[-1]) for entry in found)]:
        text.encode()  # It has to fit in a label and in JSON.


@settings(max_examples=200)
@given(
    damaged(
        b'{"value": 1.5, "time": "2027-01-02T09:00:00Z", "quality": 192}',
        b'pump,machine=p1 a=1.5,b=2i,c="x y",d\\ e=t 1798880400000000000',
        b"pump,machine=p1 a=1.5,b=2i 1798880400000000000",
        b"31.9",
    )
)
def test_every_message_is_read_or_counted(payload):
    for form in ("json", "value", "influx"):
        batch = decode("{machine}/{sensor}", "p1/a", payload, format=form)
        assert_sound(batch)
        assert batch.blocks or batch.rejected or payload.strip()[:1] in (b"", b"#")


kinds = st.sampled_from(["NBIRTH", "NDATA", "NDEATH", "DBIRTH", "DDATA", "DDEATH", "NCMD", ""])


@settings(max_examples=150)
@given(st.lists(st.tuples(kinds, damaged(*TAHU.values())), max_size=6))
def test_sparkplug_survives_any_story(story):
    decoder, batch = Sparkplug(SparkplugSettings(url=URL)), Batch()
    for kind, payload in story:
        decoder.decode(f"spBv1.0/site/{kind}/edge/p1", payload, batch, NOW)
    assert_sound(batch)
