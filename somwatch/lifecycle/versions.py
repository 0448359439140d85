"""Each machine's verdicts and model versions, as files that commands and replicas can share.

A machine's folder holds its ledger, the readings of its judged events, and its models. What it
runs follows from the ledger alone: the user's model or one promoted over it, plus its rebaselines
and accepted patterns. To undo anything is therefore to strike out its entry.
"""

import fcntl
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote

import msgspec

from somwatch.detect import Model
from somwatch.errors import InputError
from somwatch.files import write_atomically
from somwatch.lifecycle.recordings import decode_excerpt, encode_excerpt
from somwatch.modelfile import SUFFIX, load_model, save_model
from somwatch.modelfile.naming import model_path
from somwatch.readings import Readings
from somwatch.settings.service import ServeSettings
from somwatch.times import format_time
from somwatch.train.feedback import Incident, accept, rebaseline, silences
from somwatch.train.feedback.library import Library

log = logging.getLogger(__name__)

Kind = Literal["normal", "fault", "sensor"]
Id = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]

_LEDGER = "ledger.json"
_FORMAT = 2


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    verdict: Kind
    name: str
    note: str
    given_at: int
    onset: int
    """From when the history is taken to be affected."""
    start: int
    end: int | None
    """None if the event was still open."""
    signature: dict[str, tuple[float, float]] = {}
    sensors: tuple[str, ...] = ()
    """The event's own. Format 1 did not keep them."""

    def describe(self) -> dict[str, str]:
        fields = {"verdict": self.verdict, "name": self.name, "note": self.note}
        return fields | {"time": format_time(self.given_at)}


class Rebaseline(msgspec.Struct, frozen=True):
    since: int
    until: int
    sensors: tuple[str, ...]
    """None are named for the whole machine."""
    note: str
    given_at: int
    reset_sensors: tuple[str, ...] | None = None
    """The sensors whose alarms it ends. None in older ledgers, where `sensors` applies."""

    def replaces(self, pattern: Verdict) -> bool:
        shares_a_sensor = not self.sensors or not set(self.sensors).isdisjoint(pattern.sensors)
        return shares_a_sensor and pattern.given_at <= self.given_at

    def describe(self) -> dict[str, object]:
        times = {"since": self.since, "until": self.until, "time": self.given_at}
        described = {key: format_time(time) for key, time in times.items()}
        return {**described, "sensors": self.sensors, "note": self.note}


class Promotion(msgspec.Struct, frozen=True):
    model_id: Id
    over: Id
    """The id of the user's model at the time. Replacing that file overrules the promotion."""
    at: int


class _Version(msgspec.Struct):
    format: int = _FORMAT


class Ledger(_Version):
    verdicts: dict[Id, Verdict] = {}
    """By event, oldest first."""
    promotions: list[Promotion] = []
    rebaselines: dict[Id, Rebaseline] = {}

    def lessons(self) -> dict[str, Verdict | Rebaseline]:
        """What a model is taught, oldest first."""
        lessons: dict[str, Verdict | Rebaseline] = {
            event: self.verdicts[event]
            for event in self.events("normal")
            if not any(later.replaces(self.verdicts[event]) for later in self.rebaselines.values())
        }
        lessons |= self.rebaselines
        return dict(sorted(lessons.items(), key=lambda lesson: lesson[1].given_at))

    def events(self, kind: Kind) -> list[str]:
        return [event for event, given in self.verdicts.items() if given.verdict == kind]

    def name_fault(self, event: str) -> str:
        given = self.verdicts[event]
        name = f' "{given.name}"' if given.name else ""
        return f"the confirmed fault{name} of {format_time(given.start)} (event {event})"

    def promotion(self, own: Model) -> Promotion | None:
        return next((entry for entry in reversed(self.promotions) if entry.over == own.id), None)


def fault_names(verdicts: Mapping[str, Verdict]) -> list[str]:
    return sorted({v.name for v in verdicts.values() if v.verdict == "fault" and v.name})


def library_of(verdicts: Mapping[str, Verdict], model: Model) -> Library:
    faults = [(v.name, v.signature) for v in verdicts.values() if v.verdict == "fault" and v.name]
    return Library(model.mapped, faults)


def versions_folder(settings: ServeSettings) -> Path:
    return settings.versions_dir or settings.state_folder / "versions"


def ledger_files(settings: ServeSettings) -> dict[str, Path]:
    files = versions_folder(settings).glob(f"*/{_LEDGER}")
    return {unquote(file.parent.name): file for file in sorted(files)}


