"""Print the field tables: python -m benchmarks.field"""

import argparse
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import isnan

from benchmarks.field import failures, labelled, months
from benchmarks.field.methods import METHODS
from benchmarks.field.months import Method
from benchmarks.measure import print_table

type Rows = Iterable[tuple[object, ...]]


def build_month_rows(method: Method, first_day: int) -> Rows:
    for set_name, figures in months.measure_sets(method, first_day).items():
        yield (
            set_name,
            f"{figures.alarms:.2f}",
            f"{figures.time_in_alarm:.1%}",
            f"{figures.found:.0%}",
            f"{figures.small_found:.0%}",
            "" if isnan(figures.critical) else f"{figures.critical:.2f}",
        )


def build_labelled_rows(method: Method) -> Rows:
    for set_name, (detected, fault_ratio, healthy_ratio) in labelled.measure_sets(method).items():
        yield set_name, f"{detected:.0%}", f"{fault_ratio:.0%}", f"{healthy_ratio:.1%}"


def build_failure_rows(method: Method) -> Rows:
    warned_count, failure_count, alarms, time_in_alarm = failures.measure_failures(method)
    yield f"{warned_count} of {failure_count}", f"{alarms:.2f}", f"{time_in_alarm:.1%}"


def build_well_rows(method: Method) -> Rows:
    yield tuple(f"{ratio:.1%}" for ratio in failures.measure_wells(method))


def run_methods(method_names: list[str], build_rows: Callable[[Method], Rows]) -> Iterator[tuple]:
    """Prefix each row with its method's name, and append its CPU seconds to the method's last."""
    for name in method_names:
        start = time.process_time()
        *rows, last_row = build_rows(METHODS[name])
        yield from ((name, *row, "") for row in rows)
        yield name, *last_row, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", action="append", choices=METHODS, help="default: all")
    parser.add_argument(
        "--table",
        action="append",
        choices=("months", "labelled", "failures", "wells"),
        help="default: all",
    )
    parser.add_argument(
        "--first-day",
        type=int,
        default=months.DEFAULT_FIRST_DAY,
        help="day of each record on which its first field month starts (default: %(default)s)",
    )
    arguments = parser.parse_args()
    logging.getLogger("somwatch").setLevel(logging.ERROR)
    tables = {
        "months": (
            "Field months",
            ("Set", "Alarms a month", "Time in alarm", "Found", "Small found", "Critical"),
            partial(build_month_rows, first_day=arguments.first_day),
        ),
        "labelled": (
            "Labelled faults",
            ("Set", "Detected", "Fault time in alarm", "Healthy time in alarm"),
            build_labelled_rows,
        ),
        "failures": (
            "Logged failures",
            ("Warned of", "Alarms a month", "Time in alarm"),
            build_failure_rows,
        ),
        "wells": ("Oil wells", ("Faulty rows in alarm", "Healthy rows in alarm"), build_well_rows),
    }
    for table_name in arguments.table or tables:
        title, header, build_rows = tables[table_name]
        rows = run_methods(arguments.method or list(METHODS), build_rows)
        print_table(title, ("Method", *header, "CPU s"), rows)


if __name__ == "__main__":
    main()
