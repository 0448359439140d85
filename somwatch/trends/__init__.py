"""Which sensors are drifting from what is expected of them, how fast, and until when."""

from somwatch.trends.drift import Deviations
from somwatch.trends.outlook import (
    WINDOW,
    MachineTrends,
    SensorTrend,
    check_limits,
    find_trends,
    soonest_first,
)
from somwatch.trends.sisters import compare_sisters

__all__ = [
    "WINDOW",
    "Deviations",
    "MachineTrends",
    "SensorTrend",
    "check_limits",
    "compare_sisters",
    "find_trends",
    "soonest_first",
]
