"""One watched machine: what its intake scores goes to its alarms, its recorder and the disk."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from somwatch.detect import Alarm, Detector, Model, Steps
from somwatch.lifecycle.versions import Rebaseline
from somwatch.service.live.alarms import Alarms
from somwatch.service.live.arrivals import Arrived
from somwatch.service.live.groups import Groups
from somwatch.service.live.intake import Intake
from somwatch.service.live.recorder import Recorder
from somwatch.service.state.saved import Fed, Mute, Saved, Window, encode_saved
from somwatch.service.state.store import Changes
from somwatch.settings.service import ServeSettings

_MOST_WINDOWS = 20
_ROWS_A_CHECKPOINT = 20


class Machine:
    def __init__(
        self,
        name: str,
        model: Model,
        saved: Saved,
        settings: ServeSettings,
        groups: Groups,
        changes: Changes,
        now: int,
    ) -> None:
        self.name = name
        self.saved = saved
        self.intake = Intake(name, model, saved, now, self._follow, self._follow_late)
        self.alarms = Alarms(name, saved, groups, changes)
        self.recorder = Recorder(model, settings.recent_readings, changes)
        self._changes = changes
        self._rows_since_checkpoint = _ROWS_A_CHECKPOINT
        self.configure(model, settings)

    @property
    def model(self) -> Model:
        return self.intake.model

    @property
    def detector(self) -> Detector:
        return self.intake.detector

    def configure(self, model: Model, settings: ServeSettings) -> None:
        if model.id != self.model.id:
            self.checkpoint()
        if model.sensors != self.model.sensors:
            self.recorder = Recorder(model, settings.recent_readings, self._changes)
        self.recorder.model = model
        self.intake.configure(model, settings)

    def restore(self, saved: Saved) -> None:
        """Go back to an earlier state. In place, since the parts share it."""
        for name in saved.__struct_fields__:
            setattr(self.saved, name, getattr(saved, name))
        self.intake.restart_detector()
        self._changes.events.update({each.event.id: each.event for each in saved.followed})
        self.save()

    def plan_maintenance(self, windows: list[Window]) -> None:
        """Past windows are kept for a while, because readings from them may still come."""
        self.checkpoint()
        self.saved.maintenance = tuple(sorted(windows, key=lambda w: w.end)[-_MOST_WINDOWS:])
        self.intake.restart_detector()

    def mute(self, mutes: list[Mute], now: int) -> None:
        """An alarm ends if all of its sensors are muted."""
        self.checkpoint()
        self.saved.mutes = tuple(mutes)
        self.intake.restart_detector()
        self._end_alarms(self.saved.muted, now)

    def take_up(self, rebaselines: Iterable[Rebaseline], now: int) -> None:
        """Each ends the alarms that were measured against the old normal, once."""
        for given in rebaselines:
            if given.given_at > self.saved.rebaselined_at:
                self.saved.rebaselined_at = given.given_at
                sensors = given.reset_sensors
                if sensors is None:
                    sensors = given.sensors or self.model.sensors
                self._end_alarms(sensors, now)
                self.save()

    def _end_alarms(self, sensors: Collection[str], now: int) -> None:
        detector = self.detector
        self.alarms.update([*detector.end_alarms(sensors), *detector.open_alarms], self.model, now)

    def _follow(self, steps: Steps, rows: Arrived | None, now: int) -> None:
        detector = self.intake.detector
        eventful = self.alarms.follow(detector, steps, rows, self.recorder, now)
        if rows:
            self.recorder.remember(rows)
        if len(steps):
            self._changes.steps.append((self.name, detector.model, steps))
        self.saved.scored += steps.scored
        # Feeding the rows again must be all that it takes to get here.
        repeatable = not (eventful or steps.dropped or self.intake.withdraws_values)
        if not (repeatable and rows and self._journal(rows, now)):
            self.save()

    def _journal(self, rows: Arrived, now: int) -> bool:
        """Have the rows saved in place of a checkpoint, unless one is due."""
        self._rows_since_checkpoint += (count := len(rows.times))
        changes, model = self._changes, self.intake.model
        is_due = self._rows_since_checkpoint > _ROWS_A_CHECKPOINT or self.name in changes.states
        if is_due or not count:
            return False
        clock = now if model.timed else None  # the others' steps have made-up times
        fed = Fed(model.id, rows.times.tobytes(), rows.values.tobytes(), clock)
        self.saved.fed.append(fed)
        changes.progress.setdefault(self.name, (self.saved, []))[1].append(fed)
        return True

    def _follow_late(
        self, alarms: list[Alarm], steps: Steps, rows: Arrived | None, now: int
    ) -> None:
        if len(steps):
            self.alarms.follow_late(alarms, steps.times.item(-1), rows, self.recorder, now)
            self._changes.steps.append((self.name, self.model, steps))
        self.saved.scored += steps.scored
        self.save()

    def save(self) -> None:
        self.saved.detector, self.saved.fed = self.detector.checkpoint(), []
        self._changes.states[self.name] = encode_saved(self.saved)
        self._rows_since_checkpoint = 0

    def checkpoint(self) -> None:
        """Leave nothing to be fed again, as a detector must whose model or settings change."""
        if self.saved.fed:
            self.save()

    def state(self) -> bytes:
        """With a checkpoint as of now, for a replica that may have another model."""
        return encode_saved(replace(self.saved, detector=self.detector.checkpoint(), fed=[]))
