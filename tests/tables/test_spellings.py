"""One small table, in the ways that people and programs save it."""

import gzip
import json
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from somwatch.errors import InputError
from tests.support.tables import losses, read, table

TIMES = [f"2024-03-14T10:0{minute}:00Z" for minute in range(3)]
EXPECTED = {"time": TIMES, "flow": [1234.5, 1235.25, 1236.0], "temp é": [20.5, -20.25, 21.0]}
HEAD = "time,flow,temp é\n"
ROWS = (
    "2024-03-14 10:00:00,1234.5,20.5\n"
    "2024-03-14 10:01:00,1235.25,-20.25\n"
    "2024-03-14 10:02:00,1236,21\n"
)
CLEAN = HEAD + ROWS
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
RECORDS = [dict(zip(EXPECTED, row, strict=True)) for row in zip(*EXPECTED.values(), strict=True)]
LONG = [(name, row["time"], row[name]) for name in ("flow", "temp é") for row in RECORDS]


def lines(template, rows):
    return "".join(template.format(*row) + "\n" for row in rows)


SPELLINGS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bars": CLEAN.replace(",", "|"),
    "spaces": 'time  flow "temp é"\n' + ROWS.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "quoted after a space": lines('"{}", "{}", "{}"', (r.split(",") for r in CLEAN.splitlines())),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace(";123", ";1.23"),
    "thousands spaces": EUROPEAN.replace(";123", ";1\xa023"),
    "thousands commas": CLEAN.replace(",", "\t").replace("\t123", "\t1,23"),
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "signs set apart": CLEAN.replace(",-", ",-  ").replace(",123", ",+ 123"),
    "spaces and decimal commas": 'time flow "temp é"\n' + ROWS.replace(",", " ").replace(".", ","),
    "trailing minus": CLEAN.replace("-20.25", "20.25-"),
    "brackets": CLEAN.replace("-20.25", "(20.25)"),
    "units in cells": HEAD + ROWS.replace("\n", " °C\n"),
    "titles": "sep=,\nPump 7\nExported,2024-03-15 08:00:00\n\n" + CLEAN,
    "padded remarks": "2024-03-15 08:00,,\nRows,3,\n,,\n" + CLEAN,
    "a wide line about the logger": "TOA5,Pump7,CR1000,E102,Std.16\n" + CLEAN,
    "a header in the remarks": "# Made 2024-03-15 10:00:00 - 2024-03-16 10:00:00\n# " + CLEAN,
    "group names": ",Pump,Motor\n" + CLEAN,
    "units": HEAD + ",m3/h,°C\n" + ROWS,
    "empty rows": HEAD + "\n" + ROWS.replace("\n", "\n   \n", 1) + ",,\n,,\n",
    "totals": CLEAN + "Total,3705.75,21.25\n",
    "repeated header": HEAD + ROWS.replace("\n", "\n" + HEAD, 1),
    "newest first": HEAD + "\n".join(reversed(ROWS.splitlines())),
    "lone quote": CLEAN.replace("é\n", "é,note\n").replace("20.5\n", '20.5,5" pipe\n'),
    "line break in a note": CLEAN.replace("é\n", "é,note\n").replace("20.5\n", '20.5,"a\nb"\n'),
    "long": "Tag,Time,Value\n" + lines("{},{},{}", LONG),
    "long, other names": "entity_id,state,last_changed\n" + lines("{0},{2},{1}", LONG),
    "long, no header": lines("{1};{0};{2}", LONG),
    "side by side": "t1,flow,t2,temp é\n"
    + lines("{},{},{},{}", (a[1:] + b[1:] for a, b in zip(LONG[:3], LONG[:2:-1], strict=True))),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json lines after a remark": "# pump 7\n" + "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2),
    "json, a tag a line": "\n".join(json.dumps({"time": t, tag: v}) for tag, t, v in LONG),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_the_same(saved, spelling):
    assert table(read(saved(SPELLINGS[spelling]))) == EXPECTED


@pytest.mark.parametrize("spelling", ["units", "units in cells"])
def test_units_are_kept(saved, spelling):
    assert read(saved(SPELLINGS[spelling])).histories[""].units["temp é"] == "°C"


