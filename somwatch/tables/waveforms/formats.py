"""Opening a recording by its first bytes, and the two binary formats."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from somwatch.errors import InputError, import_extra
from somwatch.tables.formats.streams import Source
from somwatch.tables.waveforms.recording import Recording, Samples
from somwatch.tables.waveforms.text import open_text

_MOST_CHANNELS = 64
_BLOCK_VALUES = 1 << 18
# A recorder that writes to a pipe cannot know the length, and claims this much or more.
_UNKNOWN_WAV_SIZE = 0x7FFF_0000


@contextmanager
def open_recording(source: Source, place: str) -> Iterator[Recording]:
    """`place` names the recording in messages."""
    try:
        stream = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
    except OSError as error:
        raise InputError(f"{place} cannot be read: {error.strerror}.") from None
    with stream:
        yield _open(source, stream, place)


def _open(source: Source, stream: BinaryIO, place: str) -> Recording:
    magic = stream.read(4)
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    match magic:
        case b"":
            raise InputError(f"{place} is empty. Remove it, or record it again.")
        case b"RIFF" | b"RF64":
            recording = _open_wav(stream, place, size)
        case b"\x93NUM":
            recording = _open_npy(stream, place, size)
        case _:
            recording = open_text(source, place)
    if recording.channels > _MOST_CHANNELS:
        raise InputError(
            f"{place} has {recording.channels} channels, and the limit is {_MOST_CHANNELS}. "
            "Save it with a column for each channel and a row for each sample."
        )
    return recording


def _truncated(place: str, size: int, promised: int) -> InputError:
    return InputError(
        f"{place} is truncated: it has {size:,} of the {promised:,} bytes that its header "
        "promises. Remove it, or copy it again."
    )


def _open_wav(stream: BinaryIO, place: str, size: int) -> Recording:
    soundfile = import_extra("soundfile", "vibration")
    # libsndfile reads a truncated file without complaint. Some writers omit a last padding byte.
    head = stream.read(28)
    large = head.startswith(b"RF64")
    promised = 8 + int.from_bytes(head[20:] if large else head[4:8], "little")
    if size + 1 < promised and (large or promised < _UNKNOWN_WAV_SIZE):
        raise _truncated(place, size, promised)
    stream.seek(0)
    try:
        sound = soundfile.SoundFile(stream)
    except soundfile.LibsndfileError as error:
        raise InputError(f"{place} cannot be read as WAV: {error.error_string}") from None

    def blocks() -> Iterator[Samples]:
        count = _BLOCK_VALUES // sound.channels
        while len(block := sound.read(count, dtype="float32", always_2d=True)):
            yield block.T

    return Recording(sound.channels, blocks(), sound.samplerate)


def _open_npy(stream: BinaryIO, place: str, size: int) -> Recording:
    try:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
    except ValueError, SyntaxError, TypeError, TokenError:
        raise InputError(f"{place} is a damaged .npy file. Save it again.") from None
    if len(shape) not in (1, 2) or dtype.kind not in "iuf" or min(shape) < 1:
        raise InputError(
            f"{place} holds {dtype} in the shape {shape}. "
            "Save each recording by itself, as real numbers shaped (samples, channels)."
        )
    start = stream.tell()
    outer, inner = (*shape, 1)[:2][:: -1 if fortran_order else 1]
    length, channels = max(outer, inner), min(outer, inner)
    if size < (promised := start + length * channels * dtype.itemsize):
        raise _truncated(place, size, promised)

    def values(first: int, count: int) -> Samples:
        stream.seek(start + first * dtype.itemsize)
        stored = np.frombuffer(stream.read(count * dtype.itemsize), dtype)
        return stored.astype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)

    def blocks() -> Iterator[Samples]:
        step = _BLOCK_VALUES // channels
        for first in range(0, length, step):
            count = min(step, length - first)
            if outer == length:
                yield values(first * channels, count * channels).reshape(count, channels).T
            else:
                yield np.stack([values(row * length + first, count) for row in range(channels)])

    return Recording(channels, blocks())
