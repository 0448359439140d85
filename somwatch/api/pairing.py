"""Which model scores which readings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from somwatch.api.inputs import Tell, fleet_readers, read, read_as, with_features
from somwatch.api.parallel import meanwhile
from somwatch.detect import Model, load_scoring_kernels
from somwatch.errors import InputError, listed, suggest
from somwatch.modelfile import load_model
from somwatch.modelfile.naming import machine_of, models_in
from somwatch.readings import Readings
from somwatch.settings.config import Config
from somwatch.tables import Dataset, Timeline
from somwatch.times import SECOND
from somwatch.train.prepare.timing import with_quiet_steps


@dataclass(frozen=True)
class Pair:
    machine: str
    """Empty where the data names no machine."""
    model: Model
    history: Timeline
    names: dict[str, str]
    """The model's name for each sensor that the data calls something else."""
    tell: Tell

    def readings(self) -> Readings:
        """Every column of the data, under the model's names and on the model's clock."""
        return self._adapted(self.history.readings(), 0)

    def blocks(self) -> Iterator[Readings]:
        """The same a block at a time, with only the model's sensors."""
        blocks, first_row = self.history.blocks(), 0
        block = next(blocks, None)
        while block is not None:
            following = next(blocks, None)
            until = int(following.times[0]) if following and self.history.timed else None
            adapted = self._adapted(block, first_row, until).select(self.model.sensors)
            yield adapted
            block, first_row = following, first_row + len(adapted)

    def _adapted(self, block: Readings, first_row: int, until: int | None = None) -> Readings:
        times = block.times
        if self.model.timed and not block.timed:
            times = self.origin + times // SECOND * self.model.interval
        elif block.timed and not self.model.timed:
            times = np.arange(first_row, first_row + len(block)) * SECOND
        sensors = tuple(self.names.get(name, name) for name in block.sensors)
        block = replace(block, sensors=sensors, times=times, timed=self.model.timed)
        return with_quiet_steps(block, self.model.timing, until) if block.timed else block

    @property
    def origin(self) -> int:
        """The time at which a table of steps starts, for a model that knows times."""
        return self.model.summary.end // self.model.interval * self.model.interval


@dataclass
class Pairs:
    """A model, or a folder of them, against data. Machines are read as they are asked for."""

    models: Model | Path | Mapping[str, Model]
    data: object
    config: Config
    tell: Tell
    problems: dict[str, str] = field(default_factory=dict)
    """Why each machine of a fleet that was passed over could not be paired."""

    def __iter__(self) -> Iterator[Pair]:
        paired = 0
        is_fleet = self.fleet or (isinstance(self.models, Path) and self.models.is_dir())
        for pair in self._each_with_its_own() if is_fleet else self._all_with_one():
            paired += 1
            yield pair
        if not paired:
            raise InputError(next(iter(self.problems.values()), "The data holds no machine."))

    @cached_property
    def fleet(self) -> Mapping[str, Model | Path]:
        """Each machine's model or its file. Empty where one model serves all."""
        if isinstance(self.models, Path):
            return models_in(self.models)
        return {} if isinstance(self.models, Model) else self.models

    def raise_problems(self) -> None:
        if self.problems:
            first = next(iter(self.problems.values()))
            raise InputError(f"Passed over {listed(list(self.problems))}. {first}")

    def _all_with_one(self) -> Iterator[Pair]:
        model, config = self.models, self.config
        if isinstance(model, Path):
            config = read_as(machine_of(model), config)
            model = load_model(model)
        assert isinstance(model, Model)
        # Waveforms make few rows, however large their files.
        with meanwhile(load_scoring_kernels, None if model.features else self.data):
            dataset = read(self.data, with_features(config, model.features), self.tell)
        for machine, history in dataset.histories.items():
            try:
                yield _paired(machine, model, dataset, history, self.tell)
            except InputError as error:
                self.problems[machine] = str(error)

    def _each_with_its_own(self) -> Iterator[Pair]:
        load = cache(load_model)
        for machine, reader in fleet_readers(self.data, self.config, self.tell):
            try:
                if not (found := self.config.model_for(machine) or self.fleet.get(machine)):
                    place = self.models if isinstance(self.models, Path) else "The fleet"
                    hint = suggest(machine, sorted(self.fleet))
                    raise InputError(f'{place} has no model for machine "{machine}". {hint}')
                model = load(found) if isinstance(found, Path) else found
                own = with_features(self.config.for_machine(machine), model.features)
                yield _paired(machine, model, *reader(own), self.tell)
            except InputError as error:
                self.problems[machine] = str(error)


def _paired(machine: str, model: Model, dataset: Dataset, history: Timeline, tell: Tell) -> Pair:
    columns = [*history.sensors, *history.blank]
    spare = {name.casefold(): name for name in columns if name not in model.sensors}
    lacking = [name for name in model.sensors if name not in columns]
    names = {spare[name.casefold()]: name for name in lacking if name.casefold() in spare}
    absent = [name for name in lacking if name not in names.values()]
    if absent:
        whose = f' for machine "{machine}"' if machine else ""
        hint = suggest(absent[0], spare.values()) if spare else ""
        raise InputError(
            f"{dataset.name} lacks {listed(absent)}{whose}, which the model watches. "
            f"Export it too, or train again with --ignore. {hint}".strip()
        )
    return Pair(machine, model, history, names, tell)
