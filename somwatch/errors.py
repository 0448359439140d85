"""Errors that the user can mend. Any other exception is a fault of ours or of the system."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input or usage. The message names the place, the cause and the remedy."""


class Conflict(InputError):
    """A request that is well formed, but cannot be carried out as things stand."""


class NeedsForce(Conflict):
    """One that is carried out only if the user insists."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that needs an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs {error.name}. In the somwatch checkout, run: pip install ".[{extra}]"'
        ) from error


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or else lists the first few."""
    names = list(known)
    if close := get_close_matches(name, names, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(f'"{name}"' for name in names[:5]) + more
