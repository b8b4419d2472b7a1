"""The inventory's sentences on one model: why it has its status, and what to do."""

import math

from audit_core.monitoring.validation.result import RAISED_STATUSES, ValidationName, ValidationResult
from audit_core.monitoring.verdict import Action, Conclusion
from audit_core.reporting import labels
from audit_core.reporting.formatting import (
    capitalize_first,
    format_date,
    format_list,
    format_percent,
    format_plural,
    format_two_decimals,
    format_whole_percent,
)
from audit_core.reporting.sections.data_quality import format_warnings
from audit_core.reporting.sections.recalibration import UNREPORTED_DEFAULTS_WARNING
from audit_core.reporting.sections.status import REASONS, STATUS_BADGES, TEST_LABELS
from audit_core.runs.inventory import InventoryEntry
from audit_core.storage.model_summaries import ModelSummary

MAX_CLAUSE_COUNT = 2
NEXT_STEPS: dict[Action, str] = {
    "monitor": "Keep monitoring.",
    "recalibrate": "Recalibrate the PDs.",
    "investigate": "Investigate the cause before changing the model.",
    "retrain": "Redevelop the model, or escalate.",
    "escalate": "Escalate to the model's owner.",
    "correct_data": "Correct the data, then run the audit again.",
}
UNFINISHED_STATES = {
    "pending": "is running",
    "interrupted": "was interrupted",
    "failed": "failed",
    "cancelled": "was cancelled",
    "finished": "has a corrupt result",
}


def format_diagnosis(summary: ModelSummary) -> str:
    """Return the title of the conclusion in `summary`."""
    return labels.format_conclusion(summary.verdict.conclusion, summary.verdict.context)


def format_reason(entry: InventoryEntry) -> str:
    """Return why the model of `entry` has its status."""
    if entry.standing is None:
        if (run := entry.unfinished_run) is None:
            return "No audit has been run on these loans."
        detail = f" {run.outcome}" if run.status == "failed" else ""
        return f"The audit {UNFINISHED_STATES[run.status]}.{detail}"
    summary, status = entry.standing.summary, entry.status
    if status == "green":
        return "No test breaches your policy." if summary.tests else "No drift is diagnosed."
    if status == "not_assessable":
        return _format_missing_evidence(summary)
    # A fault in the data comes first, because it may be what the tests measure.
    sentences = [format_warnings(summary.warnings[:1])]
    if summary.verdict.status_sources.get("early_warning") == status:
        sentences.append(
            "Early delinquencies point to a default rate of "
            f"{format_percent(summary.projected_default_rate)}, "
            f"against {format_percent(summary.expected_default_rate)} expected."
        )
    if clauses := _list_breaches(summary):
        sentences.append(f"{capitalize_first(format_list(clauses[:MAX_CLAUSE_COUNT]))}.")
    return " ".join(filter(None, sentences)) or _format_drift(summary)


def format_next_step(entry: InventoryEntry) -> str:
    """Return what to do about the model of `entry`, or what was decided on its standing review."""
    if entry.standing is None:
        match entry.unfinished_run and entry.unfinished_run.status:
            case None:
                return "Open the portfolio and run the audit."
            case "pending":
                return "Wait for the result, or open the audit to follow its progress."
            case "finished":
                return "Restore the workspace from a backup."
        return "Open the audit and resume it."
    if not entry.is_current:
        return "If the model is still in use, add its score to the next audit."
    summary, decision = entry.standing.summary, entry.decision
    steps = [_format_guidance(summary)]
    # A decision records no model, and its guidance is the champion's.
    if decision and decision.run == entry.standing.run.id and summary.role != "challenger":
        steps = [f"Decided on {format_date(decision.recorded_at)}: {labels.format_action(decision.action)}."]
    if entry.is_review_overdue:
        steps.append("Hold the overdue review.")
    if entry.is_stale and entry.status == "green":
        steps.append("Load newer data.")
    return " ".join(steps)


