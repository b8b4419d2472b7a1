"""Inference of column roles, deduplication, score validation and schema changes."""

import numpy as np
import pandas as pd
import pytest

from audit_core import InputError, generate_loans, inspect_loans
from audit_core.errors import AmbiguityError, ErrorCode
from audit_core.ingestion.notes import NoteCode
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.exclusions import ExcludedRows, ExclusionCode
from audit_core.loans.schema import SchemaOverrides
from tests.support import ingest_contents


@pytest.fixture(scope="module")
def loan_frame():
    return generate_loans({2013: 1000, 2014: 1000}, score=True)


def to_csv(frame):
    return frame.to_csv(index=False)


def test_each_kind_of_column_gets_its_role_and_can_be_overridden(loan_frame):
    rng = np.random.default_rng(0)
    loans = loan_frame.assign(
        nothing=np.nan,
        same="x",
        zip=rng.integers(10_000, 10_050, len(loan_frame)),
        comment=[f"call back {row}" for row in range(len(loan_frame))],
        collected=loan_frame["Default"]
        * (rng.random(len(loan_frame)) < 0.3)
        * rng.integers(1, 900, len(loan_frame)),
    )
    roles = {name: column.role for name, column in inspect_loans(loans).columns.items()}
    assert [roles[name] for name in ("nothing", "same", "comment", "collected")] == ["excluded"] * 4
    assert (roles["zip"], roles["id"], roles["issue_d"], roles["Default"]) == (
        "categorical",
        "id",
        "date",
        "label",
    )
    assert inspect_loans(loans, include="collected").columns["collected"].role == "numeric"


def test_missing_values_in_an_unused_column_drop_no_row(loan_frame):
    loans = loan_frame.assign(
        note=np.where(loan_frame.index % 3, None, "see file"),
        id=loan_frame["id"].where(loan_frame.index % 7 > 0),
    )
    summary = inspect_loans(loans, exclude="note")
    assert (summary.rows, summary.defaults) == (len(loan_frame), loan_frame["Default"].sum())


def test_an_ambiguous_label_raises(loan_frame):
    loans = loan_frame.assign(Default=loan_frame["Default"] + 1)
    with pytest.raises(AmbiguityError, match="'1', '2'"):
        inspect_loans(loans)
    assert inspect_loans(loans, outcomes={2: "default"}).defaults == loan_frame["Default"].sum()


def test_an_unknown_status_is_never_mapped_to_repaid():
    content = "status,amount\nFully Paid,1\nCharged Off,2\nCurrent,3\nSold,4\n,5\n"
    with pytest.raises(AmbiguityError, match="'Sold'"):
        ingest_contents(content)
    np.testing.assert_array_equal(
        ingest_contents(content, outcomes={"sold": "open"}).loans.label, [0, 1, *[np.nan] * 3]
    )


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (lambda later: later.rename(columns={"fico_n": "fico"}), "renamed", "may have been renamed 'fico'"),
        (lambda later: later.drop(columns="fico_n"), "missing", "'fico_n' is missing"),
        (lambda later: later.assign(revenue=later["revenue"] / 1000), "rescaled", "changed its unit"),
        (
            lambda later: later.assign(fico_n=np.where(later["fico_n"] > 700, "good", "fair")),
            "non_numeric",
            "held numbers",
        ),
    ],
)
def test_schema_changes_are_detected(loan_frame, change, kind, message):
    ingestion = ingest_contents(to_csv(loan_frame[:1000]), to_csv(change(loan_frame[1000:])))
    assert [difference.kind for difference in ingestion.summary.differences] == [kind]
    with pytest.raises(InputError, match=message) as error:
        ingestion.require_no_schema_change()
    assert error.value.code == ErrorCode.SCHEMA_CHANGED


def test_numbers_in_one_vintage_and_text_in_the_next_are_the_same_numbers(loan_frame):
    later = loan_frame[1000:].assign(dti_n=lambda loans: loans["dti_n"].map("{} %".format))
    ingestion = ingest_contents(loan_frame[:1000].to_parquet(), later.to_parquet())
    assert list(ingestion.loans.features["dti_n"]) == list(loan_frame["dti_n"])
    assert not ingestion.summary.differences


