"""The results that a running audit has before its benchmark models are fitted."""

from audit_core.base import FrozenModel
from audit_core.loans.findings import DataQualityFinding
from audit_core.monitoring.validation.result import ValidationResult


class PartialReview(FrozenModel):
    """The findings on the locked vintages, and the champion's tests. It has no status and is never stored."""

    data_quality: list[DataQualityFinding]
    tests: list[ValidationResult] = []
