"""Healthy readings in, a calibrated model out."""

from somwatch.train.prepare.grading import grade_sensors
from somwatch.train.summary import summarize
from somwatch.train.training import train

__all__ = ["grade_sensors", "summarize", "train"]
