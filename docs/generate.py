"""Write docs/reference/ from the help texts, the settings' docstrings and the metrics' help."""

import re
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import msgspec
import typer

from somwatch.cli.main import build_app
from somwatch.cli.options import describe_settings
from somwatch.service.metrics import machines, process
from somwatch.settings.base import Duration, Settings
from somwatch.settings.config import Config
from somwatch.settings.secret import Secret

FOLDER = Path(__file__).parent / "reference"
_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "true or false", Path: "path"}


def pages():
    notice = "<!-- Written by `make docs`. Edit the source, not this page. -->"
    parts = {"cli.md": cli_page(), "config.md": config_page(), "metrics.md": metrics_page()}
    return {FOLDER / name: "\n\n".join([notice, *page]) + "\n" for name, page in parts.items()}


def cli_page():
    yield "# Commands"
    yield (
        "Results go to stdout, and progress and logs to stderr. The exit code is 0 on success, "
        "2 on bad input or usage, and 1 otherwise. A flag overrides the [config](config.md)."
    )
    commands = typer.main.get_command(build_app()).commands
    yield table(("Command", "Job"), [(link(name), c.help) for name, c in commands.items()])
    shared = {}
    for name, command in commands.items():
        panels = {}
        for parameter in command.params:
            panels.setdefault(parameter.rich_help_panel, []).append(parameter)
        own = panels.pop(None, [])
        shared |= panels
        own.sort(key=lambda parameter: parameter.param_type_name)  # arguments first
        needed = [p for p in own if p.required or p.param_type_name == "argument"]
        usage = [_usage(parameter).rpartition(", ")[2] for parameter in needed]
        yield f"## {name}"
        yield f"`{' '.join(['somwatch', name, *usage])}`"
        yield _options(own)
        if panels:
            yield f"It also takes these groups of options: {'; '.join(map(link, panels))}."
    for panel, parameters in shared.items():
        yield f"## {panel}"
        yield _options(parameters)


def _options(parameters):
    return table(("Option", "Meaning"), [(f"`{_usage(p)}`", _meaning(p)) for p in parameters])


def _usage(parameter):
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        value += "..." * (parameter.nargs < 0 and "..." not in value)
        return value if parameter.required or value.startswith("[") else f"[{value}]"
    flags = ", ".join(parameter.opts + parameter.secondary_opts)
    return flags if parameter.is_flag else f"{flags} {value}"


def _meaning(parameter):
    return parameter.help + (f" Default: {parameter.default}." if parameter.default else "")


def config_page():
    yield "# Config"
    yield (
        "One YAML file, given as `-c FILE`, serves every command. An unknown key is an error, and "
        "`somwatch check FILE` finds mistakes without starting anything. "
        "[configs/](../../configs) has samples."
    )
    yield table(
        ("Type", "Written as"),
        [
            ("duration", "`30s`, `5m`, `1h30m`, or a number of seconds"),
            ("path", "Relative to the config file"),
            ("secret", "`{file: PATH}` or `{env: NAME}`, never the secret itself"),
        ],
    )
    yield from _section(Config, "")


def _section(settings, path):
    texts, rows, below = describe_settings(settings), [], []
    for field in msgspec.structs.fields(settings):
        inner = dict(_sections_in(field.type, f"{path}.{field.encode_name}".lstrip(".")))
        kind = ", ".join(map(link, inner)) or _type_name(field.type)
        rows.append((f"`{field.encode_name}`", kind, _default(field), texts[field.name]))
        below += inner.items()
    yield f"## {path or 'Sections'}"
    yield table(("Key", "Type", "Default", "Meaning"), rows)
    for name, section in below:
        yield from _section(section, name)


def _sections_in(kind, path):
    if get_origin(kind):
        path += ".NAME" * (get_origin(kind) is dict)
        for part in get_args(kind):
            yield from _sections_in(part, path)
    elif isinstance(kind, type) and issubclass(kind, Settings) and kind is not Secret:
        tag = kind.__struct_config__.tag
        yield (f"{path} (kind: {tag})" if tag else path), kind


def _type_name(kind):
    origin, parts = get_origin(kind), [p for p in get_args(kind) if p is not NoneType]
    if kind in (Duration, Duration | None):
        return "duration"
    if origin is Annotated:
        return "mapping" if parts[1].extra else _type_name(parts[0])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in parts)
    if origin in (Union, UnionType):
        return " or ".join(map(_type_name, parts))
    if origin is tuple:
        return f"{'list' if ... in parts else 'pair'} of {_type_name(parts[0])}"
    if origin is dict:
        return f"mapping to {_type_name(parts[1])}"
    return "secret" if kind is Secret else _TYPE_NAMES[kind]


def _default(field):
    if field.required:
        return "required"
    return f"`{field.default}`" if type(field.default) in (str, int, float) else ""


def metrics_page():
    yield "# Metrics"
    yield (
        "The daemon serves these at `/metrics`, with Prometheus's usual `process_*` series. Names "
        "that end in `_total` are counters, and the rest are gauges. "
        "[Operations](../operations.md#alerts) has the alerts that rest on them."
    )
    for title, module in (("Of each machine", machines), ("Of the daemon", process)):
        yield f"## {title}"
        if module is machines:
            yield "All have the label `machine`, and those about one sensor have `sensor`."
        yield table(("Metric", "Meaning"), [(f"`somwatch_{n}`", h) for n, h in module.HELP.items()])


def table(heads, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells) + " |"

    return "\n".join([line(heads), "|---" * len(heads) + "|", *map(line, rows)])


def link(heading):
    return f"[{heading}](#{anchor(heading)})"


def anchor(heading):
    """As GitHub makes it."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
