"""From data to one model, or to a model for each machine of a fleet."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import msgspec

from somwatch.api.exclusions import Exclusion, Exclusions, Unhealthy, without
from somwatch.api.inputs import Tell, fleet_readers, read
from somwatch.api.matching import (
    check_machines,
    check_one_machine,
    check_sensors,
    check_table,
    name_machine,
    with_sensors,
)
from somwatch.api.parallel import parallel_map
from somwatch.detect import Model
from somwatch.errors import InputError, suggest
from somwatch.readings import Readings
from somwatch.settings.base import Duration
from somwatch.settings.config import Config, override
from somwatch.tables import Dataset, Timeline
from somwatch.tables.cells.dates import FIRST_DAY
from somwatch.times import SECOND, parse_duration, parse_time
from somwatch.train import train
from somwatch.values.patterns import matches, matches_any

# Two machine-years of 30 sensors at one reading a minute. More adds memory, but little else.
MAX_TRAINING_CELLS = 32_000_000

_Member = tuple[str, Timeline]
"""A history, and the machine whose settings apply to it."""
_Job = Callable[..., Model]
"""A call of `train` that holds all its data, so that any worker can make it."""


@dataclass(frozen=True)
class Trained:
    machine: str
    model: Model | None = None
    problem: str | None = None
    """Why there is no model."""


def train_model(
    data: object,
    config: Config,
    tell: Tell,
    progress: Tell | None = None,
    unhealthy: Unhealthy | None = None,
    *,
    machine: str | None = None,
    guesses: Sequence[str] = (),
) -> Model:
    """One model. If the data holds several machines, they are pooled as sisters.

    Data that names no machine is that of `machine`, or else perhaps of one of the `guesses`.
    """
    unhealthy = unhealthy or {}
    if config.data.names_machines:
        dataset = read(data, config, tell)
        members = [(name, dataset.histories[name]) for name in _chosen(dataset.histories, machine)]
        check_table(config, dataset, ())
        check_machines(config, list(dataset.histories), (), timed=_is_timed(dataset))
    else:
        name = name_machine(config, machine, guesses, tell)
        dataset = read(data, config.for_machine(name), tell)
        name = _with_work_orders(config, name, guesses, machine is not None, _is_timed(dataset))
        members = [(name, history) for history in dataset.histories.values()]
        check_one_machine(config, dataset, members[0][1], tell)
    check_sensors(config, {name: partial(_loaded, dataset, own) for name, own in members})
    exclusions = Exclusions(config)
    job = _job(dataset, members, config, exclusions, tell, unhealthy)
    exclusions.report_notices(tell)
    del dataset, members  # the job has its own copy of the readings
    return job(progress=progress)


def train_fleet(
    data: object,
    config: Config,
    tell: Tell,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    unhealthy: Unhealthy | None = None,
    others: Collection[str] = (),
    machine: str | None = None,
) -> Iterator[Trained]:
    """A model for each machine, with that machine's overrides. A bad one stops no other.

    `others` are machines that the settings may name although the data lacks them, and
    `machine` is a pattern of those to train.
    """
    tell = cache(tell)  # a file may be read twice, to check the settings
    readers = dict(fleet_readers(data, config, tell))
    chosen = _chosen(readers, machine)
    loaders = {name: partial(readers[name], config.for_machine(name)) for name in chosen}
    timed = True
    if config.data.names_machines or config.train.exclude_file:
        with suppress(InputError):  # it is reported as that machine's problem
            dataset, history = next(iter(loaders.values()))()
            timed = history.timed
    if config.data.names_machines:
        check_table(config, dataset, others)
    check_machines(config, list(readers), others, timed=timed)
    check_sensors(config, loaders)
    exclusions = Exclusions(config)

    def prepared() -> Iterator[tuple[str, _Job | str]]:
        for name, load in loaders.items():
            try:
                dataset, history = load()
                if not config.data.names_machines:
                    check_one_machine(config, dataset, history, tell)
                member = (name, replace(history, machine=name))
                yield name, _job(dataset, [member], config, exclusions, tell, unhealthy or {})
            except InputError as error:
                yield name, str(error)
        exclusions.report_notices(tell)

    return parallel_map(_outcome, prepared(), jobs=jobs if len(chosen) > 1 else 1, cluster=cluster)


def _loaded(dataset: Dataset, history: Timeline) -> tuple[Dataset, Timeline]:
    return dataset, history


def _is_timed(dataset: Dataset) -> bool:
    return next(iter(dataset.histories.values())).timed


def _chosen(machines: Collection[str], pattern: str | None) -> list[str]:
    if chosen := [name for name in machines if matches(name, pattern or "*")]:
        return chosen
    raise InputError(f'--machine "{pattern}" matches no machine. {suggest(str(pattern), machines)}')


def _with_work_orders(
    config: Config, name: str, guesses: Sequence[str], is_given: bool, timed: bool
) -> str:
    """A guess at the machine's name must not pass for a machine without work orders."""
    named = {order.machine for order in Exclusions(config).work_orders(name, timed=timed)} - {
        "",
        "*",
    }
    candidates = [name] if is_given or config.for_machine(name) != config else [name, *guesses]
    found = next((guess for guess in candidates if matches_any(guess, named)), None)
    if named and not found and not is_given:
        raise InputError(
            f'{config.for_machine(name).train.exclude_file} names machines, but not "{name}". '
            f"Say whose history this is with --machine. {suggest(name, sorted(named))}"
        )
    return found or name


