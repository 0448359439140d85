from pathlib import Path
from typing import Annotated

import typer

from somwatch.cli.options import Json
from somwatch.cli.printing import show, show_json
from somwatch.errors import InputError, counted
from somwatch.settings.loader import load_config
lazy from somwatch.service.plan import build_plan


def check(
    config: Annotated[Path, typer.Argument(help="A YAML config.")],
    as_json: Json = False,
) -> None:
    """Check a config with its models, secrets and certificates, and start nothing."""
    plan = build_plan(load_config(config))
    catalog = plan.catalog
    if catalog.failures:
        raise InputError("\n".join(catalog.failures.values()))
    found = {
        "model": len(catalog.models),
        "named machine": len(catalog.named),
        "source": len(plan.feeds),
    }
    if as_json:
        machines, sources = list(catalog.named), list(plan.feeds)
        show_json({"models": len(catalog.models), "machines": machines, "sources": sources})
    else:
        counts = ", ".join(counted(number, noun) for noun, number in found.items())
        show(f"{config} is valid: {counts}.")
