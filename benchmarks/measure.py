"""Timing and tables, shared by all benchmarks."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def best_seconds(
    jobs: Mapping[str, Callable[[], object]],
    repeats: int = 5,
    *,
    clock: Callable[[], float] = time.perf_counter,
    rest: float = 0.0,
) -> dict[str, float]:
    """Each job's best time. The jobs take turns, so that a busy spell costs them all alike.

    `rest` is a pause before each run, in which the last job's BLAS or OpenMP threads stop spinning.
    """
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(repeats):
        for name, job in jobs.items():
            time.sleep(rest)
            start = clock()
            job()
            best[name] = min(best[name], clock() - start)
    return best


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n{title}\n\n{_line(header)}\n|{'---|' * len(header)}")
    for row in rows:
        print(_line(row), flush=True)


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
    return str(cell)
