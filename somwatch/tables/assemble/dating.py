"""Giving a table's rows their times, and asking where the cells leave a doubt."""

from collections.abc import Callable

import polars as pl

from somwatch.settings.data import DataSettings
from somwatch.tables.assemble.discards import Discards
from somwatch.tables.cells.dates import Order, TimeColumns, needs_order, order_shown_by, to_times
from somwatch.tables.table import LINE, trimmed
from somwatch.times import DAY, HOUR

TIME = "\x01time"
LOCAL = "\x01local"


def order_set_by(settings: DataSettings) -> Order | None:
    return None if settings.day_first is None else "dmy" if settings.day_first else "mdy"


class TimeReader:
    def __init__(
        self,
        settings: DataSettings,
        discards: Discards,
        order_elsewhere: Callable[[], Order | None],
    ) -> None:
        self.order = order_set_by(settings)
        self._last_time: int | None = None
        self._zone, self._discards, self._order_elsewhere = (
            settings.timezone,
            discards,
            order_elsewhere,
        )

    def dated(self, chunk: pl.DataFrame, clock: TimeColumns, columns: list[str]) -> pl.DataFrame:
        """The rows that have a TIME, and whether that is LOCAL. The clock serves `columns`."""
        cells, name = clock.cells(chunk), clock.columns[0]
        times, zones = self._parsed(cells, chunk[LINE], clock)
        if clock.undated:
            times = self._through_midnights(times)
        local = zones.ne_missing("Z")
        abbreviated = (local & zones.is_not_null() & times.is_not_null()).arg_true()
        if len(abbreviated) and not self._zone:
            raise self._discards.error(
                chunk[LINE][abbreviated[0]],
                name,
                f'"{cells[abbreviated[0]]}" ends in an abbreviation that zones may share. '
                "Pass --timezone, such as Europe/Oslo.",
            )
        if clock.offset and not self._zone:
            times -= local.cast(pl.Int64) * clock.offset
        chunk = chunk.with_columns(times.alias(TIME), local.alias(LOCAL))
        if not times.has_nulls():
            return chunk
        texts = (trimmed(pl.col(own)).str.strip_chars(",;").fill_null("") for own in columns)
        empty = pl.all_horizontal(pl.col(TIME).is_null(), *(text == "" for text in texts))
        chunk = self._discards.without(chunk, chunk.select(empty).to_series(), "empty")
        return self._discards.without_misfits(
            chunk, chunk[TIME].is_null(), "no readable time", name
        )

    def _through_midnights(self, times: pl.Series) -> pl.Series:
        """A time of day that turns back by over an hour, against the rows' order, is a new day."""
        known = pl.concat([pl.Series([self._last_time], dtype=pl.Int64), times]).forward_fill()
        day = next(iter(known.drop_nulls()), 0) // DAY * DAY
        steps = (known % DAY).diff().fill_null(0)
        way = -1 if steps.sign().sum() < -1 else 1
        days = (steps * way < -HOUR).cast(pl.Int64).cum_sum() * way
        times = times % DAY + days[1:] * DAY + day
        self._last_time = next(iter(times.drop_nulls().tail(1)), self._last_time)
        return times

    def _parsed(self, cells: pl.Series, lines: pl.Series, clock: TimeColumns) -> list[pl.Series]:
        parsed = to_times(cells, clock.format, self.order)
        unread = parsed["time"].is_null().arg_true()
        if self.order or clock.format or not len(unread) or not needs_order(cells[unread]).any():
            return parsed.get_columns()
        self.order = order_shown_by(cells) or self._order_elsewhere()
        if not self.order:
            row = unread.filter(needs_order(cells[unread]))[0]
            raise self._discards.error(
                lines[row],
                clock.columns[0],
                f'"{cells[row]}" could have the day or the month first. '
                "Pass --day-first or --month-first.",
            )
        return to_times(cells, clock.format, self.order).get_columns()