def _outcome(task: tuple[str, _Job | str]) -> Trained:
    """A machine whose data could not be read has the reason in place of a job."""
    machine, job = task
    try:
        return Trained(machine, problem=job) if isinstance(job, str) else Trained(machine, job())
    except InputError as error:
        return Trained(machine, problem=str(error))
    except Exception as error:  # even a fault of ours must not cost the other machines their models
        return Trained(machine, problem=f"Training failed unexpectedly: {error!r}")


def _job(
    dataset: Dataset,
    members: Sequence[_Member],
    config: Config,
    exclusions: Exclusions,
    tell: Tell,
    unhealthy: Unhealthy,
) -> _Job:
    sensors = list({name: None for _, history in members for name in history.sensors})
    rows, timed = sum(len(history) for _, history in members), members[0][1].timed
    share = min(MAX_TRAINING_CELLS / (rows * len(sensors)), 1.0)
    if share < 1:
        tell(f"Training on {share:.0%} of the {rows:,} rows, in stretches from across their span.")
    settings, *others = (with_sensors(config.for_machine(n).train, sensors) for n, _ in members)
    if any(other != settings for other in others):
        raise InputError(
            "Machines that are pooled into one model must have the same `train` settings, but for "
            "exclusions. Choose sisters with --machine PATTERN, or give a folder as -o."
        )
    readings, left_out = [], []
    for name, history in members:
        planned = exclusions.find_overlapping(name, history)
        kept = without(history.readings(share), planned)
        for reason, texts in unhealthy.get(history.machine, {}).items() if timed else ():
            alarms = [Exclusion.parse(text, None, timed=True) for text in texts]
            before, kept, planned = len(kept), without(kept, alarms), planned + alarms
            if count := before - len(kept):
                whose = f" of {history.machine}" if history.machine else ""
                tell(f"Left out {count:,} rows{whose}, {reason}.")
        readings.append(kept)
        first, last = history.span()
        left_out.append({s for s in planned if s.start <= last and s.end >= first})
    if not any(map(len, readings)):
        raise InputError(
            "Exclusions and alarms leave no rows to learn from. Give a longer history."
        )
    if not timed and settings.interval is not None:
        tell(f"The rows are taken to be {settings.interval} apart, and are dated from {FIRST_DAY}.")
        readings = [_spaced(steps, settings.interval) for steps in readings]
    else:  # for the model's record
        common = sorted(set.intersection(*left_out))
        settings = override(settings, {"exclude": [s.spelled(timed=timed) for s in common]})
    # A model may be passed on, and the folders that its data lay in are nobody else's business.
    source = dataset.name if re.match("https?://", dataset.name) else Path(dataset.name).name
    job = partial(train, readings, settings, source=source, features=dataset.features)
    return partial(_noting_ignored, job, config.for_machine(members[0][0]).data.ignore)


def _noting_ignored(job: _Job, ignored: tuple[str, ...], progress: Tell | None = None) -> Model:
    model = job(progress=progress)
    return replace(model, summary=msgspec.structs.replace(model.summary, ignored=ignored))


def _spaced(steps: Readings, interval: Duration) -> Readings:
    times = parse_time(FIRST_DAY) + steps.times // SECOND * parse_duration(interval)
    return replace(steps, times=times, timed=True)
