"""The verdicts that the migration derives equal those that the release of format 1 displays."""

from audit_core.audit.result import Band
from audit_core.monitoring.verdict import Conclusion
from audit_core.storage.workspace import Workspace
from tests.support import FORMAT_1_RUNS

# Per context: the title, band and action that commit 1143cda displays for each audit in the fixture.
EXPECTED_VERDICTS = {
    "audit": [
        ("temporal", Conclusion.LEVEL_CHANGED, Band.ADVERSE, "recalibrate"),
        ("cross_segment", Conclusion.INCONCLUSIVE, Band.INCONCLUSIVE, "recalibrate"),
    ],
    "no_outcomes": [("temporal", Conclusion.POPULATION_CHECK, Band.NOT_ASSESSABLE, "investigate")],
    "deleted": [
        ("temporal", Conclusion.RELATIONSHIPS_CHANGED, Band.ADVERSE, "retrain"),
        ("cross_segment", Conclusion.INCONCLUSIVE, Band.INCONCLUSIVE, "retrain"),
    ],
}


def test_migrated_verdicts_match_the_release_of_format_1(format_1_workspace):
    workspace = Workspace(format_1_workspace)
    runs = workspace.load_snapshot().runs
    for name, expected in EXPECTED_VERDICTS.items():
        run_id, _ = FORMAT_1_RUNS[name]
        verdicts = workspace.load_review(runs[run_id]).verdicts
        actual = [
            (verdict.context, verdict.conclusion, verdict.status, verdict.action) for verdict in verdicts
        ]
        assert actual == expected, name
        assert verdicts[0].model_status == ("not_assessable" if name == "no_outcomes" else "red"), name
