"""All of a machine that outlives the process: a row of the database, or a record in Kafka."""

import logging
from typing import Any

import msgspec

from somwatch.errors import InputError
from somwatch.lifecycle.events import Acknowledgement, Event

log = logging.getLogger(__name__)

_FORMAT = 2


class Window(msgspec.Struct, frozen=True):
    """Maintenance, from its start up to its end."""

    start: int
    end: int
    note: str = ""


class Mute(msgspec.Struct, frozen=True):
    """A sensor that is left out of the score, in readings timed before `until`."""

    sensor: str
    until: int
    note: str = ""


class Followed(msgspec.Struct):
    """An open or recent event, and what has been done about it. Times are the daemon's."""

    event: Event
    group: str
    notices: list[str]
    """The severity of each call for attention. All but the last are superseded."""
    raised_at: int
    """When the last of them was made, as `seen_at` is when a step last found the alarm open."""
    seen_at: int
    last_step: int
    """In reading time."""
    recorded_bytes: int = 0


class Gap(msgspec.Struct, array_like=True):
    """Reading time between two steps, which a backlog may yet fill."""

    start: int
    end: int
    detector: bytes | None = None
    """The checkpoint of one that is scoring such a backlog, and when it was last fed."""
    fed_at: int = 0


class Delay(msgspec.Struct, array_like=True):
    """How far a sensor runs behind the others. All are in reading time."""

    longest: int
    seen: int
    """Its latest reading."""
    noticed: int
    """When it was last behind."""


class Waiting(msgspec.Struct, array_like=True):
    """Readings that have been acknowledged, and wait for sensors that run behind."""

    newest: int
    sensors: tuple[str, ...]
    cells: bytes = b""
    delays: dict[str, Delay] = {}


class Fed(msgspec.Struct, array_like=True, gc=False):
    """One call of a detector, with the bytes of its arrays."""

    model_id: str
    times: bytes
    values: bytes
    now: int | None


class Saved(msgspec.Struct, array_like=True):
    format: int = _FORMAT
    detector: bytes | None = None
    followed: list[Followed] = []
    """Oldest first. The latest stays, however old."""
    alarms: int = 0
    scored: int = 0
    last_time: int = 0
    heard_at: int = 0
    """When a reading last arrived."""
    source: str = ""
    maintenance: tuple[Window, ...] = ()
    shelves: tuple[Acknowledgement, ...] = ()
    stepped_at: int = 0
    """When a step was last closed."""
    gaps: list[Gap] = []
    waiting: Waiting | None = None
    last_changes: dict[str, dict[str, tuple[int, float]]] = {}
    """For each source that is `on_change`, each sensor's latest time and value."""
    mutes: tuple[Mute, ...] = ()
    rebaselined_at: int = 0
    """When the latest rebaseline that has ended its alarms was given."""
    lacked_at: dict[str, int] = {}
    """For each sensor, the latest step that had no value of it."""
    fed: list[Fed] = []
    """What the detector has been given since its checkpoint was taken."""

    @property
    def muted(self) -> dict[str, int]:
        """Until when, for each sensor that is muted at the latest reading."""
        return {mute.sensor: mute.until for mute in self.mutes if mute.until > self.last_time}

    @property
    def open_events(self) -> list[Event]:
        return [each.event for each in self.followed if each.event.end is None]


encode_saved = msgspec.msgpack.Encoder().encode


def decode_saved(name: str, state: bytes) -> Saved:
    try:
        version, *fields = msgspec.msgpack.decode(state)
        if version <= _FORMAT:
            fields = _from_format_1(*fields) if version == 1 else fields
            return msgspec.convert([_FORMAT, *fields], Saved)
    except (ValueError, TypeError) as error:
        log.error("%s starts afresh, because its saved state is damaged: %s", name, error)
        return Saved()
    raise InputError(f'The saved state of "{name}" is from a newer somwatch. Upgrade this one.')


def _from_format_1(*fields: Any) -> list[Any]:
    """It had one event at a time."""
    detector, stored, alarms, scored, last_time, heard_at, seen_at, source, size, windows = fields
    followed = []
    if stored:
        event = msgspec.convert(stored, Event)
        lasted = (event.end or last_time) - event.start
        event = msgspec.structs.replace(event, time_in_alarm=lasted, sensors=(event.top_sensor,))
        followed = [Followed(event, event.id, [event.severity], 0, seen_at, last_time, size)]
    return [detector, followed, alarms, scored, last_time, heard_at, source, windows]
