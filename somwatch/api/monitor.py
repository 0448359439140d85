"""`somwatch.fit`, `somwatch.load`, and the monitor or fleet that they return."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from somwatch.api.backtests import evaluate_cases, keeping_labels, trend_cases
from somwatch.api.keywords import ConfigLike, config_from
from somwatch.api.pairing import Pairs
from somwatch.api.readiness import Readiness, worst_first
from somwatch.api.reports import report_data, report_models
from somwatch.api.scoring import Scorer
from somwatch.api.training import train_fleet, train_model
from somwatch.detect import Model
from somwatch.errors import InputError, suggest
from somwatch.evaluate import add_up
from somwatch.files import write_atomically
from somwatch.modelfile import load_model, save_model
from somwatch.modelfile.naming import model_path, models_in
from somwatch.settings.config import Config
from somwatch.settings.data import DataSettings
from somwatch.tables import paths_of
from somwatch.tables.formats.opening import stem_of
from somwatch.tables.writing import check_not_among
from somwatch.times import parse_duration
from somwatch.train import summarize

_log = logging.getLogger("somwatch")
_READING = ("data", "features")


class _Models:
    """What one model and a fleet of them can both do."""

    def score(
        self, data: object, *, expected: bool = False, config: ConfigLike = None, **options: Any
    ) -> pl.DataFrame:
        """A row for each step, with the columns of `somwatch score`, or `score --expected`.

        `data` and the options are as for `fit`. A bare array serves a model whose sensors have
        names only if training used every column; it is then taken to be in that order.
        """
        pairs = self._pairs(data, config_from(config, options, _READING))
        frames = [frame for pair in pairs for frame in Scorer(pair, expected=expected)]
        pairs.raise_problems()
        return pl.concat(frames, how="diagonal")

    def evaluate(
        self,
        data: object,
        *,
        labels: str | PathLike[str] | None = None,
        sensitivity: bool | None = None,
        jobs: int | None = 1,
        config: ConfigLike = None,
        **options: Any,
    ) -> dict[str, Any]:
        """What `somwatch evaluate --json` prints. `labels` names a column or a file of faults."""
        named = None if labels is None else str(labels)
        pairs = self._pairs(data, keeping_labels(config_from(config, options, _READING), named))
        results = evaluate_cases(pairs, named, sensitivity, jobs)
        pairs.raise_problems()
        return dict(msgspec.to_builtins({"machines": results, "total": add_up(results)}))

    def trend(
        self,
        data: object,
        *,
        limit: Mapping[str, float] = frozendict(),
        window: str | timedelta = "90d",
        jobs: int | None = 1,
        config: ConfigLike = None,
        **options: Any,
    ) -> pl.DataFrame:
        """A row for each sensor of each machine, with the fields of `somwatch trend --json`."""
        length = parse_duration(window.total_seconds() if isinstance(window, timedelta) else window)
        pairs = self._pairs(data, config_from(config, options, _READING))
        found = trend_cases(pairs, length, limit, jobs)
        pairs.raise_problems()
        rows = [
            {"machine": each.machine, **msgspec.to_builtins(sensor)}
            for each in found
            for sensor in each.sensors
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def report(
        self,
        data: object = None,
        output: str | PathLike[str] | None = None,
        *,
        machine: str | None = None,
        jobs: int | None = 1,
        config: ConfigLike = None,
        **options: Any,
    ) -> str | None:
        """Write the page of `somwatch report` to `output`, or else return it as text."""
        pairs = self._pairs(data, config_from(config, options, _READING))
        if data is None:
            page = report_models(pairs.models, machine, pairs.config.data.timezone)
        else:
            page = report_data(pairs, machine, jobs=jobs)
        if output is None:
            return page
        check_not_among(Path(output), paths_of(data) or ())
        with write_atomically(Path(output)) as stream:
            stream.write(page.encode(errors="replace"))
        return None

    def _pairs(self, data: object, config: Config) -> Pairs:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Monitor(_Models):
    """A trained model. Print it for a summary."""

    model: Model

    def save(self, path: str | PathLike[str]) -> None:
        if Path(path).is_dir() or str(path).endswith("/"):
            raise InputError(
                f"{path} is a folder. For a model of each machine, fit with fleet=True."
            )
        save_model(self.model, Path(path))

    def _pairs(self, data: object, config: Config) -> Pairs:
        if isinstance(data, np.ndarray) and data.ndim == 2 and config.data == DataSettings():
            self._check_width(data.shape[1])
        return Pairs(self.model, self._named(data), config, _log.warning)

    def _check_width(self, width: int) -> None:
        """An array's columns have no names, so one too many would shift the rest unnoticed."""
        columns = {*self.model.sensors, *self.model.summary.left_out}
        by_place = [name.removeprefix("column") for name in columns]
        if all(map(str.isdecimal, by_place)) and width > (trained := max(map(int, by_place))):
            raise InputError(
                f"The array has {width} columns, but the model learned from the first {trained}. "
                "Drop the others, or pass `ignore` if they come last."
            )

    def _named(self, data: object) -> object:
        sensors = self.model.sensors
        has_names = not all(name.removeprefix("column").isdecimal() for name in sensors)
        # Training moves the sensors that it leaves out, so the order is no longer the user's.
        fits = isinstance(data, np.ndarray) and data.shape[1:] == (len(sensors),)
        if has_names and fits and not self.model.summary.left_out:
            return dict(zip(sensors, np.asarray(data).T, strict=True))
        return data

    def __repr__(self) -> str:
        return summarize(self.model)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


