"""Reader for SAS, SPSS and Stata files."""

import io
import re
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import pyreadstat

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers.statistical_dates import Vendor, convert_dates
from audit_core.ingestion.readers.table import RawTable, build_table, create_malformed_error
from audit_core.ingestion.sources import MAX_ROW_COUNT, StreamOpener, check_limits, check_stream_limits

XPORT_SIGNATURE, XPORT_RECORD_BYTES = b"HEADER RECORD*******LIB", 80
# By signature pattern, the vendor and the name of pyreadstat's function.
FILE_FORMATS: dict[bytes, tuple[Vendor, str]] = {
    rb"\x00{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    re.escape(XPORT_SIGNATURE): ("SAS", "read_xport"),
    rb"\$FL[23]@\(#\)": ("SPSS", "read_sav"),
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00": ("Stata", "read_dta"),
}
SIGNATURE_BYTES = 32
PARSE_ERRORS: tuple[type[Exception], ...] = ()


def matches_signature(head: bytes) -> bool:
    """Return whether `head` starts a .sas7bdat, .xpt, .sav, .zsav or .dta file."""
    return any(re.match(pattern, head) for pattern in FILE_FORMATS)


def check_size(file_name: str, open_stream: StreamOpener) -> None:
    """Raise InputError, naming `file_name`, if the size or the shape from `open_stream` exceeds a limit."""
    check_stream_limits(file_name, open_stream())
    _, metadata, _ = _read_stream(file_name, open_stream(), metadataonly=True)
    row_count = metadata.number_rows
    if row_count is None:  # A transport file's header has no row count.
        first_column, _, _ = _read_stream(
            file_name, open_stream(), usecols=metadata.column_names[:1], row_limit=MAX_ROW_COUNT + 1
        )
        row_count = len(first_column)
    check_limits(file_name, row_count=row_count, column_count=len(metadata.column_names))


def parse_table(file_name: str, content: bytes) -> RawTable:
    """Parse the `content` of `file_name`, with its date formats and value labels applied."""
    if content.startswith(XPORT_SIGNATURE) and len(content) % XPORT_RECORD_BYTES:
        raise create_malformed_error(f"{file_name} is truncated: its last record is incomplete.", file_name)
    frame, metadata, vendor = _read_stream(file_name, io.BytesIO(content))
    raw_columns = [
        RawColumn.from_arrow(
            _convert_column(
                frame[name],
                vendor,
                metadata.original_variable_types.get(name) or "",
                metadata.variable_value_labels.get(name, {}),
            )
        )
        for name in frame
    ]
    return build_table(file_name, list(frame), raw_columns, row_offset=0)


def _read_stream(file_name: str, stream: IO[bytes], **options: Any) -> tuple[pd.DataFrame, Any, Vendor]:
    head = stream.read(SIGNATURE_BYTES)
    vendor, function_name = next(value for pattern, value in FILE_FORMATS.items() if re.match(pattern, head))

    def read_with_encoding(encoding: str | None) -> tuple[pd.DataFrame, Any, Vendor]:
        stream.seek(0)
        # pyreadstat's own conversion omits the monthly and quarterly formats.
        frame, metadata = getattr(pyreadstat, function_name)(
            stream, disable_datetime_conversion=True, encoding=encoding, **options
        )
        return frame, metadata, vendor

    try:
        try:
            return read_with_encoding(None)
        except UnicodeDecodeError:  # A transport file declares no encoding.
            return read_with_encoding("WINDOWS-1252")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeDecodeError) as error:
        raise InputError(
            f"{file_name} could not be read as a {vendor} file: {str(error)[:200]}",
            code=ErrorCode.UNREADABLE_FILE,
            file_name=file_name,
        ) from error


def _convert_column(column: pd.Series, vendor: Vendor, format_name: str, labels: dict[Any, str]) -> pa.Array:
    # A quantity may label only its special codes, such as 99 for "unknown", and must stay numeric.
    if labels and column.dropna().isin([*labels, ""]).all():
        return pa.array(column.map(labels).astype("str"), from_pandas=True)
    values = pa.array(column, from_pandas=True)
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False).astype(np.float64)
        if (dates := convert_dates(numbers, vendor, format_name)) is not None:
            return dates
        # SAS and SPSS store ids and YYYYMMDD dates as doubles, whose text would have an exponent.
        if np.all(np.isnan(numbers) | ((numbers == np.floor(numbers)) & (np.abs(numbers) <= 2**53))):
            return values.cast(pa.int64())
    return values
