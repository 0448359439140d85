"""A table's sample by column, while the columns are given their roles."""

import re
from collections.abc import Callable

from somwatch.errors import InputError, suggest
from somwatch.tables.table import Table
from somwatch.values.vocabulary import is_called, tidy_name


class Columns:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.cells: dict[str, list[str]] = {s.name: s.drop_nulls().to_list() for s in table.sample}
        self.taken: set[str] = set()

    def free(self) -> list[str]:
        return [name for name in self.cells if name not in self.taken]

    def claim(self, wanted: str | None, flag: str) -> str | None:
        """Take the column of this name, in any case, or the one at this place."""
        if wanted is None:
            return None
        names = {str(place): name for place, name in enumerate(self.cells, 1)}
        names |= {name.casefold(): name for name in self.cells} | {n: n for n in self.cells}
        name = names.get(tidy_name(wanted)) or names.get(tidy_name(wanted).casefold())
        if name is None:
            hint = suggest(wanted, self.cells)
            raise InputError(f'{self.table.name} has no column "{wanted}" for {flag}. {hint}')
        if name in self.taken:
            raise InputError(f'The column "{name}" cannot be both {flag} and something else.')
        return self.take(name)

    def take(self, name: str | None) -> str | None:
        self.taken |= {name} if name else set()
        return name

    def called(self, pattern: re.Pattern[str]) -> list[str]:
        return [name for name in self.free() if is_called(pattern, name)]

    def some(self, name: str, count: int) -> list[str]:
        """Distinct cells from across the sample."""
        distinct = list(dict.fromkeys(self.cells[name]))
        count = 5 if name in self.table.numeric else count  # only text is written in many ways
        return distinct[:: len(distinct) // count + 1]

    def mostly(self, test: Callable[[str], bool]) -> list[str]:
        """Of the columns of text."""
        some = {n: self.cells[n][:40] for n in self.free() if n not in self.table.numeric}
        return [name for name, cells in some.items() if 2 * sum(map(test, cells)) > len(cells)]

    def variety(self, name: str) -> int:
        return len(set(self.cells[name]))
