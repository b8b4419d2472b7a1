"""The model's status with its reason, and the red/amber/green table of the validation tests."""

import math
from collections.abc import Sequence
from typing import Any

from audit_core.audit.names import ContextName
from audit_core.audit.result import Band
from audit_core.monitoring.result import Review
from audit_core.monitoring.validation.rating import get_tolerated_range
from audit_core.monitoring.validation.result import (
    RAISED_STATUSES,
    Status,
    StatusSource,
    ValidationName,
    ValidationResult,
)
from audit_core.monitoring.validation.status import select_worst_status
from audit_core.monitoring.verdict import Conclusion
from audit_core.protocol import Policy
from audit_core.reporting import formatting, labels
from audit_core.reporting.document import (
    Cell,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_number_cell,
    format_interval,
)
from audit_core.reporting.formatting import Formatter, format_list, format_two_decimals
from audit_core.reporting.sections.data_quality import format_warnings
from audit_core.reporting.view_model import AuditViewModel

STATUS_BADGES: dict[Status, tuple[str, Band]] = {
    "red": ("Red", Band.ADVERSE),
    "amber": ("Amber", Band.MIDDLE),
    "green": ("Green", Band.BENIGN),
    "not_assessable": ("Not assessable", Band.NOT_ASSESSABLE),
}
TEST_LABELS: dict[ValidationName, tuple[str, Formatter]] = {
    ValidationName.GINI: ("Gini", format_two_decimals),
    ValidationName.KS: ("KS", format_two_decimals),
    ValidationName.GINI_CHANGE: ("Change in Gini", formatting.format_whole_percent),
    ValidationName.ACTUAL_OVER_EXPECTED: ("Actual ÷ expected", format_two_decimals),
    ValidationName.JEFFREYS: ("Jeffreys test", format_two_decimals),
    ValidationName.HOSMER_LEMESHOW: ("Hosmer–Lemeshow", formatting.format_count),
    ValidationName.PSI: ("PSI", formatting.format_three_decimals),
    ValidationName.HERFINDAHL: ("Herfindahl index", formatting.format_three_decimals),
    ValidationName.GRADE_MONOTONICITY: ("Grade inversions", formatting.format_count),
}
REASONS = {
    "too_few_outcomes": "too few outcomes",
    "uneven_maturity": "uneven maturity",
    "in_sample_reference": "in-sample reference",
    "weak_reference": "no reference Gini above zero",
    "wide_interval": "interval reaches the red limit",
}
REASON_ORDER: list[StatusSource] = ["data_quality", "tests", "missing_tests", "early_warning", "diagnosis"]
NO_MODEL_NOTE = "The validation tests need your own model: name its score column."
POLICY_NOTE = (
    "The limits are your policy. Amber and red need a value beyond the limit that is also significant, "
    "after Holm's correction. Green needs an interval that excludes the red limit, if the test has one."
)


def serialize_tests(review: Review) -> list[dict[str, Any]]:
    """Return the test, grade, value, interval, p-value and status of each test of `review`."""
    return [
        {"test": result.test.value, "grade": result.grade}
        | {
            name: value if math.isfinite(value) else None
            for name, value in (*result.estimate, ("p_value", result.p_value))
        }
        | {"status": result.status}
        for result in review.tests
    ]


def build_status_badge(status: Status) -> Cell:
    """Return a badge that names `status`."""
    return build_badge_cell(*STATUS_BADGES[status])


def format_status_reason(review: Review) -> str:
    """Return the sentences that explain the status of `review`."""
    status, sources = review.status, review.verdict.status_sources
    if status == "green":
        reason = "No test breaches your policy, and no drift" if review.tests else "No drift"
        sentences = [f"{reason} is diagnosed.", *_format_coverage_caveats(review)]
    else:
        # A fault in the data comes first under any status, because it may be what the tests measure.
        sentences = [
            _format_source(review, source)
            for source in REASON_ORDER
            if source in sources and (sources[source] == status or source == "data_quality")
        ]
    return " ".join([*sentences, *([] if review.score else [NO_MODEL_NOTE])])