def test_a_code_page_is_named_and_can_be_given(saved):
    path = saved("время,Давление\n2024-03-14,1\n".encode("cp1251"))
    assert "Read as Windows-1252" in read(path).log.notes[0]
    assert table(read(path, encoding="cp1251"))["Давление"] == [1]
    for encoding in ("utf-9", "zlib"):
        with pytest.raises(InputError, match="is not an encoding"):
            read(path, encoding=encoding)


def test_frames_and_parquet(tmp_path):
    frame = pl.DataFrame(EXPECTED).with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
    frame.write_parquet(tmp_path / "a[1].parquet")
    indexed = pd.DataFrame(EXPECTED).drop(columns="time").set_index(pd.to_datetime(TIMES))
    kinds = [frame, frame.lazy(), pa.table(EXPECTED), pd.DataFrame(EXPECTED), indexed]
    kinds += [indexed.tz_convert("Asia/Tokyo"), indexed.tz_convert(None).to_period("min")]
    indexed.tz_convert("+05:30").to_parquet(tmp_path / "offset.parquet")
    for data in [*kinds, tmp_path / "a[1].parquet", tmp_path / "offset.parquet"]:
        assert table(read(data)) == EXPECTED


def test_what_an_array_masks_is_missing():
    assert table(read(np.ma.masked_equal([1, 7, 3], 7))) == {"column1": [1, None, 3]}


def test_a_workbook_is_read_from_its_largest_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this export"])
    sheet = book.create_sheet("Trend")
    for row in [["Pump 7"], [], list(EXPECTED)]:
        sheet.append(row)
    for time, *values in zip(*EXPECTED.values(), strict=True):
        sheet.append([datetime.fromisoformat(time[:-1]), *values])
    hidden = book.create_sheet("Lookup")
    hidden.sheet_state, hidden["A1"], hidden["J99"] = "hidden", 1, 2
    book.save(path := tmp_path / "a.xlsx")
    assert table(read(path)) == EXPECTED
    with pytest.raises(InputError, match='Did you mean "Trend"'):
        read(path, sheet="Trends")


def test_a_table_without_header_or_times(saved):
    dataset = read(
        saved("  1  2.5e0   7\n  1  3.5e0   8\n  2  4.5e0   9\n"), machine_column="column1"
    )
    assert table(dataset, "1") == {"column2": [2.5, 3.5], "column3": [7, 8]}
    assert table(dataset, "2") == {"column2": [4.5], "column3": [9]}


def test_one_row_without_a_line_end(saved):
    assert table(read(saved("time,a\n2024-03-14 10:00,1"))) == {"time": TIMES[:1], "a": [1]}


def test_remarks_that_hold_numbers_are_no_steps(saved):
    remarks = "Version,2\nChannels,2\nEnd of header\n" * 4
    assert table(read(saved(remarks + "a,b,c\n" + "1,2,3\n" * 30)))["c"] == [3] * 30


def test_row_labels_that_the_header_leaves_out(saved):
    columns = table(read(saved('"a","b"\n"1",1.5,7\n"2",2.5,8\n"3",3.5,9\n')))
    assert (columns["a"], columns["b"]) == ([1.5, 2.5, 3.5], [7, 8, 9])


def test_one_column_of_decimal_commas_is_not_two(saved):
    with pytest.raises(InputError, match="--separator"):
        read(path := saved("flow\n1,5\n2,5\n"))
    assert table(read(path, separator=";")) == {"flow": [1.5, 2.5]}


def test_a_total_is_no_step(saved):
    assert table(read(saved("id,a,b\nx,1,2\ny,3,4\n\nTotal,4,6\n"))) == {"a": [1, 3], "b": [2, 4]}


def test_names_that_repeat_or_look_like_patterns(saved):
    dataset = read(saved(",P1,,P2\ntime,flow,^a$,flow,*\n2024-03-14,1,2,3,4\n2024-03-15,1,x,3,\n"))
    assert dataset.histories[""].sensors == ("P1 flow", "(^a$)", "P2 flow", "(*)")


def test_states_are_numbers_but_status_words_are_not(saved):
    dataset = read(saved("pump,flow,ok\nOn,1.5,TRUE\nOFF,Off,FALSE\non,2.5,TRUE\n"))
    assert table(dataset) == {"pump": [1, 0, 1], "flow": [1.5, None, 2.5], "ok": [1, 0, 1]}


