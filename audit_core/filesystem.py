"""Atomic file replacement."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Replace `path` with a completely written file, or leave it unchanged.

    Parameters
    ----------
    path : Path
        The destination. The caller must be its only writer.

    Yields
    ------
    Path
        A temporary path beside `path` to write to. It is removed if the block raises.
    """
    temporary_path = path.with_name(f".{path.name}.tmp")
    temporary_path.unlink(missing_ok=True)  # Left by a killed process.
    try:
        yield temporary_path
        with temporary_path.open("r+b") as stream:
            os.fsync(stream.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
