"""The one detector, which `score`, `evaluate` and `serve` all run. Calibration runs its stages.

It never looks ahead and has no clock. However its input is cut into blocks, and wherever its
state is saved and restored, the results are the same.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np

from somwatch.detect import margins
from somwatch.detect.alarms import AlarmTracker, OpenAlarm, rank_causes
from somwatch.detect.alignment import (
    CLOSED_TIME,
    NEVER,
    OPEN_COUNT,
    AlignmentState,
    align,
    load_alignment_kernel,
)
from somwatch.detect.checkpoint import (
    FORMAT,
    Arrays,
    Checkpoint,
    copy_columns,
    decode_checkpoint,
    encode_checkpoint,
)
from somwatch.detect.filters import is_any, load_scan_kernel
from somwatch.detect.gaussians import load_gaussian_kernel
from somwatch.detect.limits import find_violations
from somwatch.detect.model import Model
from somwatch.detect.results import Alarm, Cause, Health, Latest, Notice, Refusal, Status, Steps
from somwatch.detect.scoring import Scores, ScoringState, score_steps
from somwatch.detect.status import StatusState, compute_status, remove_markers
from somwatch.readings import Flags, Floats, Ints

_CHUNK_SIZE = 2**15  # values per pass of the stages, so that their arrays stay in the cache
_MIN_COMPILED_VALUES = 2**22
_MAX_QUIET_REPEATS = 20
_UNNAMED_ARRAYS = (
    "alignment.progress",
    "alignment.open_times",
    "status.is_off",
    "status.settled_at",
    "error.",
    "alarms.clock",
    "last.step",
)


class Detector:
    def __init__(self, model: Model, checkpoint: bytes | None = None) -> None:
        """Another model's `checkpoint` carries over too: the clock, open alarms and averages."""
        self.model = model
        self.maintenance: Sequence[tuple[int, int]] = ()
        """Windows of reading time, each from its start up to its end, that are not scored.

        One ends the open alarms. A fault that is still there afterwards raises a new one.
        """
        self.muted: Sequence[tuple[str, int, int]] = ()
        """Sensors that neither score nor predict others, each from a start up to an end."""
        self.aligner = AlignmentState.create(model.timing)
        self._status = StatusState.create(model.rules)
        self._scoring = ScoringState.create(model.parameters)
        self._alarms = AlarmTracker(
            model.mapped,
            model.holds,
            model.timing.long_gap,
            model.atlas.spreads,
            model.parameters.gaussians,
        )
        self._last_step = np.array([NEVER, 0, 0, 0, -1, 0], float)
        """The fields of `Latest`."""
        self._last_sensors = np.zeros((5, len(model.sensors)))
        """At the last scored step: scores, values, expected values, `Health`, and if unfamiliar."""
        self._last_sensors[1] = np.nan
        if checkpoint is not None:
            self._restore(decode_checkpoint(checkpoint))

    def feed(self, times: Ints, values: Floats, now: int | None = None) -> Steps:
        """Take readings in their order of arrival, with columns in the model's order.

        `now` is the wall clock, for live readings: times far beyond it are refused.
        """
        if values.shape != (len(times), len(self.model.sensors)):
            raise ValueError(f"values of shape {values.shape} do not fit the times and the model")
        if values.size >= _MIN_COMPILED_VALUES:
            load_scoring_kernels()
        times, values = np.asarray(times, np.int64), np.asarray(values, np.float64)
        return self._process(times, values, NEVER if now is None else now, flush=False)

    def flush(self) -> Steps:
        """Close the open steps: the input has ended, or has been silent for `flush_timeout`."""
        no_values = np.empty((0, len(self.model.sensors)))
        return self._process(np.empty(0, np.int64), no_values, NEVER, flush=True)

    def _process(self, times: Ints, readings: Floats, now: int, flush: bool) -> Steps:
        model = self.model
        readings = remove_markers(model.rules, readings)
        times, values, refusals = align(model.timing, self.aligner, times, readings, now, flush)
        steps = Steps.allocate(times, values[:, : model.rules.mapped])
        steps.dropped = {
            row: Refusal(refusals[row]).label for row in refusals.nonzero()[0].tolist()
        }
        if not len(times):
            return steps
        is_muted = np.zeros(steps.actual.shape, np.bool_)
        for name, start, end in self.muted:
            if name in model.mapped:
                is_muted[(times >= start) & (times < end), model.mapped.index(name)] = True
        violations = (
            find_violations(model.limits, steps.actual) & ~is_muted
            if model.has_declared_limits
            else None
        )
        steps.status = compute_status(
            model.rules, self._status, times, values, violations, self.maintenance
        )

        maintenance_rows = {int((times >= start).argmax()) for start, _ in self.maintenance}
        chunk_rows = range(0, len(times), max(_CHUNK_SIZE // model.rules.mapped, 64))
        for start, stop in pairwise(sorted({*chunk_rows, *maintenance_rows, len(times)})):
            if any(
                first <= times[start] and self._alarms.last_time < end
                for first, end in self.maintenance
            ):
                steps.ended += self._reset_sensors(model.mapped, self._alarms.last_time)
                self._scoring.error.step_count[:] = 0
            self._score_rows(steps, slice(start, stop), values, is_muted)
        steps.alarm = steps.severity > 0
        last = steps.status, steps.score, steps.quantization_error, steps.unit, steps.unfamiliar
        self._last_step[:] = times[-1], *(column[-1] for column in last)
        return steps

    def _score_rows(self, steps: Steps, rows: slice, values: Floats, is_muted: Flags) -> None:
        """Fill in these rows of `steps`. One that is not scored leaves the alarms as they were."""
        is_scored, previous_severity = steps.status[rows] == Status.SCORED, self._alarms.severity
        steps.severity[rows] = previous_severity
        if not (count := np.count_nonzero(is_scored)):
            return
        scored = rows if count == len(is_scored) else rows.start + np.flatnonzero(is_scored)
        times, actual = steps.times[scored], steps.actual[scored]
        batch = score_steps(
            self.model.parameters,
            self._scoring,
            actual[:, np.newaxis],
            is_muted[scored, np.newaxis],
        )
        scores = Scores._make(column[:, 0] for column in batch)
        severities, ended = self._alarms.update(times, actual, scores)

        steps.severity[rows] = (
            severities
            if scored is rows
            else np.append(previous_severity, severities)[is_scored.cumsum()]
        )
        steps.score[scored], steps.quantization_error[scored] = scores.score, scores.errors
        steps.unit[scored], steps.top_sensor[scored] = scores.winners, scores.top_sensors
        steps.expected[scored], steps.unfamiliar[scored] = (
            scores.expected,
            scores.is_unfamiliar.any(axis=1),
        )
        steps.scored += int(count)
        steps.ended += ended
        if is_any(scores.health):
            steps.notices += _list_notices(self.model.mapped, times, scores)
        if is_any(scores.is_unfamiliar):
            steps.unfamiliar_sensors |= set(
                compress(self.model.mapped, scores.is_unfamiliar.any(axis=0))
            )
        mapped_columns = self._last_sensors[:, : actual.shape[1]]
        mapped_columns[[0, 2, 3, 4]] = [
            c[-1]
            for c in (scores.contributions, scores.expected, scores.health, scores.is_unfamiliar)
        ]
        self._last_sensors[1] = values[scored][-1]

    @cached_property
    def _arrays(self) -> Arrays:
        stages: dict[str, Any] = {
            "alignment": self.aligner,
            "status": self._status,
            "alarms": self._alarms.state,
        }
        return {
            f"{stage}.{name}": array
            for stage, state in (stages | self._scoring._asdict()).items()
            for name, array in state._asdict().items()
        } | {"last.step": self._last_step, "last.sensors": self._last_sensors}

    def checkpoint(self) -> bytes:
        model, open_count = self.model, self.aligner.progress[OPEN_COUNT]
        arrays = self._arrays | {"alignment.open_steps": self.aligner.open_steps[:open_count]}
        alarms = self._alarms.open_alarms
        return encode_checkpoint(
            Checkpoint(FORMAT, model.id, model.sensors, model.directions, arrays, alarms)
        )

    def _restore(self, saved: Checkpoint) -> None:
        model = self.model
        for name in self._arrays.keys() & saved.arrays.keys():
            source, target = saved.arrays[name], self._arrays[name]
            if name.startswith(_UNNAMED_ARRAYS):
                target[...] = source
            elif name.startswith("charts."):
                copy_columns(source, saved.directions, target, model.directions)
            else:
                copy_columns(source, saved.sensors, target, model.sensors)
        for alarm in saved.alarms:
            is_owned, evidence = (
                np.zeros(len(model.mapped), np.bool_),
                np.zeros((len(alarm.evidence), len(model.mapped))),
            )
            copy_columns(alarm.is_owned, saved.sensors, is_owned, model.mapped)
            copy_columns(alarm.evidence, saved.sensors, evidence, model.mapped)
            alarm.is_owned, alarm.evidence = is_owned, evidence
            if is_any(is_owned):
                self._alarms.open_alarms.append(alarm)
                if "charts.fast" not in saved.arrays:
                    self._resume_charts(alarm)
        if saved.model_id != model.id:
            self._last_step[Latest._fields.index("unit")] = -1

    def _resume_charts(self, alarm: OpenAlarm) -> None:
        """Start the averages of a migrated alarm's sensors from their mean residuals."""
        indices, charts = np.flatnonzero(alarm.is_owned), self.model.charts
        levels = (alarm.mean_residuals / self.model.atlas.spreads)[indices]
        for name in ("fast", "medium", "slow"):
            bound = (margins.MAX_SLOW_INPUT * getattr(charts, name))[indices]
            is_gated = (name != "fast") & (np.abs(levels) > charts.fast[indices])
            getattr(self._scoring.charts, name)[0, indices] = levels.clip(-bound, bound) * ~is_gated

    @property
    def closed_time(self) -> int:
        return int(self.aligner.progress[CLOSED_TIME])

    @property
    def has_open_step(self) -> bool:
        return bool(self.aligner.progress[OPEN_COUNT])

    @property
    def flush_timeout(self) -> int:
        """How long after the last arrival an open step is still worth waiting for."""
        return self.model.interval + self.model.timing.lateness

    @property
    def in_alarm(self) -> bool:
        return bool(self._alarms.open_alarms)

    @property
    def open_alarms(self) -> list[Alarm]:
        """Oldest first."""
        step = self._last_sensors[:3, : self.model.rules.mapped]
        return [self._alarms.describe_alarm(alarm, step) for alarm in self._alarms.open_alarms]

    def end_alarms(self, sensors: Collection[str]) -> list[Alarm]:
        """Reset the averages of `sensors`, and end the alarms that have no other sensor."""
        return self._reset_sensors(sensors, int(self._last_step[0]))

    def _reset_sensors(self, sensors: Collection[str], time: int) -> list[Alarm]:
        is_reset = np.isin(self.model.mapped, list(sensors))
        if not is_any(is_reset):
            return []
        is_direction_reset = np.append(is_reset, self.model.map.groups @ is_reset)
        for array in self._scoring.charts:
            array[:, is_direction_reset] = 0.0
        for array in self._scoring.classification:
            array[:, is_reset] = 0.0
        self._scoring.error.mean_error[:] = 0.0
        alarms = [alarm for alarm in self._alarms.open_alarms if is_reset[alarm.is_owned].all()]
        return [self._alarms.end_alarm(alarm, time) for alarm in alarms]

    @property
    def latest(self) -> Latest | None:
        time, status, score, error, unit, is_unfamiliar = self._last_step.tolist()
        if time == NEVER:
            return None
        return Latest(int(time), Status(int(status)), score, error, int(unit), bool(is_unfamiliar))

    def causes(self) -> list[Cause]:
        """Each sensor's part in the last scored step, largest first."""
        rows = zip(self.model.mapped, self._last_sensors[:3].T.tolist(), strict=False)
        return rank_causes(
            Cause(name, score, value, expected, abs(value - expected))
            for name, (score, value, expected) in rows
        )

    def unfamiliar(self) -> list[str]:
        """The sensors that are outside all that the history holds, as the others confirm."""
        return [
            self.model.sensors[index] for index in np.flatnonzero(self._last_sensors[4]).tolist()
        ]

    def faults(self) -> dict[str, Health]:
        """The sensors that are not `OK`. Of two faults, the one that is assigned later stands."""
        model, state, mapped_count = self.model, self._scoring.instruments, self.model.rules.mapped
        health, repeats = np.zeros(len(model.sensors), np.uint8), state.repeat_count[0]
        mapped, values, constants = (
            health[:mapped_count],
            self._last_sensors[1, mapped_count:],
            model.rules.constants,
        )
        # Averaging, or a feed in single precision, is not a change.
        changes = np.minimum(
            np.abs(values - constants), np.abs(values - constants.astype(np.float32))
        )
        health[mapped_count:][changes > 1e-12 * np.abs(constants)] = Health.CHANGED
        # A feed that is rounded, or a value that is only held, has little noise too.
        is_resolved = (
            model.instruments.coarsest / 10 ** state.decimal_count[0] < model.instruments.min_noise
        )
        is_quiet = state.noise_deficit[0] > margins.QUIET_DEFICIT
        mapped[is_quiet & is_resolved & (repeats < _MAX_QUIET_REPEATS)] = Health.QUIET
        mapped[repeats > model.instruments.stuck_after] = Health.STUCK
        np.copyto(health, self._last_sensors[3], "unsafe", self._last_sensors[3] > 0)
        health[self._status.is_out_of_range > 0] = Health.OUT_OF_RANGE
        health[self.aligner.is_dead] = Health.DEAD
        return {
            model.sensors[index]: Health(health[index]) for index in health.nonzero()[0].tolist()
        }

    def health(self) -> dict[str, Health]:
        return dict.fromkeys(self.model.sensors, Health.OK) | self.faults()


def _list_notices(sensors: Sequence[str], times: Ints, scores: Scores) -> Iterator[Notice]:
    is_high = (scores.score > 1)[:, np.newaxis]
    for health in (Health.STUCK, Health.DROPOUT, Health.ERRATIC):
        is_reported = is_high & (scores.health == health)
        for index in np.flatnonzero(is_reported.any(axis=0)).tolist():
            start, end = times[is_reported[:, index]][[0, -1]].tolist()
            yield Notice(sensors[index], health, start, end)


def load_scoring_kernels() -> None:
    """Load or compile the Numba kernels that every step passes through, if Numba is installed."""
    load_gaussian_kernel()
    load_scan_kernel()


def load_all_kernels() -> None:
    """Also the loop that aligns irregular readings."""
    load_scoring_kernels()
    load_alignment_kernel()
