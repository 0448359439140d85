"""Results to files. A name from the data stays text in a spreadsheet, and stays in its folder."""

import gzip
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

from somwatch.errors import InputError
from somwatch.files import write_atomically

_FORMULA = r"^([=+\-@\t\r])"


def write_table(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Parquet if the name says so, else CSV; to standard output without a path."""
    if path is None or str(path) == "-":
        _write_csv(frames, sys.stdout.buffer, packed=False)
        return
    if path.suffix.lower() in (".xlsx", ".json", ".jsonl", ".somw"):
        raise InputError(f"{path}: results are written as .csv, .csv.gz or .parquet.")
    with write_atomically(path) as stream:
        if path.suffix.lower() in (".parquet", ".pq"):
            _write_parquet(frames, stream)
        else:
            _write_csv(frames, stream, packed=path.suffix.lower() == ".gz")


def _write_csv(frames: Iterable[pl.DataFrame], stream: BinaryIO, *, packed: bool) -> None:
    """Each frame is turned into text on another core, while the next one is being made."""
    with ThreadPoolExecutor(1) as helper:
        pending = helper.submit(bytes)
        for number, frame in enumerate(frames):
            stream.write(pending.result())
            pending = helper.submit(_as_csv, frame, header=not number, packed=packed)
        stream.write(pending.result())
    stream.flush()


def _as_csv(frame: pl.DataFrame, *, header: bool, packed: bool) -> bytes:
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
    frame = frame.with_columns(
        texts.str.replace(_FORMULA, "'$1")
        for texts in frame
        if texts.dtype == pl.String and texts.unique().str.contains(_FORMULA).any()
    )
    frame.columns = [re.sub(_FORMULA, r"'\1", name) for name in frame.columns]
    text = BytesIO()
    frame.write_csv(text, include_header=header, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
    return gzip.compress(text.getvalue(), 6) if packed else text.getvalue()


def _write_parquet(frames: Iterable[pl.DataFrame], stream: BinaryIO) -> None:
    with TemporaryDirectory(prefix="somwatch-") as folder:
        pieces = []
        for number, frame in enumerate(frames):
            pieces.append(Path(folder, str(number)))
            frame.write_ipc(pieces[-1])
        pl.scan_ipc(pieces, glob=False).sink_parquet(stream)


def check_not_among(output: Path | None, inputs: Iterable[str | Path]) -> None:
    files = filter(Path.is_file, map(Path, inputs))
    if output and output.is_file() and any(map(output.samefile, files)):
        raise InputError(f"{output} is also an input, and would be overwritten. Give another name.")
