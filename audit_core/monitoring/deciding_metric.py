"""Find the model and the metric that decided an alarm."""

from audit_core.audit.names import MetricName
from audit_core.audit.rating import ECE, IDEAL_VALUES, INTERCEPT, LEVEL, SLOPE
from audit_core.audit.result import Band, RatedEstimate
from audit_core.modeling.estimators import is_benchmark
from audit_core.monitoring.result import Review
from audit_core.monitoring.verdict import DecidingMetric

AUROC_DROP, INSTABILITY = "auroc_drop", "instability"


def find_deciding_metric(review: Review, context: str | None) -> DecidingMetric | None:
    """Return the metric that raised the alarm in `context` of `review`; None without an alarm."""
    if context is None:
        return None
    evaluation = review.audit.evaluation
    assessments = evaluation.get_deciding_assessments(context)
    if optimism := evaluation.optimism:
        # The benchmarks decide drift, and any other alarm is about the score.
        if evaluation.diagnosis[context] in ("no_material_change", "inconclusive"):
            assessments = {review.lead: assessments[review.lead]}
            if context == review.main_context and (
                shortfall := _select_adverse(
                    MetricName.LEAD_OVER_SCORE, {optimism.benchmark: optimism.target_lead}
                )
                or _select_adverse(AUROC_DROP, {review.lead: assessments[review.lead].ranking})
            ):
                return shortfall
        else:
            del assessments[review.lead]

    def find_failed_check(*checks: str, is_drift: bool = True) -> DecidingMetric | None:
        candidates = (
            _select_adverse(
                check,
                {
                    model_id: assessment.checks[check]
                    for model_id, assessment in assessments.items()
                    if check in assessment.faults
                    and (assessment.faults[check] == "drift" if is_drift else model_id == review.lead)
                },
                preferred_id=review.lead,
            )
            for check in checks
        )
        return next(filter(None, candidates), None)

    match evaluation.diagnosis[context]:
        case "relationships_changed":
            gaps: dict[str | None, RatedEstimate] = {
                model_id: assessment.gap for model_id, assessment in assessments.items()
            }
            return _select_adverse(
                INSTABILITY, {None: evaluation.contexts[context].instability}
            ) or _select_adverse(MetricName.ORACLE_GAP, gaps)
        case "ranking_degraded":
            drops: dict[str | None, RatedEstimate] = {
                model_id: assessment.ranking
                for model_id, assessment in assessments.items()
                if is_benchmark(model_id) or not evaluation.optimism
            }
            return _select_adverse(AUROC_DROP, drops)
        case "scale_changed":
            return find_failed_check(SLOPE)
        case "level_changed":
            return find_failed_check(LEVEL, ECE, INTERCEPT)
    if (optimism := evaluation.optimism) and context == review.main_context:
        shortfall = _select_adverse(
            MetricName.LEAD_OVER_SCORE, {optimism.benchmark: optimism.target_lead}
        ) or _select_adverse(AUROC_DROP, {review.lead: assessments[review.lead].ranking})
        if shortfall:
            return shortfall
    return find_failed_check(LEVEL, ECE, SLOPE, INTERCEPT, is_drift=False) if review.score else None


def _select_adverse(
    metric: str, ratings: dict[str | None, RatedEstimate], preferred_id: str | None = None
) -> DecidingMetric | None:
    """Select the adverse rating of `preferred_id`, or else the one farthest from the ideal value."""
    candidates = [
        DecidingMetric(model=model_id, metric=metric, estimate=rating.estimate)
        for model_id, rating in ratings.items()
        if rating.band == Band.ADVERSE
    ]
    return max(
        candidates,
        key=lambda candidate: (
            candidate.model == preferred_id,
            abs(candidate.estimate.value - IDEAL_VALUES.get(metric, 0.0)),
        ),
        default=None,
    )
