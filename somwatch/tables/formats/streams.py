"""A text file, packed or not, as pieces of UTF-8 that end with a line."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from somwatch.errors import InputError
from somwatch.tables.limits import MAX_LINE_BYTES, MAX_PACKING_RATIO, MAX_UNPACKED_BYTES
from somwatch.text import encoding_of

PIECE_BYTES = 16 << 20

Source = Path | bytes
"""A file, or a request's body, which the server has unpacked already."""


def text_pieces(source: Source, name: str, encoding: str) -> Iterator[bytes]:
    """Whole lines, which end in LF."""
    blocks: list[bytes] = []
    for block in text_blocks(source, name, encoding):
        if len(block) - block.rfind(b"\n", 0, -1) > MAX_LINE_BYTES:
            raise InputError(
                f"{name} has a line of over {MAX_LINE_BYTES >> 20} MB, which is the limit. "
                "Give a table with a row for each time."
            )
        blocks.append(block)
        if sum(map(len, blocks)) >= PIECE_BYTES:
            lines = b"".join(blocks)
            end = _end_of_last_record(lines)
            blocks = [lines[end:]]
            if end:
                yield lines[:end]
    if any(blocks):
        yield b"".join(blocks)


def text_blocks(source: Source, name: str, encoding: str) -> Iterator[bytes]:
    """Small enough for the processor's cache. Each ends with a line, unless that is too long."""
    with _unpacked(source, name) as (file, stream):
        try:
            text = io.TextIOWrapper(stream, encoding, errors="replace")
            while block := text.read(PIECE_BYTES // 128) + text.readline(MAX_LINE_BYTES):
                allowed = min(MAX_PACKING_RATIO * file.tell() + (4 << 20), MAX_UNPACKED_BYTES)
                if stream is not file and stream.tell() > allowed:
                    raise InputError(
                        f"{name} unpacks to over {MAX_PACKING_RATIO} times its size, or over "
                        f"{MAX_UNPACKED_BYTES >> 30} GB. If you trust it, unpack it first."
                    )
                yield block.removeprefix("\ufeff").encode()
        except LookupError:
            raise InputError(f'"{encoding}" is not an encoding. Try utf-8 or cp1251.') from None
        except UnicodeError as error:
            raise InputError(f"{name} is not {encoding}: {error}. Check --encoding.") from None


def find_encoding(source: Source, name: str) -> str:
    with _unpacked(source, name) as (_, stream):
        lines = stream.read(PIECE_BYTES) + stream.readline(MAX_LINE_BYTES)
    return encoding_of(lines + b"\0" * (-len(lines) % 4), name)  # whole characters of UTF-16 too


@contextmanager
def _unpacked(source: Source, name: str) -> Iterator[tuple[BinaryIO, Any]]:
    """The file, and a stream of its content."""
    if isinstance(source, bytes):
        yield (body := io.BytesIO(source)), body
        return
    with source.open("rb") as file:
        try:
            yield file, gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except EOFError, gzip.BadGzipFile, zlib.error:
            raise InputError(f"{name} is a damaged or incomplete gzip file.") from None


def _end_of_last_record(block: bytes) -> int:
    """The last line end that is outside quotes, unless a lone quote puts them all inside."""
    end = last = block.rfind(b"\n") + 1
    inside = b'"' in block and block.count(b'"', 0, end) % 2
    while inside and end and last - end < MAX_LINE_BYTES // 16:
        start = block.rfind(b"\n", 0, end - 1) + 1
        inside, end = inside ^ block.count(b'"', start, end) % 2, start
    return last if inside else end
