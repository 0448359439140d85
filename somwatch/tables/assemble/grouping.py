"""Which of a machine's parts do not belong: stray times, and the files of other machines."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from somwatch.tables.assemble.collector import STRAY_GAP
from somwatch.tables.assemble.parts import Part, most_rows, span_of
from somwatch.tables.assemble.timeline import Timeline
from somwatch.tables.formats.opening import stem_of
from somwatch.tables.log import Loss, ReadLog
from somwatch.times import END_OF_1970, format_time
from somwatch.values.vocabulary import VALUE, is_called

_MOST_STRAYS_TOGETHER = 10


def without_strays(parts: list[Part], log: ReadLog) -> list[Part]:
    """Drop a few times that lie half a year from all others, and any from a clock never set."""
    islands: list[list[Part]] = []
    reach = -np.inf
    for part in sorted(parts, key=lambda part: part.first):
        if part.first - reach > STRAY_GAP:
            islands.append([])
        islands[-1].append(part)
        reach = max(reach, part.last)
    if len(islands) == 1:
        return parts
    sizes = list(map(most_rows, islands))
    largest = max(sizes)
    has_real_dates = any(
        island[0].first > END_OF_1970 and 3 * size >= largest
        for island, size in zip(islands, sizes, strict=True)
    )
    kept = []
    for island, size in zip(islands, sizes, strict=True):
        never_set = has_real_dates and abs(island[0].first) < END_OF_1970
        if never_set or size <= min(_MOST_STRAYS_TOGETHER, largest / 3):
            for part in island:
                time = format_time(part.first)
                log.lose(Loss("row", "a stray time", part.rows, part.file, part.line, text=time))
        else:
            kept += island
    return kept


def by_file_if_sisters(history: Timeline, log: ReadLog) -> dict[str, Timeline]:
    """Files are one machine's, unless they give the same sensors other values at the same time."""
    files: dict[str, list[Part]] = defaultdict(list)
    for part in history.parts:
        files[part.file].append(part)
    if len(files) == 1:
        return {"": history}
    by_start = sorted(
        files.values(), key=lambda parts: (sorted(_sensors_in(parts)), span_of(parts))
    )
    if history.timed and not any(_conflict(history, *pair) for pair in pairwise(by_start)):
        return {"": history}
    stems = [stem_of(Path(file)) for file in files]
    names = stems if len(set(stems)) == len(stems) else list(files)
    if history.timed and len(history.sensors) == 1 and is_called(VALUE, history.sensors[0]):
        log.note("Each file is read as the sensor of its name.")
        return {"": _with_a_sensor_a_file(history, dict(zip(files, names, strict=True)))}
    log.note(
        "The files overlap in time, so each is read as a machine of its own."
        if history.timed
        else "The files have no times, so each is read as a run of its own."
    )
    return {
        name: _narrowed(history, parts, name)
        for name, parts in zip(names, files.values(), strict=True)
    }


def _with_a_sensor_a_file(history: Timeline, names: dict[str, str]) -> Timeline:
    parts = [replace(part, sensors=(names[part.file],)) for part in history.parts]
    (old,), sensors = history.sensors, tuple(names.values())
    markers = dict.fromkeys(sensors, history.markers.get(old, ()))
    switches = dict.fromkeys(sensors, history.switches.get(old, False))
    return replace(
        history, sensors=sensors, parts=parts, markers=markers, switches=switches, units={}
    )


def _conflict(history: Timeline, one: list[Part], other: list[Part]) -> bool:
    (start, end), (other_start, other_end) = span_of(one), span_of(other)
    overlap = min(end, other_end) - max(start, other_start)
    if 2 * overlap <= min(end - start, other_end - other_start):
        return False
    shared = [name for name in history.sensors if name in _sensors_in(one) & _sensors_in(other)]
    if not shared:
        return False
    # Exports of one machine may overlap too, but then they agree.
    blocks = (_narrowed(history, parts, "").blocks() for parts in (one, other))
    a, b = (next(b for b in own if b.times[-1] >= max(start, other_start)) for own in blocks)
    _, in_a, in_b = np.intersect1d(a.times, b.times, return_indices=True)
    x, y = a.rows(in_a).select(shared).values, b.rows(in_b).select(shared).values
    both = ~np.isnan(x + y)
    return not both.any() or bool(np.isclose(x[both], y[both], rtol=1e-4).mean() < 0.95)


def _narrowed(history: Timeline, parts: list[Part], machine: str) -> Timeline:
    present = _sensors_in(parts)
    sensors = tuple(name for name in history.sensors if name in present)
    return replace(history, machine=machine, sensors=sensors, parts=parts)


def _sensors_in(parts: list[Part]) -> set[str]:
    return {name for part in parts for name in part.sensors}
