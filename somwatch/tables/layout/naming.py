"""Seeing from their names that tags belong to several machines."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple


class Suggestion(NamedTuple):
    pattern: str
    machine: str
    machines: list[str]
    certain: bool
    """They are named as equipment is, and not as the parts of one machine."""

    @property
    def flags(self) -> str:
        named = "" if self.machine == "{machine}" else f" --tag-machine '{self.machine}'"
        return f"--tag-pattern '{self.pattern}'{named}"


# What a control loop or a statistic has, as against a machine.
_ATTRIBUTE = re.compile(r"(?i)pv|sp|op|mv|cv|out|mode|min|max|avg|mean|std\w*|val(ue)?|status")
_PREFIXES = ("{site}", "{area}", "{unit}")


def suggest_pattern(tags: list[str]) -> Suggestion | None:
    """The split that gives the most machines, each with a number and with sensors in common."""
    ends = Counter(end[0] for tag in tags if (end := re.search(r"[.:][A-Za-z.]+$", tag)))
    suffix = next((end for end, count in ends.items() if count >= 0.9 * len(tags)), "")
    stems = [tag.removesuffix(suffix) for tag in tags if tag.endswith(suffix)]
    found = (
        _grid(stems, separator, depth, suffix)
        for depth in range(len(_PREFIXES) + 1)
        for separator in "_./:\\ -"
    )
    return max(filter(None, found), key=lambda found: len(found.machines), default=None)


def _grid(stems: list[str], separator: str, depth: int, suffix: str) -> Suggestion | None:
    owners: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for *path, sensor in (stem.split(separator, depth + 1) for stem in stems):
        if len(path) > depth and re.search(r"\d", path[-1]) and not _ATTRIBUTE.fullmatch(sensor):
            owners[sensor].add(tuple(path))
    common = [paths for paths in owners.values() if len(paths) > 1]
    covered, paths = sum(map(len, common)) / max(len(stems), 1), set().union(*common)
    if len(common) < 2 or covered < 0.6:
        return None
    names = {path[-1] for path in paths}
    machine = separator.join([*_PREFIXES[len(_PREFIXES) - depth :], "{machine}"])
    is_equipment = all(re.search(r"(?i)[a-z]-?\d{3}", separator.join(path)) for path in paths)
    return Suggestion(
        f"{machine}{separator}{{sensor}}{suffix}",
        "{machine}" if len(names) == len(paths) else machine,
        sorted(names if len(names) == len(paths) else map(separator.join, paths)),
        certain=is_equipment and len(common) > 3 and covered > 0.8,
    )
