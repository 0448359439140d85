"""What every format is opened as."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

Samples = NDArray[Any]
"""Floats of either precision, with a row for each channel."""


@dataclass(frozen=True)
class Recording:
    channels: int
    blocks: Iterator[Samples]
    rate: float | None = None
    """The sample rate, if the recording states it."""
    names: tuple[str, ...] = ()
