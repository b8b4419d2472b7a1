"""Stray dates, the as-of date, repeated ids, reversed outcomes and the default vintages."""

import numpy as np
import pandas as pd
import pytest

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.loans.as_of import apply_as_of, check_complete_windows
from audit_core.loans.findings import QualityCheck
from audit_core.loans.horizons import get_outcome_horizon
from audit_core.loans.vintages import select_vintage_rows, suggest_source, suggest_target
from audit_core.monitoring.maturity import match_maturity
from audit_core.protocol import Protocol
from tests.support import ingest_contents


def build_vintage(year, row_count=1_200):
    """Return loans in equal monthly counts, of which every fifth defaults."""
    rng, rows = np.random.default_rng(year), np.arange(row_count)
    return pd.DataFrame(
        {
            "loan_id": year * 10_000 + rows,
            "issue_date": [f"{year}-{month:02}-15" for month in rows % 12 + 1],
            "income": rng.integers(20_000, 90_000, row_count),
            "amount": rng.integers(1_000, 30_000, row_count),
            "default": (rows % 5 == 0).astype(int),
        }
    )


def ingest_frames(*frames, **overrides):
    return ingest_contents(*(frame.to_csv(index=False) for frame in frames), **overrides)


def get_row_counts(loans):
    return {finding.check: finding.values["row_count"] for finding in loans.findings}


def get_maturity(loans, protocol, source="2016", target="2017"):
    return match_maturity(loans, *(select_vintage_rows(loans, name) for name in (source, target)), protocol)[
        1
    ]


@pytest.fixture(scope="module")
def frame():
    return pd.concat([build_vintage(2016), build_vintage(2017)], ignore_index=True)


@pytest.mark.parametrize(
    ("year", "row_count", "expected"),
    [(2027, 2, 2), (2005, 3, 3), (1970, 200, 200), (2018, 2, None), (2012, 200, None)],
)
def test_only_stray_distant_issue_dates_are_excluded(frame, year, row_count, expected):
    loans = ingest_frames(pd.concat([frame, build_vintage(year, row_count)])).loans
    assert get_row_counts(loans).get(QualityCheck.OUTLYING_DATE) == expected
    assert len(loans) == len(frame) + row_count - (expected or 0)
    assert suggest_target(loans, None) == "2017"


@pytest.mark.parametrize(
    ("label", "settings", "expected"),
    [
        ("default", {}, None),
        ("default", {"score_horizon": 12}, 12),
        ("default", {"score_horizon": 12, "outcome_horizon": "lifetime"}, None),
        ("dpd90_18m", {"score_horizon": 12}, 18),
        ("bad_2y", {}, 24),
        ("bad_12m", {"outcome_horizon": 6}, 6),
    ],
)
def test_outcome_horizon(label, settings, expected):
    loans = ingest_frames(build_vintage(2016, 30).rename(columns={"default": label}), label=label).loans
    assert get_outcome_horizon(loans, Protocol(**settings)) == expected


def test_the_as_of_date_excludes_later_loans_and_clears_incomplete_windows(frame):
    protocol = Protocol(as_of="2017-10", score_horizon=6)
    loans = apply_as_of(ingest_frames(frame).loans, protocol)
    assert get_row_counts(loans) == {QualityCheck.DATE_AFTER_AS_OF: 200, QualityCheck.INCOMPLETE_WINDOW: 600}
    maturity = get_maturity(loans, protocol)
    assert maturity.state == "fixed_horizon"
    assert maturity.ended[1].labelled == 400
    assert not apply_as_of(ingest_frames(frame).loans, protocol.copy_with(as_of="2018-06")).findings


def test_a_default_rate_that_falls_away_needs_an_as_of_date(frame):
    protocol = Protocol(score_horizon=12)
    check_complete_windows(ingest_frames(frame).loans, protocol)
    loans = ingest_frames(frame.assign(default=frame["default"] * (frame["issue_date"] < "2017-10"))).loans
    check_complete_windows(loans, Protocol())
    check_complete_windows(loans, protocol.copy_with(as_of="2018-01"))
    with pytest.raises(AmbiguityError, match="issued from 2017-10") as error:
        check_complete_windows(loans, protocol)
    assert error.value.code == ErrorCode.MISSING_AS_OF


@pytest.mark.parametrize(("as_of", "expected"), [("2018-06", "truncated"), ("2023-01", "unknown")])
def test_running_terms_show_that_open_loans_were_removed(frame, as_of, expected):
    loans = ingest_frames(frame.assign(term=36 + frame.index % 7 // 4 * 24)).loans
    assert get_maturity(loans, Protocol(as_of=as_of)).state == expected


def test_several_loans_of_a_borrower_are_kept_and_matched_across_files(frame):
    extended = pd.concat([frame, frame[:100].assign(amount=frame["amount"][:100] + 500)])
    loans = ingest_frames(extended).loans
    assert len(loans) == 2_500
    assert get_row_counts(loans) == {QualityCheck.REPEATED_ID: 200}
    assert len(ingest_frames(extended, extended[::-1]).loans) == 2_500
    assert len(ingest_frames(extended, frame).loans) == 2_500


def test_identical_rows_are_one_loan(frame):
    loans = ingest_frames(pd.concat([frame, frame, frame])).loans
    assert len(loans) == len(frame)
    assert not loans.findings


@pytest.mark.parametrize("periods", [{"x": [1, 2]}, {"report_month": ["2019-01", "2019-02", "2019-03"]}])
def test_a_performance_table_is_refused(frame, periods):
    panel = frame[:200].merge(pd.DataFrame(periods), how="cross")
    with pytest.raises(InputError, match="200 values of 'loan_id'") as error:
        ingest_frames(panel)
    assert error.value.code == ErrorCode.PERFORMANCE_TABLE
    assert len(ingest_frames(panel, id="none").loans) == len(panel)


@pytest.mark.parametrize(
    ("relabel", "expected"),
    [
        (lambda label: label * 0, [("changed_outcomes", 480)]),
        (lambda label: 1 - label, [("changed_outcomes", 2_400)]),
        (lambda label: label.mask(label.index < 30, 1 - label), []),
        (lambda label: label.mask(label.index % 20 == 1, 1), []),
    ],
)
def test_reversing_many_outcomes_is_a_data_loss(frame, relabel, expected):
    losses = ingest_frames(frame, frame.assign(default=relabel(frame["default"]))).losses
    assert [(loss.kind, loss.loan_count) for loss in losses] == expected


def test_outcomes_that_arrive_after_a_newer_vintage_select_their_own_vintage(frame):
    unlabelled = [build_vintage(year).assign(default=np.nan) for year in (2018, 2019)]
    loans = ingest_frames(frame, *unlabelled).loans
    assert suggest_target(loans, None) == "2019"
    assert suggest_source(loans, "2019") == "2016..2017"
    for update in (build_vintage(2018), pd.concat([frame, build_vintage(2018), unlabelled[1]])):
        assert suggest_target(ingest_frames(frame, *unlabelled, update).loans, None) == "2018"
    assert suggest_target(ingest_frames(frame, pd.concat([frame, unlabelled[0]])).loans, None) == "2018"
