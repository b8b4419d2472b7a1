"""SAS, SPSS and Stata files."""

import gzip
from datetime import date

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion import sources
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table, statistical
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import SchemaOverrides
from tests.support import require_shared_file

WRITERS = {"xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta}
SAS_DAYS = (date(2020, 7, 1) - date(1960, 1, 1)).days
SPSS_SECONDS = (date(2020, 7, 1) - date(1582, 10, 14)).days * 86_400


def write_content(tmp_path, suffix, columns, **options):
    path = tmp_path / f"loans.{suffix}"
    WRITERS[suffix](pd.DataFrame(columns), path, **options)
    return path.read_bytes()


def read_texts(content, name):
    column = read_table(LoanFile("loans", content)).columns[name]
    return column.texts[column.codes].tolist()


@pytest.mark.parametrize(
    ("suffix", "format_name", "value", "expected"),
    [
        ("xpt", "DATE9.", SAS_DAYS, "2020-07-01"),
        ("xpt", "YYMMN6.", SAS_DAYS, "2020-07-01"),
        ("xpt", "MONYY7.", SAS_DAYS, "2020-07-01"),
        ("xpt", "DATETIME20.", SAS_DAYS * 86_400 + 86_399, "2020-07-01"),
        ("xpt", "DOLLAR12.", 123_456_789_012, "123456789012"),
        ("sav", "ADATE10", SPSS_SECONDS, "2020-07-01"),
        ("sav", "MOYR8", SPSS_SECONDS, "2020-07-01"),
        ("dta", "%tdDD/NN/CCYY", SAS_DAYS, "2020-07-01"),
        ("dta", "%tc", SAS_DAYS * 86_400_000, "2020-07-01"),
        ("dta", "%tm", 60 * 12 + 6, "2020-07-01"),
        ("dta", "%tq", 60 * 4 + 2, "2020-07-01"),
        ("dta", "%tw", 60 * 52 + 1, "2020-01-08"),
    ],
)
def test_format_determines_the_value(tmp_path, suffix, format_name, value, expected):
    columns = {"amount": [1.5, 2.5], "issued": [value, np.nan]}
    content = write_content(tmp_path, suffix, columns, variable_format={"issued": format_name})
    assert read_texts(content, "issued") == [expected, ""]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_apply_only_if_every_value_has_one(tmp_path, suffix):
    labels = {"status": {1: "Fully Paid", 2: "Charged Off"}, "age": {99: "unknown"}}
    columns = {"status": [1, 2, np.nan], "age": [30, 99, 41]}
    content = gzip.compress(write_content(tmp_path, suffix, columns, variable_value_labels=labels))
    assert read_texts(content, "status") == ["Fully Paid", "Charged Off", ""]
    assert read_texts(content, "age") == ["30", "99", "41"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_row_limit_is_checked_before_parsing(tmp_path, monkeypatch, suffix):
    content = write_content(tmp_path, suffix, {"a": np.arange(11.0), "b": np.arange(11.0)})
    monkeypatch.setattr(sources, "MAX_ROW_COUNT", 10)
    monkeypatch.delattr(statistical, "parse_table")
    with pytest.raises(InputError) as error:
        read_table(LoanFile("loans", content))
    assert error.value.code == ErrorCode.LIMIT_EXCEEDED


@pytest.mark.parametrize("suffix", WRITERS)
def test_truncated_file_is_an_error(tmp_path, suffix):
    content = write_content(tmp_path, suffix, {"a": np.arange(500.0), "b": np.arange(500.0)})
    with pytest.raises(InputError, match=r"truncated|could not be read"):
        read_table(LoanFile("loans", content[:-1001]))


def test_sas_file_equals_its_csv_export():
    sas_loans, csv_loans = (
        ingest_tables([read_table(LoanFile.from_path(path))], SchemaOverrides()).loans
        for path in (require_shared_file(f"data/{name}") for name in ("hmeq.sas7bdat", "hmeq.csv"))
    )
    assert sas_loans.schema.columns == csv_loans.schema.columns
    np.testing.assert_array_equal(sas_loans.label, csv_loans.label)
    # The CSV has 11 significant digits.
    pd.testing.assert_frame_equal(sas_loans.features, csv_loans.features, rtol=1e-8)
