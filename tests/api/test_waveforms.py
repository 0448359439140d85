"""`train` and `score` take recordings as they take tables."""

import numpy as np
import pytest
from scipy.io import wavfile

import somwatch

RATE = 4000


def record(folder, count, loudness=1.0):
    folder.mkdir(parents=True)
    for minute, samples in enumerate(
        np.random.default_rng(count).normal(0, loudness, (count, RATE))
    ):
        wavfile.write(folder / f"2024.03.14.10.{minute:02}.00.wav", RATE, samples.astype("f4"))
    return folder


def test_a_model_keeps_the_settings_of_its_features(tmp_path):
    monitor = somwatch.fit(record(tmp_path / "healthy", 45), rpm=1500, until="2024-03-14 10:39")
    assert (monitor.model.summary.steps, monitor.model.features.rpm) == (40, 1500)
    loud = record(tmp_path / "loud", 10, loudness=5)
    assert monitor.score(loud)["alarm"][-1] == 1
    with pytest.raises(somwatch.InputError, match="trained with rpm 1500"):
        monitor.score(loud, rpm=3000)


def test_a_folder_of_recordings_for_each_machine(cli, tmp_path):
    for machine in ("a", "b"):
        record(tmp_path / "fleet" / machine, 40)
    assert cli("train", tmp_path / "fleet", "-o", tmp_path / "models", "--jobs", 1).code == 0
    rows = cli("score", tmp_path / "models", tmp_path / "fleet/b").out.splitlines()[1:]
    assert [row[-2:] for row in rows] == [",b"] * 40
