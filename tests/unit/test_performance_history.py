import gzip
import io
from functools import cache

import numpy as np
import pandas as pd
import pytest

from audit_core.datasets.synthetic_history import generate_history
from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion import sources
from audit_core.ingestion.dataset_builder import build_loans
from audit_core.ingestion.performance.delinquency import parse_delinquency
from audit_core.ingestion.performance.loan_months import read_loan_table
from audit_core.ingestion.performance.sources import open_database
from audit_core.ingestion.pipeline import concatenate_tables, ingest_tables
from audit_core.ingestion.readers import serialize_frame
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.findings import QualityCheck
from audit_core.loans.history import StateCode
from audit_core.loans.months import format_month
from audit_core.loans.schema import SchemaOverrides
from audit_core.loans.vintages import check_source, parse_month_span, suggest_source, suggest_target

FIRST_MONTH = 2020 * 12


def serialize_csv(frame, **options):
    return LoanFile("it's [1].csv", frame.to_csv(index=False, **options).encode())


def ingest_history(loans, *files, default_dpd=None, default_horizon=None, **overrides):
    return ingest_tables(
        [read_loan_table(serialize_csv(loans))],
        SchemaOverrides(**overrides),
        performance_files=files,
        default_dpd=default_dpd,
        default_horizon=default_horizon,
    ).loans


def get_row_counts(loans):
    return {finding.check: finding.values.get("row_count") for finding in loans.findings}


@cache
def draw_tables(seed):
    """Return loans, records with cures, gaps, duplicates and strays, and restatements of those."""
    rng = np.random.default_rng(seed)
    loans = pd.DataFrame({"loan_id": np.arange(1, 121), "issued": FIRST_MONTH + rng.integers(-3, 24, 120)})
    loans["income"] = rng.normal(size=120)
    rows = []
    for loan_id, issued in [*zip(loans.loan_id[2:], loans.issued[2:], strict=True), (900, FIRST_MONTH)]:
        for month in range(issued + rng.integers(-1, 2), FIRST_MONTH + 24):
            status = rng.choice(["Current", "Paid Off", "Charged Off", "exit"], p=[0.94, 0.03, 0.01, 0.02])
            if status != "exit" and month >= FIRST_MONTH and rng.random() > 0.1:
                rows.append((loan_id, month, rng.choice([0, 30, 60, 90], p=[0.8, 0.1, 0.06, 0.04]), status))
            if status != "Current":
                break
    records = pd.DataFrame(rows, columns=["loan_id", "period", "dpd", "status"])
    duplicates, restatements = (
        records.sample(60, random_state=rng).assign(dpd=rng.choice([0, 90], 60), status="Current")
        for _ in range(2)
    )
    return loans, pd.concat([records, duplicates]), restatements


def format_loans(loans):
    return loans.assign(issue_date=loans.issued.map(format_month)).drop(columns="issued")


def format_records(records):
    return records.assign(period=records.period.map(format_month))


def compute_expected_labels(loans, records, threshold, horizon):
    joined = records.drop_duplicates(["loan_id", "period"], keep="last").merge(loans)
    joined = joined.assign(age=joined.period - joined.issued).query("age >= 0")
    window = joined[joined.age <= horizon]
    default_ids = window.loan_id[(window.dpd >= threshold) | (window.status == "Charged Off")]
    good_ids = [*window.loan_id[window.status == "Paid Off"], *joined.loan_id[joined.age >= horizon]]
    labels = np.select([loans.loan_id.isin(default_ids), loans.loan_id.isin(good_ids)], [1, 0], np.nan)
    is_complete = loans.issued.between(records.period.min() - 1, records.period.max() - horizon)
    return np.where(is_complete, labels, np.nan)


@pytest.mark.parametrize("seed", range(4))
def test_labels_and_counts_equal_a_pandas_calculation(seed):
    loans, records, restatements = draw_tables(seed)
    threshold, horizon = (90, 60, 30)[seed % 3], (12, 6)[seed % 2]
    files = serialize_csv(format_records(records)), serialize_frame(format_records(restatements))
    dataset = ingest_history(format_loans(loans), *files, default_dpd=threshold, default_horizon=horizon)
    expected = compute_expected_labels(loans, pd.concat([records, restatements]), threshold, horizon)
    np.testing.assert_array_equal(dataset.label, expected)
    counts = get_row_counts(dataset)
    matched = records.merge(loans)
    assert counts[QualityCheck.DUPLICATE_LOAN_MONTH] == matched.duplicated(["loan_id", "period"]).sum()
    restated = restatements.merge(loans).query("period >= issued").drop_duplicates(["loan_id", "period"])
    assert counts[QualityCheck.RESTATED_LOAN_MONTH] == len(restated)
    assert counts.get(QualityCheck.UNMATCHED_HISTORY_ID, 0) == (records.loan_id == 900).any()


