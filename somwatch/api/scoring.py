"""A machine's history through the detector, block by block, as frames of the `score` columns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import polars as pl

from somwatch.api.pairing import Pair
from somwatch.detect import Alarm, Detector, Health, Severity, Status, Steps
from somwatch.errors import counted, listed
from somwatch.readings import Ints
from somwatch.times import SECOND, format_time

_STATUSES = pl.Series([status.label for status in Status])
_SEVERITIES = pl.Series([severity.label if severity else None for severity in Severity])


class Scorer:
    """Iterate for the frames. What they add up to is there once they have all been drawn."""

    def __init__(self, pair: Pair, *, expected: bool = False) -> None:
        """With `expected`, each sensor has a column of its values and one of those expected."""
        self.pair = pair
        self._expected = expected
        self.statuses: Counter[str] = Counter()
        self.dropped: Counter[str] = Counter()
        self.alarms: list[Alarm] = []
        """Dated as the frames are: in the data's own times, or by step number."""
        self._row_times = np.empty(0, np.int64)
        self._unfamiliar = 0
        self._unfamiliar_sensors: set[str] = set()
        self._notices: dict[tuple[str, Health], tuple[int, int]] = {}

    def __iter__(self) -> Iterator[pl.DataFrame]:
        model, history = self.pair.model, self.pair.history
        if history.timed and not model.timed:
            self._row_times = np.concatenate(list(history.times()))
        detector = Detector(model)
        pending: Future[Steps] | None = None
        # The detector has a core to itself, while this one makes its blocks and its frames.
        with ThreadPoolExecutor(1) as helper:
            for block in self.pair.blocks():
                previous, pending = pending, helper.submit(detector.feed, block.times, block.values)
                if previous:
                    yield self._frame(previous.result())
        if pending:
            yield self._frame(pending.result())
        yield self._frame(detector.flush())
        self.alarms += map(self._redated, detector.open_alarms)
        self._tell_of_notices(detector.health())

    def moment(self, time: int) -> str | int:
        return format_time(time) if self.pair.history.timed else time

    def _tell_of_notices(self, health: dict[str, Health]) -> None:
        """No column shows them, and "no alarms" must not pass for a word on a dead sensor."""
        whose = f"{self.pair.machine}: " if self.pair.machine else ""
        for state in sorted({state for _, state in self._notices}):
            spans = {name: span for (name, own), span in self._notices.items() if own == state}
            start, end = map(
                self.moment,
                self._own_times(np.sort([*spans.values()], axis=None)[[0, -1]]).tolist(),
            )
            self.pair.tell(
                f"{whose}Sensor fault ({state.label}) between {start} and {end}, which scored "
                f"high and is no alarm: {listed(list(spans))}."
            )
        for state in sorted(set(health.values()) - {Health.OK}):
            names = listed([name for name in health if health[name] == state])
            self.pair.tell(f"{whose}Sensors {state.label.replace('_', ' ')} at the end: {names}.")
        if self._unfamiliar:
            self.pair.tell(
                f"{whose}{counted(self._unfamiliar, 'step')} ran under conditions that the history "
                f"lacks, in {listed(sorted(self._unfamiliar_sensors))}. Only a gross fault alarms "
                "there. Retrain if they are normal."
            )

    def _frame(self, steps: Steps) -> pl.DataFrame:
        counts = np.bincount(steps.status, minlength=len(Status))
        self.statuses += Counter(dict(zip(_STATUSES, counts.tolist(), strict=True)))
        self._unfamiliar += int(steps.unfamiliar.sum())
        self._unfamiliar_sensors |= steps.unfamiliar_sensors
        for sensor, health, start, end in steps.notices:
            self._notices[sensor, health] = self._notices.get((sensor, health), (start,))[0], end
        self.dropped.update(steps.dropped.values())
        self.alarms += map(self._redated, steps.ended)
        times = pl.Series(self._own_times(steps.times))
        top_sensor = pl.Series(steps.top_sensor).replace(-1, None)
        columns = {
            "time": times.cast(pl.Datetime("us", "UTC")) if self.pair.history.timed else times,
            "status": _STATUSES.gather(steps.status),
            "score": pl.Series(steps.score, nan_to_null=True),
            "quantization_error": pl.Series(steps.quantization_error, nan_to_null=True),
            "unit": pl.Series(steps.unit).replace(-1, None),
            "alarm": pl.Series(steps.alarm).cast(pl.Int64),
            "top_sensor": pl.Series(self.pair.model.sensors).gather(top_sensor),
            "severity": _SEVERITIES.gather(steps.severity),
        }
        if self.pair.machine:
            columns["machine"] = pl.repeat(self.pair.machine, len(steps), eager=True)
        if self._expected:
            self._add_sensors(columns, steps)
        return pl.DataFrame(columns)

    def _add_sensors(self, columns: dict[str, pl.Series], steps: Steps) -> None:
        sensors = zip(self.pair.model.mapped, steps.actual.T, steps.expected.T, strict=True)
        for name, actual, expected in sensors:
            while name in columns or f"{name}.expected" in columns:
                name += ".sensor"
            columns[name] = pl.Series(actual, nan_to_null=True)
            columns[f"{name}.expected"] = pl.Series(expected, nan_to_null=True)

    def _own_times(self, times: Ints) -> Ints:
        """From the model's clock back to the data's."""
        model = self.pair.model
        if self.pair.history.timed:
            return times if model.timed else self._row_times.take(times // SECOND, mode="clip")
        return (times - self.pair.origin) // model.interval if model.timed else times // SECOND

    def _redated(self, alarm: Alarm) -> Alarm:
        start, end = self._own_times(np.array([alarm.start, alarm.end or alarm.start])).tolist()
        return msgspec.structs.replace(alarm, start=start, end=None if alarm.end is None else end)


def with_same_columns(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Give each frame the sensors of all. They wait on disk, since any may bring a new one."""
    with TemporaryDirectory(prefix="somwatch-") as folder:
        pieces: list[Path] = []
        heading = pl.DataFrame()
        for frame in frames:
            pieces.append(Path(folder, str(len(pieces))))
            frame.write_ipc(pieces[-1])
            heading = pl.concat([heading, frame.clear()], how="diagonal")
        for piece in pieces:
            yield pl.concat([heading, pl.read_ipc(piece.read_bytes())], how="diagonal")
