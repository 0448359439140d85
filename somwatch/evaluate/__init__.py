"""Backtests: a loop over the detector, and measures of what it found."""

from somwatch.evaluate.evaluation import Evaluation, VerdictSpan, evaluate
from somwatch.evaluate.labels import Fault, faults_in_column
from somwatch.evaluate.runs import Backtest, backtest
from somwatch.evaluate.total import Total, add_up

__all__ = [
    "Backtest",
    "Evaluation",
    "Fault",
    "Total",
    "VerdictSpan",
    "add_up",
    "backtest",
    "evaluate",
    "faults_in_column",
]
