"""The figures and terms of the sections: Gini first, and a definition beside each default count."""

import re

import pytest
from sklearn.metrics import roc_auc_score

from audit_core import run_audit
from audit_core.audit.names import Layer
from audit_core.monitoring.validation.result import ValidationName
from audit_core.reporting.sections import backtests, findings, maturity, population, status
from audit_core.reporting.sections.layers import build_layer_section
from audit_core.reporting.sections.recalibration import build_recalibration_section, format_cost_notes
from audit_core.reporting.sections.segments import build_segment_section
from audit_core.reporting.sections.timeline import build_timeline_section
from audit_core.reporting.sections.verdict import build_verdict_section
from audit_core.reporting.view_model import AuditViewModel
from tests.support import QUICK_PROTOCOL

INTERNAL_TERMS = (
    r"(?i)\b(source|target|stand-in|planted|first look|ended|set aside|remedy|flatter|link with)\b"
)


@pytest.fixture(scope="module")
def view(loan_frame):
    result = run_audit(loan_frame, protocol=QUICK_PROTOCOL, score="pd", lgd=0.456)
    return AuditViewModel(result.review, result.protocol)


def replace_review_fields(view, **changes):
    return AuditViewModel(view.review.copy_with(**changes), view.protocol)


def get_status_rows(view):
    return {row["Test"]: row for row in status.build_status_section(view).tables[0].rows}


def test_sections_use_no_internal_term(view):
    builders = (
        backtests.build_backtest_section,
        maturity.build_maturity_section,
        maturity.build_cause_section,
        population.build_population_section,
        status.build_status_section,
        build_recalibration_section,
        build_segment_section,
        build_timeline_section,
        build_verdict_section,
    )
    sections = [*(build(view) for build in builders), *(build_layer_section(view, layer) for layer in Layer)]
    assert re.findall(INTERNAL_TERMS, repr(sections)) == []


def test_discriminatory_power_is_reported_as_gini(view, loan_frame):
    reference_gini, gini = (
        2 * roc_auc_score(vintage["Default"], vintage["pd"]) - 1
        for vintage in (loan_frame[:5000], loan_frame[5000:])
    )
    row = next(
        row
        for row in build_layer_section(view, Layer.TRANSFER).tables[0].rows
        if row["Model"] == "Your score"
    )
    assert row["Gini, review"].value.value == pytest.approx(gini)
    assert row["Fall in Gini"].value.value == pytest.approx(reference_gini - gini)
    assert findings.format_gini_change(view) == f"{reference_gini:.3f} to {gini:.3f}"


@pytest.mark.parametrize(
    ("layer", "axis", "expected"),
    [
        (Layer.TRANSFER, "x0", [0, 0.04, 0.1]),
        (Layer.ORACLE, "x0", [0, 0.04, 0.1]),
        (Layer.CONTROL, "y0", [0, 0.1]),
    ],
)
def test_chart_thresholds_are_in_gini(view, layer, axis, expected):
    shapes = build_layer_section(view, layer).chart["layout"]["shapes"]
    assert [shape[axis] for shape in shapes] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("floor", "expected"),
    [
        (0.16, "about 16% of loans (a fall in Gini of 0.060), interpolated between the tested levels."),
        (0.15, "about 15% of loans (a fall in Gini of 0.060), the lowest tested level that was detected."),
        (None, "the oracle gap did not detect drift injected into 30% of loans (a fall in Gini of 0.060)."),
    ],
)
def test_minimum_detectable_drift_states_its_basis(view, floor, expected):
    control = view.control.copy_with(floor=floor, auroc_lost=0.03)
    evaluation = view.rule_evaluation.copy_with(controls={view.rule_evaluation.deciding_control: control})
    changed_view = replace_review_fields(view, audit=view.review.audit.copy_with(evaluation=evaluation))
    assert findings.format_minimum_detectable_drift(changed_view).endswith(expected)


def test_lgd_is_not_rounded(view):
    assert "loss given default of 45.6%" in format_cost_notes(view)[0]


def test_both_default_counts_name_their_window(view):
    closed = view.review.maturity.ended
    at_horizon = tuple(counts.copy_with(defaults=123) for counts in closed)
    matched = view.review.maturity.copy_with(state="matched", horizon=12, at_horizon=at_horizon)
    matched_view = replace_review_fields(view, maturity=matched)
    row = maturity.build_maturity_section(matched_view).tables[0].rows[1]
    assert row["Defaults to date"].value == closed[1].defaults
    assert row["Defaults within 12 months"].value == 123
    assert "Defaults within 12 months" in backtests.build_backtest_section(matched_view).tables[0].columns
    assert "Defaults to date" in backtests.build_backtest_section(view).tables[0].columns


def test_a_test_with_no_limit_has_one_status_on_the_page_and_in_json(view):
    record = next(record for record in status.serialize_tests(view.review) if record["test"] == "ks")
    row = get_status_rows(view)["KS"]
    assert record["status"] == "green"
    assert row["Status"].verdict == "Green"
    assert row["Detail"] == "No limit set"


@pytest.mark.parametrize(
    ("p_value", "expected_band", "expected_detail"),
    [(0.3, "benign", "No limit set"), (0.0001, "not_assessable", "Significant, but no limit is set")],
)
def test_a_significant_test_with_no_limit_is_not_shown_as_passed(
    view, p_value, expected_band, expected_detail
):
    result = next(result for result in view.review.tests if result.test == ValidationName.HOSMER_LEMESHOW)
    changed_view = replace_review_fields(
        view, tests=[result.copy_with(status="green", reason=None, p_value=p_value)]
    )
    row = get_status_rows(changed_view)["Hosmer–Lemeshow"]
    assert row["Status"].band == expected_band
    assert row["Detail"] == expected_detail


def test_the_cost_sentence_has_three_figures(view):
    assert len(re.findall(r"\d[\d.,]*", format_cost_notes(view)[0])) == 3


def test_jeffreys_row_counts_the_judged_grades(view):
    first, *others = (result for result in view.review.tests if result.test == ValidationName.JEFFREYS)
    tests = [
        first.copy_with(status="green", reason=None, is_decisive=True),
        *(
            result.copy_with(status="not_assessable", reason="wide_interval", is_decisive=False)
            for result in others
        ),
    ]
    thin_view = replace_review_fields(
        view, tests=tests, verdicts=[view.review.verdict.copy_with(model_status="green")]
    )
    row = get_status_rows(thin_view)["Jeffreys test"]
    assert row["Status"].verdict == "Green in 1 of 10 grades"
    assert row["Status"].band == "not_assessable"
    assert "could judge 1 of 10 grades" in status.format_status_reason(thin_view.review)
