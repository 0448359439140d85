"""One sensor's value: `31.9`, `ON`, or `{"value": 31.9, "time": ..., "quality": "good"}`."""

from math import isinf
from typing import Any

import msgspec

from somwatch.service.batch import Batch
from somwatch.service.decoders.memo import Memo
from somwatch.values.moments import read_time
from somwatch.values.rows import Roles, describe_mark

_decode_wrapped = msgspec.json.Decoder(dict[str, Any]).decode
_ROLES = Memo(Roles.of)


def decode_value(payload: bytes, batch: Batch, now: int, machine: str, sensor: str) -> None:
    text = payload.decode("utf-8-sig", "replace").strip()
    row = {"value": None if text == "null" else text}
    if text.startswith("{"):
        try:
            row = _decode_wrapped(text)
        except (ValueError, RecursionError) as error:
            return batch.reject("malformed", f"{error}.")
    if "value" not in row:
        return batch.reject("malformed", 'The object has no "value".')
    roles, conventions = _ROLES[tuple(row)], batch.conventions(machine)
    for key, _ in roles.qualities:
        if row[key] is not None and not conventions.is_good(row[key]):
            return batch.reject("bad_quality", describe_mark(key, row[key]))
    try:
        given = roles.pop_time(row) if row.get("time") is None else row["time"]
        time = now if given is None else read_time(given, conventions.zone, now)
    except ValueError:
        return batch.reject("bad_time", "The time is neither RFC 3339 nor a Unix time.")
    if isinf(value := conventions.reading(sensor, row["value"])):
        return batch.reject("bad_value", f"{str(row['value'])[:40]!r} is not a number.")
    return batch.add(machine, time, (sensor,), (value,))