@dataclass(frozen=True, repr=False, eq=False)
class Fleet(_Models, Mapping[str, Monitor]):
    """A model for each machine, by name. Print it to see which may go live."""

    models: dict[str, Model]
    problems: dict[str, str] = field(default_factory=dict)
    """Why each machine that got no model did not."""

    def save(self, folder: str | PathLike[str]) -> None:
        if Path(folder).suffix == ".somw":
            raise InputError(f"{folder} names one model. Give a folder, or fit with fleet=False.")
        for machine, model in self.models.items():
            save_model(model, model_path(Path(folder), machine))

    def table(self) -> pl.DataFrame:
        """A row for each machine, those that need attention first."""
        rows = [Readiness.of(machine, model) for machine, model in self.models.items()]
        rows += [Readiness.without_model(*problem) for problem in self.problems.items()]
        return pl.DataFrame(msgspec.to_builtins(worst_first(rows)), infer_schema_length=None)

    def _pairs(self, data: object, config: Config) -> Pairs:
        return Pairs(self.models, data, config, _log.warning)

    def __getitem__(self, machine: str) -> Monitor:
        if machine not in self.models:
            why = self.problems.get(machine) or suggest(str(machine), self.models)
            raise KeyError(f'There is no model of "{machine}". {why}')
        return Monitor(self.models[machine])

    def __iter__(self) -> Iterator[str]:
        return iter(self.models)

    def __len__(self) -> int:
        return len(self.models)

    def __repr__(self) -> str:
        with pl.Config(tbl_rows=-1, tbl_cols=-1, fmt_str_lengths=200, tbl_width_chars=200):
            return str(self.table())

    def _repr_html_(self) -> str:
        rows = self.table().with_columns(pl.selectors.list().cast(pl.List(str)).list.join("; "))
        heads = "".join(f"<th>{escape(name.replace('_', ' '))}</th>" for name in rows.columns)
        cells = rows.with_columns(pl.col(pl.Float64).round(2)).cast(pl.String)
        lines = ("".join(f"<td>{escape(c or '')}</td>" for c in row) for row in cells.iter_rows())
        return f"<table><tr>{heads}</tr><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def fit(
    data: object,
    *,
    fleet: bool | None = None,
    machine: str | None = None,
    jobs: int | None = None,
    config: ConfigLike = None,
    **options: Any,
) -> Monitor | Fleet:
    """Train on healthy history: a `Monitor`, or with `fleet` a `Fleet` of one for each machine.

    `data` is a path or several, a Prometheus URL, a pandas, polars or Arrow frame, or an array of
    rows by sensors. The options are the flags of `somwatch train`, such as `running="speed>500"`,
    or the keys of the config's `data`, `train` and `features` sections, with `start` for `from`.
    They override `config`. Tags that name machines make a fleet unless `fleet` is False. What was
    left out of the data, and why, goes to the `somwatch` logger as warnings.
    """
    settings = config_from(config, options, (*_READING, "train"))
    if fleet is None:
        fleet = settings.data.has_tags and settings.data.names_machines
    if not fleet:
        stems = [stem_of(path) for path in paths_of(data) or ()][:1]
        return Monitor(train_model(data, settings, _log.warning, machine=machine, guesses=stems))
    outcomes = list(train_fleet(data, settings, _log.warning, jobs=jobs, machine=machine))
    problems = {o.machine: o.problem for o in outcomes if o.problem}
    if len(problems) == len(outcomes):
        raise InputError(f"No machine got a model. {outcomes[0].machine}: {outcomes[0].problem}")
    for name, problem in problems.items():
        _log.warning("%s got no model: %s", name, problem)
    return Fleet({o.machine: o.model for o in outcomes if o.model}, problems)


def load(path: str | PathLike[str]) -> Monitor | Fleet:
    """The `Monitor` in a file, or the `Fleet` in a folder."""
    if not Path(path).is_dir():
        return Monitor(load_model(Path(path)))
    if not (files := models_in(Path(path))):
        raise InputError(f"{path} holds no .somw file. Train a model into it.")
    return Fleet({machine: load_model(file) for machine, file in files.items()})