def test_a_named_rename_joins_the_columns(loan_frame):
    later = loan_frame[1000:].rename(columns={"fico_n": "bureau"})
    ingestion = ingest_contents(to_csv(loan_frame[:1000]), to_csv(later), renames={"bureau": "fico_n"})
    assert list(ingestion.loans.features["fico_n"]) == list(loan_frame["fico_n"])


def test_newer_rows_supersede_older_rows_of_the_same_loans(loan_frame):
    young = loan_frame.assign(Default=loan_frame["Default"].where(loan_frame.index < 1000))
    summary = ingest_contents(to_csv(young), to_csv(loan_frame[1000:])).summary
    assert (summary.rows, summary.labelled, summary.set_aside) == (
        2000,
        2000,
        [ExcludedRows(code=ExclusionCode.SUPERSEDED, row_count=1000)],
    )


def test_ids_that_restart_in_each_file_are_different_loans(loan_frame):
    assert (
        ingest_contents(
            to_csv(loan_frame[:1000]), to_csv(loan_frame[1000:].assign(id=range(1, 1001)))
        ).summary.rows
        == 2000
    )


@pytest.mark.parametrize("id_name", ["ACCT_NO", "kto", None])
def test_a_refreshed_export_is_not_counted_twice(loan_frame, id_name):
    first = loan_frame.rename(columns={"id": id_name}) if id_name else loan_frame.drop(columns="id")
    first = first.assign(balance=np.random.default_rng(0).random(len(loan_frame)).round(6))
    summary = ingest_contents(to_csv(first), to_csv(first.assign(balance=first["balance"] / 2))).summary
    assert (summary.rows, summary.set_aside) == (
        2000,
        [ExcludedRows(code=ExclusionCode.SUPERSEDED, row_count=2000)],
    )


def test_other_loans_of_the_same_months_are_kept_though_their_row_numbers_match(loan_frame):
    other = generate_loans({2013: 1000, 2014: 1000}, seed=1, score=True)
    assert (
        ingest_contents(to_csv(loan_frame.assign(term=36)), to_csv(other.assign(term=36))).summary.rows
        == 4000
    )


@pytest.mark.parametrize("newest_first", [False, True])
def test_the_labelled_row_of_concatenated_snapshots_is_kept(loan_frame, newest_first):
    older = loan_frame.assign(
        months_on_book=3, Default=loan_frame["Default"].where(loan_frame.index % 2 == 0)
    )
    snapshots = [older, loan_frame.assign(months_on_book=15)]
    summary = inspect_loans(pd.concat(snapshots[:: -1 if newest_first else 1]))
    assert (summary.rows, summary.labelled, summary.defaults) == (2000, 2000, loan_frame["Default"].sum())


def test_snapshots_that_contradict_each_other_are_refused(loan_frame):
    with pytest.raises(InputError, match="listed twice in one file, once as a default and once not"):
        inspect_loans(pd.concat([loan_frame, loan_frame.assign(Default=0)]))


def test_the_issue_date_is_inferred_unless_ambiguous(loan_frame):
    loans = loan_frame.rename(columns={"issue_d": "SIGNED"}).assign(
        BIRTH_DATE="1980-01-17", MATURITY_DT="9999-12-31"
    )
    loans.loc[::2, "BIRTH_DATE"] = "1981-01-17"
    assert list(inspect_loans(loans, end_date="MATURITY_DT").vintages) == ["2013", "2014"]
    with pytest.raises(InputError, match="Any of 'SIGNED', 'CHECKED' could be the issue date"):
        inspect_loans(loans.assign(CHECKED=loans["SIGNED"]))
    assert inspect_loans(loans.drop(columns="SIGNED")).notes[0].code == NoteCode.MISSING_DATE


@pytest.mark.parametrize("replacement", [np.nan, 1.0])
def test_a_score_overwritten_after_default_is_refused(loan_frame, replacement):
    erased = (loan_frame["Default"] == 1) & (loan_frame.index % 4 == 0)
    with pytest.raises(InputError, match="of which 100% defaulted"):
        inspect_loans(loan_frame.assign(pd=(loan_frame["pd"] / 2).mask(erased, replacement)), score="pd")


