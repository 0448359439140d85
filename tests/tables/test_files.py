"""Several files, large files, and files that are refused."""

import gzip
import io
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.errors import InputError
from somwatch.tables.assemble import parts, timeline
from somwatch.tables.formats import streams
from tests.support.tables import pump_frame, read, table


def day(number, **columns):
    times = [f"2024-03-{number} 10:0{minute}" for minute in range(2)]
    return pl.DataFrame({"time": times, **columns}).write_csv()


def test_a_folder_joins_its_files_in_time_and_by_sensor(saved):
    saved(day(15, a=[3, 4]), "in/1.csv")
    saved(day(14, a=[1, 2]), "in/2.csv")
    saved(day(14, a=[1, 2]), "in/2 again.csv")
    saved("Exported by hand", "in/README.txt")
    columns = table(read(saved(day(14, b=[5, 6]), "in/3.csv").parent))
    assert (columns["a"], columns["b"]) == ([1, 2, 3, 4], [5, 6, None, None])


def test_files_that_disagree_at_the_same_times_are_never_averaged(saved):
    dataset = read([saved(day(14, a=[1, 2]), "p1.csv"), saved(day(14, a=[5, 6]), "p2.csv")])
    assert {name: table(dataset, name)["a"] for name in dataset.histories} == {
        "p1": [1, 2],
        "p2": [5, 6],
    }
    dataset = read([saved(day(14, value=[1, 2]), "a.csv"), saved(day(14, value=[5, 6]), "b.csv")])
    assert (table(dataset)["a"], table(dataset)["b"]) == ([1, 2], [5, 6])


@pytest.mark.parametrize(("name", "ids"), [("where", "north south"), ("pump_id", "1 2")])
def test_machines_in_one_file_are_never_averaged_unasked(saved, name, ids):
    rows = [f"2024-03-1{n},{id},{n},{m}\n" for n in range(3) for m, id in enumerate(ids.split())]
    path = saved(f"time,{name},a,b\n" + "".join(rows))
    with pytest.raises(InputError, match=f'column "{name}" seems to tell machines'):
        read(path)
    assert list(read(path, machine_column=name).histories) == ids.split()
    assert table(read(path, ignore=[name]))["b"] == [0.5] * 3


def test_a_machine_that_loses_all_its_rows_is_named(saved):
    path = saved("time,m,a\n2024-03-14,old,1\n2024-03-15,new,2\n")
    dataset = read(path, machine_column="m", **{"from": "2024-03-15"})
    assert dataset.log.notes == ['No readings are left of "old".']


def test_choosing_columns(saved):
    path = saved("a1,a2,b [kW],anomaly\n1,2,3,0\n")
    assert list(table(read(path, ignore=["A?", "absent"]))) == ["b [kW]", "anomaly"]
    assert list(table(read(path, only=["b [kW]"]))) == ["b [kW]"]
    with pytest.raises(InputError, match='Did you mean "anomaly"'):
        read(path, ignore=["anomally"])
    with pytest.raises(InputError, match="Repeat the option"):
        read(path, ignore=["a1,anomaly"])


def test_standard_input(monkeypatch):
    packed = gzip.compress(day(14, a=[1, 2]).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(packed)))
    assert table(read("-"))["a"] == [1, 2]


@given(
    rows=st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from("abc"), st.integers(0, 90)), min_size=4
    ),
    piece=st.integers(150, 600),
)
def test_pieces_blocks_and_spilling_change_nothing(tmp_path_factory, rows, piece):
    path = tmp_path_factory.mktemp("pieces") / "long.csv"
    text = "".join(
        f'2024-03-14 10:{minute:02}:00,"{tag}",{value}\r\n' for minute, tag, value in rows
    )
    path.write_bytes(f"time,tag,value\r\n{text}".encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "PIECE_BYTES", piece)
        patch.setattr(parts, "MEMORY_BYTES", 100)
        patch.setattr(timeline, "BLOCK_CELLS", 10)
        for module in (parts, timeline):
            patch.setattr(module, "MARK_EVERY", 2)
        found = table(read(path))
    minutes = sorted({row[0] for row in rows})
    assert found["time"] == [f"2024-03-14T10:{minute:02}:00Z" for minute in minutes]
    for tag in {row[1] for row in rows}:
        values = ([row[2] for row in rows if row[:2] == (minute, tag)] for minute in minutes)
        assert found[tag] == [sum(some) / len(some) if some else None for some in values]


def test_a_sample_is_whole_stretches_from_end_to_end(monkeypatch):
    monkeypatch.setattr(timeline, "BLOCK_CELLS", 2000)
    own = read(pump_frame(2400)).histories[""]
    whole, sample = own.readings(), own.readings(0.25)
    rows = whole.times.searchsorted(sample.times)
    assert (len(sample), rows[0], rows[-1], (np.diff(rows) > 1).sum()) == (600, 0, 2399, 23)
    assert np.array_equal(sample.values, whole.values[rows])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"time,flow\n", "has no rows of data"),
        (b"a,b\nx,y\nz,w\n", "has no numeric column"),
        (b"time,note\n2024-03-14,ok\n", "has no numeric column"),
        (b"a,b\n1,5,2,5\n1,6,2,7\n", "line 2: more cells than the header"),
        (b'{"a": 1\n{"a": 2\n', "line 1: not a JSON object"),
        (b'[{"a": 1}', "not valid JSON"),
        (b"PAR1 and so on", "damaged or incomplete Parquet"),
        (b"PK\3\4 and so on", "no workbook that can be read"),
        (gzip.compress(b"a\n1\n" * 99, mtime=0)[:-9], "damaged or incomplete gzip"),
        (b"1," * 2001 + b"\n", "more than 2,000 columns"),
        (b"a\n" + b"1" * (2 << 20), "line of over 1 MB"),
        (b'[{"a":' * 50_000, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_a_gzip_that_unpacks_without_end_is_refused(saved):
    with pytest.raises(InputError, match="unpacks to over 200 times"):
        read(saved(gzip.compress(b"1,2\n" * (1 << 20)) * 5000))


def test_a_workbook_with_a_cell_far_away_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="spans over"):
        read(tmp_path / "a.xlsx")
