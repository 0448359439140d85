"""A made-up fan with weather, a bearing that lags its load, and three windings."""

import numpy as np
from scipy.signal import lfilter

from somwatch.readings import Readings
from somwatch.times import MINUTE
from tests.support.plant import START

WINDINGS = ("winding1", "winding2", "winding3")


def fan(rows, seed, ambient=15.0, top_load=1.0, stopped=0.0):
    """A row every ten minutes. The load changes every six hours; a stop lasts twelve."""
    random = np.random.default_rng(seed)

    def noise(size):
        return random.normal(0, size, rows)

    def lagging(values, steps):
        return lfilter([1 / steps], [1, 1 / steps - 1], values - values[0]) + values[0]

    load = top_load * random.uniform(0.55, 1, rows // 36 + 1).repeat(36)[:rows]
    load *= (random.random(rows // 72 + 1) >= stopped).repeat(72)[:rows]
    air = (
        ambient + 4 * np.sin(np.arange(rows) * np.pi / 72) + lfilter([0.15], [1, -0.997], noise(1))
    )
    winding = air + lagging(60 * load**2, 6) + lfilter([0.25], [1, -0.98], noise(1))
    columns = {
        "speed": 1500 * load + noise(3) * (load > 0),
        "flow": 100 * load + noise(0.8) * (load > 0),
        "current": (5 + 45 * load**3 + noise(0.3)) * (load > 0),
        "ambient": air + noise(0.2),
        "bearing": air + lagging(35 * load, 12) + noise(0.3),
        "vibration": 0.05 + (2 + noise(0.05)) * load,
        **{name: winding + place + noise(0.3) for place, name in enumerate(WINDINGS)},
    }
    times = START + np.arange(rows) * 10 * MINUTE
    return Readings(tuple(columns), times, np.column_stack(list(columns.values())))
