"""The executive summary: the conclusion, its likely cause, the advised action and its certainty."""

from audit_core.audit.names import ContextName, Layer, MetricName
from audit_core.audit.rating import LEVEL
from audit_core.audit.result import Band
from audit_core.loans.schema import Schema
from audit_core.monitoring.verdict import Cause, Conclusion
from audit_core.reporting import labels
from audit_core.reporting.document import ExecutiveSummary
from audit_core.reporting.formatting import (
    capitalize_first,
    format_list,
    format_three_decimals,
)
from audit_core.reporting.gini import GINI_PER_AUROC, convert_to_gini
from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections import data_quality
from audit_core.reporting.sections.advice import format_advice, format_certainty
from audit_core.reporting.sections.dataset import format_history_definition
from audit_core.reporting.sections.early_warning import (
    add_warning_to_summary,
)
from audit_core.reporting.sections.findings import (
    format_association_clause,
    format_gini_change,
    format_layer_finding,
    format_level_clause,
    format_slope_clause,
    select_level_model,
)
from audit_core.reporting.sections.maturity import (
    format_cause_finding,
    format_mix_notes,
)
from audit_core.reporting.sections.population import (
    format_population_check,
    format_shift_alerts,
)
from audit_core.reporting.sections.recalibration import (
    format_cost_notes,
)
from audit_core.reporting.sections.segments import format_segment_outlier
from audit_core.reporting.sections.status import format_status_reason
from audit_core.reporting.sections.timeline import format_other_alarms
from audit_core.reporting.sections.verdict_qualifiers import (
    DECLARE_DEVELOPMENT,
    format_evidence_bounds,
    format_optimism,
    format_raw_comparison,
    format_underperformance,
)
from audit_core.reporting.view_model import AuditViewModel

SEGMENTS_ONLY = "No vintages could be compared, only two segments. "
LIMITATIONS = (
    "The default flag is a proxy for credit risk, and is observed only on loans that were granted.",
    "A pattern in the figures is not its cause.",
    "The layers share causes, so their agreement is not independent proof.",
    "A small review vintage weakens the oracle, which is estimated on it alone.",
    "The guidance is conceptual: it has not been validated against lenders' outcomes.",
)


def build_summary(view: AuditViewModel) -> ExecutiveSummary:
    """Return the executive summary of the context of `view`."""
    (title, band), recalibration = format_diagnosis_title(view), view.review.recalibration
    action = view.verdict.action
    deployment = recalibration.recommended_deployment if recalibration else None
    has_cost = deployment and deployment.exposure_at_risk and action != "monitor"
    optimism = view.rule_evaluation.optimism
    declaration = DECLARE_DEVELOPMENT if optimism and not optimism.is_declared else ""
    summary = ExecutiveSummary(
        title=title,
        band=band,
        headline=(SEGMENTS_ONLY if view.context == ContextName.CROSS_SEGMENT else "") + format_headline(view),
        cause=_format_cause(view),
        action=action,
        advice=" ".join(filter(None, [declaration, format_advice(view), format_segment_outlier(view)])),
        cost=" ".join(format_cost_notes(view)[:1]) if has_cost else "",
        certainty=format_certainty(view),
        other_findings=[
            f"{labels.CONTEXTS[other.context]}{other.scope_suffix}: "
            f"{format_diagnosis_title(other)[0].lower()}. "
            f"{format_headline(other)}"
            for other in view.contexts
            if other.context != view.context
        ]
        + format_other_alarms(view),
    )
    return (
        add_warning_to_summary(summary, view.review) if view.context == view.review.main_context else summary
    )


def format_diagnosis_title(view: AuditViewModel) -> tuple[str, Band]:
    """Return the title and band of the verdict of `view`."""
    return labels.format_conclusion(view.verdict.conclusion, view.review.main_context), view.verdict.status


def format_headline(view: AuditViewModel) -> str:
    """Return the verdict of `view` as a sentence, with its main evidence and its qualifiers."""
    if view.verdict.conclusion == Conclusion.DATA_FAULT:
        return _format_fault_headline(view)
    if view.verdict.conclusion == Conclusion.NEW_GROUP_MISPRICED:
        return data_quality.format_mispriced_groups(view.review)
    qualifiers = [format_evidence_bounds(view), format_optimism(view), format_raw_comparison(view)]
    groups = data_quality.format_mispriced_groups(view.review) if _is_caused_by_new_group(view) else ""
    return " ".join(filter(None, [_format_conclusion(view), groups, *qualifiers]))


def _is_caused_by_new_group(view: AuditViewModel) -> bool:
    return view.verdict.cause == Cause.NEW_GROUP and view.context == view.review.main_context


