"""What the daemon remembers of each machine's steps, in a database of its own.

Steps go into a journal, a row for each commit. Now and then the journal is folded into chunks, each
of one machine: in full for a week and around events, and as hours for a year.
"""

from somwatch.history.reader import HistoryReader, Track
from somwatch.history.writer import HistoryWriter

__all__ = ["HistoryReader", "HistoryWriter", "Track"]
