"""What an inconclusive audit still rules out, and the sample size that would settle it."""

import math

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import MetricName
from audit_core.audit.rating import LEVEL, SLOPE
from audit_core.audit.result import Audit, Band, EvidenceBounds, ModelAssessment
from audit_core.base import Z95
from audit_core.protocol import Thresholds


def compute_evidence_bounds(audit: Audit, context: str, thresholds: Thresholds) -> EvidenceBounds | None:
    """Return the least favourable 95% limits among the deciding models.

    Parameters
    ----------
    audit : Audit
        The measured and rated audit.
    context : str
        A transfer context of `audit`.
    thresholds : Thresholds
        The locked thresholds.

    Returns
    -------
    EvidenceBounds | None
        None if neither the level nor the discrimination could be assessed.
    """
    metrics, assessments = MetricIndex(audit.measures), audit.evaluation.get_deciding_assessments(context)
    levels = [
        level
        for model_id in assessments
        if (level := metrics.get_estimate(context, model_id, MetricName.ACTUAL_OVER_EXPECTED)).is_known
        and audit.contexts[context].level_assessable
    ]
    drops = [
        model.ranking.estimate for model in assessments.values() if model.ranking.band != Band.NOT_ASSESSABLE
    ]
    default_counts = audit.contexts[context].default_counts
    if default_counts is None or not (levels or drops):
        return None
    factor = max(compute_sample_size_factor(model, thresholds) for model in assessments.values())
    required_count = math.ceil(factor * min(default_counts))
    source_shortfall, target_shortfall = (max(0, required_count - count) for count in default_counts)
    return EvidenceBounds(
        max_level=max((level.high for level in levels), default=None),
        max_gini_drop=max((2 * drop.high for drop in drops), default=None),
        source_shortfall=source_shortfall,
        target_shortfall=target_shortfall,
    )


def compute_sample_size_factor(assessment: ModelAssessment, thresholds: Thresholds) -> float:
    """Return the multiple of the sample size at which `thresholds` rate `assessment` conclusively.

    An interval's width is taken to fall with the square root of the sample size.
    """
    # An interval of this half-width cannot reach from one band to the opposite one.
    half_widths = [
        (assessment.ranking, thresholds.auroc_degraded - thresholds.auroc_stable),
        (assessment.gap, thresholds.gap_large - thresholds.gap_small),
    ]
    tolerances: dict[str, float] = {
        LEVEL: min(thresholds.level_high - 1, 1 - thresholds.level_low),
        SLOPE: min(thresholds.slope_high - 1, 1 - thresholds.slope_low),
    }
    half_widths += [
        (rated, tolerances[check]) for check, rated in assessment.checks.items() if check in tolerances
    ]
    return max(
        (
            max(1.0, (Z95 * rated.estimate.standard_error / half_width) ** 2)
            for rated, half_width in half_widths
            if rated.band == Band.INCONCLUSIVE
        ),
        default=1.0,
    )
