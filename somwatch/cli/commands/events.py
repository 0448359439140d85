from itertools import islice
from typing import Annotated, Any, Literal

import typer

from somwatch.cli.options import with_config
from somwatch.cli.printing import show, show_json, tabulate, tell
from somwatch.cli.state import StateDir, open_archive
from somwatch.errors import InputError, counted
from somwatch.settings.config import Config
from somwatch.times import SECOND, format_duration, format_time, parse_time
lazy from somwatch.lifecycle.event_filter import EventFilter
lazy from somwatch.lifecycle.events import Event
lazy from somwatch.lifecycle.recordings import recording_as_csv
lazy from somwatch.lifecycle.versions import Verdict


@with_config()
def events(
    config: Config,
    state_dir: StateDir = None,
    machine: Annotated[str | None, typer.Option(help="Only this machine's events.")] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only alarms still open.")] = False,
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Only those open at or after this.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--until", metavar="TIME", help="Only those begun before this.")
    ] = None,
    severity: Annotated[
        Literal["warning", "critical"] | None, typer.Option(help="Only those of this severity.")
    ] = None,
    verdict: Annotated[
        Literal["normal", "fault", "sensor", "none"] | None,
        typer.Option(help="Only those with this verdict."),
    ] = None,
    sensor: Annotated[str | None, typer.Option(help="Only alarms in this sensor.")] = None,
    totals: Annotated[
        bool, typer.Option("--totals", help="Count the events, whatever the limit, and list none.")
    ] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="The most events to list.")] = 100,
    readings: Annotated[
        str | None,
        typer.Option(metavar="EVENT", help="Print the raw readings around an event, as CSV."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the daemon's alarms, newest first, whether or not it is running."""
    archive = open_archive(state_dir, config)
    if readings is not None:
        if (recording := archive.recording(readings)) is None:
            raise InputError(f'No readings are kept for "{readings}". Give an id from the list.')
        print(recording_as_csv(recording), end="")
        return
    span = [parse_time(time, config.data.timezone) if time else None for time in (start, end)]
    wanted = EventFilter(machine, only_open, span[0], span[1], severity, verdict, sensor)
    verdicts = archive.decisions().verdicts()
    if totals:
        sums = archive.totals(wanted, verdicts)
        show_json(sums) if as_json else show(_in_words(sums))
        return
    found = list(islice(archive.events(wanted, verdicts), limit))
    if as_json:
        show_json([event.describe(verdicts.get(event.id)) for event in found])
        return
    if found:
        heads = "id", "machine", "start", "lasted", "severity", "peak", "answer", "causes"
        show(tabulate(heads, [_row(event, verdicts.get(event.id)) for event in found], right=[5]))
    tell(_in_words(archive.totals(wanted, verdicts)))


def _row(event: Event, given: Verdict | None) -> tuple[str, ...]:
    silenced = "acknowledged" if event.acknowledged else "shelved" if event.shelved else ""
    lasted = format_duration(event.lasted)
    likeness = {None: "", "new": "; unlike any known fault"}
    return (
        event.id,
        event.machine,
        format_time(event.start),
        f"open for {lasted}" if event.end is None else lasted,
        event.severity,
        f"{event.peak_score:.3g}",
        f"{given.verdict} {given.name}" if given else silenced,
        event.summary + likeness.get(event.resembles, f"; resembles {event.resembles}"),
    )


def _in_words(sums: dict[str, Any]) -> str:
    if not sums["events"]:
        return "No events."
    verdicts = ", ".join(f"{count:,} {kind}" for kind, count in sums["verdict"].items() if count)
    return (
        f"{counted(sums['events'], 'event')} on {counted(len(sums['machines']), 'machine')}: "
        f"{sums['open']:,} open, {sums['severity']['critical']:,} critical, "
        f"{format_duration(sums['seconds_in_alarm'] * SECOND)} in alarm. Verdicts: {verdicts}."
    )