def serialize_workbook(frame):
    frame.to_excel(content := io.BytesIO(), index=False)
    return LoanFile("history.xlsx", content.getvalue())


@pytest.mark.parametrize(
    "serialize",
    [
        lambda frame: serialize_csv(frame.assign(loan_id=frame.loan_id.map(" {:08}".format)), sep=";"),
        lambda frame: serialize_frame(frame.assign(loan_id=frame.loan_id * 1.0)),
        lambda frame: serialize_frame(
            frame.assign(period=pd.to_datetime(frame.period).dt.tz_localize("Europe/Berlin"))
        ),
        lambda frame: LoanFile("history.csv.gz", gzip.compress(serialize_csv(frame).content)),
        lambda frame: LoanFile("titled.csv", b"Report\n\n" + serialize_csv(frame).content + b"Total,3\n"),
        lambda frame: LoanFile(
            "joined.csv", serialize_csv(frame[:99]).content + serialize_csv(frame[99:]).content
        ),
        lambda frame: LoanFile("utf16.csv", frame.to_csv(index=False).encode("utf-16")),
        lambda frame: serialize_csv(frame.rename(columns={"dpd": "days\"; --' past due_dpd"})),
        serialize_workbook,
    ],
)
def test_the_file_format_and_id_type_do_not_change_the_labels(serialize):
    loans, records, _ = draw_tables(0)
    dataset = ingest_history(format_loans(loans), serialize(format_records(records)))
    np.testing.assert_array_equal(dataset.label, compute_expected_labels(loans, records, 90, 12))


@pytest.mark.parametrize("order", ["period", "random"])
def test_the_row_order_does_not_change_the_labels(order):
    loans, records, _ = draw_tables(0)
    records = records.drop_duplicates(["loan_id", "period"])
    ordered = records.sample(frac=1, random_state=0) if order == "random" else records.sort_values(order)
    labels = ingest_records(format_loans(loans), ordered).label
    np.testing.assert_array_equal(labels, compute_expected_labels(loans, records, 90, 12))


def test_the_history_is_the_streamed_side_of_a_join():
    def explain_join(source):
        ids = "(SELECT range::VARCHAR AS id FROM range(9999))"
        query = f"SELECT * FROM {source.relation} LEFT JOIN {ids} ON c0 = id"
        return database.connection.sql(f"EXPLAIN {query}").fetchall()[0][1]

    with open_database() as database:
        assert "Join Type: LEFT" in database.scan_file(serialize_csv(build_panel()[1]), explain_join)


def test_no_common_id_is_an_error():
    loans, records, _ = draw_tables(0)
    with pytest.raises(InputError) as error:
        ingest_history(
            format_loans(loans), serialize_csv(format_records(records).eval("loan_id = loan_id + 5000"))
        )
    assert error.value.code == ErrorCode.NO_COMMON_ID


@pytest.mark.parametrize(
    ("name", "unit", "expected"),
    [
        ("dpd", None, {"0": 0, "3": 3, "95": 95, "999": -2, "": -2}),
        ("months_in_arrears", None, {"00": 0, "01": 30, "3+": 90, "XX": -2, "99": -2}),
        (
            "bucket",
            None,
            {"Current": 0, "1-29": 1, "30-59": 30, "60-89 days": 60, "90+": 90, "Charged off": -4},
        ),
        ("arrears", "months", {"0": 0, "3": 90}),
    ],
)
def test_delinquency_is_parsed_to_days(name, unit, expected):
    assert parse_delinquency(name, [list(expected)], unit, 90, {})[0] == expected


@pytest.mark.parametrize(
    ("name", "texts", "message"),
    [
        ("arrears", [["0", "1", "2", "3"]], "could be days past due or months"),
        ("dpd", [["0", "1", "2", "3"]], "could be days past due or months"),
        ("dpd", [["0", "1", "2", "30", "60"]], "two definitions"),
        ("dpd", [["0", "17", "95"], ["0", "1", "2", "3"]], "two definitions"),
        ("dpd", [["2", "30-59"]], "two definitions"),
        ("dpd", [["30-59", "31-60"]], "two definitions"),
        ("dpd", [["Late (31-120 days)"]], "spans the threshold"),
    ],
)
def test_unclear_delinquency_is_an_error(name, texts, message):
    with pytest.raises(InputError, match=message):
        parse_delinquency(name, texts, None, 90, {})


