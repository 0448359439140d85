"""Tables whose columns have types: Parquet files, data frames and arrays."""

import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from somwatch.errors import InputError
from somwatch.tables.limits import check_width
from somwatch.tables.table import FLAW, LINE, Table, column_names, sample_of

_CHUNK_CELLS = 4_000_000
_INDEXES_OF_TIMES = ("datetime64", "datetime", "date", "period", "string")


def open_parquet(path: Path, name: str) -> Table:
    # Polars panics at a zone such as +05:30. The instants are stored in UTC, and need none.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

    def frames() -> Iterator[pl.DataFrame]:
        try:
            scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            check_width(width := scan.collect_schema().len(), name)
            step = _CHUNK_CELLS // max(width, 1)
            for start in range(0, scan.select(pl.len()).collect().item(), step):
                yield scan.slice(start, step).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            problem = str(error).partition("\n")[0]
            raise InputError(f"{name} is a damaged or incomplete Parquet file: {problem}") from None

    return table_of(name, frames)


def open_frame(data: Any) -> Table:
    frame = _to_polars(data)
    check_width(frame.width, "The data")
    return table_of("The data", lambda: frame.iter_slices(_CHUNK_CELLS // max(frame.width, 1)))


def table_of(name: str, frames: Callable[[], Iterator[pl.DataFrame]]) -> Table:
    """The frames may differ in their columns, and may bring their own LINE and FLAW."""

    def chunks(numeric: Collection[str]) -> Iterator[pl.DataFrame]:
        row = 1
        for frame in frames():
            cells = frame.drop(LINE, FLAW, strict=False)
            names = column_names(cells.columns)
            own = [series for series in frame if series.name in (LINE, FLAW)]
            lines = pl.int_range(row, row + len(frame), eager=True).alias(LINE)
            columns = map(_plain, cells, names, strict=True)
            yield pl.DataFrame([lines, *columns]).with_columns(own)
            row += len(frame)

    first = next(chunks(()), None)
    if first is None or first.is_empty():
        raise InputError(f"{name} is empty.")
    numeric = {column.name for column in first if column.dtype.is_numeric()}
    return Table(name, sample_of(first), chunks, numeric=numeric)


def _plain(series: pl.Series, name: str) -> pl.Series:
    kind = series.dtype
    if kind.is_nested() or kind in (pl.Binary, pl.Object, pl.Duration, pl.Null):
        series = pl.repeat(None, len(series), dtype=pl.String, eager=True)
    elif isinstance(kind, pl.Datetime) and kind.time_zone:
        series = series.cast(pl.Datetime(kind.time_unit, "UTC"))
    elif not (kind.is_numeric() or kind in (pl.Boolean, pl.Date, pl.Datetime)):
        series = series.cast(pl.String)
    return series.alias(name)


def _to_polars(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data.lazy().collect()
    if hasattr(data, "iloc"):
        return _from_pandas(data.to_frame() if data.ndim == 1 else data)
    try:
        if isinstance(data, dict) or hasattr(data, "__arrow_c_stream__"):
            return pl.DataFrame(data, strict=False)
        array = np.ma.asarray(data, np.float64).filled(np.nan)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"The data is no path, frame or array of numbers: {error}.") from None
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"The array has shape {array.shape}. Give rows by sensors.")
    array = array.reshape(len(array), -1)
    check_width(array.shape[1], "The array")
    return pl.DataFrame(array, column_names([""] * array.shape[1]), orient="row")


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since polars' own conversion needs pyarrow."""
    index = frame.index
    if any(index.names) or index.inferred_type in _INDEXES_OF_TIMES:
        frame = frame.reset_index(allow_duplicates=True)
    labels = (" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame)
    columns = []
    for place, name in enumerate(column_names(labels)):
        cells = frame.iloc[:, place]
        if cells.dtype.kind == "M":
            zone = "UTC" if cells.dt.tz else None
            moments = pl.Series(name, cells.to_numpy("datetime64[us]"))
            columns.append(moments.dt.replace_time_zone(zone))
        elif cells.dtype.kind in "iu" and not cells.hasnans:
            columns.append(pl.Series(name, cells.to_numpy(np.int64)))
        elif cells.dtype.kind in "fiub":
            columns.append(pl.Series(name, cells.to_numpy(np.float64, na_value=np.nan)))
        else:
            texts = (None if gone else str(c) for c, gone in zip(cells, cells.isna(), strict=True))
            columns.append(pl.Series(name, list(texts), pl.String))
    return pl.DataFrame(columns)
