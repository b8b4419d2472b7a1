"""The findings of every model by severity, and the tables that summarise models and layers."""

from collections.abc import Sequence

from audit_core.monitoring.validation.result import Status
from audit_core.monitoring.verdict import Conclusion
from audit_core.reporting.document import LayerTile, ReportTable, Row, build_badge_cell
from audit_core.reporting.sections.data_quality import format_warnings
from audit_core.reporting.sections.early_warning import build_early_warning_section
from audit_core.reporting.sections.status import (
    TEST_LABELS,
    build_status_badge,
    format_status_reason,
    format_test_findings,
)
from audit_core.reporting.summary import format_headline
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import AuditRun
from audit_core.storage.decision_schemas import Decision

SEVERITIES: tuple[Status, ...] = ("red", "amber", "not_assessable")


def build_severity_table(audit_run: AuditRun, decision: Decision | None) -> ReportTable:
    """Return a row for each cause of a status other than green in `audit_run`, the most severe first.

    A row's owner is its model's, and its date is the next review of `decision`. Either may be blank.
    """
    owners = {definition.name: definition.owner for definition in audit_run.protocol.models}
    models = audit_run.review.list_models()
    rows: list[Row] = [
        {"Severity": build_status_badge(severity)}
        | ({"Model": name} if len(models) > 1 else {})
        | {
            "Finding": finding,
            "Model owner": owners.get(name) or "",
            "Next review": f"{decision.next_review}" if decision else "",
        }
        for severity in SEVERITIES
        for name, review in models.items()
        for finding in _list_findings(AuditViewModel(review, audit_run.protocol), severity)
    ]
    return ReportTable("Findings by severity", rows, "" if rows else "No finding is red or amber.")


def build_layer_table(tiles: Sequence[LayerTile]) -> ReportTable:
    """Return a row for each of `tiles`."""
    rows: list[Row] = [
        {"Layer": tile.title, "Result": build_badge_cell(tile.status, tile.band), "Figure": tile.metric_text}
        for tile in tiles
    ]
    return ReportTable("The five layers", rows)


def _list_findings(view: AuditViewModel, severity: Status) -> list[str]:
    review = view.review
    sources = {source for source, status in review.verdict.status_sources.items() if status == severity}
    findings = [format_warnings(review.data_quality)] if "data_quality" in sources else []
    for name in TEST_LABELS:
        results = [result for result in review.tests if result.test == name]
        if any(result.is_decisive and result.status == severity for result in results):
            findings.append(format_test_findings(review.copy_with(tests=results), severity))
    if "missing_tests" in sources:
        findings.append(format_status_reason(review))
    if "early_warning" in sources and (section := build_early_warning_section(review)):
        findings.append(f"{section.title}. {section.finding}")
    if "diagnosis" in sources:
        # That conclusion's headline is about the tests, which have rows of their own.
        is_outside_policy = review.verdict.conclusion == Conclusion.OUTSIDE_POLICY
        findings.append(
            "Drift is neither diagnosed nor ruled out." if is_outside_policy else format_headline(view)
        )
    return list(dict.fromkeys(findings))
