"""The stored results of a feature-stability analysis. They hold aggregates only."""

import math
from enum import StrEnum, auto
from typing import Literal

from pydantic import Field

from audit_core.base import Estimate, FrozenModel
from audit_core.loans.findings import DataQualityFinding

Quadrant = Literal["trusted", "missed_risk", "false_alarm", "confirmed_risk"]
DistanceMetric = Literal["ks", "wasserstein", "somers", "iv"]

# An axis is a column name or one of these codes. The colon sets a code apart from a column name.
PERIOD_AXIS, CLUSTER_AXIS = ":period", ":cluster"
# A cohort is a level, bin or period name, a cluster number, or the code of the merged small cohorts.
Cohort = str | int
MERGED_COHORT = ":merged"


class SkipReason(StrEnum):
    """Why a feature was not analysed."""

    EMPTY = auto()
    NEAR_CONSTANT = auto()


class FeatureStatus(StrEnum):
    """A feature's one status, in order of precedence. The last five follow from its quadrant."""

    UNSTABLE_RELATIONSHIP = auto()
    MOVED = auto()
    NO_SIGNAL_WITH_DRIFT = auto()
    NO_SIGNAL = auto()
    CONFIRMED_RISK = auto()
    FALSE_ALARM = auto()
    MISSED_RISK = auto()
    UNTESTED = auto()
    TRUSTED = auto()

    @property
    def is_eligible(self) -> bool:
        """Whether a feature with this status may be in the recommended set."""
        return self not in (self.UNSTABLE_RELATIONSHIP, self.MOVED, self.NO_SIGNAL_WITH_DRIFT, self.NO_SIGNAL)


class LearningCurve(FrozenModel):
    """Mean distance from the full sample by pool size, and the fit of k/√n + floor to each curve."""

    random: list[float]
    cohort: list[float]
    k: float
    random_floor: float
    fitted_floor: float
    fit_quality: float
    # The limit of the cohort curve for infinite pools, minus its permutation mean.
    floor: float


class CohortInstability(FrozenModel):
    """The distribution or the relationship, on the axis where it is least stable."""

    axis: str
    cohort: Cohort
    floor: Estimate
    cut: float
    p_value: float

    @property
    def complexity(self) -> float:
        """The floor divided by its cut. A value above 1 is structural."""
        return self.floor.value / self.cut


class CohortEffect(FrozenModel):
    """A feature's association with default within one cohort."""

    cohort: Cohort
    loans: int
    somers: Estimate
    spearman: float


class WoeBin(FrozenModel):
    """The weight of evidence of one coarse bin."""

    name: str
    loans: int
    woe: float
    # The share of cohorts in which the bin's weight of evidence has the other sign.
    sign_flips: float


class MarginalStability(FrozenModel):
    """One feature's stability across cohorts. `effects` is keyed by axis."""

    distribution: CohortInstability | None
    relationship: CohortInstability | None
    curves: dict[DistanceMetric, LearningCurve]
    effects: dict[str, list[CohortEffect]]
    profile: list[WoeBin]
    somers: float
    iv: float
    signal_p_value: float
    has_signal: bool
    weighted_floor: float
    missing_share: float
    # Shares of rows at the lowest and highest value, and concentrated just inside either.
    censoring: tuple[float, float, float]
    censored: bool

    @property
    def complexity(self) -> float:
        """The larger of the distribution and relationship complexities; NaN if neither was tested."""
        return max(
            (instability.complexity for instability in (self.distribution, self.relationship) if instability),
            default=math.nan,
        )

    @property
    def structural(self) -> bool:
        """Whether a floor exceeds its cut."""
        return self.complexity > 1


class ShapStability(FrozenModel):
    """The variability of one feature's SHAP values across refits."""

    complexity: float
    rank_stability: float
    direction_consistency: float
    magnitude: float
    wasserstein: float
    jensen_shannon: float
    unused_share: float
    # Mean |SHAP| in each refit.
    importance: list[float]


class DuplicateGroup(FrozenModel):
    """Near-duplicate features, and the complexity of their summed SHAP values."""

    features: list[str]
    complexity: float


class ShapAnalysis(FrozenModel):
    """SHAP stability by feature. `cut` is half the median complexity of the noise `probes`."""

    usage: dict[str, ShapStability]
    probes: list[float]
    cut: float
    groups: list[DuplicateGroup]

    def exceeds_cut(self, feature: str) -> bool:
        """Return whether the SHAP complexity of `feature` is above `cut`."""
        return self.usage[feature].complexity > self.cut


class SelectionStep(FrozenModel):
    """The outcome of forward selection for one feature."""

    feature: str
    outcome: Literal["admitted", "no_gain", "collinear", "dependent", "pruned", "constant"]
    vif: float = math.nan
    gain: float = math.nan
    auc: float = math.nan
    depends_on: list[str] = []