def build_status_section(view: AuditViewModel) -> Section:
    """Return the status of the model of `view`, with one row for each test and each other source."""
    review, sources = view.review, view.review.verdict.status_sources
    rows = build_test_rows(review.tests, view.protocol.policy)
    other_rows: list[tuple[StatusSource, str, str]] = [
        ("diagnosis", "Drift diagnosis", _format_diagnosis(review)),
        ("early_warning", "Early warning", "Projected default rate"),
        ("data_quality", "Data quality", "Data-quality warning"),
    ]
    for source, title, detail in other_rows:
        if source in sources:
            row: Row = {"Test": title, "Status": build_status_badge(sources[source]), "Detail": detail}
            if source == "early_warning":
                row |= _build_projection_cells(review)
            rows.append(row)
    label, band = STATUS_BADGES[review.status]
    return Section(
        "Model status",
        format_status_reason(review),
        POLICY_NOTE if review.tests else "",
        band,
        f"Status: {label}",
        tables=[ReportTable("Validation tests", rows)] if review.tests else [],
    )


def build_test_rows(tests: Sequence[ValidationResult], policy: Policy) -> list[Row]:
    """Return a table row for each kind of test in `tests`, with its limits in `policy`."""
    return [
        _build_test_row(results, policy)
        for name in TEST_LABELS
        if (results := [result for result in tests if result.test == name])
    ]


def _count_judged(results: Sequence[ValidationResult]) -> int:
    return sum(result.status != "not_assessable" for result in results)


def _is_mostly_unjudged(results: Sequence[ValidationResult]) -> bool:
    return 2 * _count_judged(results) < len(results)


def _format_coverage_caveats(review: Review) -> list[str]:
    """Qualify a green status if most grades are too thin to judge, which does not prevent it."""
    results = [
        result
        for result in review.tests
        if result.test == ValidationName.JEFFREYS and result.grade is not None
    ]
    if not _is_mostly_unjudged(results):
        return []
    return [f"The Jeffreys test could judge {_count_judged(results)} of {len(results)} grades."]


def _build_projection_cells(review: Review) -> Row:
    """Return the cells that give the early warning's row its figures, if there is a projection."""
    warning = review.early_warning
    if warning is None or not warning.projected.is_known:
        return {}
    expected_rate = formatting.format_percent(warning.expected_default_rate)
    return {
        "Value": build_number_cell(warning.projected.value, formatting.format_percent),
        "95% interval": format_interval(warning.projected, formatting.format_percent),
        "Detail": f"Projected default rate; {expected_rate} expected",
    }


def _format_diagnosis(review: Review) -> str:
    verdict = review.verdict
    if verdict.context != ContextName.TEMPORAL:
        return "No second vintage to compare"
    if verdict.conclusion in (Conclusion.NO_MATERIAL_CHANGE, Conclusion.OUTSIDE_POLICY):
        return "No drift diagnosed"
    if verdict.conclusion == Conclusion.DATA_FAULT and verdict.diagnosis != "no_material_change":
        return labels.DIAGNOSES[verdict.diagnosis][0]
    return labels.format_conclusion(verdict.conclusion)


def _format_source(review: Review, source: StatusSource) -> str:
    label = STATUS_BADGES[review.status][0].lower()
    match source:
        case "tests":
            return format_test_findings(review, review.status)
        case "missing_tests":
            return "This run has no validation tests. Run the audit again to get them."
        case "early_warning":
            return f"The early warning is {label}."
        case "data_quality":
            return format_warnings(review.data_quality)
    diagnosis = _format_diagnosis(review)
    return f"Diagnosis: {diagnosis[0].lower()}{diagnosis[1:]}."