def list_notes(entry: InventoryEntry) -> list[tuple[str, str | None]]:
    """Return each sentence that qualifies the status of `entry`, with the id of the run that it names."""
    if entry.standing is None or entry.latest is None:
        return []
    if not entry.is_current:
        return [("The latest audit of this portfolio does not include this model.", None)]
    notes: list[tuple[str, str | None]] = []
    if entry.standing.summary.role == "benchmark":
        notes.append(("No score is named, so a model fitted to the reference vintage is tested.", None))
    if entry.latest is not entry.standing:
        summary = entry.latest.summary
        vintage = labels.format_vintage(summary.metrics.vintage or "all")
        state = "has too few outcomes to judge" if summary.has_outcomes else "has no outcomes yet"
        label = STATUS_BADGES[entry.latest.status][0].lower()
        suffix = f", and is {label}" if entry.latest.status in RAISED_STATUSES else ""
        notes.append((f"The later vintage, {vintage}, {state}{suffix}.", entry.latest.run.id))
    if run := entry.unfinished_run:
        notes.append((f"A newer audit {UNFINISHED_STATES[run.status]}.", run.id))
    if entry.has_withdrawn_input:
        notes.append(("This audit read a file that has been withdrawn. Run it again.", None))
    return notes


def _format_guidance(summary: ModelSummary) -> str:
    verdict = summary.verdict
    if verdict.action == "investigate" and verdict.warning_status:
        return "Review the underwriting of the loans with early arrears."
    if verdict.may_have_unreported_defaults and verdict.action != "correct_data":
        return UNREPORTED_DEFAULTS_WARNING
    if verdict.action == "recalibrate" and summary.is_maturity_unknown:
        return "Rule out open loans as the cause, then recalibrate the PDs."
    if verdict.action != "monitor" or verdict.model_status != "not_assessable":
        return NEXT_STEPS[verdict.action]
    if summary.metrics.vintage is None:
        return "Add a later vintage."
    if "missing_tests" in verdict.status_sources:
        return "Run the audit again."
    if verdict.conclusion == Conclusion.SENSITIVITY_UNPROVEN:
        return "Keep monitoring. Do not record this as a pass."
    return "Audit again when there are more outcomes. Do not record this as a pass."


def _list_breaches(summary: ModelSummary) -> list[str]:
    """Return a clause for each test that has the model's status, those of the whole portfolio first."""
    breaches = [
        result
        for result in summary.tests
        if result.is_decisive and result.status == summary.verdict.model_status
    ]
    clauses = [_format_breach(result) for result in breaches if result.grade is None]
    grades = {result.grade for result in breaches if result.grade is not None}
    if grades and all(result.test != ValidationName.ACTUAL_OVER_EXPECTED for result in breaches):
        clauses.append(f"the PD is too low in {format_plural(len(grades), 'grade')}")
    return clauses


def _format_breach(result: ValidationResult) -> str:
    value = result.estimate.value
    match result.test:
        case ValidationName.ACTUAL_OVER_EXPECTED:
            return _format_level(value)
        case ValidationName.GINI_CHANGE:
            return f"Gini has fallen by {format_whole_percent(-value)}"
        case ValidationName.PSI:
            return f"the score distribution has shifted (PSI {format_two_decimals(value)})"
        case ValidationName.GRADE_MONOTONICITY:
            return "default rates do not rise with the grades"
    title, formatter = TEST_LABELS[result.test]
    return f"{title} ({formatter(value)}) is beyond your limit"


def _format_level(ratio: float) -> str:
    return f"defaults are {format_whole_percent(abs(ratio - 1))} {'above' if ratio > 1 else 'below'} expected"


def _format_drift(summary: ModelSummary) -> str:
    """Explain an alarm that comes from the diagnosis alone."""
    level = summary.metrics.actual_over_expected
    if summary.verdict.conclusion == Conclusion.LEVEL_CHANGED and math.isfinite(level):
        return f"{capitalize_first(_format_level(level))}."
    return "The comparison with the reference vintage raises an alarm."


def _format_missing_evidence(summary: ModelSummary) -> str:
    if summary.metrics.vintage is None:
        return "There is no second vintage to compare with."
    if not summary.has_outcomes:
        return "The review vintage has no outcomes yet."
    if "missing_tests" in summary.verdict.status_sources:
        return "This run has no validation tests."
    for result in summary.tests:
        if result.is_decisive and result.reason:
            return f"{TEST_LABELS[result.test][0]} cannot be judged: {REASONS[result.reason]}."
    if summary.verdict.conclusion == Conclusion.SENSITIVITY_UNPROVEN:
        return "No change shows, but the audit could not show that it would detect one."
    return "The data show neither that the model holds nor that it has drifted."
