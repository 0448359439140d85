"""Write the tutorial's files to the current folder: one simulated pump, read once a minute."""

import csv
import json
from datetime import UTC, datetime
from pathlib import Path

from somwatch.demo.pump import Pump
from somwatch.times import MINUTE, SECOND, format_time, parse_time

DAY = 1440


def write_export(name, runs):
    """As a historian might: semicolons, decimal commas, a row of units, and some bad cells."""
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, delimiter=";")
        table.writerow(["Timestamp", *runs[0].sensors])
        table.writerow(["", *runs[0].units.values()])
        for number, (time, values) in enumerate(rows_of(runs), 1):
            cells = [str(value).replace(".", ",") for value in values.values()]
            if number % 1000 == 0:
                cells[1] = "I/O Timeout"
            table.writerow([f"{datetime.fromtimestamp(time / SECOND, UTC):%d.%m.%Y %H:%M}", *cells])


def write_messages(name, runs):
    lines = (json.dumps({"time": format_time(time), **values}) for time, values in rows_of(runs))
    Path(name).write_text("\n".join(lines) + "\n")


def rows_of(runs):
    for run in runs:
        for time, values in zip(run.times.tolist(), run.values.tolist(), strict=True):
            yield time, dict(zip(run.sensors, values, strict=True))


def shift_with_a_closed_valve(pump):
    """Eight hours, of which the fifth has the fault."""
    before = pump.run(240)
    pump.start_fault("blocked_valve", ramp=3)
    during = pump.run(60)
    pump.repair()
    return [before, during, pump.run(180)]


pump = Pump(seed=0, start=parse_time("2026-01-12"), interval=MINUTE)
write_export("history.csv", [pump.run(7 * DAY)])
today = shift_with_a_closed_valve(pump)
write_export("today.csv", today)
write_messages("today.jsonl", today)
write_messages("tonight.jsonl", shift_with_a_closed_valve(pump))
