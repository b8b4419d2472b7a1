"""The stored result of an audit. It holds aggregates only."""

import math
from enum import StrEnum, auto
from typing import Literal

from audit_core.audit.names import Layer
from audit_core.base import Estimate, FrozenModel

CONTROL_LEVELS = {"weak": 0.05, "medium": 0.15, "strong": 0.30}

Direction = Literal["reinforcing", "reversed"]
ThresholdName = Literal["auroc", "gap", "ece", "instability", "slope", "level"]
Diagnosis = Literal[
    "relationships_changed",
    "ranking_degraded",
    "scale_changed",
    "level_changed",
    "inconclusive",
    "no_material_change",
]
# True, False, or None where the metrics are inconclusive.
OptionalBool = bool | None


def name_control_context(direction: Direction, level: str) -> str:
    """Return the name of the context with drift injected in `direction` at `level`."""
    return f"control_{level}" if direction == "reinforcing" else f"control_reversed_{level}"


class Band(StrEnum):
    """The rating of an estimate against its thresholds."""

    BENIGN = "benign"
    MIDDLE = "middle"
    ADVERSE = "adverse"
    INCONCLUSIVE = "inconclusive"
    NOT_ASSESSABLE = "not_assessable"


class MetricValue(FrozenModel):
    """One metric of one model and seed in one context, with its 95% interval where it has one."""

    context: str
    model: str | None = None
    seed: int | None = None
    metric: str
    value: float
    low: float = math.nan
    high: float = math.nan


class RatedEstimate(FrozenModel):
    """An estimate and its band."""

    estimate: Estimate
    band: Band


class ModelAssessment(FrozenModel):
    """The ratings of one model in one transfer context."""

    ranking: RatedEstimate
    gap: RatedEstimate
    checks: dict[str, RatedEstimate]
    calibration: Band
    recalibrated: Band
    fixes_most: OptionalBool
    # The cause of each failed calibration check: drift, a fault also present in domain, or undetermined.
    faults: dict[str, Literal["drift", "model", "unclear"]]


class ContextAssessment(FrozenModel):
    """The ratings of one transfer context: per model id, and for feature instability."""

    models: dict[str, ModelAssessment]
    instability: RatedEstimate


class Clause(FrozenModel):
    """One condition of a rule: whether it `holds` overall, and for each of the deciding `models`."""

    name: str
    holds: OptionalBool
    models: dict[str, OptionalBool] = {}


class RuleResult(FrozenModel):
    """Whether a rule `fired` in a context, and the `models` that satisfy all its clauses."""

    rule: str
    context: str
    fired: OptionalBool
    models: list[str]
    clauses: list[Clause]


class ControlCurve(FrozenModel):
    """For one model, the increase in oracle gap at each of `CONTROL_LEVELS`, and whether it is detected."""

    margins: list[Estimate]
    rising: bool
    detected: list[bool]


class ControlAssessment(FrozenModel):
    """The positive control in one direction. Each list follows the order of `CONTROL_LEVELS`."""

    curves: dict[str, ControlCurve]
    row_mean: list[float]
    family_mean: list[float]
    detected: list[bool]
    # The minimum detectable share. None if no level is detected; `auroc_lost` is then the strongest level's.
    floor: float | None
    auroc_lost: float
    responded: list[list[Layer]]

    @property
    def band(self) -> Band:
        """Benign if the medium level is detected, middle if only the strong one is."""
        _, detects_medium, detects_strong = self.detected
        return Band.BENIGN if detects_medium else Band.MIDDLE if detects_strong else Band.ADVERSE


class Optimism(FrozenModel):
    """The lender's score is evaluated on its development sample: as declared, or as the data suggest."""

    is_declared: bool
    # The best benchmark on the target, and its AUROC minus the score's on each side.
    benchmark: str
    source_lead: Estimate
    target_lead: RatedEstimate


class EvidenceBounds(FrozenModel):
    """The changes that the 95% intervals rule out, and the defaults missing for a conclusive rating."""

    max_level: float | None
    max_gini_drop: float | None
    source_shortfall: int
    target_shortfall: int


