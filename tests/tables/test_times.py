from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from somwatch.errors import InputError
from somwatch.tables.formats import streams
from tests.support.tables import losses, read, table


def column(*times, head="time"):
    return f"{head};x\n" + "".join(f"{time};{n}.5\n" for n, time in enumerate(times))


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-14T15:04:00Z",
        "2024-03-14 16:04:00+01:00",
        "2024-03-14T09:34:00.000-0530",
        "2024-03-14 15:04 UTC",
        "2024/3/14 15:04",
        "14.03.2024 15.04.00",
        "14.03.24 15:04:00,000",
        "3/14/2024 3:04:00 PM",
        "14-Mar-24 15:04:00",
        "Thu, 14 March 2024 15:04",
        "Mar 14, 2024 @ 15:04:00.000",
        "15:04:00 14.03.2024",
        "Thu Mar 14 15:04:00 2024",
        "Thu Mar 14 2024 16:04:00 GMT+0100 (Central European Standard Time)",
        "2024-03-14 15:04:00 +0000 UTC",
        "2024-03-14T16:04+01:00[Europe/Oslo]",
        "March 14th, 2024 at 3:04PM",
        "14. Mär 2024 15:04",
        "2024年3月14日 15:04",
        "'2024-03-14 15:04",
        "[2024-03-14 15:04]",
        "20240314T150400Z",
        "202403141504",
        "1710428640",
        "1710428640000",
        "1710428640000000000",
        "45365.627778",
    ],
)
def test_ways_to_write_a_time(saved, written):
    assert table(read(saved(column(written))))["time"] == ["2024-03-14T15:04:00Z"]


@pytest.mark.parametrize(
    ("head", "written"),
    [
        ("Date;Time", "14/03/2024;15:04"),
        ("Date;Time", "2024-03-14 00:00:00;3:04:00 pm"),
        ("Year;Month;Day;Hour;Minute", "2024;3;14;15;4"),
        ("Date;Hour;Minute", "2024-03-14;15;4"),
        ("Date;Time", "20240314;15:04:00"),
        ("Date Time, GMT-05:00", "2024-03-14 10:04"),
    ],
)
def test_times_that_the_header_explains(saved, head, written):
    assert table(read(saved(column(written, head=head)))) == {
        "time": ["2024-03-14T15:04:00Z"],
        "x": [0.5],
    }


@pytest.mark.parametrize(
    "form", ["%d.%m.%Y %H:%M", "%m/%d/%Y %H:%M:%S", "%F %T.%f+00:00", "%FT%H:%MZ"]
)
def test_the_quick_and_the_general_way_agree(saved, form):
    times = [datetime(2024, 1, 9) + timedelta(hours=31 * n) for n in range(30)]
    written, day_first = [time.strftime(form) for time in times], form.startswith("%d")
    for texts in (written, [f" {text}" for text in written]):
        found = table(read(saved(column(*texts)), day_first=day_first, timezone="UTC"))
        assert found["time"] == [f"{time:%FT%TZ}" for time in times]


def test_midnight_in_its_several_forms(saved):
    path = saved(column("3/14/2024 12:00 AM", "3/15/2024", "3/15/2024 24:00", "3/16/2024 12:00 PM"))
    days = ["14T00", "15T00", "16T00", "16T12"]
    assert table(read(path))["time"] == [f"2024-03-{day}:00:00Z" for day in days]


def test_a_format_can_be_given(saved):
    path = saved(column("074/2024 15h04"))
    assert table(read(path, time_format="%j/%Y %Hh%M"))["time"] == ["2024-03-14T15:04:00Z"]


@pytest.mark.parametrize(
    ("written", "pattern"),
    [("14/03/24 15", "%d/%m/%y %H"), ("14.3.24 15:00:00.0", "%d.%m.%y %H:%M:%S.%f")],
)
def test_patterns_are_pythons(saved, written, pattern):
    assert table(read(saved(column(written)), time_format=pattern))["time"] == [
        "2024-03-14T15:00:00Z"
    ]


def test_other_columns_of_dates_are_not_the_clock(saved):
    path = saved(
        "time,a,serviced,b\n" + "".join(f"2024-03-14 1{n}:00,1,2023-05-01,{n}\n" for n in range(3))
    )
    assert table(read(path))["b"] == [0, 1, 2]
    assert len(table(read(path, ignore=["time"], time_column="none"))) == 2


@pytest.mark.parametrize("start", [0, 36_000])
def test_elapsed_seconds_are_no_dates_and_no_sensor(saved, start):
    assert table(read(saved(column(start, start + 1, start + 2)))) == {"x": [0.5, 1.5, 2.5]}


@pytest.mark.parametrize("separator", ",;\t")
def test_a_date_in_an_unknown_form_is_not_cut_into_sensors(saved, separator):
    text = "time;a;b\n" + "14 maaliskuuta 2024 klo 15 04;1.5;2.5\n" * 2
    assert table(read(saved(text.replace(";", separator)))) == {"a": [1.5] * 2, "b": [2.5] * 2}


