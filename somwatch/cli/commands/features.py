from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from somwatch.cli.options import READING, WAVEFORMS, TableOutput, with_config
from somwatch.cli.printing import tell
from somwatch.settings.config import Config
lazy from somwatch.tables import read_data
lazy from somwatch.tables.waveforms import read_waveforms
lazy from somwatch.tables.writing import check_not_among, write_table
lazy from somwatch.times import SECOND


@with_config(WAVEFORMS, READING)
def features(
    waveforms: Annotated[
        list[Path],
        typer.Argument(metavar="WAVEFORMS...", help="WAV, .npy or text files, or their folders."),
    ],
    config: Config,
    output: TableOutput = None,
) -> None:
    """Turn one machine's waveforms into a table of features: a row for each snapshot or frame."""
    check_not_among(output, waveforms)
    extracted = read_waveforms(waveforms, config.features, timezone=config.data.timezone)
    dataset = read_data(extracted.everything, config, str(waveforms[0]))
    for sentence in (*extracted.warnings, *dataset.log.sentences()):
        tell(sentence)
    history = dataset.histories[""]
    kept = {*history.sensors, *history.blank}
    readings = history.readings().select([s for s in extracted.everything.sensors if s in kept])
    times = pl.Series("time", readings.times)
    # Single precision is all that the transforms carry.
    table = pl.DataFrame(readings.values, dict.fromkeys(readings.sensors, pl.Float32), orient="row")
    table.insert_column(
        0, times.cast(pl.Datetime("us", "UTC")) if readings.timed else times // SECOND
    )
    write_table([table.fill_nan(None)], output)
