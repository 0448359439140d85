"""Headers, layouts and formats that recorders, loggers and meters write."""

import json
from pathlib import Path

import pytest

from somwatch.errors import InputError
from somwatch.settings.data import DataSettings
from somwatch.tables.formats import jsonlines
from somwatch.tables.log import ReadLog
from somwatch.tables.ranges import read_ranges
from somwatch.times import format_time
from tests.support.tables import read, table


def rows(*cells, count=3):
    return "".join(f"2024-03-14 10:0{n},{','.join(map(str, cells))}\n" for n in range(count))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("DST,{}\nCh,1,1,2,2\nUnit,V,V,A,A\nKind,Min,Max,Min,Max", "1 Min|1 Max|2 Min|2 Max"),
        (",{0},{0},{0},{0}\ntime,a,b,b,c", "a|b|b (2)|c"),
        ("***{}***,,,,\ntime,x,a,x,b", "x|a|x (2)|b"),
        ("Serial,{}\n,P1,,P2,\ntime,a,b,a,b", "P1 a|P1 b|P2 a|P2 b"),
        ("Run,{}\ntime,a,,b,\n,Min,Max,Min,Max", "a Min|a Max|b Min|b Max"),
    ],
)
@pytest.mark.parametrize("remark", ["On", "Off", "SN0001"])
def test_text_above_the_header_stays_out_of_the_names(saved, header, names, remark):
    dataset = read(saved(header.format(remark) + "\n" + rows(1, 2, 3, 4)))
    assert dataset.histories[""].sensors == tuple(names.split("|"))


@pytest.mark.parametrize("names", ["a,a,b,b", "a,,b,", "a,a.q,b,b.q"])
@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad"), (192, 0), (1, 0)])
def test_a_second_header_row_marks_quality_columns(saved, names, good, bad):
    text = f"time,{names}\n,Value,Quality,Value,Quality\n" + rows(1.5, good, 2.5, good)
    found = table(read(saved(text + f"2024-03-14 11:00,9,{bad},3.5,{good}\n")))
    del found["time"]
    assert found == {"a": [1.5, 1.5, 1.5, None], "b": [2.5, 2.5, 2.5, 3.5]}


def test_a_tag_is_one_in_any_case_unless_both_report_at_once(saved):
    text = "time,tag,value\n" + rows("flow", 1) + rows("FLOW", 2).replace(" 10", " 11")
    found = table(read(saved(text + rows("t", 3) + rows("T", 4))))
    assert list(found) == ["time", "flow", "t", "T"]
    assert found["flow"] == [1, 1, 1, 2, 2, 2]


def test_a_sensor_that_goes_bad_for_good_keeps_its_first_readings(saved):
    later = "".join(f"2024-03-15 {n // 60:02}:{n % 60:02},Bad,Bad\n" for n in range(900))
    statistics = read(saved("time,a,b\n" + rows(1.5, 2) + later)).histories[""].statistics()
    assert {name: own.readings for name, own in statistics.items()} == {"a": 3, "b": 3}


def test_state_words_are_judged_for_each_tag_of_a_long_table(saved):
    text = "time,tag,value\n" + rows("pump", "on") + rows("heat", 60.5)
    found = table(read(saved(text + "2024-03-14 11:00,pump,off\n2024-03-14 11:00,heat,Open\n")))
    assert (found["pump"], found["heat"]) == ([1, 1, 1, 0], [60.5, 60.5, 60.5, None])


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_the_one_array_of_rows_in_a_json_document(saved, indent):
    records = [{"time": f"2024-03-14T10:0{n}:00Z", "a": n} for n in range(3)]
    document = {"site": "north", "tags": ["a"], "result": [{"values": records}]}
    assert table(read(saved(json.dumps(document, indent=indent))))["a"] == [0, 1, 2]
    with pytest.raises(InputError, match='several arrays of rows: "p1", "p2"'):
        read(saved(json.dumps({"p1": records, "p2": records}, indent=indent)))


def test_an_old_workbook():
    found = table(read(Path(__file__).with_name("old.xls")))
    assert found == {"time": ["2024-03-14T10:00:00Z", "2024-03-14T10:10:00Z"], "flow": [1.5, 2.25]}


def test_spanish_afternoons(saved):
    text = "Fecha;a\n14/03/2024 11:50:00 a. m.;1\n14/03/2024 01:00:00 p.\xa0m.;2\n"
    assert table(read(saved(text)))["time"] == ["2024-03-14T11:50:00Z", "2024-03-14T13:00:00Z"]


@pytest.mark.parametrize("direction", [1, -1])
def test_times_of_day_run_on_through_midnight(saved, direction):
    lines = [f"{hour % 24:02}:00:00,{hour}\n" for hour in range(21, 27)]
    readings = read(saved("time,a\n" + "".join(lines[::direction]))).histories[""].readings()
    assert readings.values[:, 0].tolist() == list(range(21, 27))
    assert readings.times[-1] - readings.times[0] == 5 * 3600e6


def test_a_column_for_each_time_of_day_is_one_sensor(saved):
    head = "Day;00:00-06:00;06:00-12:00;12:00-18:00;18:00-24:00\n"
    found = table(read(saved(head + "14/03/2024;1,5;2;3;4\n15/03/2024;5;6;7;8\n")))
    assert found["value"] == [1.5, 2, 3, 4, 5, 6, 7, 8]
    assert found["time"][3:5] == ["2024-03-14T18:00:00Z", "2024-03-15T00:00:00Z"]


@pytest.mark.parametrize(
    "content", [b"TDSm\x0e\0\0\0" + bytes(range(256)), bytes(range(1, 99)) * 9]
)
def test_a_binary_format_is_named_as_not_read(saved, content):
    with pytest.raises(InputError, match="a format that somwatch does not read"):
        read(saved(content))


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n45365.25,45366\n",
        "Faults from March to May\n\nStart;Finish;Note\n14.03.2024 06:00;15.03.2024;seal, wet\n",
    ],
)
def test_ranges_as_spreadsheets_save_them(saved, text):
    [found] = read_ranges(saved(text), DataSettings(), ReadLog(), timed=True)
    assert format_time(found.start) == "2024-03-14T06:00:00Z"
    assert format_time(found.end) == "2024-03-15T23:59:59.999999Z"


def test_steps_run_on_where_later_rows_have_other_keys(saved, monkeypatch):
    monkeypatch.setattr(jsonlines, "_ROWS_IN_A_FRAME", 2)
    found = table(read(saved('{"a": 1}\n{"a": 2}\n{"a": 3, "b": 4}\n')))
    assert found == {"a": [1, 2, 3], "b": [None, None, 4]}


def test_a_wide_table_may_hold_more_columns_than_one_machine_could():
    columns = {f"p{n // 3}_s{n % 3}": [1.5, 2.5] for n in range(2100)}
    assert len(read(columns, tag_pattern=["{machine}_{sensor}"]).histories) == 700
