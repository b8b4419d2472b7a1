"""Reader for Excel and OpenDocument workbooks."""

import io
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from audit_core.errors import InputError
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.readers.table import (
    HEAD_ROW_COUNT,
    RawTable,
    SheetRecord,
    build_table,
    create_malformed_error,
    find_header_index,
)
from audit_core.ingestion.readers.xlsx_formats import XlsxFormats
from audit_core.ingestion.sources import ZIP_SIGNATURE, StreamOpener, check_limits, check_stream_limits
from audit_core.loans.schema import normalize_name

OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# A sheet is read if its columns are a subset or superset of the largest table's, and at least this similar.
MIN_SHARED_COLUMN_SHARE = 0.75
PARSE_ERRORS: tuple[type[Exception], ...] = (CalamineError, ParseError)


def matches_signature(head: bytes) -> bool:
    """Return whether `head` starts a ZIP-based or a legacy binary workbook."""
    return head.startswith((ZIP_SIGNATURE, OLE_SIGNATURE))


def check_size(file_name: str, open_stream: StreamOpener) -> None:
    """Raise InputError, naming `file_name`, if the workbook from `open_stream` exceeds the byte limit."""
    check_stream_limits(file_name, open_stream())


def parse_table(file_name: str, content: bytes) -> RawTable:
    """Parse the largest visible sheet in the workbook `content` of `file_name`, and those with its columns.

    Raises InputError if one of them is malformed, or if they exceed a limit.
    """
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    formats = XlsxFormats(content)
    hidden_names = {
        sheet.name for sheet in workbook.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible
    }
    sheets = [
        workbook.get_sheet_by_name(sheet.name, load_merged_cells=True)
        for sheet in workbook.sheets_metadata
        if sheet.name not in hidden_names and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if not sheets:
        raise create_malformed_error(f"{file_name} has no visible worksheet.", file_name)
    largest, *others = sorted(sheets, key=lambda sheet: -sheet.height * sheet.width)
    tables = {largest.name: _parse_sheet(file_name, largest, formats)}
    largest_keys = set(map(normalize_name, tables[largest.name].columns))
    records = {
        name: SheetRecord(name, "hidden" if name in hidden_names else "no_table")
        for name in workbook.sheet_names
    }
    for sheet in others:
        if (keys := _read_header_keys(file_name, sheet)) is None:
            continue
        smaller, larger = sorted((keys, largest_keys), key=len)
        if not (smaller <= larger and len(smaller) >= MIN_SHARED_COLUMN_SHARE * len(larger)):
            records[sheet.name] = SheetRecord(sheet.name, "other_columns")
            continue
        table = _parse_sheet(f"{file_name} (sheet '{sheet.name}')", sheet, formats)
        # A filtered copy, such as the defaults alone, would count its loans twice.
        known_hashes = np.concatenate([_hash_rows(known, smaller) for known in tables.values()])
        if np.isin(_hash_rows(table, smaller), known_hashes).all():
            records[sheet.name] = SheetRecord(sheet.name, "repeated_rows")
            continue
        tables[sheet.name] = table
        check_limits(file_name, row_count=sum(map(len, tables.values())), column_count=len(larger))
    records |= {name: SheetRecord(name, "read", len(table)) for name, table in tables.items()}
    table = _concatenate_sheets(file_name, [tables[name] for name in records if name in tables])
    return replace(table, sheets=tuple(records.values()), uses_1904_epoch=formats.uses_1904_epoch)


def _parse_sheet(file_name: str, sheet: CalamineSheet, formats: XlsxFormats) -> RawTable:
    rows = _read_rows(file_name, sheet)
    head_rows = _format_rows(rows[:HEAD_ROW_COUNT])
    header_index = find_header_index(file_name, head_rows)
    if header_index + 1 == len(rows):
        raise create_malformed_error(f"{file_name} has a header but no loans.", file_name)
    percent_columns = formats.find_percent_columns(sheet.name)
    raw_columns = [
        replace(
            RawColumn.from_arrow(
                pa.array([_format_cell(value, index in percent_columns) for value in values], pa.string())
            ),
            has_typed_numbers=any(isinstance(value, float) for value in values),
        )
        for index, values in enumerate(zip(*rows[header_index + 1 :], strict=True))
    ]
    return build_table(file_name, head_rows[header_index], raw_columns, header_index + 1)


def _read_rows(file_name: str, sheet: CalamineSheet, max_row_count: int | None = None) -> list[list[Any]]:
    """Return the cells of `sheet` from A1, with the value of a merged range in each of its rows."""
    last_row, last_column = sheet.end or (-1, -1)
    check_limits(file_name, row_count=last_row + 1, column_count=last_column + 1)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, nrows=max_row_count, preserve_errors=True)
    with suppress(MergedCellsNotSupported):
        # Only the first column is filled, so that a merged title or total stays one cell wide.
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1] if left <= last_column else ():
                row[left] = rows[top][left]
    return rows


def _read_header_keys(file_name: str, sheet: CalamineSheet) -> set[str] | None:
    """Return the normalized column names of `sheet`, or None if it has no header with rows below it."""
    try:
        head_rows = _format_rows(_read_rows(file_name, sheet, HEAD_ROW_COUNT))
        header_index = find_header_index(file_name, head_rows)
    except InputError:
        return None
    if not any(map(any, head_rows[header_index + 1 :])):
        return None
    return {normalize_name(header) for header in head_rows[header_index] if header.strip()}


def _hash_rows(table: RawTable, keys: set[str]) -> np.ndarray:
    columns = {normalize_name(name): column for name, column in table.columns.items()}
    frame = pd.DataFrame(
        {key: columns[key].texts.array.take(columns[key].codes) for key in sorted(keys & columns.keys())}
    )
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def _concatenate_sheets(file_name: str, tables: list[RawTable]) -> RawTable:
    if len(tables) == 1:
        return tables[0]
    names: dict[str, str] = {}
    for table in tables:
        for name in table.columns:
            names.setdefault(normalize_name(name), name)
    keyed_columns = [
        {normalize_name(name): column for name, column in table.columns.items()} for table in tables
    ]
    columns = {}
    for key, name in names.items():
        parts = [
            table_columns.get(key) or RawColumn.create_blank(len(table))
            for table, table_columns in zip(tables, keyed_columns, strict=True)
        ]
        columns[name] = replace(
            RawColumn.from_arrow(pa.concat_arrays([part.dictionary.take(part.codes) for part in parts])),
            has_typed_numbers=any(part.has_typed_numbers for part in parts),
        )
    excluded_row_counts = dict(sum((Counter(table.excluded_row_counts) for table in tables), Counter()))
    return RawTable(
        file_name, columns, np.concatenate([table.row_numbers for table in tables]), excluded_row_counts
    )


def _format_rows(rows: list[list[Any]]) -> list[list[str]]:
    return [[_format_cell(cell) for cell in row] for row in rows]


def _format_cell(cell: object, is_percent: bool = False) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if is_percent and isinstance(cell, int | float):
        return f"{cell * 100:.15g}%"
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
