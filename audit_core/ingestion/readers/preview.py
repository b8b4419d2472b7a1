"""The first rows of a file, for decisions that must not load a large performance history."""

import pyarrow as pa
import pyarrow.parquet

from audit_core.errors import InputError
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers import READERS, parquet, read_table, text
from audit_core.ingestion.readers.table import RawTable, build_table
from audit_core.ingestion.sources import HEAD_BYTES, LoanFile, open_decompressed

PREVIEW_BYTES = 1024**2
PREVIEW_ROW_COUNT = 10_000


def read_preview(file: LoanFile) -> RawTable | None:
    """Return the first rows of a text or Parquet `file`, or all rows of another format.

    The result is None if they cannot be parsed: reading the whole file then reports the cause.
    """
    try:
        with open_decompressed(file) as open_stream:
            head = open_stream().read(PREVIEW_BYTES)
            reader = next(reader for reader in READERS if reader.matches_signature(head[:HEAD_BYTES]))
            if reader is parquet:
                batch = next(pyarrow.parquet.ParquetFile(open_stream()).iter_batches(PREVIEW_ROW_COUNT), None)
                if batch is None:
                    return None
                columns = list(map(RawColumn.from_arrow, pa.Table.from_batches([batch]).columns))
                return build_table(file.name, batch.schema.names, columns, row_offset=0)
        if reader is text and len(head) == PREVIEW_BYTES:
            # In UTF-16 LE, a null byte completes the line feed.
            end = head.rfind(b"\n") + (2 if head.startswith(b"\xff\xfe") else 1)
            return read_table(LoanFile(file.name, head[:end]))
        return read_table(file)
    except InputError, pa.ArrowException, OSError:
        return None
