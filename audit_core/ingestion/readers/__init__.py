"""The reader registry. A file format is one module that implements `TableReader`, listed in `READERS`."""

from typing import Protocol

import pyarrow as pa

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.readers import excel, parquet, statistical, text
from audit_core.ingestion.readers.parquet import serialize_frame
from audit_core.ingestion.readers.table import RawTable
from audit_core.ingestion.sources import HEAD_BYTES, LoanFile, StreamOpener, open_decompressed, read_content

__all__ = ["READERS", "RawTable", "TableReader", "read_table", "serialize_frame"]


class TableReader(Protocol):
    """The interface of a reader module."""

    # What its parser raises for corrupt content, besides Arrow's errors and OSError.
    PARSE_ERRORS: tuple[type[Exception], ...]

    def matches_signature(self, head: bytes) -> bool:
        """Return whether `head`, the first `HEAD_BYTES` after decompression, is of this format."""

    def check_size(self, file_name: str, open_stream: StreamOpener) -> None:
        """Raise InputError if `file_name` exceeds a limit, without loading `open_stream()` into memory."""

    def parse_table(self, file_name: str, content: bytes) -> RawTable:
        """Parse the decompressed `content` of `file_name`."""


# The first match is used. Text matches any content, so it is last.
READERS: tuple[TableReader, ...] = (parquet, excel, statistical, text)


def read_table(file: LoanFile) -> RawTable:
    """Decompress `file`, detect its format and return its table.

    Raises InputError if it is unreadable, malformed or over a limit.
    """
    parse_errors = tuple(error_type for reader in READERS for error_type in reader.PARSE_ERRORS)
    unreadable_errors: tuple[type[Exception], ...] = (pa.ArrowException, OSError, *parse_errors)
    try:
        with open_decompressed(file) as open_stream:
            head = open_stream().read(HEAD_BYTES)
            reader = next(reader for reader in READERS if reader.matches_signature(head))
            reader.check_size(file.name, open_stream)
            content = read_content(file.name, open_stream())
        return reader.parse_table(file.name, content)
    except MemoryError as error:
        raise InputError(
            f"There is not enough memory to read {file.name}. Split it.",
            code=ErrorCode.LIMIT_EXCEEDED,
            file_name=file.name,
        ) from error
    except unreadable_errors as error:
        raise InputError(
            f"{file.name} could not be read as a table: {str(error)[:200]}",
            code=ErrorCode.UNREADABLE_FILE,
            file_name=file.name,
        ) from error
