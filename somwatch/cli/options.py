"""Options that commands share. A command takes them all as one `Config`, flags over the file."""

import ast
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import typer

from somwatch.settings.base import Settings
from somwatch.settings.config import Config
from somwatch.settings.data import DataSettings
from somwatch.settings.flags import ALIASES, as_setting
from somwatch.settings.training import TrainSettings
from somwatch.settings.vibration import FeatureSettings
lazy from somwatch.settings.loader import load_config

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...", help="Files, folders, - for standard input, or a Prometheus URL."
    ),
]
TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="OUT", help="A .csv or .parquet file. Default: standard output."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Machines to work on at once. Default: one for each core."
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers take the machines."),
]
_ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="A YAML config. Flags override it."),
]


@dataclass(frozen=True)
class OptionGroup:
    section: str
    parameters: list[inspect.Parameter]

    def keys(self, given: dict[str, Any]) -> dict[str, Any]:
        """Take this group's options out of `given`, as keys of the section."""
        values = {parameter.name: given.pop(parameter.name) for parameter in self.parameters}
        return {
            "from" if name == "start" else ALIASES.get(name, name): as_setting(name, value)
            for name, value in values.items()
            if value not in (None, [])
        }


def with_config(*groups: OptionGroup) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command `-c` and these options in place of its parameter `config: Config`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def configured(config_file: Path | None, **given: Any) -> None:
            flags = {group.section: group.keys(given) for group in groups}
            command(config=_loaded(config_file).with_flags(flags), **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "config"]
        shared = [
            _parameter("config_file", _ConfigFile),
            *(p for g in groups for p in g.parameters),
        ]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in own + shared]
        configured.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        configured.__annotations__ = {p.name: p.annotation for p in parameters}
        return configured

    return decorate


def _loaded(path: Path | None) -> Config:
    if path is None:
        return Config()
    return load_config(path)


def _parameter(name: str, annotation: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=None, annotation=annotation)


def describe_settings(section: type) -> dict[str, str]:
    """The docstring under each field, which is also the help of its option."""
    lineage = reversed(section.__mro__[: section.__mro__.index(Settings)])
    return {
        ast.unparse(field.target): " ".join(ast.literal_eval(below.value).split())
        for kind in ast.walk(ast.parse("".join(map(inspect.getsource, lineage))))
        if isinstance(kind, ast.ClassDef)
        for field, below in pairwise(kind.body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }


def _options(
    descriptions: dict[str, str], panel: str, **usages: tuple[str, Any]
) -> list[inspect.Parameter]:
    """For each setting, its flag with the placeholder for its value, and that value's type."""
    parameters = []
    for name, (usage, kind) in usages.items():
        flag, _, placeholder = usage.partition(" ")
        text = descriptions[name] + (" Repeatable." if kind in (list[str], list[float]) else "")
        option = typer.Option(
            flag, metavar=placeholder or None, help=text, rich_help_panel=panel, show_default=False
        )
        parameters.append(_parameter(name, Annotated[kind | None, option]))
    return parameters


_DATA_HELP = describe_settings(DataSettings)
_TRAIN_HELP = describe_settings(TrainSettings) | {
    "running": 'When the machine counts as running, such as "speed>100". Default: always.',
    "shape": "Rows and columns of units. Default: 4 x 4, or less for few rows.",
}
_FEATURE_HELP = describe_settings(FeatureSettings) | {
    "bearing": "Balls, ball diameter, pitch diameter and contact angle in degrees, such as "
    "9,7.94,39.04,0. Adds the envelope amplitude at each defect frequency.",
    "sound": "The recordings are sound: use log-mel bands.",
}

READING = OptionGroup(
    "data",
    _options(
        _DATA_HELP,
        "What to read",
        ignore=("--ignore COLUMN", list[str]),
        only=("--only COLUMN", list[str]),
        start=("--from TIME", str),
        until=("--until TIME", str),
        missing=("--missing VALUE", list[str]),
        keep=("--keep VALUE", list[float]),
        machine_column=("--machine-column COLUMN", str),
        tag_pattern=("--tag-pattern PATTERN", list[str]),
        tag_machine=("--tag-machine TEMPLATE", str),
        tag_sensor=("--tag-sensor TEMPLATE", str),
        tag_map=("--tag-map FILE", Path),
        timezone=("--timezone ZONE", str),
        day_first=("--day-first/--month-first", bool),
    )
    + _options(
        _DATA_HELP,
        "The table's layout, if it is misread",
        time_column=("--time-column COLUMN", str),
        date_column=("--date-column COLUMN", str),
        time_format=("--time-format FORMAT", str),
        tag_column=("--tag-column COLUMN", str),
        value_column=("--value-column COLUMN", str),
        quality_column=("--quality-column COLUMN", str),
        good_quality=("--good-quality VALUE", list[str]),
        separator=("--separator CHARACTER", str),
        decimal=("--decimal MARK", str),
        encoding=("--encoding NAME", str),
        header_line=("--header-line N", int),
        sheet=("--sheet NAME", str),
    )
    + _options(
        _DATA_HELP,
        "History from Prometheus",
        query=("--query PROMQL", list[str]),
        query_step=("--query-step DURATION", str),
        allow_partial_response=("--allow-partial-response", bool),
        token_file=("--token-file FILE", Path),
    ),
)
TRAINING = OptionGroup(
    "train",
    _options(
        _TRAIN_HELP,
        "Training",
        interval=("--interval DURATION", str),
        false_alarms_per_month=("--false-alarms-per-month N", float),
        threshold=("--threshold ERROR", float),
        alarm_after=("--alarm-after DURATION", str),
        clear_after=("--clear-after DURATION", str),
        exclude=("--exclude FROM..TO", list[str]),
        exclude_file=("--exclude-file FILE", Path),
        drivers=("--driver SENSOR", list[str]),
        running=("--running SENSOR>VALUE", str),
        shape=("--shape ROWSxCOLUMNS", str),
        seed=("--seed N", int),
    ),
)
WAVEFORMS = OptionGroup(
    "features",
    _options(
        _FEATURE_HELP,
        "Waveforms",
        rate=("--rate HZ", float),
        rpm=("--rpm RPM", float),
        bearing=("--bearing N,D,P,A", str),
        channels=("--channel NAME", list[str]),
        frame=("--frame DURATION", str),
        scale=("--scale FACTOR", float),
        envelope_band=("--envelope-band LOW,HIGH", str),
        sound=("--sound", bool),
    ),
)
