"""Names and patterns in the settings, matched with the data's before anything is trained.

One that matches nothing is an error, since a model that missed its exclusion or its limit looks
just like a sound one.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product

import msgspec

from somwatch.api.exclusions import Exclusions
from somwatch.api.inputs import Tell
from somwatch.errors import InputError, listed, suggest
from somwatch.settings.config import Config, override
from somwatch.settings.training import TrainSettings
from somwatch.tables import Dataset, Timeline
from somwatch.tables.layout.naming import suggest_pattern
from somwatch.values.patterns import is_pattern, matches, most_exact_first
from somwatch.values.vocabulary import words_of

Loaders = Mapping[str, Callable[[], tuple[Dataset, Timeline]]]
# What can differ between machines that share a table.
_OWN_KEYS = {"ignore", "only", "from", "until", "missing", "keep", "timezone"}


def with_sensors(settings: TrainSettings, sensors: Sequence[str]) -> TrainSettings:
    """With these sensors' names in place of patterns. The most exact setting of each kind wins."""
    declared: dict[str, dict[str, object]] = {}
    for key in reversed(most_exact_first(settings.sensors)):
        for name in _among(sensors, key):
            given = msgspec.to_builtins(settings.sensors[key])
            declared[name] = declared.get(name, {}) | given
    drivers = [
        name
        for key in settings.drivers
        for name in _among(sensors, key) or ([] if is_pattern(key) else [key])
    ]
    bare = msgspec.structs.replace(settings, sensors={}, exclude=(), exclude_file=None)
    return override(bare, {"sensors": declared, "drivers": list(dict.fromkeys(drivers))})


def check_machines(
    config: Config, machines: Collection[str], others: Collection[str], *, timed: bool
) -> None:
    """`others` are machines that exist, though they are not in this data."""
    known = [*machines, *others]
    for key in _overrides(config):
        if not _covered(known, key):
            remedy = "" if config.data.names_machines else " If tags name it, pass --tag-pattern."
            hint = suggest(key, known) + remedy
            raise InputError(f'"{key}" under `machines` matches no machine. {hint}')
    exclusions = Exclusions(config)
    files = {config.for_machine(name).train.exclude_file: name for name in machines}
    for file, owner in files.items():
        orders = exclusions.work_orders(owner, timed=timed)
        for name, line in {order.machine: order.line for order in orders}.items():
            if not name and len(machines) > 1 and file == config.train.exclude_file:
                raise InputError(f'{file} needs a "machine" column, with * for all.')
            if name and not _among(known, name):
                hint = suggest(name, known)
                raise InputError(f'{file}, line {line}: "{name}" matches no machine. {hint}')


def check_table(config: Config, dataset: Dataset, others: Collection[str]) -> None:
    """For a table that names its machines."""
    for row in dataset.routing.idle_rows():
        if is_pattern(row.machine) or row.machine not in others or row.machine in dataset.histories:
            raise InputError(str(row))
    for key in _overrides(config):
        own = config.machines[key].data
        for name in sorted(own.keys() - _OWN_KEYS):
            if override(config.data, {name: own[name]}) != config.data:
                raise InputError(
                    f'`{name}` cannot differ for "{key}", which shares a table with others. '
                    "Move it to the `data` section."
                )


def check_sensors(config: Config, loaders: Loaders) -> None:
    """Machines are read only until each name has been found."""

    @cache
    def names(machine: str, setting: str) -> Collection[str]:
        dataset, history = loaders[machine]()
        sensors = (*history.sensors, *history.blank)
        if setting == "only":
            origins = dataset.routing.origins
            return (
                *sensors,
                *(
                    origins.get((machine, name)) or origins.get(("", name), name)
                    for name in sensors
                ),
            )
        return dataset.routing.names if setting == "ignore" else sensors

    wanted: dict[tuple[str, str], list[str]] = {}
    for machine in loaders:
        own = config.for_machine(machine)
        keys = {"ignore": own.data.ignore, "only": own.data.only}
        keys |= {"sensors": tuple(own.train.sensors), "drivers": own.train.drivers}
        for setting, given in keys.items():
            for key in given:
                wanted.setdefault((setting, key), []).append(machine)
    for (setting, key), machines in wanted.items():
        seen: dict[str, None] = {}
        for machine in machines:
            with suppress(InputError):  # it is reported as that machine's problem
                seen |= dict.fromkeys(own_names := names(machine, setting))
                if _among(own_names, key):
                    break
        else:
            if seen:
                raise InputError(f'"{key}" in `{setting}` matches no sensor. {suggest(key, seen)}')


def check_one_machine(config: Config, dataset: Dataset, history: Timeline, tell: Tell) -> None:
    """A model of a whole plant's tags would notice nothing."""
    if config.data.has_tags or dataset.features:
        return
    if found := suggest_pattern(list(history.sensors)):
        advice = (
            f"The tags of {dataset.name} seem to belong to {len(found.machines):,} machines "
            f"({listed(found.machines)}). For a model of each, pass {found.flags} -o FOLDER/."
        )
        if found.certain:
            raise InputError(
                f"{advice} If they are one machine's, pass --tag-pattern '{{sensor}}'."
            )
        tell(advice)


def name_machine(config: Config, given: str | None, guesses: Sequence[str], tell: Tell) -> str:
    """Whose settings apply to data that names no machine. One config may serve a whole fleet."""
    keys = _overrides(config)
    candidates = [given] if given else guesses
    for name in candidates:
        if any(_covered([name], key) for key in keys):
            return name
    for name, key in product(candidates, keys):
        if words_of(key).replace(" ", "") == words_of(name).replace(" ", ""):
            raise InputError(f'"{key}" under `machines` matches no machine. Did you mean "{name}"?')
    if keys and not given:
        tell(f"The settings for {listed(keys)} are not used. If this is one, pass --machine NAME.")
    return next(iter(candidates), "")


def _overrides(config: Config) -> list[str]:
    """The machines and patterns that have settings of their own."""
    return [key for key, entry in config.machines.items() if entry.data or entry.train]


def _among(names: Iterable[str], key: str) -> list[str]:
    found = [name for name in names if matches(name, key)]
    return [key] if key in found and not is_pattern(key) else found


def _covered(machines: Iterable[str], key: str) -> bool:
    return any(name == key or (is_pattern(key) and matches(name, key)) for name in machines)