def test_loan_month_files_are_both_tables(monkeypatch):
    loans, records, _ = draw_tables(1)
    records = records.drop_duplicates(["loan_id", "period"]).query("loan_id != 900")
    panel = format_records(records).merge(format_loans(loans)).assign(rate=lambda frame: frame.dpd / 7)
    is_latest = panel.period == panel.period.max()
    tables = [read_loan_table(serialize_csv(panel[mask])) for mask in (~is_latest, is_latest)]
    monkeypatch.setattr(sources, "MAX_ROW_COUNT", 200)
    dataset = ingest_tables(tables, SchemaOverrides(include=["rate"])).loans
    expected = compute_expected_labels(loans[loans.loan_id.isin(records.loan_id)], records, 90, 12)
    np.testing.assert_array_equal(dataset.label, expected)
    assert dataset.schema.features == ["income"]
    rebuilt = build_loans(concatenate_tables(tables, dataset.schema), dataset.schema)
    np.testing.assert_array_equal(rebuilt.label, expected)


def test_a_loan_month_file_with_a_default_flag_gives_one_label_per_loan():
    panel = format_loans(draw_tables(0)[0]).merge(pd.DataFrame({"Loan Age": range(4)}), how="cross")
    panel["default"] = ((panel.loan_id <= 30) & (panel["Loan Age"] == 2)).astype(int)
    summary = ingest_tables([read_loan_table(serialize_csv(panel))], SchemaOverrides()).summary
    assert (summary.rows, summary.labelled, summary.defaults) == (120, 120, 30)


def test_generated_files_give_the_generated_history_and_a_young_review_vintage():
    generated = generate_history(loans_per_month=60)
    loans = ingest_history(generated.loans, serialize_csv(generated.performance))
    np.testing.assert_array_equal(
        loans.history.states[:, : generated.history.states.shape[1]], generated.history.states
    )
    np.testing.assert_array_equal(loans.history.grades[:, 1], generated.history.grades[:, 1])
    target = suggest_target(loans, None)
    assert parse_month_span(target)[0] == loans.history.as_of - 11
    assert parse_month_span(suggest_source(loans, target))[1] == loans.history.as_of - 12


def test_statuses_alone_do_not_stand_in_for_an_unrecognized_delinquency_column():
    loans, records, _ = draw_tables(0)
    file = serialize_csv(format_records(records).rename(columns={"dpd": "Verzug"}))
    with pytest.raises(InputError) as error:
        ingest_history(format_loans(loans), file)
    assert error.value.code == ErrorCode.MISSING_PERFORMANCE_COLUMN
    labels = ingest_history(format_loans(loans), file, dpd="Verzug").label
    np.testing.assert_array_equal(labels, compute_expected_labels(loans, records, 90, 12))


def test_irregular_rows_are_counted():
    loans = pd.DataFrame({"loan_id": [1, 2, 3], "issued": FIRST_MONTH + 1})
    ages = {1: [-1, 1, 2, 5, 6], 2: [0, 1], 9: [1, 2]}
    rows = [(loan_id, FIRST_MONTH + 1 + age, 0) for loan_id in ages for age in ages[loan_id]]
    records = format_records(pd.DataFrame(rows, columns=["loan_id", "period", "dpd"]))
    dataset = ingest_history(format_loans(loans), serialize_csv(records), default_horizon=6)
    np.testing.assert_array_equal(dataset.label, [0, np.nan, np.nan])
    assert get_row_counts(dataset) == {
        QualityCheck.PERIOD_BEFORE_ORIGINATION: 1,
        QualityCheck.UNMATCHED_HISTORY_ID: 1,
        QualityCheck.LOAN_WITHOUT_HISTORY: 1,
        QualityCheck.HISTORY_GAP: 2,
        QualityCheck.CENSORED_LOAN: 1,
    }


def build_panel(loan_count=200, last_age=11):
    """Return the loans of one month and their records, of which a tenth are 1 or 2 months in arrears."""
    loans = pd.DataFrame({"loan_id": np.arange(1, loan_count + 1), "issued": FIRST_MONTH})
    periods = pd.DataFrame({"period": FIRST_MONTH + np.arange(last_age + 1)})
    records = loans[["loan_id"]].merge(periods, how="cross")
    dpd = (records.loan_id + records.period).mod(20).map({0: 35, 1: 65}).fillna(0).astype(int)
    return format_loans(loans), records.assign(dpd=dpd, status="Active")


