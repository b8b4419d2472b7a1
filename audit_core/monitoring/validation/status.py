"""A model's status: the worst of its tests, diagnosis, early warning and data-quality warnings."""

from collections.abc import Iterable
from typing import get_args

from audit_core.audit.names import ContextName
from audit_core.audit.result import Band
from audit_core.loans.findings import select_warnings
from audit_core.monitoring.result import NON_ALARM_DIAGNOSES, Review
from audit_core.monitoring.validation.result import RAISED_STATUSES, Status, StatusSource, ValidationResult
from audit_core.monitoring.verdict import Conclusion, Verdict

UNCHANGED_CONCLUSIONS = (Conclusion.NO_MATERIAL_CHANGE, Conclusion.SENSITIVITY_UNPROVEN)


def select_worst_status(statuses: Iterable[Status]) -> Status:
    """Return the worst of `statuses`, in the order red, amber, not_assessable, green."""
    return min(statuses, key=get_args(Status).index)


def combine_test_statuses(results: Iterable[ValidationResult]) -> Status:
    """Return the worst status of the decisive `results`."""
    return select_worst_status(result.status for result in results if result.is_decisive)


def decide_model_status(review: Review, verdict: Verdict) -> tuple[Status, dict[StatusSource, Status]]:
    """Return the status of the model of `review` under its main `verdict`, and that of each source."""
    sources: dict[StatusSource, Status] = {"diagnosis": _rate_diagnosis(verdict)}
    if review.tests:
        sources["tests"] = combine_test_statuses(review.tests)
    elif review.score and verdict.context == ContextName.TEMPORAL:
        sources["missing_tests"] = "not_assessable"
    if review.early_warning:
        sources["early_warning"] = review.early_warning.status
    if select_warnings(review.data_quality):
        sources["data_quality"] = "amber"
    return select_worst_status(sources.values()), sources


def apply_model_status(verdicts: list[Verdict], review: Review) -> list[Verdict]:
    """Return `verdicts` with the status of `review`. Red or amber rules out an all-clear and "monitor"."""
    status, sources = decide_model_status(review, verdicts[0])
    main, *others = (verdict.copy_with(model_status=status, status_sources=sources) for verdict in verdicts)
    if status not in RAISED_STATUSES:
        return [main, *others]
    if main.conclusion in UNCHANGED_CONCLUSIONS and main.context == ContextName.TEMPORAL:
        band = Band.ADVERSE if sources.get("tests") == "red" else Band.MIDDLE
        main = main.copy_with(conclusion=Conclusion.OUTSIDE_POLICY, status=band, bounds=None)
    action = "investigate" if main.action == "monitor" else main.action
    return [verdict.copy_with(action=action) for verdict in (main, *others)]


def _rate_diagnosis(verdict: Verdict) -> Status:
    if verdict.context != ContextName.TEMPORAL:
        return "not_assessable"
    # A miscalibration that is measured on faulty data is no alarm about the model.
    is_model_alarm = verdict.status == Band.ADVERSE and verdict.conclusion != Conclusion.DATA_FAULT
    if is_model_alarm or verdict.diagnosis not in NON_ALARM_DIAGNOSES:
        return "red"
    return "green" if verdict.conclusion == Conclusion.NO_MATERIAL_CHANGE else "not_assessable"
