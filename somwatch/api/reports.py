"""From models and data to the page that `somwatch report` writes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

from somwatch.api.backtests import Case, find_cases, map_cases
from somwatch.api.pairing import Pairs
from somwatch.detect import Model
from somwatch.errors import InputError, listed, suggest
from somwatch.evaluate import VerdictSpan, evaluate
from somwatch.modelfile import SUFFIX, load_model
from somwatch.modelfile.naming import machine_of, models_in
from somwatch.tables import paths_of
from somwatch.views import report
from somwatch.views.pages import Subject

_MOST_SENSORS_TO_TRY = 100
"""Shifting each in turn takes time as the square of their number."""


def report_data(
    pairs: Pairs,
    machine: str | None = None,
    verdicts: Mapping[str, Sequence[VerdictSpan]] = frozendict(),
    jobs: int | None = None,
    cluster: str | None = None,
) -> str:
    """One machine in full, if it is named or the only one, or else an overview."""
    lone = machine or (machine_of(pairs.models) if isinstance(pairs.models, Path) else "Machine")
    cases: Iterator[Case] = (
        case._replace(machine=case.machine or lone, judged=verdicts.get(case.machine or lone, ()))
        for case in find_cases(pairs)
    )
    if machine:
        return _report_case(pairs, _pick(cases, machine, pairs.problems))
    first, *second = islice(cases, 2)
    if not second and not pairs.problems and len(pairs.fleet) <= 1:
        return _report_case(pairs, first)
    rows = map_cases(_summarize_case, chain([first], second, cases), jobs, cluster)
    seen = {row.result.machine for row in rows}
    used = {path.resolve() for name in seen if (path := pairs.config.model_for(name))}
    silent = [
        name
        for name, own in pairs.fleet.items()
        if name not in seen and not (isinstance(own, Path) and own.resolve() in used)
    ]
    failures = dict.fromkeys(silent, "It has a model, but the data holds nothing of it.")
    return report.report_fleet(_subject("Fleet", pairs), rows, failures | pairs.problems)


def report_models(
    models: Model | Path | Mapping[str, Model], machine: str | None, zone: str | None
) -> str:
    inputs = {"Model": str(models)} if isinstance(models, Path) else {}
    if isinstance(models, Model):
        return report.report_model(Subject(machine or "Model", inputs, zone), models)
    if isinstance(models, Path) and not models.is_dir():
        subject = Subject(machine or machine_of(models), inputs, zone)
        return report.report_model(subject, load_model(models))
    fleet = models_in(models) if isinstance(models, Path) else models
    if not fleet:
        raise InputError(f"{models} holds no {SUFFIX} file. Make one with `somwatch train`.")
    if not machine:
        loaded = {name: load_model(m) if isinstance(m, Path) else m for name, m in fleet.items()}
        return report.report_models(Subject("Fleet", inputs, zone), loaded)
    if machine not in fleet:
        raise InputError(f'There is no model for machine "{machine}". {suggest(machine, fleet)}')
    return report_models(fleet[machine], machine, zone)


def _pick(cases: Iterator[Case], machine: str, problems: dict[str, str]) -> Case:
    others = []
    for case in cases:
        if case.machine == machine:
            return case
        others.append(case.machine)
    absent = f'The data has no machine "{machine}". {suggest(machine, others)}'
    raise InputError(problems.get(machine, absent))


def _subject(title: str, pairs: Pairs, model: Model | None = None) -> Subject:
    paths = paths_of(pairs.data)
    # A URL may hold a password, and a report is made to be passed on.
    is_url = isinstance(pairs.data, str | list) and not paths
    other = "Prometheus" if is_url else f"a {type(pairs.data).__name__}"
    models = [str(pairs.models)] if isinstance(pairs.models, Path) else []
    inputs = {
        "Data": listed([str(path) for path in paths]) if paths else other,
        "Model" if model else "Models": ", ".join([*models, *([model.id] if model else [])]),
    }
    zone = pairs.config.for_machine(title).data.timezone
    return Subject(title, {heading: name for heading, name in inputs.items() if name}, zone)


def _report_case(pairs: Pairs, case: Case) -> str:
    run = case.backtest()
    trials = len(case.model.mapped) <= _MOST_SENSORS_TO_TRY
    result = evaluate(run, machine=case.machine, sensitivity=trials, judged=case.judged)
    return report.report_machine(_subject(case.machine, pairs, case.model), run, result)


def _summarize_case(case: Case) -> report.FleetRow:
    run = case.backtest()
    return report.summarize_for_fleet(run, evaluate(run, machine=case.machine, judged=case.judged))
