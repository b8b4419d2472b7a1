"""Stored copies of loan files. Each is named by its SHA-256, which is checked whenever it is used."""

import hashlib
import shutil
from functools import lru_cache
from pathlib import Path

from audit_core.errors import ErrorCode, InputError, WorkspaceError
from audit_core.filesystem import write_atomically
from audit_core.ingestion.sources import LoanFile


def store_copy(file: LoanFile, directory: Path) -> None:
    """Copy `file` into `directory`, unless an intact copy is there.

    Raises
    ------
    InputError
        If the content of `file` changes during the copy.
    """
    path = directory / file.sha256
    if path.exists() and _hash_file(path) == file.sha256:
        return
    directory.mkdir(exist_ok=True)
    with write_atomically(path) as temporary_path:
        with file.open_stream() as source, temporary_path.open("wb") as destination:
            shutil.copyfileobj(source, destination)
        if _hash_file(temporary_path) != file.sha256:
            raise InputError(
                f"{file.name} changed while it was being read. Try again.",
                code=ErrorCode.CONCURRENT_CHANGE,
                file_name=file.name,
            )


def check_copy(path: Path, file_name: str) -> None:
    """Check the copy at `path` of the file that was uploaded as `file_name`.

    Raises
    ------
    WorkspaceError
        If the copy is missing, or its SHA-256 differs from its name.
    """
    repair_hint = "Add the original file to the portfolio again to repair it."
    if not path.exists():
        raise WorkspaceError(
            f"The stored copy of {file_name} is missing. {repair_hint}",
            code=ErrorCode.CORRUPT_DATA,
            file_name=file_name,
        )
    if (actual_sha256 := _hash_file(path)) != path.name:
        raise WorkspaceError(
            f"The stored copy of {file_name} is corrupt: its SHA-256 is {actual_sha256}, not {path.name}. "
            f"{repair_hint}",
            code=ErrorCode.CORRUPT_DATA,
            file_name=file_name,
            actual_sha256=actual_sha256,
            expected_sha256=path.name,
        )


def _hash_file(path: Path) -> str:
    stat_result = path.stat()
    return _hash_file_version(
        path, (stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns)
    )


@lru_cache(maxsize=256)
def _hash_file_version(path: Path, stat_signature: tuple[int, ...]) -> str:
    """`stat_signature` is part of the cache key, so that a modified file is hashed again."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
