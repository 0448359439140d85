"""In which of a machine's latest steps each sensor was scored.

A sensor can escape scoring without ever being silent for long: it may come only now and then, or
only in steps that have too few of the others.
"""

import numpy as np

from somwatch.detect import Status, Steps
from somwatch.readings import Flags

_STEPS, _TOO_MANY, _STEPS_TO_RECOVER = 16, 7, 4
_MOST_WEIGHT = 4


class MissedSteps:
    def __init__(self) -> None:
        self._unscored: Flags | None = None
        """(steps, mapped sensors), or None while nothing has been missed lately."""

    def add(self, steps: Steps, after: int, interval: int, complete: bool) -> None:
        """A step also stands for those skipped before it, or a sparse feed would be found late."""
        if complete and self._unscored is None:
            return
        scored = steps.status == Status.SCORED
        due = np.flatnonzero(scored | (steps.status == Status.NO_DATA))[-_STEPS:]
        weights = (np.diff(steps.times, prepend=after)[due] // interval).clip(1, _MOST_WEIGHT)
        unscored = (np.isnan(steps.actual[due]) | ~scored[due, np.newaxis]).repeat(weights, axis=0)
        if self._unscored is not None:
            unscored = np.concatenate([self._unscored, unscored])
        self._unscored = unscored[-_STEPS:] if unscored[-_STEPS:].any() else None

    def intermittent(self) -> list[int]:
        """The places of the sensors that have missed too many steps, and are still missing some."""
        if self._unscored is None:
            return []
        too_often = self._unscored.sum(axis=0) >= _TOO_MANY
        return np.flatnonzero(too_often & self._unscored[-_STEPS_TO_RECOVER:].any(axis=0)).tolist()
