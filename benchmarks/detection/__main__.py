"""Print the detection table: python -m benchmarks.detection [SET...]"""

import argparse
import logging

from benchmarks.detection import ours
from benchmarks.detection.baselines import BASELINES
from benchmarks.detection.blame import BLAME
from benchmarks.detection.protocols import PROTOCOLS


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"any of: {', '.join(PROTOCOLS)}")
    parser.add_argument("--no-baselines", action="store_true", help="run somwatch alone")
    arguments = parser.parse_args()
    names = arguments.sets or list(PROTOCOLS)
    if unknown := set(names) - set(PROTOCOLS):
        parser.error(f"unknown set: {', '.join(sorted(unknown))}")

    logging.getLogger("somwatch").setLevel(logging.ERROR)
    baselines = {} if arguments.no_baselines else BASELINES
    methods = {"somwatch": ours.detect, **baselines}
    print_row("Set", "Measure", *methods)
    print_row("---", "---", *["---:"] * len(methods))
    for name in names:
        results = [PROTOCOLS[name](method) for method in methods.values()]
        for measure in results[0]:
            print_row(name, measure, *(f"{figures[measure]:.3g}" for figures in results))
        if name in BLAME:
            print_row(
                name, "biased sensor named, %", f"{BLAME[name]():.3g}", *[""] * len(baselines)
            )


if __name__ == "__main__":
    main()
