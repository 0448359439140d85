"""Checkpoints of formats 1 and 2: one buffer of 8-byte numbers, laid out by a list of fields.

The alignment, the running condition and the open alarms carry over. Their averages were of other
statistics, so an open alarm's sensors start from their last residuals instead.
"""

import zlib
from math import prod
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from somwatch.detect.alarms import OpenAlarm
from somwatch.detect.alignment import NEVER
from somwatch.detect.results import Severity

type _Arrays = dict[str, NDArray[Any]]
_PROGRESS = "newest", "closed", "open", "averaging", "suspect"


class _Stored(msgspec.Struct, array_like=True):
    format: int
    model_id: str
    sensors: tuple[str, ...]
    buffer: bytes
    """It may stop short, where the last field has rows that are not in use."""
    layout: bytes = b""


class _Field(NamedTuple):
    name: str
    rows: tuple[int, ...]
    by_sensor: bool
    numbers: tuple[tuple[str, str], ...] = ()
    """A record's names and types."""


def _define_record(name: str, ints: str, floats: str = "") -> _Field:
    numbers = [(n, "<i8") for n in ints.split()] + [(n, "<f8") for n in floats.split()]
    return _Field(name, (1,), False, tuple(numbers))


def _define_rows(stage: str, names: str) -> list[_Field]:
    return [_Field(f"{stage}.{name}", (), True) for name in names.split()]


_FORMAT_1_LAYOUT = [
    _define_record(
        "aligner.progress", "newest closed open averaging suspect before_jump since_jump"
    ),
    _define_record("condition.machine", "off settled_at scored_at"),
    _define_record("averages.past", "time age", "glitches surprise"),
    _define_record("episode.latch", "start pending_since warm_steps", "peak"),
    _define_record("last.step", "time status unit", "score error"),
    *_define_rows("aligner", "seen_at held held_at missed"),
    *_define_rows("condition", "out_of_range last_scored flat_steps"),
    *_define_rows("grain", "last least_change repeated"),
    *_define_rows("averages", "last_step last_offset baseline level"),
    _Field("episode.blame", (5,), True),  # share, actual, expected, swing, weight
    *_define_rows("last", "shares expected"),
    _Field("aligner.open_steps", (16, 3), True),  # sums, counts, and in column 0 the time
]


def read_earlier_format(content: bytes) -> tuple[str, tuple[str, ...], _Arrays, list[OpenAlarm]]:
    """Return the model's id, the sensors, the arrays under today's names, and the open alarms."""
    stored = msgspec.msgpack.decode(content, type=_Stored)
    if stored.format == 1:
        old = _convert_format_1(_unpack_buffer(stored, _FORMAT_1_LAYOUT))
    else:
        try:
            layout = msgspec.msgpack.decode(zlib.decompress(stored.layout), type=list[_Field])
        except zlib.error as error:
            raise ValueError(error) from error
        old = _unpack_buffer(stored, layout)
    latest = [
        old.get(f"last.step.{name}", [0])[0]
        for name in ("time", "status", "score", "error", "unit", "unfamiliar")
    ]
    arrays = {
        f"alignment.{name}": old[f"aligner.{name}"]
        for name in ("open_times", "seen_at", "held", "held_at", "missed", "open_steps")
    }
    arrays |= {
        "alignment.progress": np.concatenate(
            [old[f"aligner.progress.{name}"] for name in _PROGRESS]
        ),
        "status.is_off": old["condition.machine.off"][0],
        "status.settled_at": old["condition.machine.settled_at"][0],
        "status.is_out_of_range": old["condition.out_of_range"],
        "instruments.last_value": np.nan_to_num(old["instruments.last"])[np.newaxis],
        "instruments.repeat_count": old["instruments.flat_steps"][np.newaxis],
        "alarms.clock": np.array([old["last.step.time"][0], 0, NEVER]),
        "last.step": np.array(latest, float),
        "last.sensors": np.array(
            [old["last.scores"], old["instruments.last"], old["last.expected"]]
        ),
    }
    alarms = [
        OpenAlarm(
            int(start),
            old["alarm.owners"] == index,
            old["alarm.blame"].copy(),
            Severity(int(old["alarm.alarms.severity"][index])),
            float(old["alarm.alarms.peak"][index]),
        )
        for index, start in enumerate(old["alarm.alarms.start"])
        if start != NEVER
    ]
    for alarm, age in zip(
        alarms, old["alarm.alarms.steps"][old["alarm.alarms.start"] != NEVER].tolist(), strict=True
    ):
        alarm.age, alarm.review_age = age, max(2 * age, alarm.review_age)
    return stored.model_id, stored.sensors, arrays, sorted(alarms, key=lambda alarm: alarm.start)


def _unpack_buffer(stored: _Stored, layout: list[_Field]) -> _Arrays:
    shapes = [
        (*field.rows, len(stored.sensors)) if field.by_sensor else field.rows for field in layout
    ]
    sizes = [
        prod(shape) * (len(field.numbers) or 1) for field, shape in zip(layout, shapes, strict=True)
    ]
    numbers = np.frombuffer(stored.buffer, "<f8")
    if not sum(sizes[:-1]) <= len(numbers) <= sum(sizes):
        raise ValueError("its length does not fit its fields")
    parts = np.split(np.pad(numbers, (0, sum(sizes) - len(numbers))), np.cumsum(sizes)[:-1])
    arrays: _Arrays = {}
    for field, shape, part in zip(layout, shapes, parts, strict=True):
        if field.numbers:
            records = part.view(list(field.numbers))
            arrays |= {f"{field.name}.{name}": records[name] for name, _ in field.numbers}
        else:
            arrays[field.name] = part.reshape(shape)
    return arrays


def _convert_format_1(old: _Arrays) -> _Arrays:
    """To the names of format 2. It had one alarm, whose causes were weighted means."""
    open_steps, is_open = old["aligner.open_steps"], old["episode.latch.start"][0] != NEVER
    shares, *sums, weights = old["episode.blame"]
    actual, expected, swing = sums / weights.clip(1e-300)
    peak, counts = old["episode.latch.peak"], weights.clip(0, 1)
    scores = peak * np.sqrt(shares / (shares.max() or 1.0))
    return old | {
        "aligner.open_steps": open_steps[:, :2],
        "aligner.open_times": open_steps[:, 2, 0],
        "instruments.last": np.where(is_open & (weights > 0), actual, old["condition.last_scored"]),
        "instruments.flat_steps": old["condition.flat_steps"],
        "last.scores": scores if is_open else np.sqrt(old["last.shares"]),
        "last.expected": expected if is_open else old["last.expected"],
        "alarm.alarms.start": old["episode.latch.start"],
        "alarm.alarms.peak": peak,
        "alarm.alarms.steps": np.zeros(1, np.int64),
        "alarm.alarms.severity": np.array([int(Severity.CRITICAL)]),
        "alarm.owners": np.where(2 * shares >= shares.max(), 0, -1),
        "alarm.blame": np.array(
            [actual, scores, actual, expected, (actual - expected) * counts, swing * counts, counts]
        ),
    }
