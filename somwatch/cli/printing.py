"""Results go to standard output; progress and remarks go to standard error."""

import re
import sys
from collections.abc import Iterable, Sequence

import msgspec

# Names come from files, and an escape sequence in one must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def tell(sentence: str) -> None:
    print(_CONTROL.sub(" ", sentence), file=sys.stderr, flush=True)


def show(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(_CONTROL.sub(" ", text).encode(encoding, "backslashreplace").decode(encoding))


def show_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value, enc_hook=str)) + b"\n")
    sys.stdout.buffer.flush()


def tabulate(
    heads: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[int] = ()
) -> str:
    """Aligned columns; those numbered in `right` are flush right."""
    lines = [list(heads), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if place in right else cell.ljust(width)
            for place, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    )
