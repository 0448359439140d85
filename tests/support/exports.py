"""Readings saved as the CSV files that commands take."""

import polars as pl

from somwatch.times import format_time


def save_csv(path, readings=None, **machines):
    """One machine's readings, or several machines' with a column `pump` that names them."""

    def frame(readings):
        table = pl.DataFrame(readings.values, list(readings.sensors), orient="row").fill_nan(None)
        times = pl.Series("time", [format_time(time) for time in readings.times])
        return table.insert_column(0, times) if readings.timed else table

    named = [frame(own).with_columns(pump=pl.lit(name)) for name, own in machines.items()]
    (pl.concat(named) if machines else frame(readings)).write_csv(path)
    return path
