"""Reading files or an HTTP body, and filling in the settings that were left open."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from math import ceil
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from somwatch.errors import InputError
from somwatch.settings.vibration import FeatureSettings
from somwatch.tables.waveforms.features import LONGEST_FRAME, Extracted, FeatureRows, Measured
from somwatch.tables.waveforms.files import RecordingFile, find_recordings
from somwatch.tables.waveforms.formats import open_recording
from somwatch.tables.waveforms.recording import Recording

_LONGEST_SNAPSHOT_SECONDS = 60
_TURNS_IN_A_FRAME = 12
# More threads than this only wait for the one that reads.
_THREADS = 3


def read_waveforms(
    paths: Sequence[Path], settings: FeatureSettings, *, timezone: str | None = None
) -> Extracted:
    """Files and folders of one machine. Without times in their names, the rows are steps."""
    files = find_recordings(paths, timezone)
    rows = FeatureRows(_resolve(settings, files))
    pending: deque[Future[Measured]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for file in files:
            place = str(file.path)
            with open_recording(file.path, place) as recording:
                for frames in rows.frames(recording, place, file.start):
                    pending.append(pool.submit(rows.measure, frames, place))
                    if len(pending) > 2 * _THREADS:
                        rows.add(pending.popleft().result())
    for job in pending:
        rows.add(job.result())
    extracted = rows.finish()
    if np.isnan(extracted.everything.values).all():
        raise InputError(extracted.warnings[0])
    return extracted


def decode_waveform(
    body: bytes, settings: FeatureSettings, *, start: int | None, now: int
) -> Extracted:
    """One recording, with a model's settings. Without a `start`, its last row is dated `now`."""
    place = "The waveform"
    rows = FeatureRows(settings)
    with open_recording(body, place) as recording:
        for frames in rows.frames(recording, place, start or 0):
            rows.add(rows.measure(frames, place))
    extracted = rows.finish()
    if start is None:
        times = extracted.everything.times
        times += now - times[-1]
    return extracted


def _resolve(settings: FeatureSettings, files: list[RecordingFile]) -> FeatureSettings:
    """Take what is not set from the first recording."""
    first = files[0]
    with open_recording(first.path, str(first.path)) as recording:
        rate = settings.rate or recording.rate
        if not rate:
            raise InputError(f"{first.path} does not state its sample rate. Pass --rate HZ.")
        channels = settings.channels or _channel_names(recording)
        settings = replace(settings, rate=float(rate), channels=channels)
        if settings.frame or settings.snapshot:
            return settings

        frame = ceil(_TURNS_IN_A_FRAME * 60 / settings.rpm) if settings.rpm else 1
        longest = 2 * frame * rate - 1
        if len(files) > 1 and first.start is not None:
            longest = max(longest, _LONGEST_SNAPSHOT_SECONDS * rate)
        length = 0
        for block in recording.blocks:
            length += block.shape[1]
            if length > min(longest, LONGEST_FRAME):
                return replace(settings, frame=float(frame))
    if length < 64:
        raise InputError(f"{first.path} has only {length} samples. Remove it, or record it again.")
    return replace(settings, snapshot=length / rate)


def _channel_names(recording: Recording) -> tuple[str, ...]:
    if len(set(recording.names) - {""}) == recording.channels:
        return recording.names
    return tuple(f"ch{number + 1}" for number in range(recording.channels))
