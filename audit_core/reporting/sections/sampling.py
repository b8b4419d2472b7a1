"""The note that reconciles row counts with weighted rates."""

from audit_core.reporting.view_model import AuditViewModel


def format_weight_notes(view: AuditViewModel) -> list[str]:
    """Return a note on how counts and rates differ if `view` has sampling weights, else an empty list."""
    if view.review.source.weighted_rate is None:
        return []
    return ["Loans and defaults count the rows of the file. Rates and metrics use the sampling weights."]
