"""Decide a review's verdicts and recommended action from its figures."""

from audit_core.audit.evidence_bounds import compute_evidence_bounds
from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName
from audit_core.audit.rating import LEVEL
from audit_core.audit.result import Band
from audit_core.monitoring.deciding_metric import find_deciding_metric
from audit_core.monitoring.result import Review
from audit_core.monitoring.verdict import Action, Cause, Conclusion, Verdict
from audit_core.protocol import Thresholds

NO_DRIFT_DIAGNOSES = ("no_material_change", "inconclusive")
STATUSES = {
    Conclusion.RELATIONSHIPS_CHANGED: Band.ADVERSE,
    Conclusion.RANKING_DEGRADED: Band.ADVERSE,
    Conclusion.SCALE_CHANGED: Band.ADVERSE,
    Conclusion.LEVEL_CHANGED: Band.ADVERSE,
    Conclusion.MISCALIBRATED: Band.ADVERSE,
    Conclusion.UNCHANGED_BUT_MISCALIBRATED: Band.ADVERSE,
    Conclusion.UNDERPERFORMING: Band.ADVERSE,
    Conclusion.OPTIMISM_SUSPECTED: Band.INCONCLUSIVE,
    Conclusion.INCONCLUSIVE: Band.INCONCLUSIVE,
    Conclusion.SENSITIVITY_UNPROVEN: Band.INCONCLUSIVE,
    Conclusion.NO_MATERIAL_CHANGE: Band.BENIGN,
    Conclusion.POPULATION_CHECK: Band.NOT_ASSESSABLE,
    Conclusion.NOTHING_TO_COMPARE: Band.NOT_ASSESSABLE,
}


def decide_verdicts(review: Review, thresholds: Thresholds) -> list[Verdict]:
    """Return the verdict on each transfer context of `review`, the main context first.

    `thresholds` are the locked ones. `review.verdicts` is not read.
    """
    contexts: list[str | None] = [*review.audit.contexts] or [None]
    return [
        Verdict(
            context=context,
            diagnosis=review.audit.evaluation.diagnosis[context] if context else "inconclusive",
            conclusion=(conclusion := _decide_conclusion(review, context)),
            status=STATUSES[conclusion],
            is_miscalibrated=_is_miscalibrated(review, context),
            cause=_decide_cause(review),
            action=_recommend_action(review, thresholds),
            deciding_metric=find_deciding_metric(review, context),
            may_have_unreported_defaults=_may_have_unreported_defaults(review),
            bounds=compute_evidence_bounds(review.audit, context, thresholds)
            if context and conclusion in (Conclusion.INCONCLUSIVE, Conclusion.SENSITIVITY_UNPROVEN)
            else None,
        )
        for context in contexts
    ]


def _decide_conclusion(review: Review, context: str | None) -> Conclusion:
    if review.is_population_check:
        return Conclusion.POPULATION_CHECK
    if context is None:
        return Conclusion.NOTHING_TO_COMPARE
    evaluation = review.audit.evaluation
    if evaluation.optimism and evaluation.diagnosis[context] in NO_DRIFT_DIAGNOSES:
        if _is_underperforming(review, context):
            return Conclusion.UNDERPERFORMING
        if _is_miscalibrated(review, context):
            return Conclusion.MISCALIBRATED
        if not evaluation.optimism.is_declared:
            return Conclusion.OPTIMISM_SUSPECTED
    match evaluation.diagnosis[context], _is_miscalibrated(review, context), evaluation.control_band:
        case "inconclusive", True, _:
            return Conclusion.MISCALIBRATED
        case "no_material_change", True, _:
            return Conclusion.UNCHANGED_BUT_MISCALIBRATED
        case "no_material_change", False, Band.ADVERSE | Band.NOT_ASSESSABLE:
            return Conclusion.SENSITIVITY_UNPROVEN
    return Conclusion(evaluation.diagnosis[context])


def _is_miscalibrated(review: Review, context: str | None) -> bool:
    if context is None or review.score is None:
        return False
    return review.audit.evaluation.contexts[context].models[review.lead].calibration == Band.ADVERSE


def _is_underperforming(review: Review, context: str) -> bool:
    """Whether an in-sample score ranks materially worse than a benchmark, or than its approved Gini."""
    evaluation = review.audit.evaluation
    return (
        evaluation.optimism is not None
        and context == review.main_context
        and Band.ADVERSE
        in (
            evaluation.optimism.target_lead.band,
            evaluation.contexts[context].models[review.lead].ranking.band,
        )
    )


def _decide_cause(review: Review) -> Cause:
    conclusion, optimism = _decide_conclusion(review, review.main_context), review.audit.evaluation.optimism
    conditions = {
        Cause.NO_COMPARISON: review.main_context is None,
        Cause.POPULATION_SHIFT: review.is_population_check,
        Cause.SUSPECTED_LEAK: bool(review.suspects),
        Cause.ASSOCIATION_CHANGE: review.diagnosis == "relationships_changed",
        Cause.SCORE_SCALE: review.diagnosis == "scale_changed" and review.score is not None,
        Cause.DISCRIMINATION_LOSS: review.diagnosis == "ranking_degraded",
        Cause.OVERFITTING: optimism is not None
        and conclusion
        in (Conclusion.UNDERPERFORMING, Conclusion.MISCALIBRATED, Conclusion.OPTIMISM_SUSPECTED),
        Cause.MODEL_CALIBRATION: conclusion == Conclusion.UNCHANGED_BUT_MISCALIBRATED,
        Cause.NO_CHANGE: conclusion in (Conclusion.NO_MATERIAL_CHANGE, Conclusion.SENSITIVITY_UNPROVEN),
        Cause.DEFAULT_RATE_CHANGE: review.waterfall is not None,
    }
    return next((cause for cause, holds in conditions.items() if holds), Cause.UNKNOWN)


def _recommend_action(review: Review, thresholds: Thresholds) -> Action:
    evaluation, context, recalibration = review.audit.evaluation, review.main_context, review.recalibration
    if context is None:
        return "monitor"
    if review.is_population_check and review.population:
        has_shift = any(
            shift.triage in ("new_shift", "known_fragile") for shift in review.population.features
        )
        score = review.population.score
        return (
            "investigate"
            if has_shift or score.index >= max(thresholds.psi_large, score.critical)
            else "monitor"
        )
    if review.suspects or _may_have_unreported_defaults(review):
        return "investigate"
    method = recalibration.recommended if recalibration else None
    if _is_underperforming(review, context):
        return "retrain"
    if review.has_ranking_fault:
        return (
            "retrain" if "D" in evaluation.list_fired_rules(context) or method == "retrain" else "investigate"
        )
    if (
        review.diagnosis in ("scale_changed", "level_changed")
        or _is_miscalibrated(review, context)
        or "B" in evaluation.list_fired_rules(context)
    ):
        if method == "retrain":
            return "retrain"
        return "investigate" if recalibration and method in (None, "none") else "recalibrate"
    return "investigate" if evaluation.optimism and not evaluation.optimism.is_declared else "monitor"


def _may_have_unreported_defaults(review: Review) -> bool:
    """Without end dates, a lower default rate may be due to immaturity, so lowering PDs is unsafe."""
    is_maturity_unknown = review.maturity is not None and review.maturity.state == "unknown"
    has_fewer_defaults = (
        MetricIndex(review.audit.measures).get_estimate(ContextName.TEMPORAL, review.lead, LEVEL).value < 1
    )
    return is_maturity_unknown and has_fewer_defaults and review.diagnosis == "level_changed"
