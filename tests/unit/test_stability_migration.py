"""Format-1 stability text becomes codes, which display as the same text."""

import pytest

from audit_core.reporting.sections.features.cohort_labels import format_axis, format_cohort
from audit_core.reporting.sections.features.quadrants import SKIP_REASON_LABELS
from audit_core.stability.result import CLUSTER_AXIS, MERGED_COHORT, PERIOD_AXIS
from audit_core.storage.migrations.stability import migrate_stability


def build_document(axis, cohort):
    marginal = {
        "distribution": None,
        "relationship": {"axis": axis, "cohort": cohort, "cut": 0.1},
        "effects": {axis: [{"cohort": cohort, "loans": 7}]},
    }
    return {"axes": [axis], "marginal": {"income": marginal}, "skipped": {}}


@pytest.mark.parametrize(
    ("axis", "cohort", "expected_axis", "expected_cohort"),
    [
        ("issue period", "2020Q1", PERIOD_AXIS, "2020Q1"),
        ("clusters of similar borrowers", "cluster 3", CLUSTER_AXIS, 3),
        ("clusters of similar borrowers", "(smaller cohorts)", CLUSTER_AXIS, MERGED_COHORT),
        ("Branch", "(smaller cohorts)", "Branch", MERGED_COHORT),
        ("Branch", "cluster 3", "Branch", "cluster 3"),
    ],
)
def test_axes_and_cohorts_become_codes(axis, cohort, expected_axis, expected_cohort):
    assert migrate_stability(build_document(axis, cohort)) == build_document(expected_axis, expected_cohort)
    assert (format_axis(expected_axis), format_cohort(expected_cohort)) == (axis, cohort)


@pytest.mark.parametrize(("reason", "text"), SKIP_REASON_LABELS.items())
def test_skip_reasons_become_codes(reason, text):
    document = {"axes": [], "marginal": {}, "skipped": {"income": text}}
    assert migrate_stability(document)["skipped"] == {"income": reason}
