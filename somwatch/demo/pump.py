"""A variable-speed centrifugal pump that lifts water through a valve.

It runs where its own curve (by the affinity laws) crosses that of the pipework, so a fault in
either moves flow, pressure and current together, as on a real one. Lags are counted in steps.
"""

from typing import Literal, get_args

import numpy as np

from somwatch.readings import Floats, Readings
from somwatch.times import SECOND

Fault = Literal["bearing_wear", "cavitation", "blocked_valve"]
FAULTS: tuple[Fault, ...] = get_args(Fault)

# Unit, and the standard deviation of the noise.
_SENSORS = {
    "speed": ("rpm", 3.0),
    "flow": ("m3/h", 0.35),
    "suction_pressure": ("bar", 0.01),
    "discharge_pressure": ("bar", 0.02),
    "motor_current": ("A", 0.1),
    "bearing_temperature": ("°C", 0.15),
    "vibration": ("mm/s", 0.06),
}
_FULL_SPEED = 2950  # rpm
_DUTIES = (0.75, 0.88, 1.0)  # of full speed
_SHUT_OFF_HEAD = 60.0  # m, at full speed
_STATIC_HEAD = 18.0  # m
_PUMP_DROOP = 0.004  # m of head lost in the pump for each (m3/h)^2
_PIPE_FRICTION = 0.008  # likewise in the pipework
_BAR_PER_METRE = 0.0981
_AMBIENT = 22.0  # °C
_START = 1_767_225_600 * SECOND  # 2026-01-01


class Pump:
    """The same seed gives the same readings, however they are cut into runs."""

    def __init__(self, seed: int = 0, *, start: int = _START, interval: int = SECOND) -> None:
        self.time = start
        """Of the next reading."""
        self._interval = interval
        self._planner, self._noise = np.random.default_rng(seed).spawn(2)
        self._choices: tuple[float, ...] = _DUTIES
        self._plan = np.empty(0)
        self._drive = _Lag(steps=3)
        self._bearing_heat = _Lag(steps=20)
        self._severity = np.zeros(len(FAULTS))
        self._target = np.zeros(len(FAULTS))
        self._growth = np.zeros(len(FAULTS))

    def run_flat_out(self) -> None:
        """Stay at full speed from now on, where it would otherwise change duty."""
        self._choices, self._plan = _DUTIES[-1:], np.empty(0)

    def start_fault(self, fault: Fault, *, severity: float = 1.0, ramp: int = 10) -> None:
        """Let a fault grow over `ramp` steps. At a severity of 1 it is plain to see."""
        which = FAULTS.index(fault)
        self._target[which] = severity
        self._growth[which] = severity / max(ramp, 1)

    def repair(self) -> None:
        """End every fault. A hot bearing still has to cool."""
        self._severity[:] = self._target[:] = 0

    def run(self, steps: int) -> Readings:
        elapsed = np.arange(steps + 1)
        severity = np.minimum(self._severity + np.outer(elapsed, self._growth), self._target)
        self._severity = severity[-1]
        wear, cavitation, blockage = severity[1:].T

        speed = self._drive(self._duties(steps))
        shut_off = _SHUT_OFF_HEAD * speed**2 / (1 + 0.08 * cavitation)
        friction = _PIPE_FRICTION * (1 + 1.5 * blockage)
        flow = np.sqrt(np.maximum(shut_off - _STATIC_HEAD, 0) / (_PUMP_DROOP + friction))
        suction = 1.4 - 1e-4 * flow**2 - 0.45 * cavitation
        discharge = suction + _BAR_PER_METRE * (shut_off - _PUMP_DROOP * flow**2)
        power = 4.5 * speed**3 + 0.1 * speed**2 * flow + 0.1 * wear  # kW
        current = np.hypot(6.0, 1.6 * power)  # magnetizing and load currents
        temperature = _AMBIENT + self._bearing_heat(26 * speed + 0.3 * power + 6 * wear)
        vibration = 1.8 * speed**2 + 2.0 * wear + 0.7 * cavitation + 0.2 * blockage

        values = np.column_stack(
            [_FULL_SPEED * speed, flow, suction, discharge, current, temperature, vibration]
        )
        spread = np.array([noise for _, noise in _SENSORS.values()])
        # Collapsing bubbles make flow, discharge pressure and vibration unsteady.
        unrest = 1 + np.outer(cavitation, [0, 2, 0, 2, 0, 0, 2])
        values += spread * unrest * self._noise.standard_normal(values.shape)
        times = self.time + self._interval * elapsed[:-1]
        self.time += self._interval * steps
        units = {name: unit for name, (unit, _) in _SENSORS.items()}
        return Readings(tuple(_SENSORS), times, values.round(3), units=units)

    def _duties(self, steps: int) -> Floats:
        while len(self._plan) < steps:
            duties = self._planner.choice(self._choices, 256)
            self._plan = np.append(self._plan, duties.repeat(self._planner.integers(30, 120, 256)))
        duties, self._plan = self._plan[:steps], self._plan[steps:]
        return duties


class _Lag:
    """A first-order lag that starts at rest."""

    def __init__(self, steps: int) -> None:
        weights = np.exp(-np.arange(10 * steps) / steps)
        self._weights = weights / weights.sum()
        self._past = np.empty(0)

    def __call__(self, inputs: Floats) -> Floats:
        if not len(inputs):
            return inputs
        memory = len(self._weights) - 1
        past = self._past if len(self._past) else np.full(memory, inputs[0])
        series = np.concatenate([past, inputs])
        self._past = series[-memory:]
        return np.convolve(series, self._weights, "valid")
