"""Sending tagged readings to their machines, by the settings that training read its tags with."""

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from somwatch.lifecycle.catalog import Catalog
from somwatch.service.batch import Batch, Block
from somwatch.service.decoders.memo import Memo
from somwatch.values.patterns import matches

if TYPE_CHECKING:
    from somwatch.tables.tags import Tags

_Plan = dict[str, tuple[tuple[str, ...], list[int]]]
"""For each machine, its names for some of a block's columns, and their places."""


class TagRouter:
    def __init__(self, catalog: Catalog, tags: Tags, watched: Collection[str]) -> None:
        """Shared tags go to the machines in `watched`, which may grow."""
        self._catalog, self._tags, self._watched = catalog, tags, watched
        self._plans = Memo(self._plan)
        self._planned_for = len(watched)

    def route(self, batch: Batch) -> dict[str, list[Block]]:
        if self._planned_for != len(self._watched):
            self._plans, self._planned_for = Memo(self._plan), len(self._watched)
        routed: dict[str, list[Block]] = defaultdict(list)
        senders: dict[str, set[str]] = defaultdict(set)
        for sender, blocks in batch.blocks.items():
            for block in blocks:
                for machine, (sensors, places) in self._plans[sender, block.sensors].items():
                    values = block.values
                    if places != list(range(len(block.sensors))):
                        values = np.reshape(values, (-1, len(block.sensors)))[:, places]
                    routed[machine].append(Block(sensors, block.times, values))
                    senders[machine].add(sender)
        for machine in routed:
            # One sender's backlog would make all of another's late.
            if len(senders[machine]) > 1 and not batch.by_exception:
                routed[machine] = _in_order(routed[machine])
        return routed

    def _plan(self, block: tuple[str, tuple[str, ...]]) -> _Plan:
        sender, names = block
        columns: dict[str, dict[str, int]] = defaultdict(dict)
        for place, name in enumerate(names):
            for machine, sensor in self._targets(sender, name):
                columns[machine][sensor] = place
        # What fits nowhere stays with its sender, to be counted or refused as usual.
        placed = {place for own in columns.values() for place in own.values()}
        if not placed or self._catalog.model_for(sender):
            rest = {name: place for place, name in enumerate(names) if place not in placed}
            if rest or not names:
                columns[sender] |= rest
        return {machine: (tuple(own), list(own.values())) for machine, own in columns.items()}

    def _targets(self, sender: str, name: str) -> list[tuple[str, str]]:
        if self._has(sender, name) and not self._tags.redirects(sender, name):
            return [(sender, name)]
        return [
            (machine, target.sensor)
            for target in self._tags.targets(sender, name)
            for machine in (self._watched if target.shared else [target.machine])
            if (not target.shared or matches(machine, target.machine))
            and self._has(machine, target.sensor)
        ]

    def _has(self, machine: str, sensor: str) -> bool:
        model = self._catalog.model_for(machine) if machine else None
        return model is not None and sensor in model.sensors


def _in_order(blocks: list[Block]) -> list[Block]:
    """Row by row in order of time, and otherwise as they came."""
    rows = (
        Block(block.sensors, [time], values)
        for block in blocks
        for time, values in zip(
            np.asarray(block.times).tolist(),
            np.reshape(block.values, (len(block.times), len(block.sensors))).tolist(),
            strict=True,
        )
    )
    return sorted(rows, key=lambda row: row.times[0])
