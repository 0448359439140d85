"""Checking recordings against their settings, cutting them up, and gathering their features."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import isclose
from typing import NamedTuple

import numpy as np

from somwatch.errors import InputError, import_extra
from somwatch.readings import Floats, Readings
from somwatch.settings.vibration import FeatureSettings
from somwatch.tables.waveforms.recording import Recording, Samples
from somwatch.times import SECOND, parse_duration
from somwatch.vibration import redundant_features
from somwatch.vibration.faults import find_faults
lazy from somwatch.vibration.features import Extractor

LONGEST_FRAME = 1 << 24
_SNAPSHOT_TOLERANCE = 0.1


@dataclass(frozen=True)
class Extracted:
    everything: Readings
    settings: FeatureSettings
    """With the rate, the channels and the frame or snapshot filled in, for a model to keep."""
    warnings: tuple[str, ...]
    """Faulty channels, whose features are missing, and features that were left out."""

    @property
    def readings(self) -> Readings:
        """The features that a model watches."""
        sensors = self.everything.sensors
        redundant = redundant_features(sensors)
        return self.everything.select([name for name in sensors if name not in redundant])


class Measured(NamedTuple):
    place: str
    rows: Floats
    faults: list[tuple[str, str]]
    """The channel and the fault, for each faulty frame."""


@lru_cache(maxsize=64)
def _extractor(settings: FeatureSettings, length: int) -> Extractor:
    module = import_extra("somwatch.vibration.features", "vibration")
    extractor: Extractor = module.Extractor(settings, settings.rate, length)
    return extractor


class FeatureRows:
    """Call `frames`, `measure` and `add` in turn, then `finish`. Only `measure` is thread-safe."""

    def __init__(self, settings: FeatureSettings) -> None:
        assert settings.rate, "the settings have been resolved"
        self._settings = settings
        self._rate = settings.rate
        span = settings.frame or settings.snapshot or 0
        seconds = parse_duration(span) / SECOND if isinstance(span, str) else span
        if not 0 < seconds * self._rate <= LONGEST_FRAME:
            raise InputError(f"A frame holds up to {LONGEST_FRAME:,} samples. Check --frame.")
        self._length = round(seconds * self._rate)
        self._extract = _extractor(settings, self._length)
        self._times: list[int] = []
        self._values: list[Floats] = []
        self._faulty_places: dict[tuple[str, str], list[str]] = {}

    def frames(self, recording: Recording, place: str, start: int | None) -> Iterator[Samples]:
        """Blocks shaped (channels, frames, samples)."""
        if recording.rate and not isclose(recording.rate, self._rate, rel_tol=0.005):
            raise InputError(
                f"{place} is sampled at {recording.rate:g} Hz, where {self._rate:g} Hz is "
                "expected. Features at different rates cannot be compared; check --rate, and "
                "record at the rate of the training recordings."
            )
        if start is not None and self._times and start <= self._times[-1]:
            raise InputError(
                f"{place} starts before the recording ahead of it ends. Check that the rate is "
                f"{self._rate:g} Hz, and give the recordings of one machine at a time."
            )
        order = self._channel_order(recording, place)
        cut = self._cut if self._settings.frame else self._whole
        count = 0
        for frames in cut(recording.blocks, place):
            count += frames.shape[1]
            yield frames[order]
        if start is not None:
            step = SECOND * self._length / self._rate
            self._times += [start + round(frame * step) for frame in range(count)]

    def _channel_order(self, recording: Recording, place: str) -> list[int] | slice:
        """By name if the recording has all the names, and by position if it has none of them."""
        wanted, found = self._settings.channels, recording.names
        if set(wanted) <= set(found):
            return [found.index(name) for name in wanted]
        if recording.channels != len(wanted) or set(wanted) & set(found):
            raise InputError(
                f"{place} should have the {len(wanted)} channels {', '.join(wanted)}, but has "
                f"{', '.join(found) or recording.channels}. Give every channel, in the same order."
            )
        return slice(None)

    def _cut(self, blocks: Iterable[Samples], place: str) -> Iterator[Samples]:
        held: list[Samples] = []
        total = count = 0
        for block in blocks:
            held.append(block)
            total += block.shape[1]
            count += block.shape[1]
            if count >= self._length:
                samples = np.concatenate(held, axis=1)
                whole, count = count - count % self._length, count % self._length
                held = [samples[:, whole:]]
                yield samples[:, :whole].reshape(len(samples), -1, self._length)
        if total < self._length:
            raise InputError(
                f"{place} has {total:,} samples, fewer than the {self._length:,} of one frame. "
                "It is truncated or sampled more slowly; remove it, or use a shorter --frame."
            )

    def _whole(self, blocks: Iterable[Samples], place: str) -> Iterator[Samples]:
        slack = _SNAPSHOT_TOLERANCE * self._length
        held: list[Samples] = []
        total = 0
        for block in blocks:
            total += block.shape[1]
            held.append(block)
            if total > self._length + slack:
                break
        if abs(total - self._length) > slack:
            raise InputError(
                f"{place} has {total:,} samples{' or more' * (total > self._length)}, where "
                f"snapshots have had {self._length:,}. "
                "A recording is truncated, or has another sample rate. Remove it; or, if only "
                "their lengths differ, train with --frame."
            )
        yield np.concatenate(held, axis=1)[:, None]

    def measure(self, frames: Samples, place: str) -> Measured:
        channels, count, length = frames.shape
        flat = np.ascontiguousarray(frames).reshape(-1, length)
        features = self._extract(flat)
        faults = find_faults(flat)
        features[list(faults)] = np.nan
        rows = features.reshape(channels, count, -1).swapaxes(0, 1).reshape(count, -1)
        names = self._settings.channels
        return Measured(place, rows, [(names[at // count], fault) for at, fault in faults.items()])

    def add(self, measured: Measured) -> None:
        self._values.append(measured.rows)
        for fault in measured.faults:
            self._faulty_places.setdefault(fault, []).append(measured.place)

    def finish(self) -> Extracted:
        values = np.concatenate(self._values)
        times = np.array(self._times) if self._times else np.arange(len(values)) * SECOND
        units = {
            f"{channel}.{feature}": unit
            for channel in self._settings.channels
            for feature, unit in self._extract.units.items()
        }
        known_units = {sensor: unit for sensor, unit in units.items() if unit}
        readings = Readings(tuple(units), times, values, bool(self._times), known_units)
        warnings = [
            f'{places[0]}: channel "{channel}" is {fault}, so its features are missing in '
            f"{len(places)} of {len(values)} rows. Check the sensor, cable and range."
            for (channel, fault), places in self._faulty_places.items()
        ]
        if unresolved := self._extract.unresolved:
            warnings.append(
                f"Frames of {self._length / self._rate:.3g} s are too short at this speed to show "
                f"{', '.join(unresolved)}. Record for longer to have them watched."
            )
        return Extracted(readings, self._settings, tuple(warnings))
