"""Atomic and durable file writes."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from somwatch.errors import InputError

# The directory cannot be opened for reading, or its file system has no directory fsync.
_SYNC_UNSUPPORTED = {errno.EACCES, errno.EPERM, errno.EINVAL, errno.ENOTSUP, errno.EROFS}


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` only if the block ends without an error.

    On return, the new content survives a power loss.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        stream = temporary_path.open("xb")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    try:
        with stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory`, and of its ancestors up to the mount point.

    An ancestor may have just been created, by this or another process, without being flushed.
    """
    directory = directory.resolve()
    for ancestor in (directory, *directory.parents):
        try:
            descriptor = os.open(ancestor, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            if error.errno not in _SYNC_UNSUPPORTED:
                raise
        if ancestor.is_mount():
            break
