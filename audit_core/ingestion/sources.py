"""Loan files: decompression and size limits."""

import gzip
import hashlib
import io
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from audit_core.base import FrozenModel
from audit_core.errors import ErrorCode, InputError

MAX_BYTES = 2 * 1024**3
MAX_HISTORY_BYTES = 64 * 1024**3
MAX_ROW_COUNT = 10_000_000
MAX_COLUMN_COUNT = 1_000
MAX_CELL_COUNT = 400_000_000
CHUNK_BYTES, HEAD_BYTES = 1 << 22, 1 << 20
ZIP_SIGNATURE = b"PK\x03\x04"
# `Path` collapses the two slashes. A single letter is a Windows drive.
URL_PATTERN = r"[\w+]{2,}:[/\\]"

type StreamOpener = Callable[[], IO[bytes]]


class SqlQuery(FrozenModel):
    """The `sql` that produced a snapshot. `connection` is a name, or a URL without its password."""

    connection: str
    sql: str


@dataclass(frozen=True)
class LoanFile:
    """A file on disk, or an upload or a snapshot of a `query` that is still in memory."""

    name: str
    content: Path | bytes
    query: SqlQuery | None = None

    @classmethod
    def from_path(cls, path: str | Path) -> LoanFile:
        """Return the file at `path`. Raises InputError if it is missing or not readable."""
        if not Path(path).is_file():
            if re.match(URL_PATTERN, str(path)):  # It is not quoted, because it may contain a password.
                raise InputError(
                    "A URL was given as a file. A database needs a connection and a query.",
                    code=ErrorCode.FILE_NOT_FOUND,
                )
            raise InputError(f"There is no file at {path}.", code=ErrorCode.FILE_NOT_FOUND, path=str(path))
        if not os.access(path, os.R_OK):
            raise InputError(
                f"There is no permission to read {path}.", code=ErrorCode.UNREADABLE_FILE, path=str(path)
            )
        return cls(Path(path).name, Path(path))

    def open_stream(self) -> IO[bytes]:
        """Open the stored bytes, without decompression."""
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    @cached_property
    def sha256(self) -> str:
        """The hexadecimal SHA-256 of the stored bytes. Raises InputError above `MAX_HISTORY_BYTES`."""
        with self.open_stream() as stream:
            _check_stored_size(self.name, stream)
            stream.seek(0)
            return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").hexdigest()


def check_limits(file_name: str, *, byte_count: int = 0, row_count: int = 0, column_count: int = 0) -> None:
    """Check the size of a table against the documented limits.

    Parameters
    ----------
    file_name
        The name of the table, for the error message.
    byte_count, row_count, column_count
        Its decompressed size and its shape, as far as they are known.

    Raises
    ------
    InputError
        If one of them, or the cell count, exceeds its limit.
    """
    for count, limit, description in (
        (byte_count, MAX_BYTES, f"{MAX_BYTES / 1024**3:g} GB after unpacking"),
        (row_count, MAX_ROW_COUNT, f"{MAX_ROW_COUNT:,} rows"),
        (column_count, MAX_COLUMN_COUNT, f"{MAX_COLUMN_COUNT:,} columns"),
        (row_count * column_count, MAX_CELL_COUNT, f"{MAX_CELL_COUNT:,} cells"),
    ):
        if count > limit:
            raise InputError(
                f"{file_name} is over the limit of {description}. Split it, or drop columns you don't need.",
                code=ErrorCode.LIMIT_EXCEEDED,
                file_name=file_name,
                limit=limit,
            )


def check_stream_limits(file_name: str, stream: IO[bytes], *, column_count: int = 0) -> None:
    """Apply `check_limits` to a stream in constant memory.

    Parameters
    ----------
    file_name
        The name of the table, for the error message.
    stream
        The decompressed bytes.
    column_count
        The width of a text table. Lines are counted as rows only if it is given.
    """
    byte_count = line_count = 0
    while chunk := stream.read(CHUNK_BYTES):
        byte_count += len(chunk)
        line_count += chunk.count(b"\n") if column_count else 0
        check_limits(file_name, byte_count=byte_count, row_count=line_count - 1, column_count=column_count)


@contextmanager
def open_decompressed(file: LoanFile, *, is_history: bool = False) -> Generator[StreamOpener]:
    """Yield a function that opens the decompressed bytes of `file` at offset 0.

    Raises InputError if its archive is corrupt, encrypted or over the byte limit, which is
    `MAX_HISTORY_BYTES` if `is_history`.
    """
    try:
        with file.open_stream() as stream:
            if not is_history:
                check_limits(file.name, byte_count=stream.seek(0, io.SEEK_END))
            _check_stored_size(file.name, stream)
            yield _create_opener(file.name, stream)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{file.name} could not be unpacked: it is damaged, cut short or locked.",
            code=ErrorCode.UNREADABLE_FILE,
            file_name=file.name,
        ) from error


def read_content(file_name: str, stream: IO[bytes]) -> bytes:
    """Return all of `stream`. Raises InputError if `file_name` is empty or is an oversized ZIP container."""
    content = stream.read()
    if content.startswith(ZIP_SIGNATURE):
        _list_archive_members(file_name, zipfile.ZipFile(io.BytesIO(content)))
    if not content or content.isspace():
        raise InputError(f"{file_name} is empty.", code=ErrorCode.MALFORMED_TABLE, file_name=file_name)
    return content


def _check_stored_size(file_name: str, stream: IO[bytes]) -> None:
    if stream.seek(0, io.SEEK_END) > MAX_HISTORY_BYTES:
        raise InputError(
            f"{file_name} is over the limit of {MAX_HISTORY_BYTES / 1024**3:g} GB for any file. Split it.",
            code=ErrorCode.LIMIT_EXCEEDED,
            file_name=file_name,
            limit=MAX_HISTORY_BYTES,
        )


def _create_opener(name: str, stream: IO[bytes]) -> StreamOpener:
    def rewind_stream() -> IO[bytes]:
        stream.seek(0)
        return stream

    magic = rewind_stream().read(4)
    if magic.startswith(b"\x1f\x8b"):
        return lambda: cast(IO[bytes], gzip.GzipFile(fileobj=rewind_stream()))
    if magic != ZIP_SIGNATURE:
        return rewind_stream
    archive = zipfile.ZipFile(stream)
    members = _list_archive_members(name, archive)
    # Office Open XML and OpenDocument files are ZIP containers, which their reader opens itself.
    if {"[Content_Types].xml", "mimetype"} & set(members):
        return rewind_stream
    if len(members) != 1:
        raise InputError(
            f"{name} holds {len(members)} files. Unzip it and give the loan files themselves.",
            code=ErrorCode.UNREADABLE_FILE,
            file_name=name,
            member_count=len(members),
        )
    return lambda: archive.open(members[0])


def _list_archive_members(name: str, archive: zipfile.ZipFile) -> list[str]:
    check_limits(name, byte_count=sum(member.file_size for member in archive.infolist()))
    return [
        member.filename
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(".")
    ]