class Versions:
    """One machine's folder."""

    def __init__(self, settings: ServeSettings, machine: str) -> None:
        self.machine = machine
        self._folder = model_path(versions_folder(settings), machine).with_suffix("")
        self.ledger_file = self._folder / _LEDGER

    def read(self) -> Ledger:
        path = self.ledger_file
        try:
            content = path.read_bytes()
            if (version := msgspec.json.decode(content, type=_Version).format) <= _FORMAT:
                return msgspec.json.decode(content, type=Ledger)
        except FileNotFoundError:
            return Ledger()
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None
        raise InputError(f"{path} has format {version}, from a newer somwatch. Upgrade this one.")

    @contextmanager
    def editing(self) -> Iterator[Ledger]:
        """One writer at a time. Nothing changes unless the block ends without an error."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield (ledger := self.read())
            ledger.format = _FORMAT
            with write_atomically(self.ledger_file) as stream:
                stream.write(msgspec.json.format(msgspec.json.encode(ledger)))
            wanted = {
                *ledger.verdicts,
                *ledger.rebaselines,
                *(entry.model_id for entry in ledger.promotions),
            }
            for path in self._folder.iterdir():
                is_derived = "+" in path.stem and bool(ledger.lessons())
                if path.suffix in (SUFFIX, ".readings") and not (is_derived or path.stem in wanted):
                    path.unlink()

    def readings(self, key: str) -> Readings | None:
        """Of a judged event or a rebaseline. None if an event's had made way before its verdict."""
        path = self._folder / f"{key}.readings"
        try:
            return decode_excerpt(path.read_bytes())
        except FileNotFoundError:
            return None
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged ({error}). Restore it, or delete it.") from None

    def incident(self, event: str, given: Verdict) -> Incident | None:
        if (readings := self.readings(event)) is None:
            return None
        return Incident(readings, given.start, given.end or int(readings.times.max()))

    def incidents(self, ledger: Ledger, kind: Kind) -> dict[str, Incident]:
        found = {key: self.incident(key, ledger.verdicts[key]) for key in ledger.events(kind)}
        return {event: incident for event, incident in found.items() if incident}

    def keep_readings(self, event: str, readings: Readings) -> None:
        with write_atomically(self._folder / f"{event}.readings") as stream:
            stream.write(encode_excerpt(readings.sensors, readings.times, readings.values))

    def file_of(self, model_id: str) -> Path:
        return self._folder / f"{model_id}{SUFFIX}"

    def base(self, own: Model, ledger: Ledger) -> Model:
        """The model that is in force, before any verdict."""
        promotion = ledger.promotion(own)
        return load_model(self.file_of(promotion.model_id)) if promotion else own

    def running(self, own: Model, ledger: Ledger) -> Model:
        """What the machine runs, if `own` is the user's model. It is worked out only once."""
        model = self.derive_model(own, ledger)
        if ledger.lessons() and not self._file_for(own, ledger).exists():
            self.keep_running(own, ledger, model)
        return model

    def derive_model(self, own: Model, ledger: Ledger) -> Model:
        """Return the same model as `running`, without writing it to the cache file."""
        if not ledger.lessons():
            return self.base(own, ledger)
        if (path := self._file_for(own, ledger)).exists():
            return load_model(path)
        return self.taught(self.base(own, ledger), ledger)

    def keep_running(self, own: Model, ledger: Ledger, model: Model) -> None:
        """In place of any earlier derived model, which can be made again."""
        save_model(model, kept := self._file_for(own, ledger))
        for path in self._folder.glob(f"*+*{SUFFIX}"):
            if path != kept:
                path.unlink(missing_ok=True)

    def taught(self, model: Model, ledger: Ledger) -> Model:
        """With each lesson, but for any pattern that would cost this model a confirmed fault."""
        faults = self.incidents(ledger, "fault")
        for key, lesson in ledger.lessons().items():
            if isinstance(lesson, Rebaseline):
                model = self._rebaselined(model, key, lesson)
            elif incident := self.incident(key, lesson):
                wider = accept(model, incident, lesson.sensors)
                if wider is None or any(
                    silences(wider, model, fault, ledger.verdicts[event_id].sensors)
                    for event_id, fault in faults.items()
                ):
                    log.warning("%s: model %s cannot accept event %s", self.machine, model.id, key)
                else:
                    model = wider
        return model

    def _rebaselined(self, model: Model, key: str, given: Rebaseline) -> Model:
        readings, sensors = self.readings(key), [s for s in given.sensors if s in model.mapped]
        knows_the_new_normal = model.timed and model.summary.start >= given.since
        if readings is None or knows_the_new_normal or (given.sensors and not sensors):
            return model
        try:
            return rebaseline(model, readings, sensors)
        except InputError as error:
            log.warning("%s: model %s cannot be rebaselined: %s", self.machine, model.id, error)
            return model

    def _file_for(self, own: Model, ledger: Ledger) -> Path:
        base_id = promotion.model_id if (promotion := ledger.promotion(own)) else own.id
        # With the time of each verdict, since an open event has more readings if judged again.
        lessons = [(key, lesson.given_at) for key, lesson in ledger.lessons().items()]
        digest = blake2b(msgspec.json.encode(lessons), digest_size=4).hexdigest()
        return self.file_of(f"{base_id}+{len(lessons)}-{digest}")
