"""Entering a table's unusable rows and cells in the log, by the line that each is on."""

from typing import Literal

import polars as pl

from somwatch.errors import InputError
from somwatch.tables.log import Loss, ReadLog
from somwatch.tables.table import LINE
from somwatch.values.vocabulary import tidy_name


class Discards:
    def __init__(self, file: str, log: ReadLog) -> None:
        self.file, self.log = file, log
        self._misfits: dict[str, Loss] = {}

    def cells(self, chunk: pl.DataFrame, which: pl.Series, reason: str, name: str) -> None:
        self._enter(chunk, which, "cell", reason, name)

    def without(
        self, chunk: pl.DataFrame, which: pl.Series, reason: str, name: str | None = None
    ) -> pl.DataFrame:
        loss = self._enter(chunk, which, "row", reason, name)
        return chunk.filter(~which.fill_null(False)) if loss else chunk

    def without_misfits(
        self, chunk: pl.DataFrame, which: pl.Series, reason: str, name: str | None = None
    ) -> pl.DataFrame:
        """For rows that do not fit the table as it was understood."""
        if loss := self._enter(chunk, which, "row", reason, name):
            self._misfits[reason] = loss.plus(self._misfits.get(reason))
        return chunk.filter(~which.fill_null(False)) if loss else chunk

    def check_fit(self, fitting_rows: int) -> None:
        """Where most rows do not fit, it is the table that was misunderstood."""
        for loss in self._misfits.values():
            if loss.count <= fitting_rows:
                continue
            problem = f"{loss.reason}, like most rows. Check --separator and --header-line."
            if loss.column:
                problem = (
                    f'"{loss.text or ""}" is not a time, nor are most others. '
                    "Check --time-column, --time-format, --day-first and --month-first."
                )
            raise self.error(loss.line, loss.column, problem)

    def error(self, line: int, name: str | None, problem: str) -> InputError:
        column = f', column "{name}"' if name else ""
        return InputError(f"{self.file}, line {line}{column}: {problem}")

    def _enter(
        self,
        chunk: pl.DataFrame,
        which: pl.Series,
        what: Literal["row", "cell"],
        reason: str,
        name: str | None,
    ) -> Loss | None:
        rows = which.arg_true()
        if not len(rows):
            return None
        cell = chunk[name].slice(rows[0], 1).cast(pl.String).item() if name else None
        text = tidy_name(cell[:100]) if cell else None
        loss = Loss(what, reason, len(rows), self.file, chunk[LINE][rows[0]], name, text)
        self.log.lose(loss)
        return loss
