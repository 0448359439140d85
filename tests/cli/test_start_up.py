import subprocess
import sys

import pytest

HEAVY = {
    *("numpy", "numba", "scipy", "sklearn", "plotly", "soundfile"),
    *("polars", "pandas", "pyarrow", "distributed"),
    *("aiohttp", "paho", "asyncua", "confluent_kafka", "google.protobuf", "prometheus_client"),
}


def heavy_imports(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "somwatch", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return HEAVY & {line.rpartition("|")[2].strip() for line in log.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]], ids=" ".join)
def test_help_imports_nothing_heavy(arguments):
    assert heavy_imports(*arguments) == set()


def test_a_command_that_reads_a_table_is_seen_to_import_its_engine(tmp_path):
    (tmp_path / "a.csv").write_text("flow,head\n1,2\n3,5\n")
    assert {"numpy", "polars"} <= heavy_imports("inspect", tmp_path / "a.csv")
