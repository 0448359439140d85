"""The features of frames of one channel.

Every spectral feature comes from one transform of the frame. The envelope is that transform's
ringing band, moved down to 0 Hz and transformed back at the lower rate that the band needs.
"""

from functools import lru_cache
from itertools import pairwise
from math import ceil, floor, pi
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from somwatch.errors import InputError
from somwatch.readings import Floats
from somwatch.settings.vibration import FeatureSettings
from somwatch.vibration.bearing import defect_frequencies

Singles = NDArray[np.float32]

_MM_PER_S2_IN_G = 9806.65
_BAND_EDGES = (10, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
_MEL_BANDS = 16
_ORDERS = (1, 2, 3)
_FEWEST_SAMPLES = 64
# With fewer cycles in a frame, a line cannot be told from the mean or from its neighbours.
_FEWEST_CYCLES = 3


class Extractor:
    """Features for frames of about `length` samples. `units` lists them in column order."""

    def __init__(self, settings: FeatureSettings, rate: float, length: int) -> None:
        if length < _FEWEST_SAMPLES or rate < 100:
            raise InputError(
                f"A frame of {length} samples at {rate:g} Hz is too little to analyse. It needs "
                f"{_FEWEST_SAMPLES} samples and 100 Hz. Check --frame, and that --rate is in Hz."
            )
        if settings.bearing and not settings.rpm:
            raise InputError("A bearing's frequencies depend on its speed. Pass --rpm as well.")
        self._settings = settings
        self._rate = rate
        self._ringing = settings.envelope_band or (min(2000, rate / 6), min(10_000, 0.45 * rate))
        shaft = (settings.rpm or 0) / 60
        orders = {f"order_{order}": order * shaft for order in _ORDERS if shaft}
        defects = defect_frequencies(settings.bearing, 60 * shaft) if settings.bearing else {}
        self._check_reach(orders, defects, length)

        lowest = _FEWEST_CYCLES * rate / length
        self.unresolved = [name for name, hz in (orders | defects).items() if hz < lowest]
        self._orders = {name: hz for name, hz in orders.items() if hz >= lowest}
        self._defects = {name: hz for name, hz in defects.items() if hz >= lowest}
        self._bands = {
            f"band_{low}_{min(high, rate / 2):.0f}hz": (low, min(high, rate / 2))
            for low, high in pairwise(_BAND_EDGES)
            if min(high, rate / 2) - low >= max(lowest, low / 4)
        }
        level = "g" if settings.kind == "vibration" else ""
        self.units = {
            name: _unit(name, level) for name in self._measure(np.eye(1, length, dtype=np.float32))
        }

    def _check_reach(
        self, orders: dict[str, float], defects: dict[str, float], length: int
    ) -> None:
        low, high = self._ringing
        if not low + 16 * self._rate / length <= high <= self._rate / 2:
            raise InputError(
                f"The envelope band, {low:g} to {high:g} Hz, is too narrow for the frame or "
                f"ends above {self._rate / 2:g} Hz. Check --envelope-band and --rate."
            )
        for lines, limit in ((orders, self._rate / 2), (defects, (high - low) / 2)):
            for name, hz in lines.items():
                if hz * (1 + self._settings.slip) > limit:
                    raise InputError(
                        f"{name} lies at {hz:.4g} Hz, but this rate and envelope band show only "
                        f"up to {limit:.4g} Hz. Check --rate, --rpm, --bearing and --envelope-band."
                    )

    def __call__(self, frames: NDArray[Any]) -> Floats:
        """(frames, samples) to (frames, features)."""
        with np.errstate(all="ignore"):  # flat and broken frames come out as NaN
            return np.stack(list(self._measure(frames).values()), axis=1, dtype=np.float64)

    def _measure(self, frames: NDArray[Any]) -> dict[str, Any]:
        length = frames.shape[1]
        hz_per_bin = self._rate / length
        # Centred and scaled to a peak of 1, single precision holds any offset and any unit.
        shape = (frames - frames.mean(axis=1, keepdims=True)).astype(np.float32, copy=False)
        largest = np.maximum(shape.max(axis=1), -shape.min(axis=1))
        shape *= 1 / largest[:, None]
        peak = largest.astype(np.float64) * self._settings.scale

        squares = shape * shape
        variance = squares.mean(axis=1)
        features = {
            "rms": peak * np.sqrt(variance),
            "peak": peak,
            "crest_factor": 1 / np.sqrt(variance),
            "kurtosis": np.vecdot(squares, squares) / length / variance**2,
        }

        spectrum = fft.rfft(shape, norm="forward")
        power = _hann_power(spectrum)
        if self._settings.kind == "sound":
            centres, filters = _mel_filters(self._rate, length)
            levels = 10 * np.log10(np.vecdot(power[:, None], filters) + 1e-14)
            for centre, level in zip(centres, levels.T, strict=True):
                features[f"mel_{centre:.0f}hz_db"] = level + 20 * np.log10(peak)
        else:
            bins = _bins(10, min(1000, self._rate / 2), hz_per_bin)
            gain = _MM_PER_S2_IN_G / (2 * pi * hz_per_bin * np.arange(bins.start, bins.stop))
            features["velocity_rms"] = peak * np.sqrt(np.vecdot(power[:, bins], gain**2))
            for name, band in self._bands.items():
                features[name] = peak * np.sqrt(power[:, _bins(*band, hz_per_bin)].sum(axis=1))
        for name, hz in self._orders.items():
            features[name] = peak * self._line(power, hz / hz_per_bin)

        ringing = spectrum[:, _bins(*self._ringing, hz_per_bin)]
        # The spare eighth keeps the band's own width from folding back onto the defect lines.
        size = fft.next_fast_len(ringing.shape[1] * 9 // 8, real=True)
        envelope = 2 * np.abs(fft.ifft(ringing, size, norm="forward"))
        mean = envelope.mean(axis=1)
        envelope -= mean[:, None]
        ripple = np.sqrt(np.vecdot(envelope, envelope) / size)
        features["envelope_rms"] = peak * np.hypot(mean, ripple)
        features["envelope_modulation"] = ripple / np.maximum(mean, 1e-5)
        if self._defects:
            reach = ceil(1.2 * max(self._defects.values()) / hz_per_bin) + 4
            power = _hann_power(fft.rfft(envelope, norm="forward")[:, :reach])
            for name, hz in self._defects.items():
                features[name] = peak * self._line(power, hz / hz_per_bin)
        return features

    def _line(self, power: Singles, centre: float) -> Singles:
        """The amplitude of the strongest sine within the slip of a place in the spectrum."""
        slip = self._settings.slip
        near = power[:, round(centre * (1 - slip)) - 1 : round(centre * (1 + slip)) + 2]
        # Three bins hold 98% or more of a line's power, wherever it falls between them.
        lobes = near[:, :-2] + near[:, 1:-1] + near[:, 2:]
        amplitude: Singles = np.sqrt(2 * lobes.max(axis=1, initial=0))
        return amplitude


def _unit(feature: str, level: str) -> str:
    if feature in ("crest_factor", "kurtosis", "envelope_modulation"):
        return ""
    return "mm/s" if feature == "velocity_rms" else "dB" if feature.endswith("_db") else level


def _bins(low: float, high: float, hz_per_bin: float) -> slice:
    return slice(ceil(low / hz_per_bin), floor(high / hz_per_bin))


def _hann_power(spectrum: NDArray[np.complex64]) -> Singles:
    """Each bin's share of the mean square under a Hann window, which mixes it with two others."""
    windowed = 2 * spectrum
    windowed[:, 1:] -= spectrum[:, :-1]
    windowed[:, :-1] -= spectrum[:, 1:]
    power: Singles = np.abs(windowed)
    power *= power
    power *= 1 / 3
    return power


@lru_cache(maxsize=4)
def _mel_filters(rate: float, length: int) -> tuple[Floats, Singles]:
    """Centres in Hz and weights of triangles evenly spaced in mel, which overlap to a sum of 1."""
    corners = np.geomspace(700 + 20, 700 + min(rate / 2, 20_000), _MEL_BANDS + 2) - 700
    hz = fft.rfftfreq(length, 1 / rate)
    filters = [np.interp(hz, corners[i : i + 3], [0, 1, 0]) for i in range(_MEL_BANDS)]
    return corners[1:-1], np.array(filters, dtype=np.float32)
