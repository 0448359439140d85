"""Time every command, route, source and Python call, with peak memory. It needs Linux."""

import argparse
import os
import sys
import time
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.everything import calls, commands, routes, sources, start_up
from benchmarks.everything.workload import SIZES, TEN_TIMES, Workload
from benchmarks.measure import print_table

PARTS = {"commands": commands, "routes": routes, "sources": sources, "calls": calls}
BACKENDS = ("numba", "numpy")


def report(part, workloads, backends, clock):
    columns = {}
    for workload, backend in product(workloads, backends):
        os.environ["SOMWATCH_BACKEND"] = backend
        if not columns and part is commands:
            commands.warm_up(workload)
        columns[f"{workload.size.name}, {backend}"] = dict(part.measure(workload))
    del os.environ["SOMWATCH_BACKEND"]
    names = list(dict.fromkeys(name for costs in columns.values() for name in costs))
    rows = (
        [name, *(c[name].text(clock, part.SCALE) if name in c else "" for c in columns.values())]
        for name in names
    )
    print_table(f"{part.TITLE} (peak MB)", ["", *columns], rows)
    return part.everything() - {name.split("`")[1] for name in names}


def main():
    choices = ["start-up", *PARTS]
    parser = argparse.ArgumentParser("python -m benchmarks.everything", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(choices)}")
    parser.add_argument("--size", choices=SIZES | TEN_TIMES, action="append")
    parser.add_argument("--backend", choices=BACKENDS)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(choices):
        parser.error(f"there is no part {unknown.pop()}")
    sizes = [(SIZES | TEN_TIMES)[name] for name in asked.size or SIZES]
    backends = [asked.backend] if asked.backend else BACKENDS
    clock, untimed = "cpu" if asked.cpu else "seconds", set()
    os.environ.pop("SOMWATCH_BACKEND", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode

    print(f"{'CPU' if asked.cpu else 'Wall-clock'} time, on readings from the pump simulator.\n")
    print(*(f"- {size}" for size in sizes), sep="\n")
    with TemporaryDirectory() as folder:
        workload = cache(lambda size: Workload(size, Path(folder, size.name)))
        for name in asked.parts or choices:
            began = time.perf_counter()
            if name == "start-up":
                start_up.report(workload(SIZES["small"]), clock)
            else:
                untimed |= report(PARTS[name], map(workload, sizes), backends, clock)
            print(f"({name} took {time.perf_counter() - began:.0f} s)", file=sys.stderr)
    if untimed and not asked.size:  # the demo has no large size
        sys.exit(f"Not timed: {', '.join(sorted(untimed))}")


if __name__ == "__main__":
    main()
