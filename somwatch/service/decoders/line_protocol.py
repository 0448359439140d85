"""Influx line protocol: `measurement,tag=value field=1.5,other=2i 1798880400000000000`."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from somwatch.service.batch import Batch, Reason
from somwatch.service.decoders.json_rows import MAX_READINGS
from somwatch.service.decoders.memo import Memo
from somwatch.settings.sources import LineProtocolSettings
from somwatch.settings.templates import Template
from somwatch.times import DAY
from somwatch.values.moments import EARLIEST_TIME, LATEST_TIME
from somwatch.values.rows import Roles

PRECISIONS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
"""Nanoseconds in each unit of time."""
PRECISIONS |= {"n": 1, "u": 10**3, "m": 60 * 10**9, "h": 3600 * 10**9}  # as InfluxDB 1 has them

_LONGEST_LINE = 1 << 20
_MOST_BREAKS_IN_TEXT = 20

_NAME = r"(?:[^ ,=\\\n]++|\\.)++"
_TEXT = r'"(?:[^"\\]++|\\[\s\S])*+"'
_FIELD = rf'({_NAME})=({_TEXT}|[^ ,"\n]++)'
_HEAD = rf"(?P<measurement>(?:[^ ,\\\n]++|\\.)++)(?P<tags>(?:,{_NAME}=(?:[^ ,\\\n]++|\\.)++)*+)"
_FIELDS = rf"(?P<fields>{_NAME}=(?:{_TEXT}|[^ ,\"\n]++)(?:,{_NAME}=(?:{_TEXT}|[^ ,\"\n]++))*+)"
_LINE = re.compile(rf"(?P<head>{_HEAD}) ++{_FIELDS}(?: ++(?P<time>\S++))?[ \t\r]*+(?=\n|\Z)")
_NUMBER = re.compile(r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|nan|inf)", re.A | re.I)
_TRUTH = {"t": 1.0, "true": 1.0, "f": 0.0, "false": 0.0}

_decode_fields: Callable[[str], dict[str, Any]] = msgspec.json.Decoder(
    dict[str, float | bool | str]
).decode

_Line = tuple[str, dict[str, Any], str, int]
"""Measurement and tags, fields, time, and how many more lines a quoted value runs into."""


class _Route(NamedTuple):
    machine: str
    sensors: tuple[str, ...]
    fields: tuple[str, ...] | None
    """The fields that hold those sensors, or None for the whole line."""


class _BadLine(ValueError):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class LineProtocol:
    def __init__(self, settings: LineProtocolSettings) -> None:
        self._machine, self._sensor = Template(settings.machine), Template(settings.sensor)
        self._routes = Memo(self._route)

    def decode(
        self,
        payload: bytes,
        batch: Batch,
        now: int,
        precision: str = "ns",
        known: tuple[tuple[str, str], ...] = (),
    ) -> None:
        """`known` gives placeholders from outside the lines, such as from their topic."""
        if (count := payload.count(b"\n")) > MAX_READINGS:
            batch.reject("too_large", f"Over {MAX_READINGS:,} lines. Send fewer at a time.", count)
            return
        unit = PRECISIONS[precision]
        lines = payload.decode("utf-8-sig", "surrogateescape").split("\n")
        resume, last_stamp = 0, ""
        for index, line in enumerate(lines):
            if index < resume or not (line := line.strip(" \t\r")) or line[0] == "#":
                continue
            try:
                if len(line) > _LONGEST_LINE:
                    raise _BadLine("too_large", "it is over 1 MB. Send fewer fields a line.")
                head, fields, stamp, breaks = _read_plain(line) or _read_any(line, lines, index)
                resume = index + 1 + breaks
                if not stamp:
                    time, batch.stamped = now + index, True  # apart, or they would be repeats
                elif stamp != last_stamp:
                    time = _read_time(stamp, unit)
                last_stamp = stamp
                roles, routes = self._routes[known, head, tuple(fields)]
                conventions = roles.qualities and batch.conventions(routes[0].machine)
                if conventions and (mark := roles.drop_bad(fields, conventions)):
                    raise _BadLine("bad_quality", mark)
                for machine, sensors, keys in routes:
                    values: Any = [fields[key] for key in keys] if keys else fields.values()
                    if roles.qualities or '"' in line:
                        values = map(
                            batch.conventions(machine).reading, sensors, values, strict=True
                        )
                    batch.add(machine, time, sensors, values)
            except _BadLine as bad:
                batch.reject(bad.reason, f"line {index + 1}: {bad}")

    def _route(
        self, shape: tuple[tuple[tuple[str, str], ...], str, tuple[str, ...]]
    ) -> tuple[Roles, list[_Route]]:
        known, head, keys = shape
        parts = re.fullmatch(_HEAD, head)
        if not parts or not all(keys) or re.search("[\ud800-\udfff]", head + "".join(keys)):
            raise _BadLine("malformed", "a name is empty, cut short or not UTF-8.")
        tags = re.findall(rf",({_NAME})=((?:[^,\\]++|\\.)++)", parts["tags"])
        names = {_unescape(key): _unescape(value) for key, value in tags}
        names |= {"measurement": _unescape(parts["measurement"]), **dict(known)}
        machines: dict[str, dict[str, str]] = {}
        for key in keys:
            names["field"] = key
            machine, sensor = _fill(self._machine, names), _fill(self._sensor, names)
            if machines.setdefault(machine, {}).setdefault(sensor, key) != key:
                raise _BadLine("unmapped", f'two fields are named "{sensor}". Use {{field}}.')
        return Roles.of(keys), [
            _Route(machine, tuple(sensors), tuple(sensors.values()) if len(machines) > 1 else None)
            for machine, sensors in machines.items()
        ]


def _read_plain(line: str) -> _Line | None:
    """Read a line of the usual sort by rewriting its fields as JSON. None leaves it undecided.

    It agrees with `_read_any`, except that it forgives tabs and escaped spaces around a value.
    """
    escaped = "\\" in line
    if escaped and ("\0" in line or "\\" in (line := line.replace("\\ ", "\0"))):
        return None
    head, _, rest = line.partition(" ")
    body, _, stamp = rest.rpartition(" ")
    if not (body and stamp.isdigit()):
        body, stamp = rest, ""
    text = f"{body},".replace("i,", ",").replace(",", ',"').replace("=", '":')
    if escaped:
        head, text = head.replace("\0", "\\ "), text.replace("\0", " ")
    try:
        fields = _decode_fields(f'{{"{text[:-2]}}}')
    except ValueError:
        return None
    texts = spaces = 0
    if '"' in body:
        quoted = [value for value in fields.values() if type(value) is str]
        texts, spaces = len(quoted), "".join(quoted).count(" ")
        if not body.count('"') == 2 * texts == 2 * body.count('="') or (escaped and spaces):
            return None
    # JSON would take a comma or a space where line protocol has none.
    if body.count(",") + 1 != len(fields) or (" " in body and body.count(" ") != spaces):
        return None
    return head, fields, stamp, 0


def _read_any(line: str, lines: list[str], index: int) -> _Line:
    found = _LINE.match(line)
    if not found and '="' in line:
        found = _LINE.match("\n".join([line, *lines[index + 1 : index + 1 + _MOST_BREAKS_IN_TEXT]]))
    if not found:
        raise _BadLine("malformed", "write it like `pump,machine=p101 flow=31.9 TIME`.")
    pairs = re.findall(_FIELD, found["fields"])
    fields = {_unescape(key): _read_value(key, value) for key, value in pairs}
    return found["head"], fields, found["time"] or "", found[0].count("\n")


def _read_value(key: str, text: str) -> float | str:
    if text[0] == '"':
        return text[1:-1]
    if _NUMBER.fullmatch(number := text[:-1] if text[-1] in "iu" else text):
        return float(number)
    if (truth := _TRUTH.get(text.lower())) is None:
        raise _BadLine("bad_value", f"{key[:80]!r} is {text[:40]!r}, which is not a number.")
    return truth


def _read_time(stamp: str, unit: int) -> int:
    if not (len(stamp) <= 20 and stamp.isascii() and stamp.removeprefix("-").isdigit()):
        raise _BadLine("bad_time", f"the time {stamp[:40]!r} is not a whole number.")
    count = int(stamp)
    time = count * unit // 1000
    # Today's seconds or milliseconds, read in a finer unit, fall in January 1970.
    too_fine = time < 30 * DAY and count > 10**9 and count * unit % 10**9
    if too_fine or not EARLIEST_TIME <= time <= LATEST_TIME:
        raise _BadLine("bad_time", f"the time {stamp} is in another unit. Set `precision`.")
    return time


def _fill(template: Template, names: Mapping[str, str]) -> str:
    try:
        return template.fill(names)
    except KeyError as error:
        raise _BadLine(
            "unmapped", f'it has no tag "{error.args[0]}". Add it, or change "{template.text}".'
        ) from None


def _unescape(name: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", name) if "\\" in name else name
