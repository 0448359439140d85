"""Bias one sensor at a time in healthy data, and see how often somwatch names it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.detection import datasets
from benchmarks.detection.datasets import History
from benchmarks.detection.ours import scored_rows

BIAS = 3  # standard deviations within a regime
STEPS = 25


def biased(history: History, column: int, bias: float) -> History:
    values = history.values.copy()
    values[-STEPS:, column] += bias
    return replace(history, values=values)


def percent_named(
    training: Sequence[History], healthy: Sequence[History], spreads: np.ndarray
) -> float:
    """The cases in which the biased sensor is the most frequent `top_sensor` of its steps."""
    cases = [
        (history.sensors[column], biased(history, column, (-1) ** number * BIAS * spreads[column]))
        for column in np.flatnonzero(spreads)
        for number, history in enumerate(healthy)
    ]
    culprits, tests = zip(*cases, strict=True)
    named = [
        Counter(rows["top_sensor"].tail(STEPS)).most_common(1)[0][0]
        for rows in scored_rows(training, tests)
    ]
    return 100 * np.mean(np.array(named) == culprits)


def tep() -> float:
    training, healthy = datasets.tep("d00"), datasets.tep("d00_te")
    stretches = [healthy[first : first + 75] for first in range(0, 880, 110)]
    return percent_named([training], stretches, training.values.std(axis=0))


def fd002() -> float:
    young = [engine[:50] for engine in datasets.engines()]
    rows = np.concatenate([engine.values for engine in young[:80]])
    altitudes = rows[:, 0].round()  # each of the six regimes has its own
    regimes = [rows[altitudes == altitude] for altitude in np.unique(altitudes)]
    # Less its first row, a sensor that is constant in a regime has a spread of exactly zero.
    variances = [(regime - regime[0]).var(axis=0) for regime in regimes]
    return percent_named(young[:80], young[80:90], np.sqrt(np.mean(variances, axis=0)))


BLAME = {"TEP": tep, "FD002": fd002}
