"""Name patterns, for machines, sensors and columns alike."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from somwatch.values.vocabulary import tidy_name

# Brackets usually hold a unit, as in `power [kW]`. Right after a letter or digit they may also
# offer a choice, as in `p10[12]` and `P101[AB]`.
_CHOICE = re.compile(r"(?<=[^\W_])(\[[^\W_][-\w]+\])")


def is_pattern(text: str) -> bool:
    return "*" in text or "?" in text or bool(_CHOICE.search(text))


def matches(name: str, pattern: str) -> bool:
    """`*` is any text and `?` any character. Case does not matter, and a name matches itself."""
    return any(fnmatchcase(name.casefold(), reading) for reading in _readings(pattern))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(matches(name, pattern) for pattern in patterns)


def most_exact_first(patterns: Iterable[str]) -> list[str]:
    return sorted(patterns, key=lambda text: -len(re.sub("[*?]", "", _CHOICE.sub("?", text))))


@lru_cache(maxsize=4096)
def _readings(pattern: str) -> set[str]:
    text = tidy_name(pattern).casefold()
    parts = _CHOICE.split(text)
    parts[::2] = [part.replace("[", "[[]") for part in parts[::2]]
    return {text.replace("[", "[[]"), "".join(parts)}
