"""Simulated pumps, and the show that `somwatch demo` puts on with them."""

from somwatch.demo.pump import FAULTS, Fault, Pump

__all__ = ["FAULTS", "Fault", "Pump"]
