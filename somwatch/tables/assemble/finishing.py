"""From all that was collected to a timeline for each machine, of just the real sensors."""

from collections import Counter

from somwatch.errors import InputError, counted, listed
from somwatch.tables.assemble.collector import Collector, numbers_among
from somwatch.tables.assemble.grouping import by_file_if_sisters, without_strays
from somwatch.tables.assemble.markers import find_markers
from somwatch.tables.assemble.timeline import Timeline
from somwatch.tables.log import NOT_A_NUMBER

# A column with fewer numbers than this among its cells is text, unless the rest are a few status
# words such as "Bad".
_LEAST_SHARE_OF_NUMBERS = 0.05
_MOST_STATUS_WORDS = 5


def finish(collector: Collector, name: str, timed: bool) -> dict[str, Timeline]:
    log, routing = collector.log, collector.routing
    collector.share()
    routing.check(name, log)
    sensors = _sensors(collector)
    reasons = "".join(f" {loss}." for loss in log.losses if loss.what == "row")
    if reasons and not collector.parts:
        raise InputError(f"{name} has no rows of sensor readings.{reasons}")
    if not sensors:
        raise InputError(
            f"{name} has no numeric column. Check --separator, --ignore and --missing."
        )
    tallies = {
        (machine, sensor): tally
        for machine, own in collector.tallies.items()
        for sensor, tally in own.items()
        if sensor in sensors
    }
    keep = {machine: collector.settings_for(machine).keep for machine in collector.parts}
    markers = find_markers(tallies, keep, log)
    histories = {
        machine: _timeline(collector, machine, sensors, markers, timed)
        for machine in collector.parts
        if not sensors.isdisjoint(collector.tallies[machine])
    }
    if gone := [machine for machine in routing.machines if machine not in histories]:
        log.note(f"No readings are left of {listed(gone)}.")
    if "" in histories:
        histories = by_file_if_sisters(histories[""], log)
    if repeats := sum(history.repeats() for history in histories.values()):
        log.note(
            f"Averaged {counted(repeats, 'row')} into others of the same time. "
            "If a clock change repeated them, pass --timezone."
        )
    return histories


def _timeline(
    collector: Collector,
    machine: str,
    sensors: set[str],
    markers: dict[tuple[str, str], list[float]],
    timed: bool,
) -> Timeline:
    tallies, origins = collector.tallies[machine], collector.routing.origins
    own = tuple(name for name in tallies if name in sensors)
    parts = [part for part in collector.parts[machine] if not sensors.isdisjoint(part.sensors)]
    declared = numbers_among(collector.settings_for(machine).missing)
    return Timeline(
        machine,
        own,
        without_strays(parts, collector.log),
        timed,
        units={name: unit for name in own if (unit := collector.units.get(origins[machine, name]))},
        markers={name: [*declared, *markers.get((machine, name), ())] for name in own},
        blank=tuple(name for name in tallies if name not in sensors),
        worded=tuple(name for name in tallies if name not in sensors and collector.texts[name]),
        switches={name: tally.is_switch for name, tally in tallies.items() if tally.words},
    )


def _sensors(collector: Collector) -> set[str]:
    """The columns and tags that hold numbers."""
    log = collector.log
    numbers: Counter[str] = Counter()
    states: Counter[str] = Counter()
    for tallies in collector.tallies.values():
        for name, tally in tallies.items():
            numbers[name] += tally.count
            if tally.words and tally.is_switch:
                states[name] += tally.words.count
            elif tally.words:
                log.lose(tally.words)

    def is_text(name: str) -> bool:
        unread = log.lost_cells(name, NOT_A_NUMBER)
        is_prose = len(collector.texts[name]) > _MOST_STATUS_WORDS
        too_few = _LEAST_SHARE_OF_NUMBERS * unread if is_prose else 0
        return numbers[name] <= too_few and states[name] <= unread

    text = list(filter(is_text, numbers))
    if text:
        log.note(f"Left out, as they hold no readings: {listed(text)}.")
        log.forget_cells(set(text))
    return set(numbers) - set(text)
