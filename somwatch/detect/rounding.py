"""Dropping the last bits, which vary with the back end and the block size, from what is stored."""

from typing import Any

import numpy as np

_MANTISSA_BITS = 20


def round_mantissa(values: Any, min_magnitude: float = 0.0) -> Any:
    """To about six digits of each value, or of `min_magnitude` where that is larger."""
    exponents = np.frexp(np.maximum(np.abs(values), max(min_magnitude, 1e-300)))[1]
    quantum = np.ldexp(1.0, exponents - _MANTISSA_BITS)
    return np.round(values / quantum) * quantum + 0.0
