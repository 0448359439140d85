"""A simulated site as its historian exports it: pairs of pumps that take turns, in one table."""

import numpy as np
import polars as pl

START = np.datetime64("2026-01-01", "ms")
HOUR = np.timedelta64(1, "h")
DAYS = 60
"""Of history. The export for retraining has `LIVE_DAYS` more."""
LIVE_DAYS = 7


class Site:
    def __init__(self, pairs):
        self.machines = [f"P{100 + pair}{side}" for pair in range(pairs) for side in "AB"]
        self.short = self.machines[3::40]
        self.worn = self.machines[8::40]
        self.repaired = self.machines[12::20]
        self.wearing_live = self.machines[17::60]
        self._hours = np.arange((DAYS + LIVE_DAYS) * 24)
        self._ambient = 15 + 4 * np.sin(self._hours * np.pi / 12) + 3 * np.sin(self._hours / 70)

    def export(self, first_day, last_day):
        columns = {"Timestamp": START + self._hours * HOUR, "SITE_AMB.PV": self._ambient}
        for number, machine in enumerate(self.machines):
            unit = f"U{10 + number // 50}"
            columns |= {f"{unit}_{machine}_{k}.PV": v for k, v in self._pump(number).items()}
        wide = pl.DataFrame(columns, nan_to_null=True)[first_day * 24 : last_day * 24]
        long = wide.unpivot(index="Timestamp", variable_name="Tag", value_name="Value")
        return long.drop_nulls().with_columns(pl.col("Value").round(2))

    def work_orders(self):
        rows = [f"{machine},2026-02-01,2026-02-14,bearing ran hot" for machine in self.repaired]
        return "\n".join(["machine,start,end,note", *rows])

    def _pump(self, number):
        machine, days = self.machines[number], self._hours / 24
        random = np.random.default_rng(number)

        def noise(size):
            return random.normal(0, size, len(days))

        running = (days // 3 + number) % 2 == 0
        load = 0.8 + 0.15 * np.sin(days * random.uniform(3, 6) + number) + noise(0.02)
        heat = 25 * load + 12 * (machine in self.repaired) * ((days >= 31) & (days < 45))
        wear = (machine in self.worn) * np.clip(2 * days / DAYS - 1, 0, None)
        wear += (machine in self.wearing_live) * np.clip(days - DAYS, 0, None) / 4
        sensors = {
            "SPD": running * (1500 * load + noise(3)),
            "FLOW": running * (90 * load + noise(0.8)),
            "TEMP": self._ambient + running * heat + noise(0.4),
            "VIB": running * (1 + 1.2 * load + wear + noise(0.06)),
        }
        absent = (machine in self.short) & (days < DAYS - 10)
        return {name: np.where(absent, np.nan, values) for name, values in sensors.items()}
