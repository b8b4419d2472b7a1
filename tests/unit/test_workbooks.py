"""A workbook gives the values that it displays, and each of its sheets is reported as read or not."""

import io

import numpy as np
import pytest
import xlsxwriter

from audit_core.errors import AmbiguityError, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.readers import read_table
from audit_core.ingestion.sources import LoanFile
from audit_core.reporting.sections.dataset import format_dataset_notes
from tests.support import ingest_contents

HEADER = ["issue_date", "income", "region", "default"]


def generate_rows(year, row_count):
    return [
        [f"{year}-03-01", 900 + index * 7, "NS"[index % 2], int(index % 5 == 0)] for index in range(row_count)
    ]


def build_workbook(rows_by_sheet, edit=None, **options):
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True, **options}) as workbook:
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
        if edit:
            edit(workbook, workbook.worksheets()[-1])
    return content.getvalue()


def read_tables(content):
    return ConcatenatedTables([read_table(LoanFile("loans.xlsx", content))])


def test_sheets_with_the_same_columns_are_read_and_every_sheet_is_named():
    sheets = {
        "early": [
            ["Loans"],
            *(row[::-1] for row in [[name.upper() for name in HEADER], *generate_rows(2020, 20)]),
        ],
        "late": [HEADER, *generate_rows(2021, 30)],
        "defaults": [HEADER, *generate_rows(2021, 30)[::5]],
        "legend": [["column", "meaning"], ["income", "monthly"]],
        "empty": [],
        "old": [HEADER, *generate_rows(2019, 90)],
    }
    result = ingest_contents(build_workbook(sheets, lambda _, sheet: sheet.hide()))
    assert list(result.loans.issued // 12) == [2020] * 20 + [2021] * 30
    assert list(result.loans.label) == [1, 0, 0, 0, 0] * 10
    assert format_dataset_notes(result.summary) == [
        "Sheet 'early' of file1.csv was read: 20 rows.",
        "Sheet 'late' of file1.csv was read: 30 rows.",
        "Sheet 'defaults' of file1.csv was not read: it only repeats rows.",
        "Sheet 'legend' of file1.csv was not read: it has other columns.",
        "Sheet 'empty' of file1.csv was not read: it has no table.",
        "Sheet 'old' of file1.csv was not read: it is hidden.",
    ]


def test_an_invalid_cell_is_located_by_sheet_and_row():
    sheets = {"a": [HEADER, *generate_rows(2020, 20)], "b": [HEADER, ["soon", 1, "N", 0]]}
    with pytest.raises(InputError, match=r"'soon' in row 2 of file1.csv \(sheet 'b'\)"):
        ingest_contents(build_workbook(sheets))


def test_a_header_without_rows_raises():
    with pytest.raises(InputError, match="header but no loans"):
        ingest_contents(build_workbook({"a": [HEADER]}))


def test_an_error_cell_in_the_label_raises():
    content = build_workbook(
        {"a": [HEADER, *generate_rows(2020, 20)]},
        lambda _, sheet: sheet.write_formula("D3", "=#REF!", None, "#REF!"),
    )
    with pytest.raises(AmbiguityError, match="#REF!"):
        ingest_contents(content)


def test_a_merged_value_fills_its_rows_and_a_merged_title_is_no_header():
    def merge_cells(_, sheet):
        sheet.merge_range("A1:D1", "Loan book")
        sheet.merge_range("C3:C5", "West")

    tables = read_tables(build_workbook({"a": [[], HEADER, *generate_rows(2020, 4)]}, merge_cells))
    assert list(tables.parse_levels("region")) == ["West", "West", "West", "S"]


@pytest.mark.parametrize(
    ("number_format", "expected"),
    [("0.00%", [13.5, 7]), ("0.0%", [13.5, 7]), ('0.000"%"', [0.135, 0.07]), ("0.000\\%", [0.135, 0.07])],
)
def test_a_percent_cell_has_its_displayed_value(number_format, expected):
    def write_rates(workbook, sheet):
        sheet.write_column("E2", [0.135, 0.07], workbook.add_format({"num_format": number_format}))

    tables = read_tables(
        build_workbook({"x": [], "a": [[*HEADER, "rate"], *generate_rows(2020, 2)]}, write_rates)
    )
    assert list(tables.parse_numbers("rate").values) == expected
    assert list(tables.parse_numbers("income").values) == [900, 907]


@pytest.mark.parametrize(("date_1904", "serial"), [(False, 44_197), (True, 42_735)])
def test_an_unformatted_serial_uses_the_epoch_of_the_workbook(date_1904, serial):
    content = build_workbook(
        {"a": [HEADER, [serial - 1, 1, "N", 0], [serial, 2, "S", 1]]}, date_1904=date_1904
    )
    months = read_tables(content).parse_months("issue_date", day_first=None)
    np.testing.assert_array_equal(months, [2020 * 12 + 11, 2021 * 12])
