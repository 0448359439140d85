"""Readings as JSON: one object, an array of them, or one a line."""

import re
from itertools import pairwise, starmap
from typing import Any

import msgspec
import numpy as np

from somwatch.service.batch import MOST_NAMES, Batch
from somwatch.service.decoders.json_table import read_table
from somwatch.service.decoders.memo import Memo
from somwatch.values.moments import read_time
from somwatch.values.rows import Roles, flattened

MAX_READINGS = 500_000
_TABLE_BYTES = 8192

_ROLES = Memo(Roles.of)

_decode = msgspec.json.Decoder().decode_lines
_decode_any_number = msgspec.json.Decoder(float_hook=float).decode_lines
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
_STRING_OR_NON_NUMBER = re.compile(rb'("(?:[^"\\\n]|\\.)*+"?)|NaN|-?Infinity')


def decode_json(payload: bytes, batch: Batch, now: int, machine: str | None = None) -> None:
    """Add the payload's readings to the batch. `machine` wins over the readings' own."""
    if len(payload) > _TABLE_BYTES and _add_table(payload, batch, now, machine):
        return
    if len(payload) > MAX_READINGS and _is_too_many(payload):
        batch.reject("too_large", f"Over {MAX_READINGS:,} readings at once. Send fewer at a time.")
        return
    try:
        documents = _decode(payload)
    except _UNREADABLE:
        documents = _salvage(payload, batch)
    number = 0
    for document in documents:
        for row in document if type(document) is list else (document,):
            number += 1
            if number > MAX_READINGS:
                batch.reject("too_large", f"All after the first {MAX_READINGS:,} readings.")
                return
            _add_row(row, number, batch, now, machine)


def _is_too_many(payload: bytes) -> bool:
    return max(payload.count(b"{"), payload.count(b"["), payload.count(b"\n")) > MAX_READINGS


def _add_table(payload: bytes, batch: Batch, now: int, machine: str | None) -> bool:
    """The quick way, for faultless readings that all have the same fields."""
    if (table := read_table(payload)) is None or len(table.times) > MAX_READINGS:
        return False
    if len(table.sensors) > MOST_NAMES or _ROLES[table.sensors].qualities:
        return False
    machines = [machine] * len(table.times) if machine else table.machines
    numbers = {name: number for number, name in enumerate(dict.fromkeys(machines))}
    if None in numbers:
        return False
    try:
        (zone,) = {batch.conventions(name).zone for name in numbers}
        known_times = {given: read_time(given, zone, now) for given in set(table.times)}
    except ValueError:
        return False
    owners = np.fromiter(map(numbers.__getitem__, machines), np.int64)
    order = owners.argsort(kind="stable")
    times = np.fromiter(map(known_times.__getitem__, table.times), np.int64)[order]
    values = table.values.take(order, axis=0)
    ends = pairwise([0, *np.bincount(owners).cumsum().tolist()])
    for name, (start, end) in zip(numbers, ends, strict=True):
        batch.add_block(name, table.sensors, times[start:end], values[start:end])
    return True


def _salvage(payload: bytes, batch: Batch) -> list[Any]:
    """Read what can be read: Python's NaN is a missing value, and a bad line costs only itself."""
    payload = payload.removeprefix(b"\xef\xbb\xbf")
    if b"NaN" in payload or b"Infinity" in payload:
        payload = _STRING_OR_NON_NUMBER.sub(lambda found: found[1] or b"null", payload)
    lines = payload.splitlines()
    try:
        return _decode_any_number(payload)
    except _UNREADABLE as error:
        if payload.lstrip().partition(b"\n")[0].strip() in (b"[", b"{", b"[{"):
            batch.reject("malformed", f"Not valid JSON: {error}.")  # one document on many lines
            return []
    documents = []
    for number, line in enumerate(lines, 1):
        try:
            documents += _decode_any_number(line)
        except _UNREADABLE as error:
            batch.reject("malformed", f"Line {number} is not valid JSON: {error}.")
    return documents


def _add_row(row: Any, number: int, batch: Batch, now: int, machine: str | None) -> None:
    if type(row) is not dict:
        batch.reject("malformed", f"Reading {number} is not a JSON object.")
        return
    if len(row) > MOST_NAMES:
        batch.reject("too_large", f"Reading {number} has over {MOST_NAMES:,} fields. Split it.")
        return
    named = row.pop("machine", "")  # without one, its fields may be tags
    machine = machine or (str(named) if type(named) is int else named)
    if type(machine) is not str:
        batch.reject("malformed", f'Reading {number} needs a "machine" with a name as its value.')
        return
    given, sensors = row.pop("time", None), tuple(row)
    roles, conventions = _ROLES[sensors], batch.conventions(machine)
    if given is None and roles.times:
        given, sensors = roles.pop_time(row), tuple(row)
    if given is None:
        time, batch.stamped = now + number - 1, True  # apart, or they would count as repeats
    else:
        try:
            time = read_time(given, conventions.zone, now)
        except ValueError:
            batch.reject(
                "bad_time",
                f"Reading {number} has a time that is neither RFC 3339, like "
                "2027-01-02T09:00:00Z, nor a Unix time.",
            )
            return
    if roles.qualities and (mark := roles.drop_bad(row, conventions)):
        batch.reject("bad_quality", f"Reading {number} is of bad quality: {mark}")
        return
    values: Any = row.values()
    try:
        sum(values, 0.0)  # the quickest test that all are numbers
    except TypeError, OverflowError:
        row = flattened(row)
        sensors, values = tuple(row), starmap(conventions.reading, row.items())
    batch.add(machine, time, sensors, values)