def _format_fault_headline(view: AuditViewModel) -> str:
    review, fault = view.review, view.review.fault
    assert fault is not None
    if view.context and view.context != review.main_context:
        return "There is no alarm, and no all-clear until the data are corrected."
    sentences = [data_quality.format_warnings(review.data_quality)]
    if fault.has_drift:
        sentences.append("There is drift too.")
    if not fault.explains_alarm and (fault.has_drift or view.verdict.is_miscalibrated):
        sentences.append(_format_conclusion(view))
    return " ".join(sentences)


def _format_conclusion(view: AuditViewModel) -> str:
    if not view.context:
        auroc = view.metrics.get_estimate(ContextName.IN_DOMAIN, view.review.lead, MetricName.AUROC)
        return (
            "These loans have no second vintage or segment, so drift cannot be tested. "
            f"On the loans themselves Gini is {format_three_decimals(convert_to_gini(auroc.value))}."
        )
    if view.review.is_population_check:
        return format_population_check(view)
    if view.verdict.conclusion == Conclusion.OUTSIDE_POLICY:
        return (
            f"No drift is diagnosed between {view.source} and {view.target}, but this is no all-clear. "
            f"{format_status_reason(view.review)}"
        )
    optimism = view.rule_evaluation.optimism
    if optimism and view.verdict.conclusion == Conclusion.UNDERPERFORMING:
        return format_underperformance(view, optimism)
    if view.verdict.conclusion == Conclusion.OPTIMISM_SUSPECTED:
        return f"There is no alarm on {view.target}, but no all-clear either."
    description = view.describe_model(view.deciding_metric.model if view.deciding_metric else None)
    diagnosis, model = view.rule_evaluation.diagnosis[view.context], capitalize_first(description)
    still_ranks = (
        f"still ranks the loans of {view.target}, but"
        if view.get_layer_band(Layer.TRANSFER) == Band.BENIGN
        else ""
    )
    if diagnosis == "relationships_changed":
        model_id, gap = view.find_worst(lambda assessment: assessment.gap)
        evidence = (
            "re-estimation on the review vintage gives an uplift of "
            f"{format_three_decimals(GINI_PER_AUROC * gap.estimate.value)} in Gini"
            f"{view.format_model_suffix(model_id)}"
        )
        if view.get_layer_band(Layer.ASSOCIATION) == Band.ADVERSE:
            evidence = format_association_clause(view.review.audit.associations[view.context][0])
        return f"What predicts default is not the same in {view.target} as in {view.source}: {evidence}."
    if diagnosis == "ranking_degraded":
        model_id, _ = view.find_worst(lambda assessment: assessment.ranking)
        return (
            f"{model} no longer ranks the loans of {view.target} as it did: "
            f"Gini fell from {format_gini_change(view)}{view.format_model_suffix(model_id)}."
        )
    subject = f"{model} {still_ranks}" if still_ranks else f"On {view.target}, {description}"
    if diagnosis == "scale_changed":
        level = view.assessments[select_level_model(view)].checks.get(LEVEL)
        if level and level.band == Band.ADVERSE:
            return f"{subject} {format_level_clause(view)}. Its PDs also {format_slope_clause(view)}."
        return f"{subject} gives PDs that {format_slope_clause(view)}."
    if diagnosis == "level_changed":
        return f"{subject} {format_level_clause(view)}."
    if view.verdict.is_miscalibrated:
        assessment = view.assessments[view.review.lead]
        is_unexplained = set(assessment.faults.values()) != {"model"} and not _is_caused_by_new_group(view)
        caveat = " It is not clear that this is new." if is_unexplained else ""
        return format_layer_finding(view, Layer.CALIBRATION) + caveat
    if diagnosis == "inconclusive":
        return _format_inconclusive(view)
    if view.verdict.conclusion == Conclusion.SENSITIVITY_UNPROVEN:
        return (
            f"No material change shows between {view.source} and {view.target}, but the audit could not "
            "show that it would see one here."
        )
    if view.get_layer_band(Layer.CALIBRATION) != Band.BENIGN:
        return (
            f"Discriminatory power and the features' associations with default show no material change "
            f"in {view.target}. "
            f"{format_layer_finding(view, Layer.CALIBRATION)}"
        )
    if optimism:
        return f"No material change shows between {view.source} and {view.target}."
    return (
        f"{model} still holds on {view.target}: its discriminatory power, its calibration and the "
        "features' associations with default show no material change."
    )


def format_default_definition(view: AuditViewModel, schema: Schema) -> str:
    """Return the definition of a default, from the label in `schema` and the horizon of `view`."""
    if schema.performance:
        return format_history_definition(schema.performance)
    values = format_list(
        (f"'{value}'" for value, outcome in schema.outcomes.items() if outcome == "default"), last="or"
    )
    maturity = view.review.maturity
    horizon_clause = (
        f", with the last payment within {maturity.horizon} months of origination"
        if maturity and maturity.state == "matched"
        else ""
    )
    return (
        f"A default is a loan with {values} in the column '{schema.label}'{horizon_clause}. "
        "An open loan is never counted as repaid."
    )


