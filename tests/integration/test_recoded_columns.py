"""A recoded score, label, unit or weight is no drift, and a headline states its whole finding."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from audit_core import inspect_loans, run_audit
from audit_core.errors import AmbiguityError
from audit_core.ingestion.quality.recoding import check_placeholder_scores, check_unit_change
from audit_core.loans.findings import select_warnings

ROW_COUNT = 8000
RNG = np.random.default_rng(5)
IS_REVIEW = np.arange(ROW_COUNT) >= ROW_COUNT // 2
UNIFORM, OUTCOME_DRAW = RNG.random((2, ROW_COUNT))
BUREAU, INCOME = RNG.normal(690, 50, ROW_COUNT).round(), RNG.lognormal(10.8, 0.5, ROW_COUNT).round()
LOG_ODDS = -2 - (BUREAU - 690) / 55 - (np.log(INCOME) - 10.8) + RNG.normal(0, 0.3, ROW_COUNT)
PD = expit(LOG_ODDS)
DEFAULT = (OUTCOME_DRAW < PD) * 1
LOANS = pd.DataFrame(
    {
        "issue_date": np.where(IS_REVIEW, "2022-06-15", "2021-06-15"),
        "bureau": BUREAU,
        "income": INCOME,
        "pd": PD,
        "default": DEFAULT,
    }
)


def replace_review_values(column, values, share=1.0):
    return LOANS.assign(**{column: np.where(IS_REVIEW & (share > UNIFORM), values, LOANS[column])})


def draw_review_defaults(log_odds, share=1.0):
    return replace_review_values("default", expit(log_odds) > OUTCOME_DRAW, share)


def audit_loans(loans, **options):
    return run_audit(loans, families=["logreg"], score="pd", **options)


def test_blanked_defaults_are_a_data_fault_and_not_maturity():
    is_blanked = IS_REVIEW & (DEFAULT == 1) & (UNIFORM < 0.7)
    result = audit_loans(LOANS.assign(default=np.where(is_blanked, np.nan, DEFAULT)))
    assert list_warnings(result) == ["unrecorded_defaults"]
    assert result.summary.action == "correct_data"
    assert "'default' seems to omit defaults in 2022" in result.summary.cause


def list_warnings(result):
    return [finding["check"] for finding in result.data_quality if finding["severity"] == "warning"]


@pytest.mark.parametrize(
    ("check", "loans"),
    [
        ("placeholder_score", replace_review_values("pd", 0.1, 0.97)),
        ("placeholder_score", replace_review_values("pd", 1.0, 0.25)),
        ("misaligned_score", replace_review_values("pd", RNG.permutation(PD))),
        ("reversed_label", replace_review_values("default", 1 - DEFAULT)),
        ("special_share", replace_review_values("bureau", 0, 0.25)),
        ("unit_change", replace_review_values("income", INCOME / 1000)),
    ],
)
def test_recoded_column_is_a_data_fault(check, loans):
    result = audit_loans(loans)
    assert list_warnings(result) == [check]
    assert result.diagnosis["temporal"] == "inconclusive"
    assert result.review.verdict.cause == "data_fault"
    assert result.summary.action == "correct_data"


@pytest.mark.parametrize(
    "loans",
    [
        pytest.param(draw_review_defaults(LOG_ODDS + 2.5), id="majority of defaults"),
        pytest.param(draw_review_defaults(-4 - LOG_ODDS), id="reversed predictors"),
        pytest.param(draw_review_defaults(-2), id="outcome independent of the score"),
        pytest.param(replace_review_values("bureau", RNG.permutation(BUREAU)), id="one input lost"),
    ],
)
def test_drift_raises_no_warning(loans):
    assert select_warnings(inspect_loans(loans, score="pd").data_quality) == []


@pytest.mark.parametrize(
    ("reference", "review"),
    [
        pytest.param(PD.clip(min=0.02), (PD / 2).clip(min=0.02), id="existing floor"),
        pytest.param(PD.round(1), PD.round(1) + 0.01, id="new master scale"),
        pytest.param(BUREAU // 5, BUREAU // 5 + 20, id="shifted integer score"),
    ],
)
def test_regular_ties_are_no_placeholder(reference, review):
    assert check_placeholder_scores(pd.Series(reference), pd.Series(review)) == []


@pytest.mark.parametrize(("factor", "is_fault"), [(1 / 12, True), (100, True), (1, False), (3, False)])
def test_unit_check_needs_a_large_factor(factor, is_fault):
    finding = check_unit_change(pd.Series(INCOME[~IS_REVIEW]), pd.Series(INCOME[IS_REVIEW] * factor))
    assert (finding is not None) == is_fault


def test_small_lead_does_not_explain_a_large_fall_as_optimism():
    result = audit_loans(replace_review_values("pd", RNG.permutation(PD), 0.6))
    assert result.review.audit.evaluation.optimism is None
    assert result.review.verdict.status == "adverse"


def test_expansion_factor_is_a_weight():
    result = inspect_loans(LOANS.assign(expansion_factor=np.where(DEFAULT, 1, 3.5)))
    assert "sampling_weights" in [finding.check for finding in result.data_quality]


def test_positive_column_determined_by_the_outcome_is_ambiguous():
    with pytest.raises(AmbiguityError, match="'multiplier' could be a sampling weight"):
        inspect_loans(LOANS.assign(multiplier=np.where(DEFAULT, 1, 3.5)))


def test_outcome_flag_and_risk_factor_are_no_weights():
    result = inspect_loans(LOANS.assign(recovered=DEFAULT, dependants=np.where(PD > 0.2, 3, 1)))
    assert "sampling_weights" not in [finding.check for finding in result.data_quality]


@pytest.mark.parametrize(("intercept", "is_level_adverse"), [(1.6, True), (0.65, False)])
def test_slope_headline_states_an_adverse_level(intercept, is_level_adverse):
    result = audit_loans(draw_review_defaults(intercept + 1.5 * LOG_ODDS).drop(columns="bureau"))
    assert "slope" in result.headline
    assert ("more defaults" in result.headline) == is_level_adverse


def test_headline_names_the_new_group_that_is_the_cause():
    loans = draw_review_defaults(LOG_ODDS + 1.3, 0.25)
    result = audit_loans(loans.assign(tenor=np.where(IS_REVIEW & (UNIFORM < 0.25), 84, 36)))
    assert result.review.verdict.cause == "new_group"
    assert "'tenor' is 84" in result.headline
    assert "not clear that this is new" not in result.headline


def test_no_material_change_has_no_cause():
    result = audit_loans(LOANS)
    assert result.diagnosis["temporal"] == "no_material_change"
    assert result.review.verdict.cause == "no_change"
