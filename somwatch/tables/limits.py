"""The largest input that is read. Anything past a limit is refused as soon as it shows."""

from somwatch.errors import InputError

MAX_COLUMNS = 10_000
MAX_SENSORS = 2_000
MAX_MACHINES = 10_000
MAX_TAGS = 200_000
MAX_LINE_BYTES = 1 << 20
MAX_UNPACKED_BYTES = 16 << 30
MAX_PACKING_RATIO = 200
# A workbook, a JSON array and the answer to a query are each held whole.
MAX_DOCUMENT_BYTES = 512 << 20
MAX_DOCUMENT_CELLS = 20_000_000
MAX_QUERY_STEPS = 10_000_000
MAX_QUERY_POINTS = 50_000_000


def check_width(count: int, name: str, what: str = "columns") -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name} has more than {MAX_COLUMNS:,} {what}, which is the limit. "
            "Export fewer, with a row for each time."
        )
