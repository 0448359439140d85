import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import Point

from somwatch.service.batch import Batch
from somwatch.service.decoders import line_protocol
from somwatch.service.decoders.line_protocol import LineProtocol
from somwatch.settings.sources import LineProtocolSettings
from tests.support.sources import contents

NOW = 1_798_880_400_000_000
GOOD = "pump,machine=p101 flow=1"


def decode(text, precision="ns", **names):
    batch = Batch()
    payload = text if isinstance(text, bytes) else text.encode()
    LineProtocol(LineProtocolSettings(**names)).decode(payload, batch, NOW, precision)
    return batch


@pytest.mark.parametrize(
    ("fields", "row"),
    [
        ("flow=31.9,speed=-1450i", {"flow": 31.9, "speed": -1450}),
        ("a=7u,b=1e3,c=-.5,d=2.,e=1E-2", {"a": 7, "b": 1000, "c": -0.5, "d": 2, "e": 0.01}),
        ("a=t,b=FALSE,c=True", {"a": 1, "b": 0, "c": 1}),
        ("psi=3i,rpmi=4", {"psi": 3, "rpmi": 4}),
        (r"inlet\ temp=1,a\,b\=c=2,Δp=3", {"inlet temp": 1, "a,b=c": 2, "Δp": 3}),
        (r'note="a, b=2 \" c",flow="3.5"', {"note": math.inf, "flow": 3.5}),
        ('note="one\npump,machine=p666 flow=6\nthree",flow=1', {"note": math.inf, "flow": 1}),
    ],
)
def test_fields(fields, row):
    batch = decode(f"pump,site=a,machine=p101 {fields} 1798880401000000000")
    assert contents(batch) == [("p101", NOW + 1_000_000, row)]
    assert not batch.rejected


@pytest.mark.parametrize(("precision", "digits"), [("s", 0), ("ms", 3), ("us", 6), ("ns", 9)])
def test_precision(precision, digits):
    assert contents(decode(f"{GOOD} 1700000000{'0' * digits}", precision))[0][1] == 17 * 10**14


def test_lines_without_times_arrive_now_and_in_order():
    batch = decode(f"{GOOD}\n{GOOD}")
    assert [time for _, time, _ in contents(batch)] == [NOW, NOW + 1]
    assert batch.stamped


def test_a_file_from_windows_reads_like_a_clean_one():
    clean = decode(f"{GOOD} 5000\n{GOOD} 6000")
    typed = decode(f"\ufeff# a comment\r\n\r\n  {GOOD}  5000 \r\n{GOOD} 6000\r\n")
    assert (contents(typed), typed.errors) == (contents(clean), [])


@pytest.mark.parametrize(
    ("line", "reason", "words"),
    [
        (b"pump,machine=p101", "malformed", "write it like"),
        (b"pump,machine=p101 flow=", "malformed", "write it like"),
        (b"pump,machine=p101 =1", "malformed", "name is empty"),
        (b"pump,machine= flow=1", "malformed", "name is empty"),
        (b'pump,machine=p101 note="never closed', "malformed", "write it like"),
        (b"pump,machine=p\xff flow=1", "malformed", "not UTF-8"),
        (b"pump,machine=p101 flow=1_0", "bad_value", "'flow' is '1_0'"),
        (b"pump,machine=p101 flow=1 soon", "bad_time", "whole number"),
        (b"pump,machine=p101 flow=1 1798880400", "bad_time", "Set `precision`"),
        (b"pump,machine=p101 flow=1 1798880400000", "bad_time", "Set `precision`"),
        (b"pump,host=p101 flow=1", "unmapped", 'no tag "machine"'),
        pytest.param(b"x" * 2**21, "too_large", "over 1 MB", id="long"),
    ],
)
def test_a_bad_line_costs_only_itself(line, reason, words):
    batch = decode(b"\n".join([GOOD.encode(), line, GOOD.encode()]))
    assert len(contents(batch)) == 2
    assert batch.rejected == {reason: 1}
    assert batch.errors[0].startswith("line 2: ")
    assert words in batch.errors[0]


def test_too_many_lines_are_refused_unread():
    assert decode("x\n" * 600_000).rejected == {"too_large": 600_000}


def test_templates_name_machines_and_sensors():
    line = "temp,site=oslo,unit=7 value=3 1000"
    batch = decode(line, machine="{site}-p{unit}", sensor="{measurement}")
    assert contents(batch) == [("oslo-p7", 1, {"temp": 3})]
    batch = decode("flow p101=1,p102=2 1000", machine="{field}", sensor="{measurement}")
    assert contents(batch) == [("p101", 1, {"flow": 1}), ("p102", 1, {"flow": 2})]


def test_two_fields_may_not_become_one_sensor():
    assert decode(f"{GOOD},amps=2", sensor="{measurement}").rejected == {"unmapped": 1}


names = st.text('abi ,="#é1', min_size=1, max_size=6)
numbers = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**53), 2**53)


@settings(max_examples=150)
@given(
    machine=names,
    fields=st.dictionaries(names, numbers | st.booleans(), min_size=1),
    note=st.none() | st.text('x\n"\\ ,=', max_size=12),
    time=st.integers(10**15, 2 * 10**15),
)
def test_reads_whatever_the_influx_client_writes(machine, fields, note, time):
    point = {"measurement": "my pumps,", "tags": {"machine": machine}, "time": time}
    line = Point.from_dict({**point, "fields": fields | {"note": note}}, "us").to_line_protocol()
    row = fields if note is None else fields | {"note": math.inf}
    assert contents(decode(f"{line}\n{line}", "us")) == [(machine, time, row)] * 2


FIELDS = [",b=3", ',c="x y"', ',d="4"', ",e=true", r",f\ g=5", " 1000"]
SCRAPS = [*' ,="\n:{}[]', "a=", "1", "2i", "-", ".5", "e9", "i,", "t", "null", '":', "9" * 30]
pieces = st.sampled_from(FIELDS) | st.sampled_from(SCRAPS)


@settings(max_examples=400)
@given(st.lists(pieces, max_size=8).map("".join))
def test_the_quick_path_agrees_with_the_grammar(tail):
    text = f"pump,machine=p101 a=1{tail}"
    quick = decode(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(line_protocol, "_read_plain", lambda line: None)
        full = decode(text)
    assert (contents(quick), quick.rejected.total()) == (contents(full), full.rejected.total())
