"""The machines that this daemon watches. Only the event loop's thread touches them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC
from itertools import islice

import msgspec

from somwatch.detect import Model
from somwatch.errors import InputError, suggest
from somwatch.history.chunks import Rows
from somwatch.lifecycle.catalog import Catalog, owns
from somwatch.service.batch import MOST_ERRORS, Batch, Block, Reason, Receipt, count_rows
from somwatch.service.decoders.memo import Memo
from somwatch.service.live.arrivals import describe_mismatch
from somwatch.service.live.groups import Groups
from somwatch.service.live.machine import Machine
from somwatch.service.live.tags import TagRouter
from somwatch.service.state.saved import Saved, decode_saved
from somwatch.service.state.served import Served
from somwatch.service.state.store import Changes
from somwatch.times import parse_zone
from somwatch.values.conventions import Conventions

log = logging.getLogger(__name__)

_LONGEST_NAME = 200
_MOST_UNKNOWN = 100
_MOST_SUGGESTED = 500


class Fleet:
    recall: Callable[[str, Model, tuple[int, int]], Rows]
    """A machine's stored steps in a span of time. Whoever keeps the history sets it."""

    def __init__(
        self, catalog: Catalog, states: Mapping[str, bytes], now: int, partitioned: bool = False
    ) -> None:
        """A `partitioned` fleet has only the machines that it has adopted or heard from."""
        self.catalog = catalog
        self.machines: dict[str, Machine] = {}
        self.without_model: set[str] = set()
        self.unknown_machines: Counter[str] = Counter()
        """The first few names that readings came for in vain."""
        self.objections: dict[str, list[str]] = {}
        """What speaks against the model files that have been replaced."""
        self.errors = 0
        self.changes = Changes()
        """What has happened since the last commit."""
        self._partitioned = partitioned
        self._groups = Groups()
        self._idle = {name: decode_saved(name, state) for name, state in states.items()}
        if partitioned:
            self.release(list(self._idle))
        self.configure(catalog, now)

    def configure(self, catalog: Catalog, now: int) -> None:
        self.catalog = catalog
        self.changes.served = msgspec.msgpack.encode(Served.of(catalog))
        self._router = catalog.tags and TagRouter(catalog, catalog.tags, self.machines)
        self.conventions = Memo(self._find_conventions).__getitem__
        self.without_model = set()
        self.unknown_machines.clear()
        expected = () if self._partitioned else catalog.named
        for name in dict.fromkeys([*self.machines, *self._idle, *expected]):
            self._place(name, now)

    def saved(self, name: str) -> Saved:
        machine = self.machines.get(name)
        return machine.saved if machine else self._idle.get(name) or Saved()

    def take(self, batch: Batch, source: str, now: int) -> Receipt:
        receipt = Receipt.of(batch)
        for name, blocks in (self._router.route(batch) if self._router else batch.blocks).items():
            machine = self.machines.get(name) or self._admit(name, blocks, receipt, now)
            if machine is None:
                continue
            before = receipt.accepted
            try:
                machine.intake.take(blocks, batch, receipt, source, now)
            except Exception:
                message = f'Scoring "{name}" failed. The daemon\'s log has the cause.'
                lost = count_rows(blocks) - (receipt.accepted - before)
                receipt.reject("internal_error", message, max(lost, 0))
                self._recover(machine)
        return receipt

    def tick(self, now: int) -> None:
        for machine in self.machines.values():
            try:
                machine.intake.tick(now)
                if machine.saved.shelves and machine.alarms.expire_shelves(now):
                    machine.save()
            except Exception:
                self._recover(machine)

    def checkpoint(self) -> None:
        for machine in self.machines.values():
            machine.checkpoint()

    def lapse(self, source: str) -> None:
        for machine in self.machines.values():
            machine.intake.lapse(source)

    def expected(self) -> dict[str, tuple[str, ...]]:
        return {name: machine.model.sensors for name, machine in self.machines.items()}

    def last_time(self, source: str) -> int:
        states = (machine.saved for machine in self.machines.values())
        return max((saved.last_time for saved in states if saved.source == source), default=0)

    def unassigned(self) -> list[str]:
        """Machines with a model that are another replica's, or that nobody has heard from."""
        named = self.catalog.named if self._partitioned else ()
        return [n for n in named if n not in self.machines and owns(self.catalog.config, n)]

    def checkpoints(self, names: Iterable[str]) -> dict[str, bytes]:
        return {name: self.machines[name].state() for name in names if name in self.machines}

    def adopt(self, states: Mapping[str, bytes], now: int) -> None:
        self.release(states)
        for name, state in states.items():
            self._idle[name] = saved = decode_saved(name, state)
            self.changes.states[name] = state
            self.changes.events.update({each.event.id: each.event for each in saved.followed})
            self._place(name, now)

    def release(self, names: Iterable[str]) -> None:
        """Forget machines, and their open events, which are another replica's to finish."""
        for name in names:
            for event in self.saved(name).open_events:
                self.changes.events[event.id] = None
            self.machines.pop(name, None)
            self._idle.pop(name, None)
            self.without_model.discard(name)
            self.changes.states[name] = None

    def restore(self, name: str, state: bytes, now: int) -> None:
        if machine := self.machines.get(name):
            machine.restore(decode_saved(name, state))
        else:
            self.adopt({name: state}, now)

    def forget(self, name: str) -> None:
        """Drop a machine that is gone for good. Its events stay."""
        self._retire(name)
        del self._idle[name]
        self.changes.states[name] = None

    def model_problem(self, name: str) -> str | None:
        """Why the machine's model file cannot be loaded. It may still run on an earlier one."""
        return self.catalog.failure(name)

    def _find_conventions(self, name: str) -> Conventions:
        data = self.catalog.config.for_machine(name).data
        model = self.catalog.model_for(name) if name else None
        zone = parse_zone(data.timezone) if data.timezone else UTC
        return Conventions(
            zone, data.decimal, data.good_quality, data.keep, model.units if model else {}
        )

    def _place(self, name: str, now: int) -> None:
        """Give a machine the model that the catalog has for it, or else stop watching it."""
        path = self.catalog.path_for(name)
        settings = self.catalog.config.serve
        if path is None or not owns(self.catalog.config, name):
            self._retire(name)
        elif name in self.machines:
            machine = self.machines[name]
            machine.configure(self.catalog.model_for(name) or machine.model, settings)
        elif model := self.catalog.model_for(name):
            saved, shared = self._idle.pop(name, None) or Saved(), (self._groups, self.changes, now)
            try:
                self.machines[name] = Machine(name, model, saved, settings, *shared)
            except (InputError, ValueError) as error:
                log.error("%s starts afresh: %s", name, error)
                self._end_events(saved)
                self.machines[name] = Machine(name, model, Saved(), settings, *shared)
        else:
            self.without_model.add(name)
        if placed := self.machines.get(name):
            placed.alarms.recognize = self.catalog.recognize
            placed.intake.arrivals.keep = self.conventions(name).keep
            placed.intake.recall = lambda model, span: self.recall(name, model, span)
            if ledger := self.catalog.ledgers.get(name):
                placed.take_up(ledger.rebaselines.values(), now)
            if placed.saved.open_events:
                placed.alarms.recognize_again(placed.model, now)
                placed.save()

    def _retire(self, name: str) -> None:
        # The state stays as it is, so an alarm opens again if the model was only briefly gone.
        self._idle[name] = self.saved(name)
        if machine := self.machines.pop(name, None):
            machine.checkpoint()
        self._end_events(self._idle[name])

    def _end_events(self, saved: Saved) -> None:
        for event in saved.open_events:
            self.changes.events[event.id] = msgspec.structs.replace(event, end=saved.last_time)

    def _admit(self, name: str, blocks: list[Block], receipt: Receipt, now: int) -> Machine | None:
        if not (count := count_rows(blocks)):
            return None
        if refusal := self._refusal(name, blocks, len(receipt.errors) < MOST_ERRORS):
            receipt.reject(*refusal, count)
            shown = name[:_LONGEST_NAME]
            if refusal[0] != "other_shard" and (
                shown in self.unknown_machines or self._is_news(shown)
            ):
                self.unknown_machines[shown] += count
            return None
        self.unknown_machines.pop(name, None)
        self._place(name, now)
        return self.machines[name]

    def _is_news(self, name: str) -> bool:
        return name not in self.unknown_machines and len(self.unknown_machines) < _MOST_UNKNOWN

    def _refusal(self, name: str, blocks: list[Block], helpful: bool) -> tuple[Reason, str] | None:
        config = self.catalog.config
        if not name:
            hint = " Its fields are no tags of a machine that has a model." * bool(self._router)
            return "malformed", f'A reading needs a "machine" with a name as its value.{hint}'
        if len(name) > _LONGEST_NAME or not name.isprintable():
            return "malformed", f"A machine's name has 1 to {_LONGEST_NAME} printable characters."
        if not owns(config, name):
            return "other_shard", f'"{name}" belongs to another shard.'
        if (path := self.catalog.path_for(name)) is None:
            # Finding the closest name is slow, and it may report many times a second.
            helpful = helpful and self._is_news(name)
            known = list(islice(self.machines, _MOST_SUGGESTED)) if helpful else []
            hint = suggest(name, known) if known else "Train one, or mend the name."
            return "unknown_machine", f'The machine "{name}" has no model. {hint}'
        if (model := self.catalog.model_for(name)) is None:
            return "no_model", f'"{name}" cannot be scored: {self.catalog.failures[path]}'
        if not any(sensor in block.sensors for block in blocks for sensor in model.sensors):
            return "no_known_sensor", describe_mismatch(name, blocks[0].sensors, model.sensors)
        if len(self.machines) >= config.serve.max_machines:
            return "too_many_machines", f'"{name}" is one too many. Raise `serve.max_machines`.'
        return None

    def _recover(self, machine: Machine) -> None:
        self.errors += 1
        if self.errors.bit_count() == 1:  # the 1st, 2nd, 4th, ...: a stream must not flood the log
            log.exception("%s: scoring failed (%d such errors so far)", machine.name, self.errors)
        machine.intake.restart_detector()  # it may have stopped in mid-step
