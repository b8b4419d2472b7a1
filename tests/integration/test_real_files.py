"""Ingestion of real loan files: column roles, leaks and maturity."""

import pandas as pd
import pytest

from audit_core import inspect_loans
from audit_core.loans.schema import ReasonCode
from audit_core.loans.vintages import select_vintage_rows
from audit_core.monitoring.maturity import match_maturity
from audit_core.protocol import Protocol
from tests.support import ingest_contents, require_shared_file

POST_ORIGINATION_FRAGMENTS = (
    "pymnt",
    "recover",
    "total_rec",
    "out_prncp",
    "hardship",
    "settlement",
    "last_fico",
)


def list_features(summary):
    return [name for name, column in summary.columns.items() if column.role in ("numeric", "categorical")]


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("granting_2007_2011.csv", (42_531, 42_531, 6_431)),
        ("lendingclub_2007_2011.parquet", (42_535, 42_535, 6_431)),
        ("lendingclub_as_of_2012_12.parquet", (42_535, 42_535 - 23_758, None)),
        ("lendingclub_2007_2018_10k.csv", (10_000, 10_000, 2_040)),
        ("lendingclub_raw_2k.csv", (2_000, 1_223, 243)),
        ("hmeq.csv", (5_960, 5_960, 1_189)),
    ],
)
def test_real_files_need_no_options(name, counts):
    summary = inspect_loans(require_shared_file(f"data/{name}"))
    assert (summary.rows, summary.labelled, counts[2] and summary.defaults) == counts
    assert len(list_features(summary)) > 5
    assert not [
        feature
        for feature in list_features(summary)
        if any(fragment in feature for fragment in POST_ORIGINATION_FRAGMENTS)
    ]


def test_renamed_leaks_are_excluded_by_their_values():
    loans = pd.read_parquet(require_shared_file("data/lendingclub_2007_2011.parquet"))
    columns = inspect_loans(loans.rename(columns={"recoveries": "x1", "total_rec_prncp": "x2"})).columns
    assert [columns[name].role for name in ("x1", "x2")] == ["excluded"] * 2
    assert columns["x1"].has_reason(ReasonCode.LEAK_BY_AUC)


def test_a_strong_feature_is_kept_with_a_warning():
    column = inspect_loans(require_shared_file("data/hmeq.csv")).columns["DEBTINC"]
    assert column.role == "numeric"
    assert column.has_reason(ReasonCode.HIGH_AUC)


@pytest.mark.parametrize(
    ("name", "source", "target", "expected"),
    [
        ("lendingclub_2007_2018_10k.csv", "2017", "2018", "truncated"),
        ("lendingclub_2007_2018_10k.csv", "2011", "2012", "unknown"),
        ("lendingclub_raw_2k.csv", "2007..2017", "2018", "matched"),
    ],
)
def test_maturity_of_real_loans(name, source, target, expected):
    loans = ingest_contents(require_shared_file(f"data/{name}").read_bytes()).loans
    rows = (select_vintage_rows(loans, vintage) for vintage in (source, target))
    _, maturity = match_maturity(loans, *rows, Protocol())
    assert maturity.state == expected


def test_the_pricing_columns_of_real_loans_restate_the_grade():
    content = require_shared_file("data/lendingclub_raw_2k.csv").read_bytes()
    loans = ingest_contents(content, score="grade").loans
    assert {"int_rate", "sub_grade", "fico_range_low"} & set(loans.features) == {"fico_range_low"}
