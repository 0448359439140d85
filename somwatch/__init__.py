"""Machine-condition monitoring with self-organizing maps."""

# Lazy, so that `somwatch --help` does not import NumPy.
lazy from somwatch.api.monitor import Fleet, Monitor, fit, load
lazy from somwatch.errors import InputError
lazy from somwatch.som import SOM, LVQClassifier

__version__ = "0.1.0.dev0"
__all__ = ["SOM", "Fleet", "InputError", "LVQClassifier", "Monitor", "fit", "load"]
