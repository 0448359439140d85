"""The report on a period of the daemon's work: what it caught, the verdicts, and what is coming."""

from collections import Counter, defaultdict
from typing import NamedTuple

from somwatch.errors import counted
from somwatch.evaluate.text import Table, percent
from somwatch.times import format_duration, format_time
from somwatch.trends import MachineTrends
from somwatch.trends.text import watch_list
from somwatch.views.conclusion import TOLERATED_UNSEEN, Conclusion, Tone
from somwatch.views.pages import Subject, render

_LISTED_EVENTS = 500
_VERDICTS = {"fault": "real", "sensor": "from a bad sensor", "normal": "normal", "": "not judged"}


class Happening(NamedTuple):
    """An event, and what was said of it."""

    machine: str
    start: int
    is_open: bool
    lasted: int
    severity: str
    summary: str
    verdict: str = ""
    name: str = ""
    note: str = ""


class Watch(NamedTuple):
    """How long a machine was judged and was stopped, and when it was last judged, or 0."""

    judged: int = 0
    stopped: int = 0
    last_judged: int = 0


class Period(NamedTuple):
    start: int
    end: int
    events: list[Happening]
    """Newest first."""
    watches: dict[str, Watch]
    trends: list[MachineTrends]

    def unseen(self, machine: str) -> float:
        watch = self.watches[machine]
        return 1 - (watch.judged + watch.stopped) / max(self.end - self.start, 1)


def report_period(subject: Subject, period: Period) -> str:
    def having(verdict: str) -> list[Happening]:
        return [event for event in period.events if event.verdict == verdict]

    lists = {
        "Still open": [e for e in period.events if e.is_open and e.verdict != "normal"],
        "Faults caught": having("fault"),
        "Waiting for a verdict": [event for event in having("") if not event.is_open],
        "Bad sensors": having("sensor"),
        "Called normal": having("normal"),
    }
    trending = watch_list(period.trends)
    return render(
        "period.html",
        subject,
        conclusion=_sum_up(period, lists["Still open"], len(trending) - 1),
        lists={title: _tabulate(events) for title, events in lists.items() if events},
        listed_events=_LISTED_EVENTS,
        trending=trending,
        machines=_tabulate_machines(period),
    )


def _sum_up(period: Period, still_open: list[Happening], trending: int) -> Conclusion:
    verdicts = Counter(event.verdict for event in period.events)
    unseen = sum(period.unseen(machine) > TOLERATED_UNSEEN for machine in period.watches)
    said = ", ".join(
        f"{verdicts[key]:,} {words}" for key, words in _VERDICTS.items() if verdicts[key]
    )
    remarks = {
        f"From {format_time(period.start)} to {format_time(period.end)}.": True,
        f"Of the alarms: {said}.": bool(said),
        f"Still open: {len(still_open):,}.": bool(still_open),
        f"Trending: {counted(trending, 'sensor')}.": bool(trending),
        f"Only partly seen: {counted(unseen, 'machine')}.": bool(unseen),
    }
    judged = any(watch.judged for watch in period.watches.values())
    doubtful = trending or unseen or verdicts[""] or not judged
    tone: Tone = "alarm" if still_open else "warning" if doubtful else "ok"
    alarms, faults = counted(len(period.events), "alarm"), counted(verdicts["fault"], "fault")
    headline = f"{counted(len(period.watches), 'machine')}: {alarms}, {faults} confirmed"
    return Conclusion(
        tone, headline, " ".join(text for text, applies in remarks.items() if applies)
    )


def _tabulate(events: list[Happening]) -> Table:
    def row(event: Happening) -> tuple[str, ...]:
        lasted = format_duration(event.lasted) + (", open" if event.is_open else "")
        story = ". ".join(filter(None, [event.name, event.summary, event.note]))
        return event.machine, format_time(event.start), lasted, event.severity, story

    return [("Machine", "Start", "Lasted", "Severity", "What it was"), *map(row, events)]


def _tabulate_machines(period: Period) -> Table:
    """Those with the most alarms first, and then those that were seen least."""
    alarms: defaultdict[str, list[Happening]] = defaultdict(list)
    for event in period.events:
        if event.verdict != "normal":
            alarms[event.machine].append(event)

    def row(machine: str) -> tuple[str, ...]:
        watch, length = period.watches[machine], max(period.end - period.start, 1)
        lasted = sum(event.lasted for event in alarms[machine])
        return (
            machine,
            f"{len(alarms[machine]):,}",
            format_duration(lasted) if alarms[machine] else "",
            percent(min(watch.judged / length, 1)),
            percent(min(watch.stopped / length, 1)) if watch.stopped else "",
            format_time(watch.last_judged) if watch.last_judged else "never",
        )

    order = sorted(period.watches, key=lambda m: (-len(alarms[m]), -round(period.unseen(m), 2), m))
    return [("Machine", "Alarms", "In alarm", "Judged", "Stopped", "Last judged"), *map(row, order)]
