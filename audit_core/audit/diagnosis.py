"""One diagnosis per transfer context. Unlike rules A to D, the diagnoses are exhaustive and exclusive."""

from collections.abc import Sequence

from audit_core.audit.rating import ECE, INTERCEPT, LEVEL, SLOPE
from audit_core.audit.result import Band, ContextAssessment, Diagnosis, ModelAssessment


def diagnose_context(context: ContextAssessment, deciding_ids: Sequence[str]) -> Diagnosis:
    """Return the first diagnosis, by severity, that the `deciding_ids` models support in `context`."""
    assessments = [context.models[model_id] for model_id in deciding_ids]
    if Band.ADVERSE in (context.instability.band, *(assessment.gap.band for assessment in assessments)):
        return "relationships_changed"
    if any(assessment.ranking.band == Band.ADVERSE for assessment in assessments):
        return "ranking_degraded"
    if any(assessment.faults.get(SLOPE) == "drift" for assessment in assessments):
        return "scale_changed"
    if any(map(has_level_drift, assessments)):
        return "level_changed"
    if assessments and context.instability.band == Band.BENIGN and all(map(_is_unchanged, assessments)):
        return "no_material_change"
    return "inconclusive"


def has_level_drift(assessment: ModelAssessment) -> bool:
    """Return whether `assessment` fails a check of the PD level that is attributed to drift."""
    # The intercept is evaluated at a PD of 0.5, so in a low-risk portfolio it mostly reflects the slope.
    level_checks = (LEVEL, ECE) if LEVEL in assessment.checks else (INTERCEPT, ECE)
    return any(assessment.faults.get(check) == "drift" for check in level_checks)


def _is_unchanged(assessment: ModelAssessment) -> bool:
    is_calibrated = all(
        check.band == Band.BENIGN
        or assessment.faults.get(name) == "model"
        or (name == INTERCEPT and assessment.faults.get(name) != "drift")
        for name, check in assessment.checks.items()
    )
    return is_calibrated and assessment.ranking.band == assessment.gap.band == Band.BENIGN
