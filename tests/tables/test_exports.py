"""Real exports and public data sets, as they are."""

import json

import pytest

DAY_FIRST = ["--day-first"]
EXPORTS = {
    "exports/campbell_toa5_raw.dat": ([], 1151, 38, "AirPressure_Avg", 1151, 915.563),
    "exports/grafana_series_as_rows.csv": ([], 301, 4, "Probe-1", 1491, 51.0385),
    "exports/influxdb_annotated.csv": ([], 335, 18, "Freq", 335, 50.0004),
    "exports/wincc_long.csv": (DAY_FIRST, 196, 47, "HumExt_RCEa", 196, 74.5217),
    "exports/uci_airquality.csv": ([], 9357, 13, "T", 8991, 18.3178),
    "exports/kamyr_digester.csv": ([], 301, 22, "Y-Kappa", 301, 20.5686),
    "exports/polymer_plant.xlsx": ([], 92, 34, "ONUM", 92, 46.5),
}


@pytest.fixture
def inspect(cli, public_data):
    def run(name, *flags):
        outcome = cli("inspect", public_data / name, "--json", *flags)
        assert outcome.code == 0, outcome.err
        found = json.loads(outcome.out)
        return found | {"sensors": {sensor["name"]: sensor for sensor in found["sensors"]}}

    return run


@pytest.mark.parametrize("name", EXPORTS)
def test_rows_sensors_and_means(inspect, name):
    flags, rows, sensors, sensor, readings, mean = EXPORTS[name]
    found = inspect(name, *flags)
    assert (found["rows"], len(found["sensors"])) == (rows, sensors)
    assert found["sensors"][sensor]["readings"] == readings
    assert found["sensors"][sensor]["mean"] == pytest.approx(mean, rel=5e-6)


def test_a_single_day_needs_the_flag(cli, public_data, inspect):
    outcome = cli("inspect", public_data / "exports/wincc_long.csv")
    assert (outcome.code, "--day-first" in outcome.err) == (2, True)
    assert inspect("exports/wincc_long.csv", *DAY_FIRST)["start"].startswith("2025-11-10")


def test_night_values_are_real(inspect):
    found = inspect("exports/pv_plant_alsoenergy.csv")
    assert (found["rows"], len(found["sensors"])) == (1440, 19)
    assert (found["start"], found["end"]) == ("1990-10-09T00:00:00Z", "1990-10-13T23:55:00Z")
    meter = found["sensors"]["Elkor Production Meter, KW"]
    assert (meter["readings"], meter["unit"], meter["min"] <= -8868) == (1440, "kW", True)
    assert found["sensors"]["Inverter 1, KW"]["readings"] == 1440


def test_a_marker_that_is_most_of_a_column_is_not_learned(inspect):
    assert inspect("exports/uci_airquality.csv")["sensors"]["NMHC(GT)"]["min"] == 7


def test_status_words_among_numbers(inspect):
    found = inspect("exports/pi_historian_bad_strings.csv")
    assert (found["rows"], len(found["sensors"])) == (400, 108)
    assert [loss["count"] for loss in found["left_out"]] == [71]


def test_hours_without_minutes(inspect):
    found = inspect("batadal/dataset03.csv")
    assert (found["start"], found["interval_seconds"]) == ("2014-01-06T00:00:00Z", 3600)


def test_a_fleet_without_a_header(inspect):
    found = inspect("cmapss/train_FD002.txt", "--machine-column", "column1")
    assert (found["rows"], len(found["machines"]), found["start"]) == (53759, 260, None)
    assert not found["sensors"]["column2"]["used"]
