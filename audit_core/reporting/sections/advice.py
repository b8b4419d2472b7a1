"""What to do about a verdict, and how certain it is."""

from audit_core.audit.diagnosis import has_level_drift
from audit_core.audit.names import ContextName, Layer
from audit_core.audit.rating import LEVEL, SLOPE
from audit_core.monitoring.verdict import Conclusion
from audit_core.reporting.document import format_interval
from audit_core.reporting.formatting import (
    format_two_decimals,
)
from audit_core.reporting.sections import data_quality
from audit_core.reporting.sections.findings import (
    format_minimum_detectable_drift,
    select_level_model,
)
from audit_core.reporting.sections.maturity import (
    format_maturity_finding,
)
from audit_core.reporting.sections.recalibration import (
    STOPGAP_WARNING,
    UNREPORTED_DEFAULTS_WARNING,
    format_recalibration_finding,
    recommends_pd_mapping,
)
from audit_core.reporting.sections.status import is_psi_only_breach
from audit_core.reporting.sections.verdict_qualifiers import (
    format_required_defaults,
)
from audit_core.reporting.view_model import AuditViewModel


def format_advice(view: AuditViewModel) -> str:
    """Return the recommended next step for the verdict of `view`."""
    review, action = view.review, view.verdict.action
    if action == "correct_data":
        return data_quality.format_fault_advice(review)
    if view.verdict.conclusion == Conclusion.NEW_GROUP_MISPRICED:
        return "Check the PDs of the new group, and calibrate it separately. Do not record this as a pass."
    is_maturity_unknown = review.maturity is not None and review.maturity.state == "unknown"
    if review.is_population_check:
        check = "Find out why the population has shifted, and add" if action == "investigate" else "Add"
        return f"{check} the same loans again when they have outcomes."
    recalibration_text = format_recalibration_finding(view) if review.recalibration else ""
    if review.suspects:
        return "Do not retrain yet. If it is leakage, exclude the feature and run the audit again."
    if view.verdict.may_have_unreported_defaults:
        follow_up = f" If they have been: {recalibration_text}" if recalibration_text else ""
        return UNREPORTED_DEFAULTS_WARNING + follow_up
    if action == "retrain" and review.recalibration and recommends_pd_mapping(review.recalibration):
        return f"{STOPGAP_WARNING} {recalibration_text}"
    if action in ("recalibrate", "retrain") and recalibration_text:
        caution = (
            "First rule out open loans as the cause. "
            if is_maturity_unknown and action == "recalibrate"
            else ""
        )
        return caution + recalibration_text
    if action == "recalibrate":
        qualifier = (
            "for this segment" if view.context != ContextName.TEMPORAL else "once there are enough outcomes"
        )
        return f"Test a recalibration {qualifier}, before considering retraining."
    if action == "retrain":
        return "Retrain, or escalate: recalibration will not correct this."
    if view.verdict.conclusion == Conclusion.OPTIMISM_SUSPECTED:
        return "Until then, do not record this as a pass."
    if action == "investigate" and view.verdict.conclusion == Conclusion.OUTSIDE_POLICY:
        step = (
            "Find out why the score distribution has shifted"
            if is_psi_only_breach(review)
            else "Review the tests that breach your policy, grade by grade"
        )
        return f"{step}. Do not record this as a pass."
    if action == "investigate":
        return f"Identify what changed before changing the model. {recalibration_text}".strip()
    if review.diagnosis == "no_material_change":
        return "Keep monitoring, and record this result with its limitations."
    maturity = review.maturity
    if maturity and not maturity.level_assessable and (maturity.state == "ended_only" or not maturity.as_of):
        return (
            "Keep monitoring, and do not record this as a pass. A file with the open loans and each loan's "
            "last payment date would resolve it."
        )
    return (
        "Keep monitoring, and do not record this as a pass. More outcomes, or a wider range of vintages, "
        "would resolve it."
    )


def format_certainty(view: AuditViewModel) -> str:
    """Return the interval, threshold sensitivity and power that qualify the verdict of `view`."""
    review = view.review
    if review.fault and (review.fault.explains_alarm or not review.fault.has_drift):
        return "Until the data are corrected, the figures cannot show that the model holds."
    if not view.context or review.is_population_check:
        return "Without outcomes to compare, nothing here can show that the model still holds."
    if view.explain_not_assessable(Layer.TRANSFER):
        return "There are too few outcomes for a reliable estimate."
    parts, assessments = [], view.rule_evaluation.get_deciding_assessments(view.context).values()
    if review.diagnosis == "scale_changed":
        model_id, slope = view.find_worst(lambda assessment: assessment.checks[SLOPE], ideal_value=1)
        bounds = format_interval(slope.estimate, format_two_decimals, separator="and")
        parts.append(f"The slope{view.format_model_suffix(model_id)} lies between {bounds} (95% interval).")
    elif review.diagnosis == "level_changed" and any(map(has_level_drift, assessments)):
        model_id = select_level_model(view)
        bounds = format_interval(view.get_estimate(model_id, LEVEL), format_two_decimals)
        parts.append(
            f"Defaults are {bounds} times those expected{view.rescaled_suffix}"
            f"{view.format_model_suffix(model_id)} (95% interval)."
        )
    parts += filter(None, [format_required_defaults(view)])
    variants = [variant for variant in review.audit.sensitivity if not variant.locked]
    agreeing_count = sum(variant.diagnosis[view.context] == review.diagnosis for variant in variants)
    parts.append(
        f"The diagnosis is the same under "
        f"{'all' if agreeing_count == len(variants) else f'{agreeing_count} of'} {len(variants)} "
        "alternative thresholds."
    )
    if review.diagnosis in ("no_material_change", "inconclusive", "level_changed", "scale_changed"):
        # The minimum detectable drift qualifies only the absence of relationship drift.
        parts.append(format_minimum_detectable_drift(view))
        parts += (
            ["Smaller relationship drift could go undetected."]
            if "F" in view.rule_evaluation.list_fired_rules(ContextName.OVERALL)
            else []
        )
    if review.maturity and review.maturity.state == "unknown":
        parts.append("With no end dates, maturity bias from open loans cannot be ruled out.")
    elif review.maturity and not review.maturity.level_assessable and review.diagnosis != "inconclusive":
        parts.append(format_maturity_finding(view))
    return " ".join(parts)