class RuleEvaluation(FrozenModel):
    """The ratings, rule results and diagnoses of an audit. `deciding` lists the models that they rest on."""

    deciding: list[str]
    contexts: dict[str, ContextAssessment]
    controls: dict[Direction, ControlAssessment]
    rules: list[RuleResult]
    diagnosis: dict[str, Diagnosis]
    # Where it is set, `deciding` lists the benchmarks too, and they alone decide the diagnosis.
    optimism: Optimism | None = None

    def list_fired_rules(self, context: str) -> list[str]:
        """Return the letters of the rules that fired in `context`."""
        return [result.rule for result in self.rules if result.context == context and result.fired]

    @property
    def deciding_control(self) -> Direction:
        """The direction of the control that rules E and F use."""
        return "reversed" if "reversed" in self.controls else "reinforcing"

    @property
    def control_band(self) -> Band:
        """The band of the deciding control."""
        control = self.controls.get(self.deciding_control)
        return control.band if control else Band.NOT_ASSESSABLE

    def get_deciding_assessments(self, context: str) -> dict[str, ModelAssessment]:
        """Return the assessment of each deciding model in `context`, by model id."""
        return {model_id: self.contexts[context].models[model_id] for model_id in self.deciding}


class SensitivityResult(FrozenModel):
    """The verdict under another threshold. It is post-hoc and decides nothing."""

    setting: ThresholdName
    cuts: list[float]
    locked: bool
    fired: dict[str, list[str]]
    diagnosis: dict[str, Diagnosis]
    # Per context: the number of (model, seed) pairs whose band changes, and the number of pairs.
    moved_rows: dict[str, tuple[int, int]]


class ReliabilityCurve(FrozenModel):
    """Per bin: the mean PD before and after the diagnostic shift, and the observed default rate."""

    predicted: list[float]
    recalibrated: list[float]
    observed: list[float]


class CategoryRisk(FrozenModel):
    """One level of a categorical feature. Each risk is its default rate minus that of the whole sample.

    `source_risk` is reweighted to the target's borrower mix if the test was. `plain_source_risk` never is.
    """

    name: str
    source_loans: int
    target_loans: int
    source_risk: float
    target_risk: float
    plain_source_risk: float | None = None


class FeatureChange(FrozenModel):
    """The `change` in one feature's association with default, and its `ratio` to the noise `baseline`."""

    feature: str
    kind: Literal["numeric", "categorical"]
    change: float
    baseline: float
    ratio: float
    source_auc: float = math.nan
    target_auc: float = math.nan
    source_spearman: float = math.nan
    target_spearman: float = math.nan
    levels: list[CategoryRisk] = []


class LimitationCode(StrEnum):
    """Why a layer or a recalibration could not be evaluated."""

    NO_CONTEXT = auto()
    NO_OUTCOMES = auto()
    TOO_FEW_DEFAULTS = auto()
    NO_COMMON_SUPPORT = auto()
    NO_COMPARABLE_FEATURE = auto()
    UNEVEN_MATURITY = auto()
    SUSPECTED_LEAK = auto()
    DATA_FAULT = auto()
    TOO_FEW_DEFAULTS_PER_HALF = auto()


class Limitation(FrozenModel):
    """A `code`, with the sample and the counts that it refers to where it is about sample size."""

    code: LimitationCode
    sample: Literal["source", "target", "holdout"] | None = None
    default_count: int | None = None
    repaid_count: int | None = None
    min_count: int | None = None


class ContextMetadata(FrozenModel):
    """The two samples of a transfer context, and what they cannot support."""

    source: str
    target: str
    not_assessable: dict[Layer, Limitation] = {}
    # False where uneven maturity biases the default rate. Calibration is then measured, but not rated.
    level_assessable: bool = True
    # Whether either sample has loans of the score's development sample; None if that is not declared.
    overlaps_development: bool | None = None
    # False where the score is the benchmarks' only input.
    has_features: bool = True
    # The unweighted numbers of defaults in the source and the target.
    default_counts: tuple[int, int] | None = None


class Audit(FrozenModel):
    """The metrics of all five layers, and the evaluation of the rules on them."""

    contexts: dict[str, ContextMetadata]
    measures: list[MetricValue]
    curves: dict[str, dict[str, ReliabilityCurve]]
    associations: dict[str, list[FeatureChange]]
    control_context: str | None
    control_features: dict[str, int]
    evaluation: RuleEvaluation
    sensitivity: list[SensitivityResult]
