"""Seeded tables of a simulated blower, for tests that use only the public interfaces."""

import numpy as np
import polars as pl

START = np.datetime64("2025-01-01", "us")
INTERVAL = np.timedelta64(10, "m")
TRAINING_ROW_COUNT = 3000
_ROWS_PER_LOAD, _ROWS_PER_DAY = 36, 144


def simulate_blower(row_count, seed, *, start_row=TRAINING_ROW_COUNT, stop_probability=0.0):
    """Return healthy rows. The load changes every 36 rows; `bearing` lags it by 12 rows."""
    random = np.random.default_rng(seed)
    rows, period_count = start_row + np.arange(row_count), row_count // _ROWS_PER_LOAD + 1

    def draw_noise(std):
        return random.normal(0, std, row_count)

    loads = random.uniform(0.55, 1, period_count)
    loads *= random.random(period_count) >= stop_probability
    load = loads.repeat(_ROWS_PER_LOAD)[:row_count]
    lagged_load = pl.Series(load).ewm_mean(alpha=1 / 12, adjust=False).to_numpy()
    ambient = 15 + 4 * np.sin(2 * np.pi * rows / _ROWS_PER_DAY)
    is_running = load > 0
    return pl.DataFrame(
        {
            "time": START + rows * INTERVAL,
            "speed": (1500 * load + draw_noise(3)) * is_running,
            "flow": (100 * load + draw_noise(0.8)) * is_running,
            "current": (5 + 45 * load + draw_noise(0.3)) * is_running,
            "pressure": 1 + 4 * load + draw_noise(0.04),
            "vibration": 0.05 + 2 * load + draw_noise(0.04),
            "ambient": ambient + draw_noise(0.2),
            "bearing": ambient + 35 * lagged_load + draw_noise(0.3),
        }
    )


def simulate_history(seed=0, **options):
    return simulate_blower(TRAINING_ROW_COUNT, seed, start_row=0, **options)


def set_values(table, row_slice, **values):
    """Return `table` with the named columns replaced in `row_slice`. NaN is a missing value."""
    for sensor, value in values.items():
        column = table[sensor].to_numpy().copy()
        column[row_slice] = value
        table = table.with_columns(pl.Series(sensor, column, nan_to_null=True))
    return table


def add_offsets(table, row_slice, **offsets):
    values = {name: table[name].to_numpy()[row_slice] + offset for name, offset in offsets.items()}
    return set_values(table, row_slice, **values)


def format_row_time(table, row):
    return table["time"][row].isoformat() + "Z"


def post_rows(client, machine, table):
    rows = table.with_columns(
        pl.col("time").dt.strftime("%Y-%m-%dT%H:%M:%SZ"), machine=pl.lit(machine)
    )
    receipt = client.post("/api/v1/readings", rows.to_dicts()).json
    assert receipt["accepted"] == len(table), receipt