def list_limitations(view: AuditViewModel, schema: Schema) -> list[str]:
    """Return the limitations of the audit in `view`, starting with how `schema` defines a default."""
    model_limitation = "No score was supplied, so benchmark models were audited, not your own."
    if view.review.score:
        model_limitation = "The score is judged by its values in the file, not by how it was built."
    return [format_default_definition(view, schema), model_limitation, *LIMITATIONS]


def _format_inconclusive(view: AuditViewModel) -> str:
    if reason := view.explain_not_assessable(Layer.TRANSFER):
        return f"{capitalize_first(view.target)} cannot be judged. {reason}"
    if view.explain_not_assessable(Layer.CALIBRATION):
        return (
            f"There is no alarm on {view.target}, but no all-clear either: "
            "the loans differ in maturity, so the level of risk is not assessable."
        )
    predicates = {
        Band.MIDDLE: ("has moved somewhat", "have moved somewhat"),
        Band.ADVERSE: ("is poor, though not clearly through drift", "are poor"),
        Band.INCONCLUSIVE: ("is too uncertain", "are too uncertain"),
        Band.NOT_ASSESSABLE: ("cannot be assessed", "cannot be assessed"),
    }
    names = {
        Layer.TRANSFER: "discriminatory power",
        Layer.ORACLE: "the oracle gap",
        Layer.CALIBRATION: "calibration",
        Layer.ASSOCIATION: "feature–label stability",
    }
    names_by_band = {
        band: [name for layer, name in names.items() if view.get_layer_band(layer) == band]
        for band in predicates
    }
    parts = [
        f"{format_list(layer_names)} {predicates[band][len(layer_names) > 1]}"
        for band, layer_names in names_by_band.items()
        if layer_names
    ]
    return f"There is no alarm on {view.target}, but no all-clear either: {'; '.join(parts)}."


def _format_cause(view: AuditViewModel) -> str:
    review, cause = view.review, view.verdict.cause
    if cause == Cause.DATA_FAULT:
        return data_quality.format_fault_cause(review)
    if cause == Cause.NEW_GROUP:
        evidence = "" if _is_caused_by_new_group(view) else data_quality.format_mispriced_groups(review)
        column = review.mispriced_groups[0].column
        return f"A change of population: {view.source} had no loans with this '{column}'. {evidence}".strip()
    if cause == Cause.NO_COMPARISON:
        return "Add a file with an issue date, a second vintage or a segment column."
    if cause == Cause.POPULATION_SHIFT:
        return format_shift_alerts(view)
    if cause == Cause.SUSPECTED_LEAK:
        return (
            f"In {view.target}, {format_list(map(format_feature, review.suspects))} predicts default "
            "unusually well, as it did not before. It may be filled in after the outcome is known, "
            "which is leakage."
        )
    if cause == Cause.ASSOCIATION_CHANGE:
        changed_features = [
            format_feature(change.feature)
            for change in review.audit.associations[view.context]
            if change.ratio > view.protocol.thresholds.instability_low
        ]
        feature_advice = (
            f"Look first at {format_list(changed_features)}."
            if changed_features
            else "No single feature explains it, so look at how features combine."
        )
        return (
            f"{feature_advice} A change of policy, or of how a field is filled, leaves the same trace "
            f"as a change in "
            "borrowers."
        )
    if cause == Cause.SCORE_SCALE:
        return (
            "The score's spread no longer matches the outcomes. Check whether its inputs or its scaling "
            "were changed."
        )
    if cause == Cause.DISCRIMINATION_LOSS:
        return (
            "No feature's association with default has clearly moved, so the borrowers may have become "
            "more alike, or the model's inputs may have changed."
        )
    if cause == Cause.OVERFITTING:
        return (
            "A score fits its development sample better than any later loans. "
            "If it was not developed on these loans, it has lost information that the file's features lack."
            if (optimism := view.rule_evaluation.optimism) and not optimism.is_declared
            else "A score fits its development sample better than any later loans."
        )
    if cause == Cause.MODEL_CALIBRATION:
        return (
            f"The score was as far out in {view.source}, so the cause is its calibration, not a change in "
            "the loans. Check that it predicts this definition of default, over this horizon."
        )
    if cause == Cause.NO_CHANGE and review.waterfall is None:
        return "There is no material change to explain."
    if cause in (Cause.DEFAULT_RATE_CHANGE, Cause.NO_CHANGE):
        return " ".join([format_cause_finding(view), *format_mix_notes(view)])
    return "The file cannot show a cause: that takes a later vintage with enough outcomes."
