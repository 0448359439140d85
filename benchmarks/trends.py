"""How often `trend` is right: on field records with ramps planted, and on runs to failure.

The planted ramps are model-chosen. The records have no logs, so some of the trends in
untouched sensors may be real.
"""

import argparse
import logging
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import polars as pl

import somwatch
from benchmarks.detection import datasets
from benchmarks.measure import print_table

DAY, WEEK = timedelta(days=1), timedelta(weeks=1)

# For each set, the sensors that wear together and by how much in the end.
RAMPS = {
    "valhall": [{"23-PT-92536": -2.5}, {"45-TT-92606": 6}, {"23-PDT-92602": 0.23}],
    "xai4heat": [{"t_sup_sec": -10}, {"t_ret_prim": 10}],
    "nemwind": [
        {"WGENBearDETemp": 15},
        {f"WGENPhase{n}Temp": 15 for n in (1, 2, 3)},
        {"WTRMBearTemp": 8, "WTRMOilTemp": 6},
    ],
    "gasturbine": [{"CDP": -0.36}, {"TAT": 8}, {"AFDP": 2.4}],
    "lahauteborne": [{"P_avg": -50}, {"Ba_avg": 4}, {"Va_avg": 20}],
    "ett": [{"OT": 25}, {"HULL": 4}],
}
LIMIT_AT = 1.5
"""The limit, as a multiple of the ramp's final size."""


def stretches(name):
    """Every 160 days: up to a year of history, and the 60 days after it, or at least 30."""
    time = pl.col("time")
    for path in sorted((datasets.folder("field") / name).glob("*.parquet")):
        record = pl.read_parquet(path)
        interval, start = record["time"].diff().median(), record["time"][0] + 55 * DAY
        while start + 30 * DAY <= record["time"][-1]:
            history = record.filter(time.is_between(start - 365 * DAY, start, closed="left"))
            later = record.filter(time.is_between(start, start + 60 * DAY))
            if min(len(history), len(later)) * interval >= 20 * DAY:
                yield history, later
            start += 160 * DAY


def judge_ramp(monitor, later, sizes, began, tally):
    """The true date is when the ramp alone takes the sensor from its usual peak to the limit."""
    first, last = later["time"][0], later["time"][-1]
    start = first + (last - first) * began
    grown = ((pl.col("time") - start) / (last - start)).clip(0)
    worn = later.with_columns(pl.col(name) + size * grown for name, size in sizes.items())
    peaks = {
        name: later[name].fill_nan(None).quantile(0.9 if size > 0 else 0.1)
        for name, size in sizes.items()
    }
    limits = {name: peaks[name] + LIMIT_AT * size for name, size in sizes.items()}
    true_date = start + (last - start) * LIMIT_AT
    for row in monitor.trend(worn, limit=limits).iter_rows(named=True):
        if row["name"] not in sizes:
            tally["Others trending"].append(row["trending"])
            continue
        slope = sizes[row["name"]] / ((last - start) / WEEK)
        dates = [
            text and datetime.fromisoformat(text[:-1]) for text in row["reaches_limit_range"] or ()
        ]
        tally["Found"].append(row["trending"])
        tally["Slope within a quarter"].append(abs((row["per_week"] or 0) / slope - 1) <= 0.25)
        tally["Date in range"].append(
            bool(dates) and dates[0] <= true_date <= (dates[1] or datetime.max)
        )


def judge_step(monitor, later, sizes, at, tally):
    first, last = later["time"][0], later["time"][-1]
    after = pl.col("time") > first + (last - first) * at
    rows = monitor.trend(
        later.with_columns(pl.col(name) + size * after for name, size in sizes.items())
    )
    tally["Steps trending"].extend(rows.filter(pl.col("name").is_in(list(sizes)))["trending"])


MEASURES = (
    "Found",
    "Slope within a quarter",
    "Date in range",
    "Untouched trending",
    "Others trending",
    "Steps trending",
)


def measure_field(names):
    means = []
    for name in names:
        tally = defaultdict(list)
        for count, (history, later) in enumerate(stretches(name)):
            monitor = somwatch.fit(history)
            tally["Untouched trending"].extend(monitor.trend(later)["trending"])
            for turn, sizes in enumerate(RAMPS[name], count):
                if sizes.keys() <= set(monitor.model.mapped):
                    judge_ramp(monitor, later, sizes, (0, 1 / 3, 1 / 2)[turn % 3], tally)
                    judge_step(monitor, later, sizes, (0.3, 0.6, 0.85)[turn % 3], tally)
        means.append([np.mean(tally[measure]) for measure in MEASURES])
        yield name, len(tally["Found"]), *(f"{share:.1%}" for share in means[-1])
    yield "Mean", "", *(f"{share:.1%}" for share in np.mean(means, axis=0))


def as_frame(history):
    frame = pl.DataFrame(history.values, list(history.sensors), orient="row")
    return frame if history.times is None else frame.with_columns(time=history.times)


def foresee(monitor, run, steps_left, steps_a_week):
    """The share of sensors trending, and when they would reach their deviation at failure, as a
    multiple of the time that was really left."""
    scores = monitor.score(run, expected=True).tail(5)
    rows = monitor.trend(run.head(-steps_left))
    ratios = [
        ((scores[name] - scores[f"{name}.expected"]).mean() - now)
        / rate
        * steps_a_week
        / steps_left
        for name, now, rate in rows.filter("trending")
        .select("name", "deviation", "per_week")
        .rows()
    ]
    return rows["trending"].mean(), np.median(ratios) if ratios else None


def sum_up(label, outcomes):
    shares, ratios = zip(*outcomes, strict=True)
    ratios = [ratio for ratio in ratios if ratio is not None]
    late = f"{np.median(ratios):.1f}" if ratios else "-"
    return label, f"{len(ratios)} of {len(shares)}", f"{np.mean(shares):.1%}", late


def measure_failures():
    engines = [as_frame(engine) for engine in datasets.engines()]
    young = [
        engine.head(50).with_columns(engine=pl.lit(f"e{n}"))
        for n, engine in enumerate(engines[:80])
    ]
    monitor = somwatch.fit(pl.concat(young), machine_column="engine")
    tested, week = engines[80:160], WEEK.total_seconds()
    yield sum_up(
        "C-MAPSS, the first 50 cycles", (foresee(monitor, e, len(e) - 50, week) for e in tested)
    )
    for left in (90, 60, 30):
        yield sum_up(
            f"C-MAPSS, {left} cycles left", (foresee(monitor, e, left, week) for e in tested)
        )
    bearing = as_frame(datasets.ims())
    monitor = somwatch.fit(bearing.head(400))
    for hours in (80, 60, 48, 24, 12):
        yield sum_up(f"IMS, {hours} h left", [foresee(monitor, bearing[400:], 6 * hours, 6 * 168)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=[*RAMPS, "failures"])
    asked = parser.parse_args().sets
    logging.getLogger("somwatch").setLevel(logging.ERROR)
    if names := [name for name in asked if name != "failures"]:
        print_table("Planted ramps", ("Set", "Ramps", *MEASURES), measure_field(names))
    if "failures" in asked:
        heading = "Case", "Runs with a trend", "Sensors trending", "Foreseen time over true"
        print_table("Runs to failure", heading, measure_failures())
