"""How the neighbourhood's radius and the learning rate fall as training goes on."""

from dataclasses import dataclass

import numpy as np

from somwatch.readings import Floats, Ints

_MOST_STAGES = 1000
_LEAST_RADIUS = 0.1  # no exponential reaches 0, and this already pulls no neighbour


def shrink(sigma: tuple[float, float], progress: Floats) -> Floats:
    """The radius, falling exponentially from first to last as progress goes from 0 to 1."""
    first, last = np.maximum(sigma, _LEAST_RADIUS)
    return np.where(progress < 1, first * (last / first) ** np.minimum(progress, 1), sigma[1])


@dataclass(frozen=True)
class Schedule:
    """Online training: an ordering phase, then a convergence phase at the last radius."""

    sigma: tuple[float, float]
    rate: tuple[float, float]
    steps: int

    @property
    def ordering_steps(self) -> int:
        return max(min(1000, self.steps // 2), self.steps // 10, 1)

    @property
    def last_stage(self) -> int:
        return min(self.ordering_steps, _MOST_STAGES)

    def stages(self, steps: Ints) -> Ints:
        """The radius falls in stages, so that a long phase computes few neighbourhoods."""
        return np.minimum(steps * self.last_stage // self.ordering_steps, self.last_stage)

    def sigmas(self, stages: Ints) -> Floats:
        return shrink(self.sigma, stages / self.last_stage)

    def rates(self, steps: Ints) -> Floats:
        first, last = self.rate
        return np.maximum(first * np.exp(-np.minimum(steps / self.ordering_steps, 100)), last)