def test_an_unnamed_first_column_is_a_clock_only_if_it_runs_one_way():
    def is_timed(offsets):
        return read([[1e9 + offset, 1.5] for offset in offsets]).histories[""].timed

    assert is_timed([0, 60, 60, 120])
    assert not is_timed([3, 1, 4, 1, 5])
    assert not is_timed([0, 0, 0])


def test_a_temperature_called_ts_is_a_sensor(saved):
    assert table(read(saved("time,Ts\n2024-03-14,20.5\n")))["Ts"] == [20.5]


@pytest.mark.parametrize(
    "times", [["10/11/2025 1:00", "10/11/2025 2:00"], ["1/2/2025", "1/3/2025"]]
)
def test_an_order_that_nothing_settles_is_asked_for(saved, times):
    with pytest.raises(InputError, match=r'line 2, column "time".*--day-first or --month-first'):
        read(saved(column(*times)))


def test_the_flag_settles_the_order(saved):
    path = saved(column("10/11/2025"))
    assert table(read(path, day_first=True))["time"] == ["2025-11-10T00:00:00Z"]
    assert table(read(path, day_first=False))["time"] == ["2025-10-11T00:00:00Z"]
    with pytest.raises(InputError, match='"25/11/2025" is not a time'):
        read(saved(column("25/11/2025")), day_first=False)


@pytest.mark.parametrize("form", ["%d/%m/%y %H", "%m/%d/%y %H", "%y/%m/%d %H"])
def test_running_through_midnight_settles_the_order(saved, form):
    times = [datetime(2014, 1, 6, 21) + timedelta(hours=n) for n in range(6)]
    path = saved(column(*(time.strftime(form) for time in times)))
    assert table(read(path))["time"][0] == "2014-01-06T21:00:00Z"


def test_another_file_settles_the_order(saved):
    paths = [saved(column("10/11/2025"), "a.csv"), saved(column("13/11/2025"), "b.csv")]
    assert table(read(paths))["time"] == ["2025-11-10T00:00:00Z", "2025-11-13T00:00:00Z"]


def test_a_later_piece_of_the_file_settles_the_order(saved, monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 64)
    path = saved(column(*(f"{day}/11/2025" for day in range(1, 15))))
    assert table(read(path))["time"][0] == "2025-11-01T00:00:00Z"


def test_a_zone_abbreviation_is_asked_about(saved):
    path = saved(column("2024-03-14 10:04 CST"))
    with pytest.raises(InputError, match="--timezone"):
        read(path)
    assert table(read(path, timezone="Asia/Shanghai"))["time"] == ["2024-03-14T02:04:00Z"]


@pytest.mark.parametrize("start", [datetime(2024, 3, 30, 22), datetime(2024, 10, 26, 22)])
@pytest.mark.parametrize("minutes", [20, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_both_changes_of_the_clock(saved, monkeypatch, start, minutes, direction):
    monkeypatch.setattr(streams, "PIECE_BYTES", 100)
    times = [start.replace(tzinfo=UTC) + timedelta(minutes=minutes * n) for n in range(16)]
    rows = [f"{t.astimezone(ZoneInfo('Europe/Oslo')):%F %T},{n}\n" for n, t in enumerate(times)]
    path = saved("time,x\n" + "".join(rows[::direction]))
    expected = {"time": [f"{time:%FT%TZ}" for time in times], "x": list(range(16))}
    assert table(read(path, timezone="Europe/Oslo")) == expected


def test_a_time_that_the_clock_skipped_is_counted(saved):
    dataset = read(saved(column("2024-03-31 01:30", "2024-03-31 02:30")), timezone="Europe/Oslo")
    assert losses(dataset) == {("row", "a time that Europe/Oslo skips"): (1, 3)}


def test_the_range_includes_both_ends_and_follows_the_zone(saved):
    path = saved(column(*(f"2024-03-14 1{hour}:00" for hour in range(5))))
    bounds = {"from": "2024-03-14 11:00", "until": "2024-03-14 13:00"}
    assert table(read(path, timezone="Europe/Oslo", **bounds))["x"] == [1.5, 2.5, 3.5]
    assert table(read(saved("x\n5\n6\n7\n8\n"), **{"from": "1", "until": "2"}))["x"] == [6, 7]
    with pytest.raises(InputError, match="has no times"):
        read(saved("x\n5\n6\n"), **bounds)


def test_stray_times_are_counted_but_a_later_campaign_is_kept(saved):
    first, later = (
        [f"{year}-03-14 10:{minute:02}" for minute in range(40)] for year in (2022, 2024)
    )
    dataset = read(saved(column(*first, "1970-01-01 00:00", *later[:12], "2099-01-01 00:00")))
    assert len(dataset.histories[""]) == 52
    assert losses(dataset) == {("row", "a stray time"): (2, 42)}


def test_equal_times_are_averaged(saved):
    dataset = read(saved("time,a,b\n2024-03-14,1,\n2024-03-15,7,8\n2024-03-14,2,5\n"))
    assert (table(dataset)["a"], table(dataset)["b"]) == ([1.5, 7], [5, 8])
    assert "Averaged 1 row" in dataset.log.notes[0]
