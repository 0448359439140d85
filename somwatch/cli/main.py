"""The `somwatch` program: finds the command, and turns errors into messages and exit codes."""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from somwatch import __version__
from somwatch.cli import commands
from somwatch.errors import InputError


def build_app(only: str | None = None) -> typer.Typer:
    """The program with all its commands, or with just one, which starts sooner."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_somwatch)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [only] if only in names else names:
        app.command(name)(getattr(import_module(f"{commands.__name__}.{name}"), str(name)))
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"somwatch {__version__}")
        raise typer.Exit


def _somwatch(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn what a healthy machine looks like, and raise an alarm when it changes."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Our matrices are small, and idle BLAS threads spin on the cores that polars wants.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make a great many objects that never die. Left to itself, the collector goes
    # over them again and again, and once more at exit, for a tenth of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        build_app(only=next(iter(arguments), None))(arguments, prog_name="somwatch")
    except (InputError, OSError) as error:
        print(f"somwatch: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