def ingest_records(loans, *frames, **options):
    return ingest_history(loans, *(serialize_csv(format_records(frame)) for frame in frames), **options)


@pytest.mark.parametrize(("loan_count", "ages"), [(1, [35]), (20, [12]), (20, [12, 13]), (1, range(12, 24))])
def test_periods_that_cover_few_open_loans_do_not_move_the_as_of_month(loan_count, ages):
    loans, records = build_panel()
    extra = build_panel(loan_count, 35)[1]
    extra = extra[(extra.period - FIRST_MONTH).isin(ages)]
    dataset = ingest_records(loans, records, extra)
    assert dataset.history.as_of == FIRST_MONTH + 11
    assert np.isnan(dataset.label).all()
    assert get_row_counts(dataset)[QualityCheck.PERIOD_AFTER_AS_OF] == len(extra)


@pytest.mark.parametrize(
    "condition",
    ["loan_id <= 200 * 0.6 ** age", "age < 6 or loan_id <= 50", "age != 10 or loan_id <= 5"],
    ids=["run-off", "sale", "partial earlier period"],
)
def test_a_shrinking_portfolio_keeps_its_latest_period(condition):
    loans, records = build_panel()
    records = records.assign(age=records.period - FIRST_MONTH).query(condition).drop(columns="age")
    dataset = ingest_records(loans, records)
    assert dataset.history.as_of == records.period.max()
    assert QualityCheck.PERIOD_AFTER_AS_OF not in get_row_counts(dataset)


@pytest.mark.parametrize(("name", "first_age"), [("dpd", 5), ("months_in_arrears", 11)])
def test_months_in_some_periods_and_days_in_others_are_an_error(name, first_age):
    loans, records = build_panel()
    records["dpd"] = records.dpd.where(records.period < FIRST_MONTH + first_age, records.dpd // 30)
    with pytest.raises(InputError, match="two definitions"):
        ingest_records(loans, records.rename(columns={"dpd": name}))


def test_a_period_with_many_payments_a_few_days_late_is_in_days():
    loans, records = build_panel(1000)
    is_late = (records.period == FIRST_MONTH + 11) & (records.dpd == 0)
    dataset = ingest_records(loans, records.assign(dpd=records.dpd.mask(is_late, records.loan_id % 2 + 1)))
    assert set(dataset.history.states[:, 11]) == {1, 2, 35, 65}


def close_first_loan(last_dpds):
    loans, records = build_panel(last_age=12)
    records.loc[[11, 12], "dpd"] = last_dpds
    records.loc[12, "status"] = "Closed"
    return loans, records


@pytest.mark.parametrize(("last_dpds", "outcome"), [([65, 0], "default"), ([35, 65], "repaid")])
def test_closed_after_serious_delinquency_is_a_question(last_dpds, outcome):
    tables = close_first_loan(last_dpds)
    with pytest.raises(InputError) as error:
        ingest_records(*tables)
    assert (error.value.code, error.value.parameters["values"]) == (ErrorCode.AMBIGUOUS_LABEL, ["Closed"])
    assert ingest_records(*tables, outcomes={"Closed": outcome}).label[0] == (outcome == "default")


def test_closed_without_serious_delinquency_is_repaid_and_not_stored_as_stated():
    dataset = ingest_records(*close_first_loan([35, 0]))
    assert dataset.history.states[0, 12] == StateCode.REPAID
    assert "Closed" not in dataset.schema.outcomes


@pytest.mark.parametrize("serialize", [serialize_csv, serialize_frame])
def test_an_empty_performance_file_is_named_as_empty(serialize):
    loans, records = build_panel()
    with pytest.raises(InputError, match="has no rows"):
        ingest_history(loans, serialize(format_records(records).head(0)))


@pytest.mark.parametrize(
    ("first_age", "remedy"), [(11, "Add the earlier performance months"), (0, "Add an older vintage")]
)
def test_a_vintage_without_outcomes_names_the_missing_data(first_age, remedy):
    loans, records = build_panel()
    dataset = ingest_records(loans, records[records.period >= FIRST_MONTH + first_age])
    with pytest.raises(InputError, match=remedy):
        check_source(dataset, "2020", np.arange(len(dataset)))
