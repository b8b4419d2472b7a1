"""The stored results of the validation tests."""

import math
from enum import StrEnum, auto
from typing import Literal

from audit_core.base import Estimate, FrozenModel

Status = Literal["red", "amber", "not_assessable", "green"]
StatusSource = Literal["tests", "missing_tests", "diagnosis", "early_warning", "data_quality"]
NotAssessableReason = Literal[
    "too_few_outcomes", "uneven_maturity", "in_sample_reference", "weak_reference", "wide_interval"
]
RAISED_STATUSES: tuple[Status, ...] = ("red", "amber")


class ValidationName(StrEnum):
    """The name of a test. `Policy` has the limits `<name>_amber` and `<name>_red`, except for BINOMIAL."""

    GINI = auto()
    KS = auto()
    GINI_CHANGE = auto()
    ACTUAL_OVER_EXPECTED = auto()
    JEFFREYS = auto()
    BINOMIAL = auto()
    HOSMER_LEMESHOW = auto()
    PSI = auto()
    HERFINDAHL = auto()
    GRADE_MONOTONICITY = auto()


class ValidationResult(FrozenModel):
    """One `test` of the portfolio or of one `grade`. `p_value` is not corrected for multiple testing."""

    test: ValidationName
    grade: str | None = None
    estimate: Estimate = Estimate()
    p_value: float = math.nan
    status: Status = "not_assessable"
    # Set if and only if `status` is "not_assessable".
    reason: NotAssessableReason | None = None
    # The approved or reference Gini of GINI_CHANGE, or the reference's index of HERFINDAHL.
    baseline: float = math.nan
    # Whether `status` enters the model's status.
    is_decisive: bool = True
