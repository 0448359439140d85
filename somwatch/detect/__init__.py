"""Readings in; statuses, scores and alarms out. No clock and no I/O."""

from somwatch.detect.detector import Detector, load_all_kernels, load_scoring_kernels
from somwatch.detect.model import Atlas, Model, Stretch, Summary
from somwatch.detect.results import Alarm, Cause, Health, Latest, Severity, Status, Steps

__all__ = [
    "Alarm",
    "Atlas",
    "Cause",
    "Detector",
    "Health",
    "Latest",
    "Model",
    "Severity",
    "Status",
    "Steps",
    "Stretch",
    "Summary",
    "load_all_kernels",
    "load_scoring_kernels",
]
