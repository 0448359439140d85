"""From recordings to an alarm, through the commands and the daemon."""

import io

import polars as pl
import pytest

from somwatch.cli.main import main
from somwatch.times import MINUTE, format_time, parse_time
from tests.support.daemon import daemon_in_thread
from tests.support.waveforms import BEARING_FLAGS, DEFECT_HZ, healthy, impacts, wav

START = parse_time("2026-03-01")


def snapshot(number):
    """Channel 2's inner race is damaged from number 110 on."""
    samples = healthy(number)
    samples[:, 1] += impacts(DEFECT_HZ["inner_race"], 0.25 * (number >= 110))
    return samples


def moment(number):
    return format_time(START + number * 10 * MINUTE)


def record(folder, snapshots):
    folder.mkdir()
    for number, samples in snapshots.items():
        (folder / f"{moment(number).replace(':', '-')}.wav").write_bytes(wav(samples))
    return folder


def table(text):
    return pl.read_csv(io.StringIO(text), infer_schema_length=None)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vibration")
    recordings = record(folder / "healthy", {number: snapshot(number) for number in range(100)})
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, ["train", recordings, *BEARING_FLAGS, "-o", folder / "fan.somw"])))
    assert not stop.value.code
    return folder / "fan.somw"


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return record(
        tmp_path_factory.mktemp("later") / "fan", {n: snapshot(n) for n in range(100, 120)}
    )


def test_score_needs_no_settings_and_names_the_defect(cli, model, later):
    outcome = cli("score", model, later)
    scores = table(outcome.out)
    assert scores["time"].to_list() == [moment(number) for number in range(100, 120)]
    assert scores["alarm"][:10].sum() == 0
    assert scores["alarm"][13:].min() == 1
    assert scores["top_sensor"][-1] in ("ch2.inner_race", "ch2.kurtosis")
    assert "bearing 2, inner-race frequency" in outcome.err


def test_a_table_of_features_scores_as_its_waveforms_do(tmp_path, cli, model, later):
    direct = table(cli("score", model, later).out)["score"].to_list()
    for name in ("features.csv", "features.parquet"):
        assert cli("features", later, *BEARING_FLAGS, "-o", tmp_path / name).code == 0
        scores = table(cli("score", model, tmp_path / name).out)["score"]
        assert scores.to_list() == pytest.approx(direct, rel=1e-3)


def test_the_daemon_scores_posted_waveforms_as_score_does(tmp_path, cli, model, later):
    with daemon_in_thread(tmp_path, f"serve: {{models: {model}}}") as daemon:
        route = "/api/v1/machines/fan/waveform?time="
        for number in range(100, 120):
            assert daemon.post(route + moment(number), wav(snapshot(number))).status == 200
        live = daemon.get("/api/v1/machines/fan/history").json["score"]
        assert live == pytest.approx(table(cli("score", model, later).out)["score"], abs=1e-3)
        assert "bearing 2, inner-race frequency" in daemon.events()[0]["summary"]

        route += moment(120)
        for body, message in [
            (b"", "is empty"),
            (wav(healthy(0))[:50_000], "is truncated"),
            (wav(healthy(0), 16_000), "16000 Hz"),
            (wav(healthy(0, channels=1)), "should have the 2 channels"),
        ]:
            reply = daemon.post(route, body)
            assert reply.status == 400
            assert message in reply.text
        assert "is clipped" in daemon.post(route, wav(healthy(0).clip(-0.05, 0.05))).text
        assert daemon.machine("fan")["status"] == "no_data"
        assert daemon.machine("fan")["alarm"]


def test_a_clipped_recording_is_never_scored(tmp_path, cli, model):
    clipped = healthy(0).clip(-0.05, 0.05)
    outcome = cli(
        "score", model, record(tmp_path / "a", {200: healthy(200), 201: clipped, 202: healthy(202)})
    )
    assert table(outcome.out)["status"].to_list() == ["scored", "no_data", "scored"]
    assert 'channel "ch1" is clipped' in outcome.err

    outcome = cli("score", model, record(tmp_path / "b", {200: clipped}))
    assert outcome.code == 2
    assert "is clipped" in outcome.err


def test_features_takes_names_and_reading_options(cli, later):
    names = ("--channel", "drive end", "--channel", "fan end")
    features = table(cli("features", later, *names, "--only", "*.rms", "--until", moment(102)).out)
    assert features.columns == ["time", "drive end.rms", "fan end.rms"]
    expected = [snapshot(number)[:, 1].std() for number in range(100, 103)]
    assert features["fan end.rms"].to_list() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bearing", "10,1,5"], "is not 4 numbers"),
        (["--rpm", "1800", "--bearing", "10,5,1,0"], "less than the pitch diameter"),
        (["--rate", "nan"], "features.rate"),
        (["--rate", "48000"], "sampled at 20000 Hz"),
        (["--frame", "soon"], "is not a duration"),
        (["--channel", "a"], "should have the 1 channels"),
        (["--channel", "a", "--channel", "a"], "a name of its own"),
    ],
)
def test_bad_options_leave_no_file(tmp_path, cli, later, options, message):
    outcome = cli("features", later, *options, "-o", tmp_path / "out.csv")
    assert outcome.code == 2
    assert message in outcome.err
    assert not list(tmp_path.iterdir())
