"""The verdict: computed once by the analysis, stored, and read by every interface."""

from enum import StrEnum, auto
from typing import Literal

from audit_core.audit.result import Band, Diagnosis, EvidenceBounds
from audit_core.base import Estimate, FrozenModel
from audit_core.monitoring.validation.result import Status, StatusSource

Action = Literal["monitor", "recalibrate", "investigate", "retrain", "escalate", "correct_data"]


class Conclusion(StrEnum):
    """What a verdict's title states: the diagnosis, unless one of the later members qualifies it."""

    RELATIONSHIPS_CHANGED = auto()
    RANKING_DEGRADED = auto()
    SCALE_CHANGED = auto()
    LEVEL_CHANGED = auto()
    INCONCLUSIVE = auto()
    NO_MATERIAL_CHANGE = auto()
    POPULATION_CHECK = auto()
    NOTHING_TO_COMPARE = auto()
    MISCALIBRATED = auto()
    UNCHANGED_BUT_MISCALIBRATED = auto()
    SENSITIVITY_UNPROVEN = auto()
    DATA_FAULT = auto()
    NEW_GROUP_MISPRICED = auto()
    UNDERPERFORMING = auto()
    OPTIMISM_SUSPECTED = auto()
    # No drift is diagnosed, but the model's status is red or amber.
    OUTSIDE_POLICY = auto()


class Cause(StrEnum):
    """The likeliest explanation of a conclusion."""

    NO_COMPARISON = auto()
    POPULATION_SHIFT = auto()
    SUSPECTED_LEAK = auto()
    ASSOCIATION_CHANGE = auto()
    SCORE_SCALE = auto()
    DISCRIMINATION_LOSS = auto()
    DEFAULT_RATE_CHANGE = auto()
    OVERFITTING = auto()
    MODEL_CALIBRATION = auto()
    DATA_FAULT = auto()
    NEW_GROUP = auto()
    # The early warning is raised, and no alarm or data fault takes precedence.
    EARLY_DELINQUENCY = auto()
    # No material change shows, so there is nothing to explain.
    NO_CHANGE = auto()
    UNKNOWN = auto()


class DecidingMetric(FrozenModel):
    """The `metric` whose `estimate` raised an alarm. `model` is None for a model-free metric."""

    model: str | None
    metric: str
    estimate: Estimate


class Verdict(FrozenModel):
    """The conclusion on one transfer context. `cause` and `action` are those of the whole review."""

    context: str | None
    diagnosis: Diagnosis
    conclusion: Conclusion
    status: Band
    # The lender's model fails a calibration check, whether or not through drift.
    is_miscalibrated: bool
    cause: Cause
    action: Action
    # Defaults fell, and the file cannot show that they have all been recorded.
    may_have_unreported_defaults: bool
    # What the data rule out, where the status is inconclusive.
    bounds: EvidenceBounds | None = None
    # None without an alarm, and in a run migrated from format 1.
    deciding_metric: DecidingMetric | None = None
    # The status of the early warning, if it is raised.
    warning_status: Literal["red", "amber"] | None = None
    # The model's status, which is the worst of `status_sources`.
    model_status: Status = "not_assessable"
    status_sources: dict[StatusSource, Status] = {}
