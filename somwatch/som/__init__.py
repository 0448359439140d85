"""Self-organizing maps: arrays in, arrays out."""

from somwatch.som.lvq import LVQClassifier
from somwatch.som.map import SOM

__all__ = ["SOM", "LVQClassifier"]
