"""How each data set is split and judged. Labels stay here and never reach a method."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks.detection import datasets
from benchmarks.detection.datasets import History


class Verdicts(NamedTuple):
    """What a method says of each row of one test history."""

    score: np.ndarray
    alarm: np.ndarray


# Trains one model on the first histories, pooled, then scores each of the others afresh.
Method = Callable[[Sequence[History], Sequence[History]], Sequence[Verdicts]]
Figures = dict[str, float]


def episodes(flags: np.ndarray) -> np.ndarray:
    """The first row and the row past the last, for each run of raised flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def skab(method: Method, training_rows: int = 400) -> Figures:
    alarms, faults = [], []
    for history, labels in datasets.skab():
        (verdicts,) = method([history[:training_rows]], [history[training_rows:]])
        alarms.append(verdicts.alarm)
        faults.append(labels[training_rows:])
    alarm, fault = np.concatenate(alarms), np.concatenate(faults)
    return {
        "F1": 2 * (alarm & fault).sum() / (alarm.sum() + fault.sum()),
        "false alarms, %": 100 * alarm[~fault].mean(),
    }


def tep(method: Method) -> Figures:
    onset = 160
    runs = [datasets.tep(f"d{fault:02}_te") for fault in range(22)]
    healthy, *faulty = (verdicts.alarm for verdicts in method([datasets.tep("d00")], runs))
    quiet = np.concatenate([healthy, *(alarm[:onset] for alarm in faulty)])
    return {
        "detection, %": 100 * np.mean([alarm[onset:] for alarm in faulty]),
        "false alarms, %": 100 * quiet.mean(),
    }


def batadal(method: Method) -> Figures:
    year, _ = datasets.batadal("dataset03")
    history, attacked = datasets.batadal("dataset04")
    ((_, alarm),) = method([year], [history])
    attacks = [alarm[first:last] for first, last in episodes(attacked)]
    delay = np.mean([seen.argmax() / len(seen) if seen.any() else 1 for seen in attacks])
    return {"S": (1 - delay) / 2 + (alarm[attacked].mean() + 1 - alarm[~attacked].mean()) / 4}


def batadal_healthy(method: Method) -> Figures:
    year, _ = datasets.batadal("dataset03")
    split = len(year) * 8 // 12
    ((_, alarm),) = method([year[:split]], [year[split:]])
    return {"alarms in 4 months": len(episodes(alarm))}


def fd002(method: Method, trained: slice = slice(80), tested: slice = slice(80, 160)) -> Figures:
    engines = datasets.engines()
    verdicts = method([engine[:50] for engine in engines[trained]], engines[tested])
    return {
        "detection, %": 100 * np.mean([alarm[-60:] for _, alarm in verdicts]),
        "false alarms, %": 100 * np.mean([alarm[:50] for _, alarm in verdicts]),
    }


def servers(method: Method, name: str) -> Figures:
    precisions = []
    for training, (history, labels) in datasets.servers(name):
        ((score, _),) = method([training], [history])
        precisions.append(average_precision_score(labels, np.nan_to_num(score)))
    return {"AP": np.mean(precisions)}


def ims(method: Method) -> Figures:
    training_rows, healthy_until, snapshots_an_hour = 400, 500, 6
    history = datasets.ims()
    ((_, alarm),) = method([history[:training_rows]], [history[training_rows:]])
    starts = episodes(alarm)[:, 0] + training_rows
    last_snapshot = len(history) + 1  # counting the two after shutdown
    return {
        "alarms": len(starts),
        "alarms before snapshot 500": (starts < healthy_until).sum(),
        "hours in the last alarm": (last_snapshot - starts[-1]) / snapshots_an_hour
        if alarm[-1]
        else 0,
    }


PROTOCOLS: dict[str, Callable[[Method], Figures]] = {
    "SKAB": skab,
    "TEP": tep,
    "BATADAL": batadal,
    "BATADAL healthy": batadal_healthy,
    "FD002": fd002,
    "ASD": lambda method: servers(method, "asd"),
    "SMD": lambda method: servers(method, "smd"),
    "IMS": ims,
}
