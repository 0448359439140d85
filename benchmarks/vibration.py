"""Feature extraction beside a straightforward SciPy script for the same features."""

import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import signal, stats
from scipy.io import wavfile

from benchmarks.measure import best_seconds, print_table
from somwatch.settings.vibration import BearingSettings, FeatureSettings
from somwatch.tables.waveforms import read_waveforms
from somwatch.vibration.bearing import defect_frequencies

RATE = 20_000
RPM = 2000
BEARING = BearingSettings(16, 0.331, 2.815, 15.17)
SETTINGS = FeatureSettings(rate=RATE, rpm=RPM, bearing=BEARING)
DEFECTS = defect_frequencies(BEARING, RPM)
RINGING = signal.butter(8, (2000, 9000), "bandpass", fs=RATE, output="sos")


def scipy_features(frame):
    """The features of one frame, in somwatch's order, as a SciPy user would write them."""
    x = frame - frame.mean()
    rms, peak = x.std(), np.abs(x).max()
    hz, density = signal.periodogram(x, RATE, "hann")
    power = density * hz[1]
    iso = (hz >= 10) & (hz < 1000)
    velocity = np.sqrt(np.sum(power[iso] * (9806.65 / (2 * np.pi * hz[iso])) ** 2))
    edges = pairwise((10, 100, 300, 1000, 3000, 10_000))
    bands = [np.sqrt(power[(hz >= low) & (hz < high)].sum()) for low, high in edges]
    envelope = np.abs(signal.hilbert(signal.sosfilt(RINGING, x)))
    envelope_power = signal.periodogram(envelope, RATE, "hann")[1] * hz[1]

    def line(spectrum, centre):
        first, last = round(0.97 * centre / hz[1]), round(1.03 * centre / hz[1])
        return np.sqrt(2 * np.convolve(spectrum[first - 1 : last + 2], [1, 1, 1], "valid").max())

    return [
        *(rms, peak, peak / rms, stats.kurtosis(x, fisher=False), velocity, *bands),
        *(line(power, order * RPM / 60) for order in (1, 2, 3)),
        *(np.sqrt(np.mean(envelope**2)), envelope.std() / envelope.mean()),
        *(line(envelope_power, centre) for centre in DEFECTS.values()),
    ]


def scipy_long(path):
    return np.array([scipy_features(frame) for frame in wavfile.read(path)[1].reshape(-1, RATE)])


def scipy_snapshots(folder):
    snapshots = (np.loadtxt(path).T for path in sorted(folder.iterdir()))
    return np.array([np.ravel([scipy_features(x) for x in channels]) for channels in snapshots])


def somwatch_features(path):
    return read_waveforms([path], SETTINGS).everything.values


def compare(name, path, script, channel_seconds):
    jobs = {"script": partial(script, path), "ours": partial(somwatch_features, path)}
    theirs, ours = (job().mean(axis=0) for job in jobs.values())
    np.testing.assert_allclose(ours, theirs, rtol=0.05)
    wall, cpu = best_seconds(jobs, 3), best_seconds(jobs, 2, clock=time.process_time)
    ratios = wall["script"] / wall["ours"], cpu["script"] / cpu["ours"]
    return name, wall["script"], wall["ours"], *ratios, channel_seconds / wall["ours"]


def main():
    noise = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        long, snapshots = Path(scratch, "long.wav"), Path(scratch, "snapshots")
        wavfile.write(long, RATE, noise.standard_normal(600 * RATE, np.float32))
        snapshots.mkdir()
        for minute in range(50):
            samples = noise.normal(0, 0.1, (20_480, 4))
            np.savetxt(snapshots / f"2027.01.02.09.{minute:02}.00", samples, "%.3f", "\t")
        print_table(
            "From files to 19 features a channel, at 20 kHz",
            [
                "Input",
                "SciPy script, s",
                "somwatch, s",
                "Speed-up",
                "In CPU time",
                "x real time, a channel",
            ],
            [
                compare("10 min WAV, one channel", long, scipy_long, 600),
                compare("50 text snapshots, 4 channels", snapshots, scipy_snapshots, 200 * 1.024),
            ],
        )


if __name__ == "__main__":
    main()
