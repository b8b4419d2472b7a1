"""In-sample optimism: a score looks better on its development sample, and its later fall is not drift."""

from collections.abc import Mapping

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, MetricName
from audit_core.audit.rating import ThresholdEvaluator
from audit_core.audit.result import Band, ContextAssessment, ContextMetadata, Optimism, RatedEstimate
from audit_core.modeling.estimators import is_benchmark


def detect_optimism(
    metrics: MetricIndex, contexts: Mapping[str, ContextMetadata], evaluator: ThresholdEvaluator
) -> Optimism | None:
    """Return the evidence that the first scorer is evaluated in sample, or None if it is not.

    Parameters
    ----------
    metrics : MetricIndex
        The measured metrics.
    contexts : Mapping[str, ContextMetadata]
        The transfer contexts, the main one first. A declared development sample is trusted either way.
    evaluator : ThresholdEvaluator
        Provides the thresholds.
    """
    context = next(iter(contexts), "")
    leads = {
        model_id: lead
        for model_id in metrics.model_ids
        if (lead := metrics.get_estimate(context, model_id, MetricName.LEAD_OVER_SCORE)).is_known
    }
    if not leads:
        return None
    overlap = contexts[context].overlaps_development
    if not overlap and (
        overlap is False or not any(_has_lost_lead(metrics, model_id, evaluator) for model_id in leads)
    ):
        return None
    benchmark_id = max(leads, key=lambda model_id: leads[model_id].value)
    return Optimism(
        is_declared=bool(overlap),
        benchmark=benchmark_id,
        source_lead=metrics.get_baseline(context, benchmark_id, MetricName.LEAD_OVER_SCORE),
        target_lead=evaluator.rate_lead(leads[benchmark_id]),
    )


def _has_lost_lead(metrics: MetricIndex, benchmark_id: str, evaluator: ThresholdEvaluator) -> bool:
    """Whether the scorer has a material lead on the source, and loses most of it on the target.

    Optimism explains no more than the lead, so the lead must be half of the loss's lower bound or more.
    """
    source_lead = metrics.get_baseline(ContextName.TEMPORAL, benchmark_id, MetricName.LEAD_OVER_SCORE)
    loss = metrics.get_estimate(
        ContextName.TEMPORAL, benchmark_id, MetricName.LEAD_OVER_SCORE
    ).subtract_independent(source_lead)
    source_auroc, target_auroc = (
        metrics.get_estimate(context, metrics.scorer_ids[0], MetricName.AUROC).value
        for context in (ContextName.IN_DOMAIN, ContextName.TEMPORAL)
    )
    min_loss = evaluator.protocol.thresholds.auroc_stable
    return (
        source_lead.high < 0 < loss.low
        and -source_lead.value >= max(min_loss, loss.low) / 2
        and loss.value >= max(min_loss, -source_lead.value / 2)
        and source_auroc - target_auroc >= min_loss
    )


def discount_optimism(
    assessment: ContextAssessment, metadata: ContextMetadata, scorer_id: str, *, has_approved_gini: bool
) -> ContextAssessment:
    """Remove from `assessment` every rating that compares the scorer with its in-sample figures.

    Parameters
    ----------
    assessment : ContextAssessment
        The ratings of one context.
    metadata : ContextMetadata
        Tells whether the benchmarks are trained on the score, and so inherit its optimism.
    scorer_id : str
        The in-sample model. Its calibration faults count as drift only where a benchmark's do.
    has_approved_gini : bool
        Whether its AUROC drop is measured from an approved Gini, and therefore stands.
    """

    def discount_rating(rated: RatedEstimate) -> RatedEstimate:
        return rated.copy_with(band=Band.NOT_ASSESSABLE)

    drifted_checks = {
        check
        for model_id, model in assessment.models.items()
        for check, fault in model.faults.items()
        if is_benchmark(model_id) and fault == "drift" and metadata.has_features
    }
    models = dict(assessment.models)
    for model_id in [scorer_id] if metadata.has_features else assessment.models:
        model = models[model_id]
        models[model_id] = model.copy_with(
            ranking=model.ranking
            if has_approved_gini and model_id == scorer_id
            else discount_rating(model.ranking),
            gap=discount_rating(model.gap),
            faults={
                check: "drift" if check in drifted_checks else "model" if metadata.has_features else "unclear"
                for check in model.faults
            },
        )
    instability = assessment.instability if metadata.has_features else discount_rating(assessment.instability)
    return assessment.copy_with(models=models, instability=instability)
