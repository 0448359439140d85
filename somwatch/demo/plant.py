"""Four pumps in real time, and a script of what goes wrong with them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec

from somwatch.demo.pump import Fault, Pump
from somwatch.modelfile import save_model
from somwatch.readings import Readings
from somwatch.settings.training import TrainSettings
from somwatch.times import SECOND, wall_clock
from somwatch.train import train

MACHINES = ("p101", "p102", "p103", "p104")
_HISTORY_STEPS = 7200
_SCRIPT_STEPS = 180


class _Cue(NamedTuple):
    machine: str
    fault: Fault | None
    story: str
    ramp: int = 3
    severity: float = 1.0


# By the step. The valve comes back soonest, to show what a verdict on its first alarm does.
_SCRIPT = {
    1: _Cue("p101", "bearing_wear", "a bearing starts to wear", ramp=12),
    20: _Cue("p102", "blocked_valve", "the discharge valve is partly closed"),
    45: _Cue("p102", None, "the valve is open again"),
    50: _Cue("p104", "bearing_wear", "a bearing wears slowly: see the watch list", 300, 0.6),
    60: _Cue("p101", None, "the bearing has been replaced, and is cooling"),
    65: _Cue("p103", "cavitation", "a fouled strainer makes it cavitate", ramp=10),
    95: _Cue("p103", None, "the strainer has been cleaned"),
    110: _Cue("p102", "blocked_valve", "the discharge valve is partly closed, as before"),
    135: _Cue("p102", None, "the valve is open again"),
}


def train_models(folder: Path) -> None:
    """The pumps are alike, so each gets a copy of one model, learned from a fifth like them."""
    history = Pump(seed=len(MACHINES)).run(_HISTORY_STEPS)
    model = train([history], TrainSettings(), source="the pump simulator")
    # Two hours would not do for a real pump, but hold all that the simulator can do.
    doubt = "It has learned from two hours. A real machine needs weeks."
    model = replace(
        model, summary=msgspec.structs.replace(model.summary, fitness="review", doubts=(doubt,))
    )
    for machine in MACHINES:
        save_model(model, folder / f"{machine}.somw")


class Plant:
    def __init__(self, start: int, tell: Callable[[str], None]) -> None:
        self._pumps = {name: Pump(seed, start=start) for seed, name in enumerate(MACHINES)}
        self._pumps["p102"].run_flat_out()  # so that its fault looks the same each time
        self._tell = tell
        self._steps = count()

    def run_healthy(self, steps: int) -> dict[str, Readings]:
        """Readings from before the script starts."""
        return {name: pump.run(steps) for name, pump in self._pumps.items()}

    def step(self) -> dict[str, Readings]:
        if cue := _SCRIPT.get(next(self._steps) % _SCRIPT_STEPS):
            pump = self._pumps[cue.machine]
            if cue.fault:
                pump.start_fault(cue.fault, severity=cue.severity, ramp=cue.ramp)
            else:
                pump.repair()
            self._tell(f"{cue.machine}: {cue.story}")
        return {name: pump.run(1) for name, pump in self._pumps.items()}

    async def live(self) -> AsyncIterator[dict[str, Readings]]:
        """Each step when its time comes, without end."""
        while True:
            await asyncio.sleep((self._pumps[MACHINES[0]].time - wall_clock()) / SECOND)
            yield self.step()