@pytest.mark.parametrize("code", [9999, 0, -1])
def test_sentinel_scores_are_excluded(loan_frame, code):
    loans = loan_frame.assign(points=loan_frame["fico_n"].mask(loan_frame.index % 10 == 0, code))
    assert inspect_loans(loans, score="points").set_aside == [
        ExcludedRows(code=ExclusionCode.SENTINEL_SCORE, sentinel=code, row_count=200)
    ]
    for ordinary in (
        loan_frame["fico_n"] - 700,
        loan_frame["fico_n"] // 20 - 30,
        (loan_frame["pd"] * 100).round(),
    ):
        assert not inspect_loans(loan_frame.assign(points=ordinary), score="points").set_aside


def test_a_score_that_changes_its_unit_within_a_file_is_refused(loan_frame):
    with pytest.raises(InputError, match="one unit throughout"):
        inspect_loans(
            loan_frame.assign(pd=loan_frame["pd"].where(loan_frame.index < 1000, loan_frame["pd"] * 100)),
            score="pd",
        )


@pytest.mark.parametrize("column", ["pd", "issue_d", "fico_n", "Default", "id", "last_pymnt_d"])
def test_a_renamed_column_lists_its_candidates_and_can_be_matched(loan_frame, column):
    loans = loan_frame.assign(last_pymnt_d="2018-01-01")
    files = to_csv(loans[:1000]), to_csv(loans[1000:].assign(region="north").rename(columns={column: "xq7"}))
    known_schema = ingest_contents(files[0], score="pd").loans.schema
    tables = [read_table(LoanFile("loans.csv", content.encode())) for content in files]
    (difference,) = ingest_tables(
        tables, SchemaOverrides(), known_schema, first_new_index=1
    ).summary.differences
    assert difference.column == column
    assert sorted(difference.candidates) == ["region", "xq7"]
    matched = ingest_tables(
        tables, SchemaOverrides(renames={"xq7": column}), known_schema, first_new_index=1
    ).summary
    assert (matched.differences, matched.labelled) == ([], 2000)


def test_candidates_are_sorted_by_likelihood(loan_frame):
    later = loan_frame[1000:].assign(region="north").rename(columns={"pd": "pd_score"}).iloc[:, ::-1]
    (difference,) = ingest_contents(to_csv(loan_frame[:1000]), to_csv(later), score="pd").summary.differences
    assert difference.candidates == ("pd_score", "region")


def test_an_outcome_column_with_another_name_and_other_values_is_reported(loan_frame):
    later = loan_frame[1000:].assign(xq7=loan_frame["Default"].map({0: "A", 1: "B"})).drop(columns="Default")
    files = to_csv(loan_frame[:1000]), to_csv(later)
    assert [change.column for change in ingest_contents(*files).summary.differences] == ["Default"]
    assert ingest_contents(*files, exclude=["xq7"]).summary.differences == []


def test_a_column_that_cannot_be_the_outcome_is_not_reported_as_one(loan_frame):
    later = loan_frame[1000:].drop(columns="Default").assign(xq7=loan_frame["revenue"] + 0.5)
    assert ingest_contents(to_csv(loan_frame[:1000]), to_csv(later)).summary.differences == []


@pytest.mark.parametrize("role", ["score", "date", "label", "id", "segment", "exposure"])
def test_excluding_a_remembered_column_clears_its_role(loan_frame, role):
    known_schema = ingest_contents(to_csv(loan_frame[:1000]), score="pd").loans.schema
    column = getattr(known_schema, role)
    frames = loan_frame[:1000], loan_frame[1000:].drop(columns=column)
    tables = [read_table(LoanFile("loans.csv", to_csv(frame).encode())) for frame in frames]
    result = ingest_tables(tables, SchemaOverrides(exclude=[column]), known_schema, first_new_index=1)
    assert getattr(result.loans.schema, role) is None
    assert result.summary.columns[column].role == "excluded"
    assert (result.summary.rows, result.summary.differences, result.losses) == (2000, [], [])
