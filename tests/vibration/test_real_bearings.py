import io
import json

import numpy as np
import polars as pl
import pytest

from somwatch.settings.vibration import BearingSettings, FeatureSettings
from somwatch.tables.waveforms import read_waveforms
from somwatch.vibration.bearing import defect_frequencies

SKF_6205 = BearingSettings(9, 0.3126, 1.537)
IMS = ("--rate", 20_000, "--rpm", 2000, "--bearing", "16,0.331,2.815,15.17")


@pytest.mark.parametrize(("defect", "peak_hz"), [("inner_race", 161.7), ("outer_race", 107.6)])
def test_cwru_recordings_show_their_defect(public_data, defect, peak_hz):
    def measure(**settings):
        settings = FeatureSettings(bearing=SKF_6205, **settings)
        readings = read_waveforms([public_data / f"cwru/{defect}.wav"], settings).readings
        return dict(zip(readings.sensors, readings.values.T, strict=True))

    features = measure(rpm=1797)
    for other in {"inner_race", "outer_race", "ball", "cage"} - {defect}:
        assert (features[f"ch1.{defect}"] > 3 * features[f"ch1.{other}"]).all()

    # With no slip allowed, a sweep of the speed traces out the envelope's spectrum.
    sweep = {
        defect_frequencies(SKF_6205, rpm)[defect]: measure(rpm=rpm, slip=0, frame=10)[
            f"ch1.{defect}"
        ]
        for rpm in range(1777, 1818)
    }
    assert max(sweep, key=sweep.get) == pytest.approx(peak_hz, abs=0.2)


def test_ims_text_snapshots_give_the_values_of_a_plain_reading(cli, public_data):
    folder = public_data / "ims/snapshots"
    features = pl.read_csv(io.StringIO(cli("features", folder, *IMS).out))
    assert features["time"].to_list() == [f"2004-02-12T10:{minute}:39Z" for minute in (32, 42, 52)]
    expected = [np.loadtxt(path).std(axis=0) for path in sorted(folder.iterdir())]
    np.testing.assert_allclose(features.select(r"^ch\d\.rms$"), expected, rtol=1e-5)


def test_ims_bearing_1_is_diagnosed_three_days_before_it_fails(tmp_path, cli, public_data):
    run = np.load(public_data / "ims/test2_waveforms.npz")
    numbers, folder = run["snapshot"], tmp_path / "rig"
    folder.mkdir()
    for name, samples in zip(run["name"], run["milli_g"], strict=True):
        np.save(folder / f"{name}.npy", samples)
    model, scores = tmp_path / "rig.somw", tmp_path / "scores.csv"
    snapshot_399 = "2004-02-15 05:02:39"
    assert cli("train", folder, *IMS, "--until", snapshot_399, "-o", model).code == 0
    summary = json.loads(cli("score", model, folder, "-o", scores, "--json").out)

    alarm = pl.read_csv(scores)["alarm"].to_numpy()
    assert not alarm[numbers < 500].any()
    assert alarm[numbers >= 543].all()
    first, *later = summary["machines"][0]["alarms"]
    assert len(later) <= 3  # other bands and bearings follow
    assert first["description"].startswith("bearing 1, outer-race frequency")
