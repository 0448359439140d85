"""Synthetic vibration, for a bearing whose defect frequencies are round numbers."""

import io

import numpy as np
import soundfile

from somwatch.settings.vibration import BearingSettings

RATE = 20_000
RPM = 1800
BEARING = BearingSettings(balls=10, ball_diameter=1, pitch_diameter=5)
BEARING_FLAGS = ("--rpm", RPM, "--bearing", "10,1,5,0")
# The shaft turns at 30 Hz and d/D is 0.2, so the cage turns at 30 x 0.8 / 2.
DEFECT_HZ = {"outer_race": 120, "inner_race": 180, "ball": 144, "cage": 12}
SECONDS = np.arange(RATE) / RATE


def tone(hz, amplitude=1.0):
    return amplitude * np.sin(2 * np.pi * hz * SECONDS)


def impacts(hz, amplitude=1.0):
    """Knocks that each ring at 4 kHz and die away in a millisecond."""
    since = SECONDS % (1 / hz)
    return amplitude * np.exp(-since / 0.001) * np.sin(2 * np.pi * 4000 * since)


def healthy(seed, channels=2):
    """One second, as (samples, channels)."""
    return np.random.default_rng(seed).normal(0, 0.05, (RATE, channels)) + tone(30, 0.02)[:, None]


def wav(samples, rate=RATE, subtype="FLOAT", format="WAV"):
    stream = io.BytesIO()
    soundfile.write(stream, samples, rate, subtype, format=format)
    return stream.getvalue()


def npy(samples):
    stream = io.BytesIO()
    np.save(stream, samples)
    return stream.getvalue()
