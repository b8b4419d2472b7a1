"""Every supported file format gives the same dataset, and a malformed file gives an error with its cause."""

import gzip
import io
import zipfile
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit_core import InputError, generate_loans
from audit_core.errors import AmbiguityError
from audit_core.ingestion import readers
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.parsing.numbers import ParsedNumbers
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import excel, read_table
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.exclusions import ExclusionCode
from audit_core.loans.months import parse_month
from audit_core.loans.schema import SchemaOverrides
from tests.support import ingest_contents

CLEAN = (
    generate_loans({2013: 300, 2014: 300}).astype({"purpose": "str"}).replace({"purpose": {"car": "café"}})
)
ISSUED = pd.to_datetime(CLEAN["issue_d"], format="%b-%Y") + pd.Timedelta(days=16)


def to_csv(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def to_csv_with_dates(pattern):
    return to_csv(CLEAN.assign(issue_d=ISSUED.dt.strftime(pattern)))


def capture_bytes(write):
    write(content := io.BytesIO())
    return content.getvalue()


def write_zip(content):
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("loans.csv", to_csv())


FILE_VARIANTS = {
    "semicolons and decimal commas": lambda: to_csv(sep=";", decimal=","),
    "tabs": lambda: to_csv(sep="\t"),
    "pipes": lambda: to_csv(sep="|"),
    "spaces": lambda: to_csv(sep=" ", na_rep="NA"),
    "aligned columns": lambda: "Loan book\n" + to_csv(sep=" ", na_rep="NA").replace("-2013 ", "-2013    "),
    "a decimal label": lambda: to_csv(CLEAN.assign(Default=CLEAN["Default"].map({0: ".00", 1: "1.00"}))),
    "a BOM": lambda: to_csv().encode("utf-8-sig"),
    "CRLF": lambda: to_csv(lineterminator="\r\n"),
    "Windows-1252": lambda: to_csv().encode("cp1252"),
    "UTF-16": lambda: to_csv(sep="\t").encode("utf-16"),
    "capitals": lambda: to_csv().upper(),
    "stray spaces": lambda: to_csv().replace(",", " , "),
    "hard spaces and wide digits": lambda: (
        to_csv().replace("10+ years", "10+\u00a0years", 9).replace(",702.0", ",７０２")
    ),
    "padding with NUL": lambda: to_csv().replace("RENT", "RENT\0", 9),
    "a title and totals": lambda: f"Loan book, all branches\n\n{to_csv()}\n\nTotal amount funded: 7200000\n",
    "a total row": lambda: to_csv() + "Total,,,,,,,39000000,,7200000,,94\n",
    "blank rows": lambda: to_csv().replace("\n", "\n\n,,,,,,,,,,,\n", 40),
    "ISO dates": lambda: to_csv_with_dates("%Y-%m-%d"),
    "times": lambda: to_csv_with_dates("%Y-%m-%d 00:00:00"),
    "Dec-13": lambda: to_csv_with_dates("%b-%y"),
    "201312": lambda: to_csv_with_dates("%Y%m"),
    "day first": lambda: to_csv_with_dates("%d.%m.%Y"),
    "month first": lambda: to_csv_with_dates("%m/%d/%Y"),
    "thousands and signs": lambda: to_csv(
        CLEAN.assign(revenue=CLEAN["revenue"].map("${:,.2f}".format), dti_n=CLEAN["dti_n"].map("{}%".format))
    ),
    "yes and no": lambda: to_csv(CLEAN.assign(Default=CLEAN["Default"].map({0: "No", 1: "Yes"}))),
    "statuses": lambda: to_csv(
        CLEAN.assign(Default=CLEAN["Default"].map({0: "Fully Paid", 1: "Charged Off"}))
    ),
    "xlsx": lambda: capture_bytes(
        lambda stream: CLEAN.assign(issue_d=ISSUED).to_excel(stream, index=False, startrow=2)
    ),
    "Parquet": lambda: CLEAN.assign(issue_d=ISSUED).to_parquet(),
    "gzip": lambda: gzip.compress(to_csv().encode()),
    "zip": lambda: capture_bytes(write_zip),
}


def to_matrix(loans):
    """Everything that the analyses read of the loans."""
    columns = [
        column.cat.codes if column.dtype == "category" else column for _, column in loans.features.items()
    ]
    return np.column_stack([loans.label, loans.issued, loans.exposure, *columns])


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_every_file_variant_gives_the_same_dataset(variant):
    loans = ingest_contents(FILE_VARIANTS[variant]()).loans
    np.testing.assert_array_equal(to_matrix(loans), to_matrix(ingest_contents(to_csv()).loans))
    assert list(loans.features.iloc[:, -3]) == list(CLEAN["dti_n"])
    assert list(loans.label) == list(CLEAN["Default"])
    assert "café" in loans.get_column(loans.schema.segment).cat.categories.str.lower()


def test_rows_read_equal_rows_used_plus_rows_excluded():
    summary = ingest_contents(FILE_VARIANTS["a title and totals"]()).summary
    assert [(excluded.code, excluded.row_count) for excluded in summary.set_aside] == [
        (ExclusionCode.TITLE, 2),
        (ExclusionCode.BLANK, 2),
        (ExclusionCode.TOTAL_OR_NOTE, 1),
    ]
    assert (summary.rows, summary.rows_read) == (600, 605)


def test_an_ambiguous_date_order_raises():
    content = to_csv_with_dates("01/%m/%Y")
    with pytest.raises(
        AmbiguityError, match=r"'issue_d' has '01/02/2013' in row \d+.*day-first or month-first"
    ):
        ingest_contents(content)
    np.testing.assert_array_equal(
        ingest_contents(content, day_first=True).loans.issued, ingest_contents(to_csv()).loans.issued
    )


def test_an_ambiguous_decimal_separator_raises():
    content = "default;amount\n" + "".join(f"{int(row % 4 == 0)};{row}.250\n" for row in range(1, 60))
    with pytest.raises(AmbiguityError, match="decimal sign or a thousands separator"):
        ingest_contents(content)
    assert ingest_contents(content, decimal=",").loans.exposure[0] == 1250


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("id,default\n", "no loans"),
        ("1,0\n2,1\n", "no header"),
        ("a b default\n1 2 0\n3  1\n4 5 0\n", "Row 3 .* 2 space-separated values"),
        ("a,A,default\n1,2,0\n", "two columns named"),
        (gzip.compress(to_csv().encode())[:500], "cut short"),
        (b"PAR1 and then nothing", "could not be read"),
        (to_csv() + "601,Dec-2014," + "x," * 20 + "\n", "Row 602 .* more cells"),
        (to_csv().replace("Mar-2013", "soon", 1), "'soon' in row"),
        (",".join(f"c{i}" for i in range(1001)) + "\n" + "1," * 1000 + "1\n", "limit of 1,000 columns"),
    ],
    ids=range(10),
)
def test_bad_files_name_their_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        ingest_contents(content)


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=20),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_numbers_are_read_in_any_style(cents, separators):
    texts = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", separators)) for amount in cents]
    numbers = ParsedNumbers.from_texts(pd.Series(texts, dtype="str"))
    assert list(numbers.to_floats(numbers.decimal)) == [amount / 100 for amount in cents]


