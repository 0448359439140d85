import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from somwatch.errors import InputError
from somwatch.settings.config import Config, override
from somwatch.settings.loader import load_config
lazy from somwatch.service.app import run


def serve(
    models: Annotated[
        list[Path] | None,
        typer.Argument(help="Model files or folders. A file's stem is its machine's name."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option("--config", "-c", metavar="FILE", help="A YAML config. Flags override it."),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The address. Default: 127.0.0.1:19766.")
    ] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(help="The folder for events and detector state. Default: somwatch-state."),
    ] = None,
    external_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The live page's address, for alerts.")
    ] = None,
    allow_unauthenticated: Annotated[
        bool, typer.Option("--allow-unauthenticated", help="Listen beyond loopback without tokens.")
    ] = False,
    tag_pattern: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Takes tags apart, as in training. Repeatable."),
    ] = None,
    tag_machine: Annotated[
        str | None, typer.Option(metavar="TEMPLATE", help="The machine's name, as in training.")
    ] = None,
    tag_map: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The tag map that training used.")
    ] = None,
    shard: Annotated[
        str | None,
        typer.Option(metavar="INDEX/COUNT", help="Watch a share of the machines, such as 0/3."),
    ] = None,
    log_format: Annotated[
        Literal["plain", "json"] | None,
        typer.Option(help="Log lines as plain text or as json. Default: plain."),
    ] = None,
) -> None:
    """Score live readings, and export alarms to Prometheus."""
    # A reload that is asked for during start-up waits until the daemon can answer it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    given = {
        "models": models,
        "listen": listen,
        "state_dir": state_dir,
        "external_url": external_url,
        "allow_unauthenticated": allow_unauthenticated,
        "shard": shard and _read_shard(shard),
        "log_format": log_format,
    }
    tags = {"tag_pattern": tag_pattern, "tag_machine": tag_machine, "tag_map": tag_map}
    flags = {
        "serve": {key: value for key, value in given.items() if value},
        "data": {key: value for key, value in tags.items() if value},
    }
    run(lambda: override(load_config(config) if config else Config(), flags))


def _read_shard(text: str) -> dict[str, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise InputError(f'--shard is "{text}". Write it like 0/3 for the first of three.')
    return {"index": int(index), "count": int(count)}
