"""Reader for Parquet, and serialization of a DataFrame to it."""

import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers.table import RawTable, build_table
from audit_core.ingestion.sources import LoanFile, StreamOpener, check_limits, check_stream_limits

PARSE_ERRORS: tuple[type[Exception], ...] = ()


def matches_signature(head: bytes) -> bool:
    """Return whether `head` starts a Parquet file."""
    return head.startswith(b"PAR1")


def check_size(file_name: str, open_stream: StreamOpener) -> None:
    """Raise InputError, naming `file_name`, if the footer or the size from `open_stream` exceeds a limit."""
    metadata = pyarrow.parquet.read_metadata(open_stream())
    byte_count = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    check_limits(
        file_name, byte_count=byte_count, row_count=metadata.num_rows, column_count=metadata.num_columns
    )
    check_stream_limits(file_name, open_stream())


def parse_table(file_name: str, content: bytes) -> RawTable:
    """Parse the Parquet `content` of `file_name`, without the unnamed index levels that pandas writes."""
    table = pyarrow.parquet.ParquetFile(pa.BufferReader(content)).read()
    table = table.select(
        [index for index, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    )
    return build_table(
        file_name, table.column_names, list(map(RawColumn.from_arrow, table.columns)), row_offset=0
    )


def serialize_frame(frame: pd.DataFrame, name: str = "DataFrame") -> LoanFile:
    """Return `frame` as a Parquet file called `name`, so that it is read, hashed and stored like any file.

    Raises InputError if `frame` exceeds a limit.
    """
    check_limits(name, row_count=len(frame), column_count=frame.shape[1])
    arrays = [
        pa.array(column.astype("str") if _has_object_dtype(column) else column, from_pandas=True)
        for _, column in frame.items()
    ]
    table = pa.Table.from_arrays(arrays, names=[str(header) for header in frame.columns])
    pyarrow.parquet.write_table(table, content := io.BytesIO())
    return LoanFile(name, content.getvalue())


def _has_object_dtype(column: pd.Series) -> bool:
    return column.dtype == object or isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype)
