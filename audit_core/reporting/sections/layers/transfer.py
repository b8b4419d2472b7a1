"""Layer 1: the ranking on the source and on the target."""

from dataclasses import replace

from audit_core.audit.names import ContextName, Layer, MetricName
from audit_core.base import Estimate
from audit_core.reporting import labels
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_estimate_cell,
    build_number_cell,
    build_rated_cell,
)
from audit_core.reporting.formatting import MISSING_TEXT, format_setting, format_signed
from audit_core.reporting.gini import (
    build_gini_cell,
    convert_rated_difference,
)
from audit_core.reporting.sections.layers.dot_plot import build_difference_plot
from audit_core.reporting.sections.verdict_qualifiers import format_optimism
from audit_core.reporting.view_model import AuditViewModel


def add_evidence(view: AuditViewModel, section: Section) -> Section:
    """Return a copy of `section` with the Gini chart and tables of `view`."""
    thresholds = view.protocol.thresholds
    views = view.list_assessable_contexts(Layer.TRANSFER)
    chart = build_difference_plot(
        view,
        Layer.TRANSFER,
        lambda assessment: assessment.ranking,
        "Fall in Gini from the reference, with 95% interval",
        (thresholds.auroc_stable, thresholds.auroc_degraded),
    )
    rows: list[Row] = [
        {
            **context_view.build_row_header(model_id),
            "Gini, reference": build_gini_cell(
                view.metrics.get_baseline(context_view.context, model_id, MetricName.AUROC)
            ),
            "Gini, review": build_gini_cell(context_view.get_estimate(model_id, MetricName.AUROC)),
            "Fall in Gini": build_rated_cell(
                convert_rated_difference(context_view.assessments[model_id].ranking),
                Layer.TRANSFER,
                format_signed,
            ),
            "AUROC, review": build_number_cell(context_view.get_estimate(model_id, MetricName.AUROC).value),
            "Average precision": build_number_cell(
                context_view.get_estimate(model_id, MetricName.AVERAGE_PRECISION).value
            ),
            "Brier score": build_number_cell(context_view.get_estimate(model_id, MetricName.BRIER).value),
            "Brier change": build_number_cell(
                context_view.get_estimate(model_id, MetricName.BRIER).value
                - view.metrics.get_baseline(context_view.context, model_id, MetricName.BRIER).value,
                format_signed,
            ),
        }
        for context_view in views
        for model_id in view.model_ids
    ]
    seed_contexts = {ContextName.IN_DOMAIN, *(context_view.context for context_view in view.contexts)}
    seed_rows: list[Row] = [
        {
            "Loans": labels.CONTEXTS[measure.context],
            "Model": labels.MODELS[measure.model],
            "Seed": MISSING_TEXT if measure.seed is None else str(measure.seed),
            "Gini": build_gini_cell(
                auroc := Estimate(value=measure.value, low=measure.low, high=measure.high)
            ),
            "AUROC": build_estimate_cell(auroc),
        }
        for measure in view.metrics.measures
        if measure.metric == MetricName.AUROC and measure.model and measure.context in seed_contexts
    ]
    caption = (
        "Average precision and the Brier score, the mean squared error of the probabilities, both move "
        "with the default rate, so they decide nothing."
    )
    notes = [format_optimism(view)]
    if view.review.score and view.protocol.approved_gini:
        notes.append(
            "Over time, your score's reference is its approved Gini, "
            f"{format_setting(view.protocol.approved_gini)}."
        )
    return replace(
        section,
        notes=[*section.notes, *filter(None, notes)],
        chart=chart,
        tables=[
            ReportTable("Transfer", rows, caption),
            ReportTable("Gini by seed", seed_rows, printed=False),
        ],
    )
