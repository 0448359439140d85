"""Recordings to Readings of their features: a row for each snapshot, or for each frame."""

from somwatch.tables.waveforms.features import Extracted
from somwatch.tables.waveforms.files import are_waveforms
from somwatch.tables.waveforms.read import decode_waveform, read_waveforms

__all__ = ["Extracted", "are_waveforms", "decode_waveform", "read_waveforms"]
