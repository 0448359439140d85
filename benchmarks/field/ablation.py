"""The scoreboards with one mechanism switched off: python -m benchmarks.field.ablation [NAME...]"""

import logging
import sys
from unittest.mock import patch

from benchmarks.detection.ours import detect
from benchmarks.detection.protocols import PROTOCOLS
from benchmarks.field import labelled, months
from benchmarks.field.methods import METHODS
from benchmarks.measure import print_table
from somwatch.detect import load_scoring_kernels, margins

UNREACHABLE = margins.Margin(1e6, 1.0)
ABLATIONS = {
    "nothing": {"MAP_SIDE": margins.MAP_SIDE},
    "map": {"MAP_SIDE": 1},
    "groups": {"GROUP_CORRELATION": 2.0},
    "outlier mask": {"MAX_OUTLIER_COUNT": 0},
    "jump chart": {"JUMP_MARGIN": UNREACHABLE},
    "medium chart": {"MEDIUM_MARGIN": UNREACHABLE},
    "slow chart": {"SLOW_MARGIN": UNREACHABLE},
    "noise chart": {"NOISE_MARGIN": UNREACHABLE},
    "error charts": {"ERROR_MARGIN": UNREACHABLE, "MEAN_ERROR_MARGIN": UNREACHABLE},
    "baseline": {"BASELINE_MARGIN": margins.Margin(1e-9, 1.0)},
    "unfamiliar": {"MAX_RESIDUAL_RATIO": 0.0},
}
LABORATORY_SETS = "SKAB", "TEP", "FD002", "ASD"


def measure_ablation(name):
    with patch.multiple(margins, **ABLATIONS[name]):
        field = months.measure_months(METHODS["somwatch"])
        faults = labelled.measure_labelled(METHODS["somwatch"])
        laboratory = [next(iter(PROTOCOLS[key](detect).values())) for key in LABORATORY_SETS]
    return (
        name,
        f"{field.alarms:.2f} / {field.time_in_alarm:.1%} / {field.found:.0%}",
        "{:.0%} / {:.0%} / {:.1%}".format(*faults),
        *(f"{figure:.3g}" for figure in laboratory),
    )


if __name__ == "__main__":
    logging.getLogger("somwatch").setLevel(logging.ERROR)
    load_scoring_kernels()
    header = "Without", "Field months", "Labelled faults", *LABORATORY_SETS
    print_table("Ablation", header, map(measure_ablation, sys.argv[1:] or ABLATIONS))
