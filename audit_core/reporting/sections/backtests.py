"""The backtests of the lender's score, and notes on how the score was interpreted."""

from audit_core.audit.names import Layer
from audit_core.monitoring.backtest_result import GradeBacktest, ScoreSummary
from audit_core.monitoring.result import Review
from audit_core.monitoring.validation.result import ValidationName
from audit_core.reporting import charts
from audit_core.reporting.charts import Style
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import (
    format_count,
    format_money,
    format_p_value,
    format_percent,
    format_setting,
    format_two_decimals,
)
from audit_core.reporting.gini import build_gini_cell, convert_to_gini
from audit_core.reporting.sections.default_basis import format_default_basis, format_default_window
from audit_core.reporting.sections.sampling import format_weight_notes
from audit_core.reporting.sections.status import build_status_badge
from audit_core.reporting.sections.verdict_qualifiers import format_raw_comparison
from audit_core.reporting.view_model import AuditViewModel

SCORE_KIND_LABELS = {
    "pd": "a PD",
    "percent": "a PD in per cent",
    "points": "points",
    "grade": "an ordered grade",
}


def format_score_notes(score: ScoreSummary) -> list[str]:
    """Return sentences on the kind, direction and PD mapping of `score`."""
    notes = [
        (
            f"'{score.column}' was read as {SCORE_KIND_LABELS[score.kind]}, "
            f"{'rising' if score.rises_with_risk else 'falling'} as risk rises."
        )
    ]
    if score.mapped and score.kind in ("pd", "percent"):
        notes.append(
            "The outcome here does not cover the horizon that the PD predicts, so the PD was rescaled on "
            "the reference: change is judged, but not its own level. State the score's horizon to judge that."
        )
    elif score.mapped:
        notes.append("Its PDs come from a mapping fitted on the reference vintage.")
    return notes


def build_backtest_section(view: AuditViewModel) -> Section | None:
    """Return the backtest section of `view`; None without a score or its backtests."""
    score = view.review.score
    if score is None or (backtests := score.backtests) is None:
        return None
    overall, is_assessable = backtests.overall, not view.explain_not_assessable(Layer.CALIBRATION)
    expected, window = overall.expected, format_default_window(view)
    initial_gini, gini = (
        format_two_decimals(convert_to_gini(auc)) for auc in (backtests.initial_auc, backtests.auc.value)
    )
    gini_text = (
        f"Gini is {gini}, against the approved {format_setting(convert_to_gini(backtests.initial_auc))}."
        if backtests.is_initial_approved
        else f"Gini went from {initial_gini} to {gini}."
    )
    finding = (
        f"Your score expected {format_count(expected)} defaults {window}{view.rescaled_suffix} in "
        f"{view.target}, and there were {overall.defaults:,}."
    )
    if not is_assessable:
        finding = "The loans differ in maturity, so expected and actual defaults cannot be compared."
    details = f"Your score's {gini_text} {format_raw_comparison(view)}".strip()
    chart = charts.build_chart(
        [
            charts.build_bars(
                Style(f"Predicted{view.rescaled_suffix}", charts.MODEL_STYLES["score"].colour),
                [grade.predicted for grade in backtests.grades],
                None,
            ),
            charts.build_bars(
                Style("Actual", charts.GREY, dash="dot"),
                [grade.rate for grade in backtests.grades],
                None,
            ),
        ],
        x=charts.build_category_axis(
            [
                grade.name if score.kind == "grade" or backtests.has_grade_column else str(number)
                for number, grade in enumerate(backtests.grades, 1)
            ],
            title="Grade"
            if score.kind == "grade" or backtests.has_grade_column
            else "Score band, safest first",
        ),
        y=charts.build_axis(f"Default rate {window}", ".0%"),
    )
    grade_rows: list[Row] = [
        {
            "Grade or band": "All loans" if grade is overall else grade.name,
            "Loans": build_count_cell(grade.loans),
            f"Defaults {window}": build_count_cell(grade.defaults),
            f"Predicted{view.rescaled_suffix}": build_number_cell(grade.predicted, format_percent),
            "Actual": build_number_cell(grade.rate, format_percent),
            "Jeffreys p-value": build_number_cell(grade.p_value, format_p_value)
            if is_assessable
            else "Not assessable",
            **(_build_rating_cells(view.review, grade, is_overall=grade is overall) if is_assessable else {}),
        }
        for grade in (*backtests.grades, overall)
    ]
    summary_cells = {
        "Approved Gini" if backtests.is_initial_approved else "Gini, reference": build_number_cell(
            convert_to_gini(backtests.initial_auc)
        ),
        "Gini, review": build_gini_cell(backtests.auc),
        "AUROC, review": build_estimate_cell(backtests.auc),
        "AUC test p-value": build_number_cell(backtests.auc_p_value, format_p_value),
        "KS": build_number_cell(backtests.ks),
        f"Expected defaults{view.rescaled_suffix}": build_count_cell(expected),
        f"Actual defaults {window}": build_count_cell(overall.defaults),
        f"Exposure expected to default{view.rescaled_suffix}": build_number_cell(
            backtests.expected_exposure, format_money
        ),
        "Exposure that defaulted": build_number_cell(backtests.defaulted_exposure, format_money),
    }
    meaning = (
        "ECB-style backtests. A small Jeffreys p-value means that a PD is too low. "
        "On a large portfolio almost everything is significant, so read the size of the difference first."
    )
    tables = [
        ReportTable("Jeffreys test", grade_rows, format_default_basis(view)),
        ReportTable(
            "Discriminatory power and totals",
            [{"Figure": name, "Value": cell} for name, cell in summary_cells.items()],
        ),
    ]
    return Section(
        "Backtests",
        finding,
        meaning,
        chart=chart,
        tables=tables,
        notes=[details, *format_score_notes(score), *format_weight_notes(view)],
    )


def _build_rating_cells(review: Review, grade: GradeBacktest, *, is_overall: bool) -> Row:
    key = (ValidationName.ACTUAL_OVER_EXPECTED, None) if is_overall else (ValidationName.JEFFREYS, grade.name)
    result = next((result for result in review.tests if (result.test, result.grade) == key), None)
    if result is None:
        return {}
    return {
        "Binomial p-value": build_number_cell(grade.binomial_p_value, format_p_value),
        "Actual ÷ expected": build_estimate_cell(grade.ratio, format_two_decimals),
        "Status": build_status_badge(result.status),
    }
