"""The shipped alert rules, run by promtool on scrapes that were taken on a simulated clock."""

import json
import re
import subprocess
from collections import defaultdict

from tests.support.prometheus import SHIPPED

_RULES = SHIPPED / "rules.yml"
_READ_BY_RULES = {"up", *re.findall(r"somwatch_\w+", _RULES.read_text())}


class Scrapes:
    """One a minute, of any number of machines."""

    def __init__(self):
        self._series = defaultdict(dict)

    def add(self, minute, text):
        for line in text.splitlines():
            if line.partition("{")[0] in _READ_BY_RULES:
                self.set(minute, *line.rsplit(" ", 1))

    def set(self, minute, series, value=1):
        self._series[series][minute] = str(value)

    def assert_never(self, promtool, folder, expressions):
        """None of the expressions, which may look at `ALERTS`, has a result in any minute."""
        minutes = 1 + max(max(values) for values in self._series.values())
        series = [
            {"series": name, "values": " ".join(values.get(at, "stale") for at in range(minutes))}
            for name, values in self._series.items()
        ]
        checks = [
            {"expr": f"count_over_time(({each})[{minutes}m:1m])", "eval_time": f"{minutes - 1}m"}
            for each in expressions
        ]
        test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
        path = folder / "scrapes.yml"
        path.write_text(json.dumps({"rule_files": [str(_RULES)], "tests": [test]}))
        result = subprocess.run([promtool, "test", "rules", path], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
