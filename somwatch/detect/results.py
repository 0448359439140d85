"""What a detector hands back."""

from enum import IntEnum
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from somwatch.readings import Flags, Floats, Ints

Codes = NDArray[np.uint8]


class _Labelled(IntEnum):
    @property
    def label(self) -> str:
        return self.name.lower()


class Status(_Labelled):
    SCORED = 0
    OFF = 1
    SETTLING = 2
    MAINTENANCE = 3
    NO_DATA = 4


class Severity(_Labelled):
    NONE = 0
    WARNING = 1
    CRITICAL = 2


class Health(_Labelled):
    OK = 0
    DEAD = 1
    STUCK = 2
    OUT_OF_RANGE = 3
    CHANGED = 4
    DROPOUT = 5
    ERRATIC = 6
    QUIET = 7


class Refusal(_Labelled):
    """Why a reading was dropped."""

    DUPLICATE = 1
    LATE = 2
    STRAY_TIME = 3


class Cause(msgspec.Struct, frozen=True):
    """One sensor's part in a score, and its actual and expected value in its own units."""

    sensor: str
    share: float
    actual: float
    expected: float
    swing: float = 0.0
    """The mean distance between the two, which shows a sensor that strays to both sides."""
    shift: float | None = None
    """The mean of actual less expected. Like `swing`, it is over the whole alarm."""
    first: float | None = None
    """The reading when the alarm began, as `peak` is the one farthest from expected."""
    peak: float | None = None

    @property
    def mean_shift(self) -> float:
        return self.actual - self.expected if self.shift is None else self.shift


class Alarm(msgspec.Struct, frozen=True):
    start: int
    end: int | None
    peak_score: float
    causes: tuple[Cause, ...]
    """As they stand now, or at the peak once it has ended. Largest share first."""
    severity: Severity = Severity.CRITICAL
    """The highest so far."""
    sensors: tuple[str, ...] = ()
    """Those that are this alarm's own."""
    growing: bool = False

    @property
    def top_sensor(self) -> str:
        return self.causes[0].sensor if self.causes else ""


class Notice(NamedTuple):
    """Steps whose high score was an instrument's fault, and so raised no alarm."""

    sensor: str
    health: Health
    start: int
    end: int


class Latest(NamedTuple):
    time: int
    status: Status
    score: float
    quantization_error: float
    unit: int
    unfamiliar: bool


class Steps(msgspec.Struct, gc=False):
    """The steps that a block closed. One that was not scored has NaN and -1 for its results."""

    times: Ints
    status: Codes
    score: Floats
    quantization_error: Floats
    unit: Ints
    alarm: Flags
    top_sensor: Ints
    severity: Codes
    actual: Floats
    """(steps, mapped sensors), in real units."""
    expected: Floats
    unfamiliar: Flags
    """The machine runs under conditions that its history lacks."""
    scored: int
    ended: list[Alarm]
    dropped: dict[int, str]
    """The reason for each input row that was not used."""
    notices: list[Notice] = []
    unfamiliar_sensors: set[str] = set()

    def __len__(self) -> int:
        return len(self.times)

    @staticmethod
    def allocate(times: Ints, actual: Floats) -> Steps:
        """Steps of which none is scored yet."""
        count = len(times)
        score, errors = np.full((2, count), np.nan)
        units, top_sensors = np.full((2, count), -1)
        status, severity = np.zeros((2, count), np.uint8)
        alarm, unfamiliar = np.zeros((2, count), np.bool_)
        columns = times, status, score, errors, units, alarm, top_sensors, severity, actual
        return Steps(*columns, np.full(actual.shape, np.nan), unfamiliar, 0, [], {})

    @staticmethod
    def join(parts: list[Steps]) -> Steps:
        def joined(column: str) -> NDArray[np.generic]:
            return np.concatenate([getattr(part, column) for part in parts])

        return Steps(
            *map(joined, Steps.__struct_fields__[:11]),  # type: ignore[arg-type]
            scored=sum(part.scored for part in parts),  # type: ignore[misc]
            ended=[alarm for part in parts for alarm in part.ended],
            dropped={row: why for part in parts for row, why in part.dropped.items()},
            notices=[notice for part in parts for notice in part.notices],
            unfamiliar_sensors={name for part in parts for name in part.unfamiliar_sensors},
        )