def is_psi_only_breach(review: Review) -> bool:
    """Return whether PSI is the only test of `review` that is red or amber."""
    raised_tests = {
        result.test for result in review.tests if result.is_decisive and result.status in RAISED_STATUSES
    }
    return raised_tests == {ValidationName.PSI}


def format_test_findings(review: Review, status: Status) -> str:
    """Return a sentence that lists the decisive tests of `review` that have `status`."""
    clauses = []
    for name, (title, formatter) in TEST_LABELS.items():
        results = [result for result in review.tests if result.test == name]
        matches = [result for result in results if result.status == status and result.is_decisive]
        if not matches:
            continue
        if matches[0].grade is not None:
            clauses.append(f"{title} ({len(matches)} of {len(results)} grades)")
        elif reason := matches[0].reason:
            clauses.append(f"{title} ({REASONS[reason]})")
        else:
            clauses.append(f"{title} ({formatter(matches[0].estimate.value)})")
    lead = "Cannot be judged" if status == "not_assessable" else f"Beyond your {status} limit"
    return f"{lead}: {format_list(clauses)}."


def _build_test_row(results: Sequence[ValidationResult], policy: Policy) -> Row:
    """Return the row of one test. A test by grade shows its worst decisive grade."""
    candidates = [result for result in results if result.is_decisive] or results
    status = select_worst_status(result.status for result in candidates)
    result = min(
        (result for result in candidates if result.status == status), key=lambda result: result.p_value
    )
    title, formatter = TEST_LABELS[result.test]
    limits = [_format_limit(policy, result.test, colour) for colour in ("amber", "red")]
    badge = build_status_badge(status)
    if status == "green" and (judged_count := _count_judged(results)) < len(results):
        band = Band.NOT_ASSESSABLE if _is_mostly_unjudged(results) else Band.BENIGN
        badge = build_badge_cell(f"Green in {judged_count} of {len(results)} grades", band)
    limit_note = "" if any(limits) else "No limit set"
    if limit_note and status == "green" and result.p_value < policy.alpha:
        # The policy accepts any value, so a green badge would read as a test that was passed.
        badge = build_badge_cell(STATUS_BADGES[status][0], Band.NOT_ASSESSABLE)
        limit_note = "Significant, but no limit is set"
    details = [limit_note, _format_detail(result, results)]
    return {
        "Test": title,
        "Status": badge,
        "Value": build_number_cell(result.estimate.value, formatter),
        "95% interval": format_interval(result.estimate, formatter),
        "p-value": build_number_cell(result.p_value, formatting.format_p_value),
        "Amber": limits[0],
        "Red": limits[1],
        "Detail": ". ".join(filter(None, details)),
    }


def _format_detail(result: ValidationResult, results: Sequence[ValidationResult]) -> str:
    if result.grade is not None:
        counts = [
            f"{count} {label.lower()}"
            for status, (label, _) in STATUS_BADGES.items()
            if status != "not_assessable" and (count := sum(other.status == status for other in results))
        ]
        breakdown = f" ({', '.join(counts)})" if counts else ""
        return (
            f"{_count_judged(results)} of {len(results)} grades judged{breakdown}. "
            f"Grade shown: {result.grade}"
        )
    if result.reason:
        return formatting.capitalize_first(REASONS[result.reason])
    if result.test == ValidationName.HERFINDAHL:
        return f"{formatting.format_signed(result.estimate.value - result.baseline)} since the reference"
    return f"From {format_two_decimals(result.baseline)}" if math.isfinite(result.baseline) else ""


def _format_limit(policy: Policy, test: ValidationName, colour: str) -> str:
    if (bounds := get_tolerated_range(policy, test, colour)) is None:
        return ""
    low, high = bounds
    if test == ValidationName.GRADE_MONOTONICITY:
        return f"≥ {high + 1:g}"
    if test == ValidationName.GINI_CHANGE:
        return f"< −{-100 * low:g}%"
    if math.isfinite(low):
        return f"outside {low:g}–{high:g}" if math.isfinite(high) else f"< {low:g}"
    return f"> {high:g}"
