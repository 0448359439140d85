"""One machine's sources that report changes only, each with its own repeats."""

import numpy as np

from somwatch.detect import Detector, Model
from somwatch.detect.alignment import FOREVER, NEVER
from somwatch.service.batch import Batch, Block
from somwatch.service.live.intake.repeats import Held, Repeater, fill_outage
from somwatch.service.state.saved import Saved
from somwatch.values.moments import LATEST_TIME


class OnChangeSources:
    def __init__(self, saved: Saved) -> None:
        self.repeaters: dict[str, Repeater] = {}
        self.lapsed: set[str] = set()
        """The sensors whose source has said that their last value no longer holds."""
        self.every_source = False
        self._saved = saved
        self._before_outage: Held = {}

    def configure(self, model: Model, repeat_for: int) -> None:
        """`repeat_for` is how long after a machine's last message its values are repeated."""
        self._model, self._repeat_for = model, repeat_for
        self._held_by_model = np.flatnonzero(model.max_age >= FOREVER).tolist()
        self.every_source = len(self._held_by_model) == len(model.sensors)
        if self.every_source:  # its history has shown how long all of them may keep still
            self._repeat_for = max(repeat_for, int(model.timing.usual_gap.min()))
        for repeater in self.repeaters.values():
            repeater.model = model

    def fill(
        self, blocks: list[Block], batch: Batch, source: str, now: int
    ) -> tuple[list[Block], list[Block]]:
        if source not in self.repeaters:
            self.repeaters[source] = Repeater(self._model, self._before_outage)
        repeater = self.repeaters[source]
        if not batch.by_exception:
            # No birth message will tell us these values again, and no death message end them.
            repeater.values = self._saved.last_changes.setdefault(source, {})
            repeater.repeat_for = self._repeat_for
        self.lapsed.update(repeater.values)
        filled = repeater.fill(blocks, now)
        self.lapsed.difference_update(repeater.values)
        return filled

    def fill_outage(self, blocks: list[Block]) -> list[Block]:
        return fill_outage(blocks, self._before_outage, self._model)

    def lapse(self, source: str) -> None:
        if (repeater := self.repeaters.pop(source, None)) and repeater.repeat_for is None:
            self.lapsed.update(repeater.values)
            self._before_outage.update(repeater.values)

    def assumed_steady(self, detector: Detector) -> dict[str, int]:
        if not (self._held_by_model or self.repeaters):
            return {}
        held_at = detector.aligner.held_at
        reports = {self._model.sensors[j]: int(held_at[j]) for j in self._held_by_model}
        for repeater in self.repeaters.values():
            has_session = repeater.repeat_for is None  # which vouches for the value at any time
            for sensor, (time, _) in repeater.values.items():
                reports[sensor] = LATEST_TIME if has_session else time
        return {sensor: time for sensor, time in reports.items() if time != NEVER}

    def withdraw_lapsed(self, detector: Detector) -> None:
        """A model holds a sensor that reports on change for ever, unless it is told."""
        detector.aligner.held_at[np.isin(self._model.sensors, list(self.lapsed))] = NEVER
