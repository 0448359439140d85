"""Files, frames and history queries to `Readings`, and results to files. It never sees a model.

`formats` opens a `Table` of cells; `layout` gives each column its role; and `assemble` turns the
cells into each machine's readings, in order of time.
"""

from somwatch.tables.assemble.timeline import Timeline
from somwatch.tables.formats.opening import files_by_machine
from somwatch.tables.log import ReadLog
from somwatch.tables.reader import Dataset, paths_of, read_data

__all__ = ["Dataset", "ReadLog", "Timeline", "files_by_machine", "paths_of", "read_data"]
