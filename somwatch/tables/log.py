"""What became of the input: every row and cell is either used, or counted here with a reason."""

from dataclasses import dataclass, field
from typing import Literal

import msgspec

from somwatch.errors import counted

NOT_A_NUMBER = "not a number"
MARKED = "marked as missing"


class Loss(msgspec.Struct, frozen=True):
    what: Literal["row", "cell"]
    reason: str
    count: int
    file: str
    line: int
    """Of the first such row or cell; in a table that has no lines, its row counted from 1."""
    column: str | None = None
    text: str | None = None

    def plus(self, earlier: Loss | None) -> Loss:
        if earlier is None:
            return self
        first = self if self.file == earlier.file and self.line < earlier.line else earlier
        return msgspec.structs.replace(first, count=earlier.count + self.count)

    def __str__(self) -> str:
        column = f', column "{self.column}"' if self.column else ""
        text = f': "{self.text[:40]}"' if self.text else ""
        return (
            f"{counted(self.count, self.what)} left out: {self.reason} "
            f"(first in {self.file}, line {self.line}{column}{text})"
        )


@dataclass
class ReadLog:
    notes: list[str] = field(default_factory=list)
    """What the reader decided, where the user might have decided otherwise."""
    _losses: dict[tuple[str, str, str | None], Loss] = field(default_factory=dict)

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def lose(self, loss: Loss) -> None:
        key = (loss.what, loss.reason, loss.column)
        self._losses[key] = loss.plus(self._losses.get(key))

    def lost_cells(self, column: str, reason: str) -> int:
        loss = self._losses.get(("cell", reason, column))
        return loss.count if loss else 0

    def forget_cells(self, columns: set[str]) -> None:
        """For columns that turned out to be no sensors."""
        self._losses = {
            key: loss
            for key, loss in self._losses.items()
            if loss.what == "row" or loss.column not in columns
        }

    @property
    def losses(self) -> list[Loss]:
        """One for each reason, over all columns."""
        totals: dict[tuple[str, str], Loss] = {}
        for loss in self._losses.values():
            totals[loss.what, loss.reason] = loss.plus(totals.get((loss.what, loss.reason)))
        return list(totals.values())

    def sentences(self) -> list[str]:
        return [*self.notes, *(f"{loss}." for loss in self.losses)]
