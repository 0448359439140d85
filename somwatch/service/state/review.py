"""Looks back over a state folder: its trends, its verdicts, and what happened in a period."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import numpy as np

from somwatch.detect import Model, Status
from somwatch.errors import InputError, suggest
from somwatch.evaluate import VerdictSpan
from somwatch.evaluate.coverage import STOPPED
from somwatch.history import HistoryReader
from somwatch.history.chunks import Hours
from somwatch.history.database import Series
from somwatch.history.reader import ALWAYS, Span
from somwatch.lifecycle.event_filter import EventFilter
from somwatch.lifecycle.events import Event
from somwatch.lifecycle.versions import Verdict
from somwatch.service.state.archive import Archive
from somwatch.times import DAY, HOUR
from somwatch.trends import WINDOW, Deviations, MachineTrends, compare_sisters, find_trends
from somwatch.views.period import Happening, Period, Watch

_QUARTER = 92 * DAY
_FEWEST_HOURS = 7


def read_trends(
    history: HistoryReader,
    models: Mapping[str, Model],
    span: Span = ALWAYS,
    window: int = WINDOW,
    limits: Mapping[str, float] = {},
) -> list[MachineTrends]:
    """For each of these machines, over the `window` before its last step in the span."""
    found: dict[str, MachineTrends] = {}
    for series, hours in history.hours(span, last=window):
        model = models.get(series.machine)
        # A model with other sensors expected other values.
        if model and (series.sensors, series.interval) == (model.mapped, model.interval):
            deviations = _deviations(history, series, hours, span)
            found[series.machine] = find_trends(series.machine, model, deviations, window, limits)
    for name, model in models.items():
        if name not in found:
            found[name] = find_trends(name, model, Deviations.none(model.mapped))
    return compare_sisters([found[name] for name in sorted(found)])


def _deviations(history: HistoryReader, series: Series, hours: Hours, span: Span) -> Deviations:
    if len(hours.times) < _FEWEST_HOURS:
        rows = history.steps(series, (max(span[0], int(hours.times[0])), span[1]))
        if len(rows.times):
            expected = rows.expected.astype(float)
            return Deviations(series.sensors, rows.times, rows.actual - expected, expected)
    expected = (hours.expected_low.astype(float) + hours.expected_high) / 2
    middles = hours.times + (hours.last - hours.times) // 2
    return Deviations(series.sensors, middles, hours.deviation.astype(float), expected)


def running_models(archive: Archive, tell: Callable[[str], None]) -> dict[str, Model]:
    """Of the machines that the daemon has a model or a history for."""
    decisions, models = archive.decisions(), {}
    named: Iterable[str] = ()
    with suppress(InputError):  # each machine below says what is wrong
        named = decisions.named
    for name in sorted({*named, *HistoryReader(archive.folder).machines()}):
        try:
            models[name] = decisions.running(name)
        except InputError as error:
            tell(f"{name} has no trends. {error}")
    return models


def read_verdicts(archive: Archive) -> dict[str, list[VerdictSpan]]:
    """By machine. A verdict on an open event reaches as far as the daemon has followed it."""
    judged = defaultdict(list)
    for key, verdict in archive.decisions().verdicts().items():
        if event := archive.event(key):
            end = event.end or archive.saved(event.machine).last_time + 1
            sensors = event.sensors or (event.top_sensor,)
            judged[event.machine].append(VerdictSpan(event.start, end, sensors, _label(verdict)))
    return judged


def review_period(
    archive: Archive, span: Span, machine: str | None, now: int, tell: Callable[[str], None]
) -> Period:
    """An open span ends with the last step that is kept, and begins at most a quarter before."""
    history, verdicts = HistoryReader(archive.folder), archive.decisions().verdicts()
    first, last = history.extent(span, _QUARTER) or (now - _QUARTER, now)
    end = last if span[1] == ALWAYS[1] else span[1]
    start = max(min(first, end), end - _QUARTER) if span[0] == ALWAYS[0] else span[0]
    if start > end:
        raise InputError("The period ends before it starts. Pass an earlier --from.")
    span = start, end
    models = running_models(archive, tell)
    events = archive.events(EventFilter(machine, start=span[0], end=span[1] + 1))
    happenings = [_happening(event, verdicts.get(event.id)) for event in events]
    watches = dict.fromkeys([*models, *(each.machine for each in happenings)], Watch())
    for series, hours in history.hours(span, machine):
        scored = hours.status == Status.SCORED
        # An hour's other steps are not told apart, so only whole hours count as stopped.
        stopped = int(hours.steps[np.isin(hours.status, STOPPED)].sum())
        # Steps that a backlog has had scored again are counted twice in their hour.
        judged = hours.scored.clip(max=-(-HOUR // series.interval))
        before = watches.get(series.machine, Watch())
        watches[series.machine] = Watch(
            before.judged + int(judged.sum()) * series.interval,
            before.stopped + stopped * series.interval,
            max(before.last_judged, int(hours.last[scored].max(initial=0))),
        )
    trends = read_trends(history, models, (ALWAYS[0], span[1]))
    if machine is not None:
        if machine not in watches:
            raise InputError(f'The daemon does not know "{machine}". {suggest(machine, watches)}')
        watches = {machine: watches[machine]}
    return Period(*span, happenings, watches, [each for each in trends if each.machine in watches])


def _label(verdict: Verdict) -> str:
    return f"{verdict.verdict}: {verdict.name}" if verdict.name else verdict.verdict


def _happening(event: Event, verdict: Verdict | None) -> Happening:
    return Happening(
        event.machine,
        event.start,
        event.end is None,
        event.lasted,
        event.severity,
        event.summary,
        *((verdict.verdict, verdict.name, verdict.note) if verdict else ()),
    )
