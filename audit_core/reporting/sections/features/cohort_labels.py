"""Display names of cohort axes and cohorts."""

from audit_core.reporting import labels
from audit_core.stability.result import CLUSTER_AXIS, MERGED_COHORT, PERIOD_AXIS, Cohort

AXIS_LABELS = {PERIOD_AXIS: "issue period", CLUSTER_AXIS: "clusters of similar borrowers"}


def format_axis(axis: str) -> str:
    """Return the display name of `axis`, which is an axis code or a column name."""
    return AXIS_LABELS.get(axis) or labels.format_feature(axis)


def format_cohort(cohort: Cohort) -> str:
    """Return the display name of `cohort`."""
    if isinstance(cohort, int):
        return f"cluster {cohort}"
    return "(smaller cohorts)" if cohort == MERGED_COHORT else labels.format_level(cohort)
