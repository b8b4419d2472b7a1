"""Table detection shared by the readers: the header row, the column names and the non-data rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.schema import normalize_name

HEAD_ROW_COUNT = 200
MAX_TOTAL_ROW_COUNT = 30
TOTAL_ROW_PATTERN = r"(?i)(grand |sub-? ?)?(totals?|sum|summe|gesamt|average|mean|count)\b"
NUMBER_OR_DATE_PATTERN = re.compile(r"[-+]?[\d.,/:\- ]+%?")


@dataclass(frozen=True)
class SheetRecord:
    """One sheet of a workbook: whether it was read or why not, and the number of rows that it gave."""

    name: str
    status: Literal["read", "hidden", "no_table", "other_columns", "repeated_rows"]
    row_count: int = 0


@dataclass(frozen=True)
class RawTable:
    """The data rows of one file, before any column is interpreted."""

    name: str
    columns: dict[str, RawColumn]
    # The one-based position of each row in the file, for error messages.
    row_numbers: np.ndarray
    excluded_row_counts: dict[ExclusionReason, int] = field(default_factory=dict)
    separator: str | None = None
    # Every sheet of a workbook, in the order of their rows in this table.
    sheets: tuple[SheetRecord, ...] = ()
    uses_1904_epoch: bool = False

    def __len__(self) -> int:
        return len(self.row_numbers)

    def describe_row_source(self, row_index: int) -> str:
        """Return the file name, with the sheet of row `row_index` if there are several sheets."""
        if len(self.sheets) < 2:
            return self.name
        end_indexes = np.cumsum([sheet.row_count for sheet in self.sheets])
        return f"{self.name} (sheet '{self.sheets[int(np.sum(end_indexes <= row_index))].name}')"


def create_malformed_error(message: str, file_name: str, **parameters: object) -> InputError:
    """Return a MALFORMED_TABLE error for `file_name`, with `message` and the `parameters` that it names."""
    return InputError(message, code=ErrorCode.MALFORMED_TABLE, file_name=file_name, **parameters)


def create_extra_cells_error(file_name: str, row_number: int) -> InputError:
    """Return the error for row `row_number` of `file_name`, which is wider than the header."""
    return create_malformed_error(
        f"Row {row_number:,} of {file_name} has more cells than the header has names. "
        "A value that holds the separator needs quotation marks around it.",
        file_name,
        row_number=row_number,
    )


def is_header_row(row: Sequence[str]) -> bool:
    """Return whether `row` has several non-empty cells, few of which are numbers or dates."""
    is_number = [bool(NUMBER_OR_DATE_PATTERN.fullmatch(cell.strip())) for cell in row if cell.strip()]
    return len(is_number) > 1 and sum(is_number) / len(is_number) < 0.2


def find_header_index(file_name: str, head_rows: Sequence[Sequence[str]]) -> int:
    """Return the index of the first of `head_rows` that is about as wide as the widest, unlike a title.

    Raises InputError, naming `file_name`, if there is no table or no header.
    """
    cell_counts = [sum(bool(cell.strip()) for cell in row) for row in head_rows]
    if max(cell_counts, default=0) < 2:
        raise create_malformed_error(
            f"{file_name} has no table in it: no row has two or more columns.", file_name
        )
    width = sorted(cell_counts)[-min(2, len(cell_counts))]
    index = next(index for index, count in enumerate(cell_counts) if count >= max(2, 0.75 * width))
    if not is_header_row(head_rows[index]):
        raise create_malformed_error(
            f"{file_name} has no header: row {index + 1} holds values where column names belong.",
            file_name,
            row_number=index + 1,
        )
    return index


def build_table(
    file_name: str,
    headers: list[str],
    raw_columns: list[RawColumn],
    row_offset: int,
    separator: str | None = None,
) -> RawTable:
    """Name the columns and exclude the non-data rows.

    Parameters
    ----------
    file_name
        The name of the table, for error messages.
    headers, raw_columns
        The header cell of each column, and the cells below it.
    row_offset
        The number of rows above the first cell of `raw_columns`, including the header.
    separator
        The field separator of a text file.

    Returns
    -------
    RawTable

    Raises
    ------
    InputError
        If there is no data row, a row is wider than the header, or two columns have one name.
    """
    row_count = len(raw_columns[0].codes) if raw_columns else 0
    excluded_row_counts = (
        {ExclusionReason(code=ExclusionCode.TITLE): row_offset - 1} if row_offset > 1 else {}
    )
    is_loan = np.ones(row_count, dtype=bool)
    for code, mask in _find_non_data_rows(headers, raw_columns, row_count).items():
        if count := int((mask & is_loan).sum()):
            excluded_row_counts[ExclusionReason(code=code)] = count
            is_loan &= ~mask
    if not is_loan.any():
        raise create_malformed_error(f"{file_name} has a header but no loans.", file_name)
    row_numbers = np.flatnonzero(is_loan) + row_offset + 1
    columns: dict[str, RawColumn] = {}
    for index, (header, raw_column) in enumerate(zip(headers, raw_columns, strict=True)):
        raw_column = raw_column if is_loan.all() else raw_column.select_rows(is_loan)
        name = " ".join(header.split())
        if not name and not raw_column.is_filled.any():
            continue
        if not name and separator and not any(headers[index:]):
            raise create_extra_cells_error(
                file_name, int(row_numbers[raw_column.find_first_row(raw_column.is_filled)])
            )
        name = name or f"Unnamed: {index}"
        if normalize_name(name) in map(normalize_name, columns):
            raise create_malformed_error(
                f"{file_name} has two columns named '{name}'. Rename or remove one.", file_name, column=name
            )
        columns[name] = raw_column
    return RawTable(file_name, columns, row_numbers, excluded_row_counts, separator)


def _find_non_data_rows(
    headers: list[str], raw_columns: list[RawColumn], row_count: int
) -> dict[ExclusionCode, np.ndarray]:
    cell_counts, header_match_counts = np.zeros((2, row_count), dtype=np.int16)
    is_total = np.zeros(row_count, dtype=bool)
    for header, raw_column in zip(headers, raw_columns, strict=True):
        if not raw_column.is_numeric and not cell_counts.all():
            # A level that starts with "Total" is frequent; a total row is rare.
            is_total_label = raw_column.texts.str.match(TOTAL_ROW_PATTERN).to_numpy() & (
                raw_column.counts <= MAX_TOTAL_ROW_COUNT
            )
            is_total |= is_total_label[raw_column.codes] & (cell_counts == 0)
        cell_counts += ~raw_column.match_text("")[raw_column.codes]
        if header.strip() and (is_header := raw_column.match_text(header.strip())).any():
            header_match_counts += is_header[raw_column.codes]
    median_count = np.median(cell_counts[cell_counts > 0]) if cell_counts.any() else 0
    return {
        ExclusionCode.BLANK: cell_counts == 0,
        ExclusionCode.REPEATED_HEADER: header_match_counts > len(raw_columns) / 2,
        ExclusionCode.TOTAL_OR_NOTE: (is_total & (cell_counts < median_count))
        | ((cell_counts == 1) & (median_count > 2)),
    }
