"""The raw readings that are kept around an event: as they are stored, and as a table."""

import csv
import io

import msgspec
import numpy as np

from somwatch.readings import Floats, Ints, Readings
from somwatch.times import format_time


def encode_excerpt(sensors: tuple[str, ...], times: Ints, values: Floats) -> bytes:
    return msgspec.msgpack.encode(
        (sensors, times.astype("<i8").tobytes(), values.astype("<f8").tobytes())
    )


def decode_excerpt(excerpt: bytes) -> Readings:
    sensors, times, values = msgspec.msgpack.decode(excerpt)
    matrix = np.frombuffer(values, "<f8").reshape(-1, len(sensors))
    return Readings(tuple(sensors), np.frombuffer(times, "<i8"), matrix)


def recording_as_csv(readings: Readings) -> str:
    """A wide table that `train` and `score` read."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    writer.writerow(["time", *("'" * (name[:1] in "=+-@\t\r") + name for name in readings.sensors)])
    for time, row in zip(readings.times.tolist(), readings.values, strict=True):
        writer.writerow([format_time(time), *(v if v == v else "" for v in row.tolist())])
    return text.getvalue()
