"""Waiting for sensors that run behind the others, as those of a second gateway may.

A sensor's delay is learned when one of its readings misses its step. From then on, the others'
readings wait until it has caught up with them, or for twice that delay.
"""

import numpy as np

from somwatch.detect import Detector, Model
from somwatch.readings import Flags, Floats, Ints
from somwatch.service.live.arrivals import Arrived
from somwatch.service.state.saved import Delay, Saved, Waiting
from somwatch.times import MINUTE

LONGEST_DELAY = 10 * MINUTE
_CELL = np.dtype([("time", "<i8"), ("column", "<i4"), ("value", "<f8")])
_MOST_CELLS = 25_000  # 0.5 MB, in a state that Kafka must take as one record


def longest_delay(model: Model) -> int:
    """How far behind its machine's other sensors one may be, and still be waited for."""
    return max(LONGEST_DELAY, model.timing.lateness, 2 * model.interval)


def longest_wait(saved: Saved, model: Model) -> int:
    delays = saved.waiting.delays.values() if saved.waiting else ()
    return max((_wait_for(delay, model) for delay in delays), default=0)


def learn_delays(saved: Saved, detector: Detector, behind: Arrived) -> None:
    """From readings that missed their steps, yet are the newest that their sensors have sent."""
    model = detector.model
    newest = saved.waiting.newest if saved.waiting else saved.last_time
    present, delay = np.isfinite(behind.values), (newest - behind.times)[:, np.newaxis]
    lagging = present & (behind.times[:, np.newaxis] > detector.aligner.seen_at)
    # A slow sensor's late reading may still serve the steps up to its next one.
    lagging &= delay > model.timing.max_age - model.timing.usual_gap
    lagging &= delay <= longest_delay(model)
    for column in np.flatnonzero(lagging.any(axis=0)).tolist():
        times = behind.times[lagging[:, column]].tolist()
        saved.waiting = saved.waiting or Waiting(newest, model.sensors)
        known = saved.waiting.delays.setdefault(model.sensors[column], Delay(0, times[-1], newest))
        _observe(known, times[0], times[-1], newest, model)


def reorder(saved: Saved, model: Model, rows: Arrived) -> Arrived:
    """Take readings in order of time, and give those that need wait no longer."""
    waiting = saved.waiting
    if waiting is None or not len(rows.times):
        return rows
    for sensor, delay in list(waiting.delays.items()):
        if sensor in model.sensors:
            times = rows.times[np.isfinite(rows.values[:, model.sensors.index(sensor)])].tolist()
            if times and times[-1] > delay.seen:
                _observe(delay, max(times[0], delay.seen), times[-1], waiting.newest, model)
        if waiting.newest - delay.noticed > 2 * longest_delay(model):
            del waiting.delays[sensor]
    waiting.newest = max(waiting.newest, rows.times.item(-1))

    cells = np.concatenate([_stored_cells(waiting, model), _to_cells(rows.times, rows.values)])
    cells = cells[cells["time"].argsort(kind="stable")]
    caught_up = (
        max(delay.seen + model.interval // 2, waiting.newest - _wait_for(delay, model))
        for delay in waiting.delays.values()
    )
    until = min(caught_up, default=waiting.newest)
    ready = max(int(cells["time"].searchsorted(until, "right")), len(cells) - _MOST_CELLS)
    waiting.sensors, waiting.cells = model.sensors, cells[ready:].tobytes()
    if not waiting.delays:
        saved.waiting = None
    return _to_rows(cells[:ready], model)


def release_all(waiting: Waiting, model: Model) -> Arrived:
    cells, waiting.cells = _stored_cells(waiting, model), b""
    return _to_rows(cells, model)


def drop_after(waiting: Waiting, model: Model, sensors: Flags, time: int) -> None:
    cells = _stored_cells(waiting, model)
    if (dropped := sensors[cells["column"]] & (cells["time"] > time)).any():
        waiting.sensors, waiting.cells = model.sensors, cells[~dropped].tobytes()
        waiting.newest = int(cells["time"][~dropped].max(initial=time))


def _observe(delay: Delay, first: int, last: int, newest: int, model: Model) -> None:
    delay.seen = max(delay.seen, last)
    if newest - first > model.interval // 2:
        delay.longest, delay.noticed = max(delay.longest, newest - first), newest


def _wait_for(delay: Delay, model: Model) -> int:
    return min(2 * delay.longest, longest_delay(model)) + model.interval


def _stored_cells(waiting: Waiting, model: Model) -> np.ndarray:
    cells = np.frombuffer(waiting.cells, _CELL)
    if waiting.sensors == model.sensors:
        return cells
    places = {sensor: column for column, sensor in enumerate(model.sensors)}
    cells = cells.copy()
    cells["column"] = np.array([places.get(name, -1) for name in waiting.sensors])[cells["column"]]
    return cells[cells["column"] >= 0]


def _to_cells(times: Ints, values: Floats) -> np.ndarray:
    rows, columns = np.nonzero(np.isfinite(values))
    cells = np.empty(len(rows), _CELL)
    cells["time"], cells["column"], cells["value"] = times[rows], columns, values[rows, columns]
    return cells


def _to_rows(cells: np.ndarray, model: Model) -> Arrived:
    times, rows = np.unique(cells["time"], return_inverse=True)
    values = np.full((len(times), len(model.sensors)), np.nan)
    values[rows, cells["column"]] = cells["value"]
    return Arrived(times, values, False)
