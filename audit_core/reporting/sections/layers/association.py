"""Layer 4: the change in each feature's association with default, relative to its noise baseline."""

from dataclasses import replace

from audit_core.audit.names import Layer, MetricName
from audit_core.audit.rating import ThresholdEvaluator
from audit_core.audit.result import Band, CategoryRisk, FeatureChange
from audit_core.base import Estimate
from audit_core.reporting import charts
from audit_core.reporting.charts import Line
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_number_cell,
    build_rated_cell,
)
from audit_core.reporting.formatting import format_count, format_multiple, format_points, format_signed
from audit_core.reporting.gini import GINI_PER_AUROC, convert_to_gini
from audit_core.reporting.labels import format_feature, format_level
from audit_core.reporting.sections.default_basis import format_default_basis
from audit_core.reporting.view_model import AuditViewModel

MAX_CHART_FEATURE_COUNT = 8
RARE_LEVEL_LOAN_COUNT, MIN_LEVEL_LOAN_COUNT = 100, 10


def add_evidence(view: AuditViewModel, section: Section) -> Section:
    """Return a copy of `section` with the association chart, tables and notes of `view`."""
    thresholds, evaluator = view.protocol.thresholds, ThresholdEvaluator(view.protocol)
    changes = view.review.audit.associations[view.context]
    charted_changes = changes[:MAX_CHART_FEATURE_COUNT]
    chart = charts.build_ranked_bar_chart(
        [format_feature(change.feature) for change in charted_changes],
        [change.ratio for change in charted_changes],
        # Under the published method no single feature's ratio decides, so it is grey.
        [
            evaluator.rate_instability([Estimate(value=change.ratio)]).band
            if view.protocol.preset_config.match_mix
            else Band.INCONCLUSIVE
            for change in charted_changes
        ],
        format_multiple,
        "Change in association with default ÷ noise baseline",
        [
            Line(thresholds.instability_low, "Moderate", Band.MIDDLE),
            Line(thresholds.instability_high, "High", Band.ADVERSE),
        ],
    )
    ratio_rows: list[Row] = [
        {
            "Comparison": context_view.comparison_label,
            "Features": name,
            "Ratio to noise": build_rated_cell(
                evaluator.rate_instability([context_view.get_estimate(None, f"{kind}_ratio")]),
                Layer.ASSOCIATION,
                format_multiple,
            ),
            **(
                {"Before reweighting": build_number_cell(unweighted.value, format_multiple)}
                if (unweighted := context_view.get_estimate(None, f"{kind}_ratio_unweighted")).is_known
                else {}
            ),
        }
        for context_view in view.contexts
        for kind, name in (("numeric", "Numeric"), ("categorical", "Categorical"))
    ]
    notes = []
    if (effective_rows := view.get_estimate(None, MetricName.EFFECTIVE_ROWS)).is_known:
        notes.append(
            "The reference was first reweighted to the review vintage's borrower mix, for an effective "
            f"sample of {format_count(effective_rows.value)} loans. Only that ratio decides."
        )
    level_rows: list[Row] = [
        {
            "Feature": format_feature(change.feature),
            "Level": format_level(level.name),
            "Reference loans": build_count_cell(level.source_loans),
            "Review loans": build_count_cell(level.target_loans),
            **_build_source_risk_cells(level, is_reweighted=effective_rows.is_known),
            "Excess default rate, review": build_number_cell(level.target_risk, format_points),
            "Note": "Rare" if min(level.source_loans, level.target_loans) < RARE_LEVEL_LOAN_COUNT else "",
        }
        for change in changes
        for level in change.levels
        if not any(
            0 < loan_count < MIN_LEVEL_LOAN_COUNT for loan_count in (level.source_loans, level.target_loans)
        )
    ]
    tables = [
        ReportTable(
            "By feature",
            [_build_change_row(change) for change in changes],
            "A numeric feature's association is its univariate Gini, which is negative if high values are "
            "safer. A categorical feature's is each level's excess default rate. Spearman's correlation is "
            "for information."
            + (
                " The reference is reweighted to the review vintage's mix." if effective_rows.is_known else ""
            ),
        ),
        ReportTable("Instability ratios", ratio_rows, "The worse of the two decides."),
        ReportTable(
            "By level",
            level_rows,
            "The excess is a level's default rate less that of its whole sample. The largest levels are "
            f"shown. {format_default_basis(view)}"
            + (
                " The test uses the reference reweighted to the review vintage's borrower mix."
                if effective_rows.is_known
                else ""
            ),
            printed=False,
        ),
    ]
    return replace(section, chart=chart, tables=tables, notes=notes)


def _build_source_risk_cells(level: CategoryRisk, *, is_reweighted: bool) -> Row:
    compared_risk = build_number_cell(level.source_risk, format_points)
    if not is_reweighted:
        return {"Excess default rate, reference": compared_risk}
    if level.plain_source_risk is None:
        return {"Excess default rate, reweighted reference": compared_risk}
    return {
        "Excess default rate, reference": build_number_cell(level.plain_source_risk, format_points),
        "Excess default rate, reweighted reference": compared_risk,
    }


def _build_change_row(change: FeatureChange) -> Row:
    scale = 1 if change.kind == "categorical" else GINI_PER_AUROC
    return {
        "Feature": format_feature(change.feature),
        "Gini, reference": build_number_cell(convert_to_gini(change.source_auc)),
        "Gini, review": build_number_cell(convert_to_gini(change.target_auc)),
        "Spearman, reference": build_number_cell(change.source_spearman, format_signed),
        "Spearman, review": build_number_cell(change.target_spearman, format_signed),
        "Change": build_number_cell(scale * change.change),
        "Noise baseline": build_number_cell(scale * change.baseline),
        "Ratio": build_number_cell(change.ratio, format_multiple),
    }
