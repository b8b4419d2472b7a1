"""The early warning and the vintage curves in the summary, the JSON and the sections."""

import json
from dataclasses import replace

import pytest

from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.monitoring.pipeline import _add_verdicts
from audit_core.monitoring.verdict import Cause, Conclusion
from audit_core.reporting.sections.early_warning import build_early_warning_section, format_verdict_badge
from audit_core.reporting.sections.status import build_status_section
from audit_core.reporting.sections.vintage_curves import build_performance_sections
from audit_core.reporting.view_model import AuditViewModel
from tests.history_audit_support import run_deteriorated_audit
from tests.report_support import assert_charts_translate


@pytest.fixture(scope="module")
def result():
    return run_deteriorated_audit()


def replace_warning(result, **changes):
    review = result.review.copy_with(
        early_warning=result.review.early_warning.copy_with(**changes),
        verdicts=[result.review.verdict.copy_with(warning_status=None)],
    )
    return replace(result, review=review)


def test_a_red_warning_is_the_headline_of_a_vintage_without_outcomes(result):
    summary = result.summary
    assert (summary.title, summary.band, summary.action) == (
        "Early warning: red",
        Band.ADVERSE,
        "investigate",
    )
    assert f"projected at {result.early_warning['projected_default_rate']:.1%}" in summary.headline
    assert format_verdict_badge(result.review.verdict) == (summary.title, summary.band)


def test_the_status_table_gives_the_projection(result):
    rows = build_status_section(AuditViewModel(result.review, result.protocol)).tables[0].rows
    row = next(row for row in rows if row["Test"] == "Early warning")
    assert row["Value"].value == result.early_warning["projected_default_rate"]
    assert f"{result.early_warning['expected_default_rate']:.1%} expected" in row["Detail"]


def test_only_a_raised_warning_has_the_cause_early_delinquency(result):
    assert result.review.verdict.cause == Cause.EARLY_DELINQUENCY
    review = _add_verdicts(replace_warning(result, status="green").review, result.protocol)
    assert review.verdict.cause != Cause.EARLY_DELINQUENCY


def test_a_data_fault_takes_precedence_over_the_warning(result):
    verdict = result.review.verdict.copy_with(conclusion=Conclusion.DATA_FAULT)
    assert format_verdict_badge(verdict)[0] == "A data-quality fault"


def test_a_green_warning_is_not_an_all_clear(result):
    summary = replace_warning(result, status="green").summary
    assert summary.band != Band.BENIGN
    assert "Early warning: green" in summary.headline


def test_a_warning_without_a_projection_has_null_rates_and_a_remedy(result):
    result = replace_warning(result, status="not_assessable", reason="too_few_events", projected=Estimate())
    assert json.loads(json.dumps(result.early_warning, allow_nan=False)) == {
        "status": "not_assessable",
        "projected_default_rate": None,
        "low": None,
        "high": None,
        "expected_default_rate": result.review.early_warning.expected_default_rate,
        "origination_months": None,
    }
    assert "Add next month's data" in build_early_warning_section(result.review).finding


def test_the_review_has_the_curves_and_both_matrices(result):
    curves, roll_rates, migration = build_performance_sections(result.review.performance)
    assert [trace["name"] for trace in curves.chart["data"]][2:] == ["2024Q1", "2024Q2"]
    assert [row["Vintage"] for row in roll_rates.tables[0].rows[:2]] == ["Reference", "Review vintage"]
    assert sum(row["Loans"].value for row in migration.tables[0].rows) == 12 * 300


def test_the_charts_translate_to_images(result):
    sections = build_performance_sections(result.review.performance)
    assert_charts_translate([build_early_warning_section(result.review), *sections])
