"""From the fields of each older format to those of the next."""

from collections.abc import Callable

from somwatch.modelfile.format_1 import from_format_1
from somwatch.modelfile.format_2 import from_format_2
from somwatch.modelfile.schema import FORMAT, Fields

_STEPS: dict[int, Callable[[Fields], Fields]] = {1: from_format_1, 2: from_format_2}


def migrate(fields: Fields, stored_format: int) -> Fields:
    for version in range(stored_format, FORMAT):
        fields = _STEPS[version](fields)
    return fields
