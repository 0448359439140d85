from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.options import READING, WAVEFORMS, Cluster, Jobs, with_config
from somwatch.cli.printing import tell
from somwatch.cli.state import StateDir, open_archive, span_asked
from somwatch.files import write_atomically
from somwatch.settings.config import Config
from somwatch.times import wall_clock
lazy from somwatch.api.pairing import Pairs
lazy from somwatch.api.reports import report_data, report_models
lazy from somwatch.service.state.review import read_verdicts, review_period
lazy from somwatch.tables.writing import check_not_among
lazy from somwatch.views.pages import Subject
lazy from somwatch.views.period import report_period


@with_config(READING, WAVEFORMS)
def report(
    config: Config,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.html", help="The page to write.")
    ],
    model: Annotated[
        Path | None,
        typer.Argument(
            metavar="[MODEL]",
            help="A .somw file, or a folder with one a machine. "
            "Default: report on the daemon's last quarter, or on --from to --until.",
        ),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="History to score. Default: show only the model."),
    ] = None,
    machine: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Show this machine of a fleet in full."),
    ] = None,
    state_dir: StateDir = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
) -> None:
    """Write one HTML page that opens offline: on a machine, a fleet, or a period of the daemon."""
    check_not_among(output, [model or "", *(data or ())])
    archive = open_archive(state_dir, config)
    pairs = Pairs(model, data, config, tell) if model and data else None
    with write_atomically(output) as stream:
        if pairs:
            verdicts = read_verdicts(archive) if state_dir or archive.exists else {}
            page = report_data(pairs, machine, verdicts, jobs, cluster)
        elif model:
            page = report_models(model, machine, config.data.timezone)
        else:
            page = _report_period(state_dir, config, machine)
        stream.write(page.encode(errors="replace"))
    tell(f"Wrote {output}")
    if pairs and not machine:
        pairs.raise_problems()


def _report_period(state_dir: Path | None, config: Config, machine: str | None) -> str:
    archive, now = open_archive(state_dir, config), wall_clock()
    period = review_period(archive, span_asked(config), machine, now, tell)
    subject = Subject(machine or "Fleet", {"State": str(archive.folder)}, config.data.timezone)
    return report_period(subject, period)
