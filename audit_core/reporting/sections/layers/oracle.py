"""Layer 2: what a model trained on the target gains."""

from dataclasses import replace

from audit_core.audit.names import Layer, MetricName
from audit_core.reporting.document import ReportTable, Row, Section, build_number_cell, build_rated_cell
from audit_core.reporting.formatting import format_signed
from audit_core.reporting.gini import (
    GINI_PER_AUROC,
    convert_rated_difference,
    convert_to_gini,
)
from audit_core.reporting.sections.layers.dot_plot import build_difference_plot
from audit_core.reporting.view_model import AuditViewModel


def add_evidence(view: AuditViewModel, section: Section) -> Section:
    """Return a copy of `section` with the oracle gap's chart, table and notes from `view`."""
    thresholds = view.protocol.thresholds
    views = view.list_assessable_contexts(Layer.ORACLE)
    chart = build_difference_plot(
        view,
        Layer.ORACLE,
        lambda assessment: assessment.gap,
        "Gini uplift from re-estimation, with 95% interval",
        (thresholds.gap_small, thresholds.gap_large),
    )
    rows: list[Row] = [
        {
            **context_view.build_row_header(model_id),
            "Oracle's Gini": build_number_cell(
                convert_to_gini(context_view.get_estimate(model_id, MetricName.ORACLE_AUROC).value)
            ),
            "Gap in Gini": build_rated_cell(
                convert_rated_difference(context_view.assessments[model_id].gap), Layer.ORACLE, format_signed
            ),
            "Gap in AUROC": build_number_cell(
                context_view.assessments[model_id].gap.estimate.value, format_signed
            ),
            "Gap in average precision": build_number_cell(
                context_view.get_estimate(model_id, MetricName.ORACLE_GAP_AVERAGE_PRECISION).value,
                format_signed,
            ),
            "Gap in Brier score": build_number_cell(
                context_view.get_estimate(model_id, MetricName.ORACLE_GAP_BRIER).value, format_signed
            ),
        }
        for context_view in views
        for model_id in view.model_ids
    ]
    notes = []
    if view.review.score:
        lead = view.metrics.get_baseline(view.context, view.review.lead, MetricName.CHALLENGER_LEAD).value
        notes.append(
            "Your score's gap is the benchmark models' lead in Gini on the review vintage, less any lead "
            f"that they already have on the reference ({format_signed(GINI_PER_AUROC * lead)}), so a weak "
            "but stable score is not read as drift."
        )
    return replace(
        section,
        chart=chart,
        tables=[ReportTable("Oracle gap", rows, "A positive gap favours the oracle.")],
        notes=notes,
    )