class Selection(FrozenModel):
    """One pass of forward selection, and the held-out AUC of all features and of the admitted ones."""

    steps: list[SelectionStep]
    full_auc: Estimate
    core_auc: Estimate
    full_lead: Estimate

    @property
    def selected(self) -> list[str]:
        """The names of the admitted features."""
        return [step.feature for step in self.steps if step.outcome == "admitted"]


class PredictiveValidity(FrozenModel):
    """How well floors predict one kind of change in the target vintage."""

    change: dict[str, float]
    floor_correlation: Estimate
    iv_correlation: Estimate
    flagged_mean: float
    unflagged_mean: float


class OutOfTime(FrozenModel):
    """Feature changes between the development window and the target vintage."""

    later_loans: int
    distribution: PredictiveValidity | None
    relationship: PredictiveValidity | None
    # Features whose association with default changed materially and significantly.
    moved: list[str]
    # The loans in the later half of the target, which score the selections. Zero if the target was too
    # small to split, and held-out development loans score them.
    scoring_loan_count: int = 0


class Stability(FrozenModel):
    """The result of a feature-stability analysis."""

    loans: int
    defaults: int
    model_loans: int
    axes: list[str]
    pool_sizes: list[int]
    marginal: dict[str, MarginalStability]
    shap: ShapAnalysis
    # From a model on the recommended set or, if `filtered_selection` is None, on the AUC-only set.
    core: ShapAnalysis | None
    # The article's AUC-only selection, over all features.
    selection: Selection
    # The same selection over the eligible features. None in a result of method version 1.
    filtered_selection: Selection | None = None
    axis_correlation: Estimate
    out_of_time: OutOfTime | None
    # Engineered features, which are no columns of the file.
    derived: list[str]
    # Features that could not be analysed, with the reason.
    skipped: dict[str, SkipReason]
    data_quality: list[DataQualityFinding] = []
    statuses: dict[str, FeatureStatus] = Field(
        default_factory=lambda fields: classify_features(
            fields["marginal"], fields["shap"], fields["out_of_time"]
        )
    )

    @property
    def moved_later(self) -> list[str]:
        """The features whose association with default changed in the target vintage."""
        return self.out_of_time.moved if self.out_of_time else []

    @property
    def recommended(self) -> list[str]:
        """The recommended set: the selected features whose status is eligible."""
        return filter_eligible_features((self.filtered_selection or self.selection).selected, self.statuses)

    def get_quadrant(self, feature: str) -> Quadrant:
        """Return the quadrant of `feature`, by the full model and the probe cut."""
        return classify_quadrant(self.marginal[feature], self.shap.exceeds_cut(feature))


def filter_eligible_features(names: list[str], statuses: dict[str, FeatureStatus]) -> list[str]:
    """Return the `names` whose entry in `statuses` is eligible for the recommended set."""
    return [name for name in names if statuses[name].is_eligible]


def classify_quadrant(marginal: MarginalStability, is_erratic: bool) -> Quadrant:
    """Return the quadrant of a feature from its `marginal` result and whether its SHAP `is_erratic`."""
    if marginal.structural:
        return "confirmed_risk" if is_erratic else "false_alarm"
    return "missed_risk" if is_erratic else "trusted"


def find_ineligible_status(marginal: MarginalStability, has_moved: bool) -> FeatureStatus | None:
    """Return the status that excludes a feature from the recommended set, or None if it is eligible.

    `marginal` is its development result, and `has_moved` the result of its out-of-time check.
    """
    # An effect that reverses between cohorts can cancel out overall, so this precedes the signal test.
    if marginal.relationship and marginal.relationship.complexity > 1:
        return FeatureStatus.UNSTABLE_RELATIONSHIP
    if has_moved:
        return FeatureStatus.MOVED
    if not marginal.has_signal:
        return FeatureStatus.NO_SIGNAL_WITH_DRIFT if marginal.structural else FeatureStatus.NO_SIGNAL
    return None


def classify_features(
    marginal: dict[str, MarginalStability], shap: ShapAnalysis, out_of_time: OutOfTime | None
) -> dict[str, FeatureStatus]:
    """Return each feature's status from its `marginal`, `shap` and `out_of_time` results."""
    moved, statuses = out_of_time.moved if out_of_time else [], {}
    for name, result in marginal.items():
        status = FeatureStatus(classify_quadrant(result, shap.exceeds_cut(name)))
        if status == FeatureStatus.TRUSTED and result.relationship is None:
            status = FeatureStatus.UNTESTED
        statuses[name] = find_ineligible_status(result, name in moved) or status
    return statuses
