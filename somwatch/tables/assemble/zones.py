"""Local times to UTC, through both changes of the clock."""

import numpy as np
import polars as pl

from somwatch.errors import InputError
from somwatch.readings import Flags, Ints
from somwatch.times import DAY

NO_TIME = np.iinfo(np.int64).min


def to_utc(local: Ints, zone: str) -> tuple[Ints, Ints]:
    """The earlier and the later instant of each local time; NO_TIME if the clock skipped it."""
    moments = pl.Series(local).cast(pl.Datetime("us")).dt
    try:
        earlier, later = (
            moments.replace_time_zone(zone, ambiguous=choice, non_existent="null").dt.epoch("us")
            for choice in ("earliest", "latest")
        )
    except pl.exceptions.ComputeError:
        raise InputError(f'"{zone}" is not a time zone. Use a name like Europe/Oslo.') from None
    return earlier.fill_null(NO_TIME).to_numpy(), later.fill_null(NO_TIME).to_numpy()


def in_second_pass(local: Ints) -> Flags:
    """Which of these times, all from hours that a clock repeated, are from the repeat.

    They are in the order in which they were logged, or else sorted with each time twice.
    """
    second = np.zeros(len(local), bool)
    for day in np.unique(local // DAY):
        rows = np.flatnonzero(local // DAY == day)
        steps = np.diff(local[rows])
        if steps.min(initial=0) < 0:
            second[rows[steps.argmin() + 1 :]] = True
        else:
            _, starts, counts = np.unique(local[rows], return_index=True, return_counts=True)
            if counts.max() == 2:
                second[rows[starts[counts == 2] + 1]] = True
    return second