def test_a_comma_that_could_be_either_is_asked_about(saved):
    path = saved("a;b\n1;2\n1,234;3\n")
    with pytest.raises(InputError, match=r'line 3, column "a": the comma in "1,234".*--decimal'):
        read(path)
    assert table(read(path, decimal=","))["a"] == [1, 1.234]
    assert table(read(path, decimal="."))["a"] == [1, 1234]


def test_every_row_and_cell_is_used_or_counted(saved):
    dataset = read(
        saved(
            "time,a,b,note\n"
            '2024-03-14 10:00,1,2,"two\nlines"\n'
            "2024-03-14 10:01,Bad,inf,\n"
            "2024-03-14 10:02,,-5,\n"
            "2024-03-14 10:03,1,5,2,5\n"
            ",,,\n"
            "soon,1,2,\n"
            "2024-03-14 10:04,3,4,\n"
            "2024-03-14 10:05,3,4,\n"
            "2024-03-14 10:06,3"
        ),
        missing=["-5"],
    )
    assert table(dataset)["a"] == [1, None, None, 3, 3]
    assert table(dataset)["b"] == [2, None, None, 4, 4]
    assert losses(dataset) == {
        ("cell", "not a number"): (1, 4),
        ("cell", "infinite"): (1, 4),
        ("cell", "empty"): (1, 5),
        ("cell", "marked as missing"): (1, 5),
        ("row", "more cells than the header has names"): (1, 6),
        ("row", "empty"): (1, 7),
        ("row", "no readable time"): (1, 8),
        ("row", "cut short by the end of the file"): (1, 11),
    }
    assert 'hold no readings: "note"' in dataset.log.notes[0]


def test_json_that_is_nested_or_broken(saved):
    text = '{"time": 1710410400, "m": {"a": 1, "b": NaN}}\n{"time": \n{"time": 1710410460, "m": {"a": "2", "b": 3}}'  # noqa: E501
    dataset = read(saved(text))
    assert table(dataset) == {"time": TIMES[:2], "m.a": [1, 2], "m.b": [None, 3]}
    assert losses(dataset)["row", "malformed JSON"] == (1, 2)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("Quality", "Good", "Bad"), ("Quality", 192, 0), ("Validity", 1, 2), ("Status", 0, 1 << 31)],
)
def test_rows_of_bad_quality_are_left_out(saved, name, good, bad):
    rows = zip(TIMES, [1, 2, 3], [good, bad, good], strict=True)
    dataset = read(saved(f"tag,time,value,{name}\n" + lines("a,{},{},{}", rows)))
    assert table(dataset)["a"] == [1, 3]


def test_quality_codes_that_could_be_either_are_asked_about(saved):
    path = saved(
        "tag,time,value,quality\n" + lines("a,{},{},{}", zip(TIMES, "123", "010", strict=True))
    )
    with pytest.raises(InputError, match="--good-quality"):
        read(path)
    assert table(read(path, good_quality=["0"]))["a"] == [1, 3]


def test_a_status_that_judges_the_machine_keeps_its_reading(saved):
    rows = zip(TIMES, [1, 9, 0], ["OK", "ALARM", "Comm Fail"], strict=True)
    assert table(read(saved("time,a,a_status\n" + lines("{},{},{}", rows))))["a"] == [1, 9, None]


@pytest.mark.parametrize(("mine", "other"), [(24, "Good"), (0, 192)])
def test_a_sensor_whose_quality_is_bad_throughout_has_no_readings(saved, mine, other):
    rows = ((time, mine, step, other) for step, time in enumerate(TIMES))
    text = "time,a,a Quality,b,b Quality\n" + lines("{},5,{},{},{}", rows)
    assert not any(table(read(saved(text))).get("a", ()))


def test_a_sensor_may_have_its_own_quality(saved):
    text = f"time,a,a Quality,Quality\n{TIMES[0]},1,Good,0.5\n{TIMES[1]},0,Bad,0.75\n"
    assert table(read(saved(text))) == {"time": TIMES[:2], "a": [1, None], "Quality": [0.5, 0.75]}
