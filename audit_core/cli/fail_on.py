"""Parse the conditions of --fail-on, and match them against the stored verdicts."""

from collections.abc import Sequence

from audit_core.errors import ErrorCode, InputError
from audit_core.monitoring.result import Review
from audit_core.monitoring.verdict import Conclusion
from audit_core.reporting.labels import DIAGNOSES
from audit_core.reporting.sections.verdict import RULES

FAILING_STATUSES = {"red": ("red",), "amber": ("red", "amber")}
CALIBRATION_CONDITIONS = ("B", "level_changed", "scale_changed", Conclusion.MISCALIBRATED)


def parse_conditions(names: Sequence[str]) -> list[str]:
    """Return `names` in their canonical case. Raises `InputError` for an unknown name."""
    conditions = {name.lower(): str(name) for name in (*FAILING_STATUSES, *RULES, *DIAGNOSES, *Conclusion)}
    if unknown := [name for name in names if name.lower() not in conditions]:
        raise InputError(
            f"--fail-on does not know '{unknown[0]}'. It takes: {', '.join(conditions.values())}.",
            code=ErrorCode.INVALID_SETTING,
            value=unknown[0],
        )
    return [conditions[name.lower()] for name in names]


def match_conditions(conditions: Sequence[str], review: Review) -> list[str]:
    """Return those of `conditions` that are a fired rule, a diagnosis or a conclusion of `review`.

    A status condition matches any of its models, and is returned with their names and statuses.
    A miscalibrated score with no drift diagnosis matches all of `CALIBRATION_CONDITIONS`.
    """
    findings = {
        *(result.rule for result in review.audit.evaluation.rules if result.fired),
        *(verdict.diagnosis for verdict in review.verdicts if verdict.context),
        *(verdict.conclusion for verdict in review.verdicts),
    }
    if review.verdict.is_miscalibrated and review.verdict.diagnosis in ("inconclusive", "no_material_change"):
        findings.update(CALIBRATION_CONDITIONS)
    statuses = {status for condition in conditions for status in FAILING_STATUSES.get(condition, ())}
    return [condition for condition in conditions if condition in findings] + [
        f"status {model.status} of '{name}'"
        for name, model in review.list_models().items()
        if model.status in statuses
    ]
