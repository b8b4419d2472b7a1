"""Reader for delimited text, with detection of the encoding and the separator."""

import codecs
import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.csv
lazy import charset_normalizer

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers.table import (
    HEAD_ROW_COUNT,
    RawTable,
    build_table,
    create_extra_cells_error,
    create_malformed_error,
    find_header_index,
    is_header_row,
)
from audit_core.ingestion.sources import HEAD_BYTES, StreamOpener, check_stream_limits
from audit_core.parallel import map_in_threads

ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
SEPARATORS = ",;\t|"
HEADER_SEARCH_ROW_COUNT = 10
PARSE_ERRORS: tuple[type[Exception], ...] = (csv.Error,)


def matches_signature(head: bytes) -> bool:
    """Return True for any `head`: text has no signature."""
    return True


def check_size(file_name: str, open_stream: StreamOpener) -> None:
    """Raise InputError, naming `file_name`, if the text from `open_stream` exceeds a limit."""
    # Separators are ASCII in every supported encoding, once UTF-16's zero bytes are removed.
    _, rows = split_head(open_stream().read(HEAD_BYTES).replace(b"\0", b"").decode("latin-1"))
    check_stream_limits(file_name, open_stream(), column_count=max(map(len, rows), default=1))


def parse_table(file_name: str, content: bytes) -> RawTable:
    """Parse the text `content` of `file_name`. Raises InputError if it is not a table."""
    decoded = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise InputError(
            f"{file_name} is not CSV text, Parquet or an Excel workbook.",
            code=ErrorCode.UNREADABLE_FILE,
            file_name=file_name,
        )
    # Re-encoding would hold two more copies of a large file.
    content = (content if decoded.encoding == "utf_8" else str(decoded).encode()).removeprefix(
        codecs.BOM_UTF8
    )
    del decoded
    separator, head_rows = split_head(content[:HEAD_BYTES].decode(errors="ignore"))
    if separator == " ":
        content = _convert_spaces_to_tabs(file_name, content, head_rows)
        separator = "\t"
        head_rows = _split_rows(content[:HEAD_BYTES].decode(errors="ignore"), separator)
    header_index = find_header_index(file_name, head_rows)
    width = max(map(len, head_rows[header_index:]))
    columns = _parse_csv(file_name, content, separator, width)

    def encode_column(index: int) -> RawColumn:
        # Frees each column's text as soon as it is encoded.
        column, columns[index] = columns[index], None
        return RawColumn.from_arrow(column[header_index + 1 :])

    raw_columns = map_in_threads(encode_column, range(width), row_count=len(columns[0]))
    headers = head_rows[header_index] + [""] * (width - len(head_rows[header_index]))
    return build_table(file_name, headers, raw_columns, header_index + 1, separator)


def split_head(text: str) -> tuple[str, list[list[str]]]:
    """Return the separator that gives most rows of `text` the same, largest, width, and those rows."""

    def score_regularity(rows: list[list[str]]) -> int:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        # Decimal commas split data rows evenly too, but never the header.
        header_widths = {len(row) for row in rows[:HEADER_SEARCH_ROW_COUNT] if is_header_row(row)}
        return max(
            (count * width * (1 + 9 * (width in header_widths)) for width, count in widths.items()), default=0
        )

    csv.field_size_limit(HEAD_BYTES * 2)
    splits = {separator: _split_rows(text, separator) for separator in SEPARATORS}
    separator, rows = max(splits.items(), key=lambda split: score_regularity(split[1]))
    # Spaces also occur inside names and values, so they are the separator only if no other gives a header.
    if _find_regular_header(rows) is None:
        space_rows = list(islice(_split_on_spaces(text), HEAD_ROW_COUNT))
        index = _find_regular_header(space_rows)
        if index is not None and not set(SEPARATORS) & set("".join(space_rows[index])):
            return " ", space_rows
    return separator, rows


def _split_rows(text: str, separator: str) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), HEAD_ROW_COUNT))


def _split_on_spaces(text: str) -> Iterator[list[str]]:
    lines = (line.strip() for line in io.StringIO(text, newline=None))
    return csv.reader(lines, delimiter=" ", skipinitialspace=True)


def _find_regular_header(rows: list[list[str]]) -> int | None:
    """Return the index of the first of `rows` that has the most frequent width, if it is a header."""
    widths = [len(row) for row in rows]
    index = widths.index(mode(filter(None, widths))) if any(widths) else None
    return index if index is not None and is_header_row(rows[index]) else None


def _convert_spaces_to_tabs(file_name: str, content: bytes, head_rows: list[list[str]]) -> bytes:
    """Return `content` with tabs as separators. A ragged row is an error, since its empty cell is unknown."""
    header_index = _find_regular_header(head_rows) or 0
    width = len(head_rows[header_index])
    writer = csv.writer(output := io.StringIO(), delimiter="\t")
    for index, row in enumerate(_split_on_spaces(content.decode())):
        if index > header_index and row and len(row) != width:
            raise create_malformed_error(
                f"Row {index + 1:,} of {file_name} has {len(row)} space-separated values, but the header has "
                f"{width}. Write a missing value as NA, and quote a value that contains a space.",
                file_name,
                row_number=index + 1,
            )
        writer.writerow(row if index >= header_index else [" ".join(row)])
    return output.getvalue().encode()


def _parse_csv(
    file_name: str, content: bytes, separator: str, width: int, *, use_threads: bool = True
) -> list[pa.ChunkedArray]:
    """Return the columns as text. Short rows are padded, because spreadsheets drop trailing empty cells."""
    ragged_rows: dict[int, list[str]] = {}

    def collect_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        ragged_rows[(row.number or 0) - 1] = next(csv.reader([row.text], delimiter=separator), [])
        return "skip"

    column_names = [str(i) for i in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(content),
        pyarrow.csv.ReadOptions(column_names=column_names, use_threads=use_threads, block_size=1 << 24),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(column_names, pa.string())),
    )
    if not ragged_rows:
        return table.columns
    if use_threads:
        del table  # Only a serial read knows the numbers of the ragged rows.
        return _parse_csv(file_name, content, separator, width, use_threads=False)
    for index, row in ragged_rows.items():
        if any(cell.strip() for cell in row[width:]):
            raise create_extra_cells_error(file_name, index + 1)
        if row and row[-1].count("\n") > 1:
            raise create_malformed_error(
                f"Row {index + 1:,} of {file_name} opens a quotation mark that is never closed.",
                file_name,
                row_number=index + 1,
            )
    padded_rows = [dict(zip(column_names, row, strict=False)) for row in ragged_rows.values()]
    is_ragged = np.zeros(len(table) + len(ragged_rows), dtype=bool)
    is_ragged[list(ragged_rows)] = True
    order = np.where(is_ragged, len(table) + np.cumsum(is_ragged), np.cumsum(~is_ragged)) - 1
    return pa.concat_tables([table, pa.Table.from_pylist(padded_rows, table.schema)]).take(order).columns
