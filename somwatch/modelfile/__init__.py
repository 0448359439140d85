"""The `.somw` file: a zip of one JSON document and plain NumPy arrays."""

from somwatch.modelfile.archive import SUFFIX, load_model, save_model
from somwatch.modelfile.schema import FORMAT

__all__ = ["FORMAT", "SUFFIX", "load_model", "save_model"]