@given(
    st.dates(pd.Timestamp(1960, 1, 1).date(), pd.Timestamp(2049, 1, 1).date()),
    st.sampled_from(["%b-%Y", "%b-%y", "%Y-%m-%d", "%Y%m", "%Y%m%d", "%d %B %Y", "%B %d, %Y", "%m/%d/%y"]),
)
def test_dates_are_read_in_any_spelling(date, pattern):
    assert parse_month(date.strftime(pattern)) == date.year * 12 + date.month - 1


def read_arrow_column(array):
    table = pa.table({"x": array, "row": range(len(array))})
    return read_table(
        LoanFile("x.parquet", capture_bytes(lambda stream: pyarrow.parquet.write_table(table, stream)))
    )


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([0.1, None, np.nan, np.inf, 1.25e-7]), [0.1, np.nan, np.nan, np.nan, 1.25e-7]),
        (pa.array([0.1, None, 1.125], pa.float32()), [0.1, np.nan, 1.125]),
        (pa.array([Decimal("1.100"), None, Decimal("-0.007")]), [1.1, np.nan, -0.007]),
        (pa.array([2**53 + 1, None, -3]), [2.0**53, np.nan, -3]),
        (pa.array([True, None, False]), [np.nan] * 3),
    ],
    ids=["float64", "float32", "decimal", "int64", "boolean"],
)
def test_a_typed_column_equals_its_text_form(array, expected):
    typed, text = (
        ConcatenatedTables([read_arrow_column(column)]) for column in (array, array.cast(pa.string()))
    )
    np.testing.assert_array_equal(typed.parse_numbers("x").values, expected)
    assert typed.parse_numbers("x").unparsed.to_dict() == text.parse_numbers("x").unparsed.to_dict()
    assert typed.count_filled_rows("x") == text.count_filled_rows("x")
    assert list(typed.sample_texts("x")) == list(text.sample_texts("x"))
    pd.testing.assert_extension_array_equal(typed.parse_levels("x"), text.parse_levels("x"))


def test_integer_ids_and_dates_keep_every_digit():
    ids = ConcatenatedTables([read_arrow_column(pa.array([2**53, 2**53 + 1]))])
    assert list(ids.parse_levels("x")) == ["9007199254740992", "9007199254740993"]
    dates = ConcatenatedTables([read_arrow_column(pa.array([201312, 20140117]))])
    assert list(dates.parse_months("x", day_first=None)) == [2013 * 12 + 11, 2014 * 12]


def test_a_numeric_feature_is_not_converted_to_text():
    table = read_table(readers.serialize_frame(CLEAN))
    ingest_tables([table], SchemaOverrides())
    assert "texts" not in vars(table.columns["revenue"])


@pytest.mark.parametrize(("first_column", "width"), [(0, 1001), (999, 2)])
def test_a_wide_workbook_is_refused_before_its_rows_are_converted(monkeypatch, first_column, width):
    frame = pd.DataFrame([range(width)]).add_prefix("c")
    content = capture_bytes(lambda stream: frame.to_excel(stream, index=False, startcol=first_column))
    monkeypatch.setattr(excel.CalamineSheet, "to_python", lambda *_, **__: pytest.fail("rows were converted"))
    with pytest.raises(InputError, match="limit of 1,000 columns"):
        ingest_contents(content)


def test_a_registered_reader_is_selected_by_its_signature(monkeypatch):
    reader = SimpleNamespace(
        PARSE_ERRORS=(),
        matches_signature=lambda head: head.startswith(b"HEX:"),
        check_size=lambda *_: None,
        parse_table=lambda name, content: readers.text.parse_table(name, bytes.fromhex(content[4:].decode())),
    )
    monkeypatch.setattr(readers, "READERS", (reader, *readers.READERS))
    content = gzip.compress(b"HEX:" + to_csv().encode().hex().encode())
    assert list(ingest_contents(content).loans.label) == list(CLEAN["Default"])
