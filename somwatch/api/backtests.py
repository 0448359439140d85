"""From models, data and labels to one self-contained job for each machine, and their results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from somwatch.api.pairing import Pair, Pairs
from somwatch.api.parallel import parallel_map
from somwatch.detect import Model
from somwatch.errors import InputError, suggest
from somwatch.evaluate import (
    Backtest,
    Evaluation,
    Fault,
    VerdictSpan,
    backtest,
    evaluate,
    faults_in_column,
)
from somwatch.modelfile.naming import machine_of
from somwatch.readings import Readings
from somwatch.settings.config import Config, override
from somwatch.settings.data import DataSettings
from somwatch.tables.log import ReadLog
from somwatch.tables.ranges import Range, read_ranges
from somwatch.times import format_duration
from somwatch.trends import Deviations, MachineTrends, check_limits, compare_sisters, find_trends
from somwatch.values.patterns import matches


class Case(NamedTuple):
    """All that a worker needs, since it may have none of our files."""

    machine: str
    model: Model
    readings: Readings
    faults: list[Fault] | None
    origin: int | None = None
    """The time given to the first row of data without times, for a model that needs them."""
    judged: Sequence[VerdictSpan] = ()

    def backtest(self) -> Backtest:
        return replace(backtest(self.model, self.readings), origin=self.origin)


def evaluate_case(case: Case, sensitivity: bool) -> Evaluation:
    return evaluate(case.backtest(), case.faults, machine=case.machine, sensitivity=sensitivity)


def evaluate_cases(
    pairs: Pairs,
    labels: str | None,
    sensitivity: bool | None,
    jobs: int | None = None,
    cluster: str | None = None,
) -> list[Evaluation]:
    """Worst first. Unless it is asked for or refused, sensitivity is measured without labels."""
    work = partial(evaluate_case, sensitivity=not labels if sensitivity is None else sensitivity)
    results = map_cases(work, find_cases(pairs, labels), jobs, cluster)
    return sorted(results, key=lambda result: result.concern, reverse=True)


def trend_case(case: Case, window: int, limits: Mapping[str, float]) -> MachineTrends:
    run = case.backtest()
    steps, times = run.steps, run.shown(run.steps.times)
    deviation = steps.actual - steps.expected
    deviations = Deviations(case.model.mapped, times, deviation, steps.expected, run.dated)
    return find_trends(case.machine, case.model, deviations, window, limits)


def trend_cases(
    pairs: Pairs,
    window: int,
    limits: Mapping[str, float],
    jobs: int | None = None,
    cluster: str | None = None,
) -> list[MachineTrends]:
    lone = machine_of(pairs.models) if isinstance(pairs.models, Path) else ""
    cases = (case._replace(machine=case.machine or lone) for case in find_cases(pairs))
    found = map_cases(partial(trend_case, window=window, limits=limits), cases, jobs, cluster)
    check_limits(limits, found)
    return compare_sisters(sorted(found, key=lambda each: each.machine))


def map_cases[Result](
    function: Callable[[Case], Result], cases: Iterator[Case], jobs: int | None, cluster: str | None
) -> list[Result]:
    """Workers take a second to start, so one machine is done here."""
    head = list(islice(cases, 2))
    jobs = jobs if cluster or len(head) > 1 else 1
    return list(parallel_map(function, chain(head, cases), jobs=jobs, cluster=cluster))


def keeping_labels(config: Config, labels: str | None) -> Config:
    """The config that kept a column of labels out of training must let it in now."""
    if labels is None:
        return config

    def changes(data: DataSettings) -> dict[str, object]:
        ignore = [name for name in data.ignore if name.casefold() != labels.casefold()]
        return {"data": {"ignore": ignore, "only": [*data.only, labels] if data.only else []}}

    machines = {name: changes(config.for_machine(name).data) for name in config.machines}
    return override(config, {**changes(config.data), "machines": machines})


def find_cases(pairs: Pairs, labels: str | None = None) -> Iterator[Case]:
    """`labels` is a file of ranges, or else a column. Bad machines join `pairs.problems`."""
    is_file = labels is not None and Path(labels).exists()
    log = ReadLog()
    ranges = cache(partial(read_ranges, Path(labels or ""), pairs.config.data, log))
    seen: set[str] = set()
    named: set[str] = set()
    for pair in pairs:
        readings, faults = pair.readings(), None
        if is_file:
            listed = ranges(timed=pair.history.timed)
            named = {entry.machine for entry in listed}
            faults = _faults_in_ranges(pair, readings, listed, str(labels))
        elif labels is not None:
            try:
                faults = _faults_in_column(pair, readings, labels)
            except InputError as error:
                pairs.problems[pair.machine] = str(error)
                continue
        origin = pair.origin if pair.model.timed and not pair.history.timed else None
        if origin is not None and not seen:
            step = format_duration(pair.model.interval)
            pairs.tell(f"The data has no times, so its rows are taken to be {step} apart.")
        seen.add(pair.machine)
        yield Case(pair.machine, pair.model, readings.select(pair.model.sensors), faults, origin)
    if not seen:
        raise InputError(next(iter(pairs.problems.values())))
    for note in log.notes:
        pairs.tell(note)
    if named == {""} and len(seen) > 1:
        pairs.tell(f'{labels} has no "machine" column, so its faults apply to every machine.')
    machines = seen | set(pairs.problems)
    unknown = [key for key in named - {""} if not any(matches(name, key) for name in machines)]
    if "" not in seen and unknown:
        names = ", ".join(sorted(unknown))
        pairs.tell(f"{labels} has faults of machines that are not in the data: {names}")


def _faults_in_column(pair: Pair, readings: Readings, column: str) -> list[Fault]:
    if column in pair.model.mapped:
        raise InputError(
            f'The model watches "{column}" as a sensor, so it would be told the answers. '
            f'Train again with --ignore "{column}".'
        )
    if column not in readings.sensors:
        if column in pair.history.blank and column not in pair.history.worded:
            return []
        raise InputError(
            f'--labels "{column}" is neither a file nor a column of numbers that was read. '
            f"Labels are 0 for healthy and 1 for a fault. {suggest(column, readings.sensors)}"
        )
    return faults_in_column(readings, column)


def _faults_in_ranges(
    pair: Pair, readings: Readings, ranges: list[Range], file: str
) -> list[Fault]:
    if not pair.machine and len({entry.machine for entry in ranges}) > 1:
        raise InputError(
            f"{file} has faults of several machines, but the data names none. Pass "
            "--machine-column or a folder of models, or keep only this machine's lines."
        )
    faults = [
        Fault(entry.start, entry.end)
        for entry in ranges
        if not pair.machine or matches(pair.machine, entry.machine or "*")
    ]
    if pair.history.timed == pair.model.timed:
        return faults
    # The ranges are on the data's clock, and the readings are on the model's.
    own, times = pair.history.readings().times, readings.times.tolist()
    spans = ((own.searchsorted(start), own.searchsorted(end, "right")) for start, end in faults)
    return [Fault(times[first], times[after - 1]) for first, after in spans if first < after]
