import json
from math import inf, nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.service.batch import Batch
from somwatch.service.decoders import json_rows
from somwatch.service.decoders.json_rows import decode_json
from somwatch.service.decoders.json_table import read_table
from somwatch.values.moments import read_time

NOW = 1_800_000_000_000_000
ROW = '{"machine": "p", "time": 5, "a": 1.5}'


def decoded(payload, machine=None):
    batch = Batch()
    decode_json(payload if isinstance(payload, bytes) else payload.encode(), batch, NOW, machine)
    rows = [
        (name, int(time), dict(zip(block.sensors, row, strict=True)))
        for name, blocks in batch.blocks.items()
        for block in blocks
        for time, row in zip(
            block.times,
            np.reshape(block.values, (len(block.times), len(block.sensors))).tolist(),
            strict=True,
        )
    ]
    return rows, dict(batch.rejected)


@pytest.mark.parametrize(
    "payload",
    [
        f"[{ROW}, {ROW}]",
        f"{ROW}\n{ROW}\n",
        f"\ufeff{ROW}\r\n\r\n{ROW}",
        json.dumps([json.loads(ROW)] * 2, indent=2),
    ],
)
def test_every_layout_gives_the_same_rows(payload):
    assert decoded(payload) == ([("p", 5_000_000, {"a": 1.5})] * 2, {})


@pytest.mark.parametrize(
    ("given_time", "microseconds"),
    [
        ("1970-01-01T00:00:01.5Z", 1_500_000),
        ("1970-01-01t01:00:01+01:00", 1_000_000),
        ("1970-01-01 00:00:01.123456789z", 1_123_456),
        (1798880400.25, 1_798_880_400_250_000),
        (1798880400250, 1_798_880_400_250_000),
        ("1798880400", 1_798_880_400_000_000),
    ],
)
def test_times(given_time, microseconds):
    assert read_time(given_time) == microseconds


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"machine": "p", "a": ', "malformed"),
        ("[" * 5000, "malformed"),
        ("7", "malformed"),
        ('{"machine": null, "a": 1}', "malformed"),
        ('{"machine": ["p"], "a": 1}', "malformed"),
        ('{"machine": "\\ud800", "a": 1}', "malformed"),
        ('{"machine": "p", "time": "noon", "a": 1}', "bad_time"),
        ('{"machine": "p", "time": true, "a": 1}', "bad_time"),
        ('{"machine": "p", "time": 202701020900, "a": 1}', "bad_time"),
        ('{"machine": "p", "time": "0001-01-01T00:00:00+05:00", "a": 1}', "bad_time"),
    ],
    ids=lambda value: value[:40],
)
@pytest.mark.parametrize("neighbours", [1, 300])
def test_a_bad_line_costs_only_itself(line, reason, neighbours):
    rows, rejected = decoded("\n".join([ROW] * neighbours + [line] + [ROW] * neighbours))
    assert (len(rows), rejected) == (2 * neighbours, {reason: 1})


def test_what_is_not_a_number_is_missing_or_unreadable():
    fields = '"a": null, "b": NaN, "c": -Infinity, "d": "Bad", "e": 1e999, "f": "2.5", "g": true'
    [(machine, _, values)], _ = decoded(f'{{"machine": "NaN pump", {fields}}}')
    assert machine == "NaN pump"
    np.testing.assert_equal(list(values.values()), [nan, nan, nan, inf, inf, 2.5, 1])


def test_readings_without_a_time_get_their_arrival_in_order():
    rows, _ = decoded('{"a": 1}\n{"machine": "other", "a": 2}', machine="p")
    assert rows == [("p", NOW, {"a": 1}), ("p", NOW + 1, {"a": 2})]


def test_too_many_readings_are_refused_before_they_are_parsed():
    assert decoded(b"{}" * (json_rows.MAX_READINGS + 1)) == ([], {"too_large": 1})


numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-999, 999)
uniform_rows = st.fixed_dictionaries(
    {"machine": st.sampled_from("pqr"), "time": st.integers(0, 99), "a b": numbers, "é": numbers}
)


@given(st.lists(uniform_rows, min_size=1, max_size=9), st.booleans())
def test_columns_and_dicts_read_alike(rows, as_array):
    payload = json.dumps(rows) if as_array else "\n".join(map(json.dumps, rows))
    assert read_table(payload.encode()) is not None
    np.testing.assert_equal(decoded(payload + " " * 10_000), decoded(payload))


@given(st.lists(st.tuples(st.integers(0, 11_000), st.binary(max_size=3)), max_size=4))
def test_damage_never_raises_and_spares_other_lines(damage):
    payload = bytearray(f"{ROW}\n".encode() * 300)
    for at, noise in damage:
        payload[at + 50 : at + 51] = noise
    rows, _ = decoded(bytes(payload))
    assert len(rows) >= 300 - 2 * len(damage)


@given(
    st.recursive(
        numbers | st.text(),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["machine", "time", "a"]), inner)
        ),
        max_leaves=8,
    )
)
def test_any_json_is_accounted_for(document):
    rows, rejected = decoded(json.dumps(document) + " " * 10_000)
    assert len(rows) + sum(rejected.values()) == (len(document) if type(document) is list else 1)
