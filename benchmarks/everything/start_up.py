"""Small jobs under default settings and with nothing compiled, beside the usual imports."""

import os
from unittest.mock import patch

from benchmarks.everything import cost
from benchmarks.measure import print_table

PEER = '`python -c "import pandas, sklearn"`'
REPEATS = 3


def report(work, clock):
    out, somwatch = work.scratch(), ["-m", "somwatch"]
    jobs = {
        PEER: ["-c", "import pandas, sklearn"],
        "`--help`": [*somwatch, "--help"],
        "`train`": [*somwatch, "train", work.history, "-o", out / "model.somw"],
        "`score`": [*somwatch, "score", work.model, work.later, "-o", out / "scores.csv"],
    }
    runs = {name: [] for name in jobs}
    for _ in range(REPEATS):
        for name, arguments in jobs.items():
            with patch.dict(os.environ, NUMBA_CACHE_DIR=str(work.scratch())):
                runs[name].append(cost.of_python(*arguments))
    best = {name: cost.best(costs) for name, costs in runs.items()}
    peer = getattr(best[PEER], clock)
    print_table(
        f"Start-up on {work.size.rows:,} rows with an empty JIT cache, best of {REPEATS}",
        ["", "Seconds (peak MB)", "Times as fast as the imports"],
        ([name, each.text(clock), peer / getattr(each, clock)] for name, each in best.items()),
    )
