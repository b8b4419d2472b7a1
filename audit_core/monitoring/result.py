"""The stored result of a review: an audit and its monitoring. It holds aggregates only."""

import math
from typing import Literal

from audit_core.audit.names import ContextName
from audit_core.audit.result import Audit, Band, Diagnosis, Limitation, LimitationCode, RatedEstimate
from audit_core.base import Estimate, FrozenModel
from audit_core.loans.counts import OutcomeCounts
from audit_core.loans.findings import DataQualityFinding
from audit_core.monitoring.backtest_result import ScoreSummary
from audit_core.monitoring.comparison.result import ModelComparison
from audit_core.monitoring.early_warning.result import EarlyWarning
from audit_core.monitoring.maturity_result import Maturity, RateDecomposition
from audit_core.monitoring.model_file_result import ModelFileAnalysis
from audit_core.monitoring.performance.result import PerformanceAnalysis
from audit_core.monitoring.population_result import NewGroup, Population
from audit_core.monitoring.validation.result import Status, ValidationResult
from audit_core.monitoring.verdict import Conclusion, Verdict

RANKING_FAULTS = ("relationships_changed", "ranking_degraded")
NON_ALARM_DIAGNOSES = (None, "inconclusive", "no_material_change")
RecalibrationMethod = Literal["none", "intercept", "slope", "isotonic", "retrain", "diagnostic"]


class RecalibrationCandidate(FrozenModel):
    """The performance of one recalibration method on the target's later half."""

    remedy: RecalibrationMethod
    checks: dict[str, RatedEstimate]
    calibration: Band
    auroc: Estimate
    passes: bool
    parameters: dict[str, Estimate] = {}


class ScoreFormula(FrozenModel):
    """The current PD of a numeric score: logit(PD) = intercept + slope × x.

    x is logit(score ÷ `divisor`) for a PD, and the score itself for points, whose `divisor` is None.
    """

    divisor: float | None = None
    intercept: float
    slope: float = 1.0


class Deployment(FrozenModel):
    """The tables of one recalibration method, and its effects on the target."""

    # The score, its current PD and its recalibrated PD; interpolate linearly between rows.
    table: list[tuple[float | str, float, float]]
    # Each grade with its mean current and recalibrated PD, unless `table` is already by grade.
    grades: list[tuple[str, float, float]] = []
    # The isotonic curve's current and recalibrated PDs.
    knots: list[tuple[float, float]] = []
    # Exposure × PD over the target, current and recalibrated, before any LGD.
    exposure_at_risk: tuple[float, float] | None
    # For each cut-off: the counts approved before and after recalibration, and of changed decisions.
    approvals: list[tuple[float, int, int, int]]

    @property
    def is_by_grade(self) -> bool:
        """Whether the scores of `table` are grade names."""
        return isinstance(self.table[0][0], str)

    @property
    def cutoffs(self) -> list[float]:
        """The PD cut-offs of `approvals`."""
        return [row[0] for row in self.approvals]

    def get_approvals(self, cutoff: float | None) -> tuple[float, int, int, int]:
        """Return the row of `approvals` nearest to `cutoff` or, if it is None, with the most changes."""
        return min(self.approvals, key=lambda row: abs(row[0] - cutoff) if cutoff else -row[3])


class Recalibration(FrozenModel):
    """The out-of-time test of every method, and the effects of the deployable ones."""

    # Periods, or None where the target was split by row order.
    fitted_on: str | None
    tested_on: str | None
    sizes: tuple[OutcomeCounts, OutcomeCounts]
    candidates: list[RecalibrationCandidate]
    retraining_gain: Estimate
    recommended: RecalibrationMethod | None
    outcomes_needed: int | None
    # The months that the recalibrated PDs cover; None if the outcome has no known fixed horizon.
    horizon: int | None = None
    # None for grades, a benchmark model and a run migrated from format 1.
    score_formula: ScoreFormula | None = None
    deployments: dict[RecalibrationMethod, Deployment]

    @property
    def recommended_deployment(self) -> Deployment | None:
        """The deployment of the recommended method; None unless that maps the existing PDs."""
        return self.deployments.get(self.recommended) if self.recommended else None

    def get_candidate(self, method: RecalibrationMethod) -> RecalibrationCandidate:
        """Return the candidate of `method`, which must be among `candidates`."""
        return next(candidate for candidate in self.candidates if candidate.remedy == method)


class FaultAttribution(FrozenModel):
    """The diagnosis as `measured` with a fault in the data, and the one `remaining` apart from the fault."""

    measured: Diagnosis
    remaining: Diagnosis
    method: Literal["as_measured", "unaffected_rows", "benchmarks", "untestable"]

    @property
    def has_drift(self) -> bool:
        """Whether an alarm remains."""
        return self.remaining not in NON_ALARM_DIAGNOSES

    @property
    def explains_alarm(self) -> bool:
        """Whether the alarm was tested without the fault, and then disappeared or changed its kind."""
        return self.method != "as_measured" and (not self.has_drift or self.remaining != self.measured)


class SegmentMetrics(FrozenModel):
    """Calibration and AUROC in one group of loans. `judged` is False if the group is too small."""

    name: str
    loans: int
    defaults: int
    expected: float
    level: RatedEstimate
    auroc: Estimate
    judged: bool
    # The distance of the interval from the expected value, in multiples of the protocol's tolerance.
    severity: float
    # Whether its level differs from the portfolio's, and whether it does worse than the portfolio, corrected
    # for the number of groups. A format-1 run has no such test, so none of its groups is ruled out.
    level_differs: bool = True
    is_worse: bool = True


class VintageMetrics(FrozenModel):
    """One vintage of the timeline, evaluated against the source."""

    name: str
    role: Literal["source", "target", "other"]
    tally: OutcomeCounts
    horizon: int | None = None
    rate: Estimate = Estimate()
    # The source's default rate, counted in the same way.
    source_rate: float = math.nan
    auroc: Estimate = Estimate()
    slope: Estimate = Estimate()
    level: Estimate = Estimate()
    psi: float = math.nan
    rules: list[str] = []
    diagnosis: Diagnosis | None = None
    not_judged: LimitationCode | None = None
    # Those of the vintage's verdict. None for the source, and for another vintage that is not judged.
    conclusion: Conclusion | None = None
    status: Band | None = None

    def apply_verdict(self, verdict: Verdict) -> VintageMetrics:
        """Return a copy with the conclusion and status of `verdict`."""
        return self.copy_with(conclusion=verdict.conclusion, status=verdict.status)


class Review(FrozenModel):
    """An audit with its monitoring. `lead` is the id of the monitored model."""

    audit: Audit
    lead: str
    source: OutcomeCounts
    features: list[str]
    score: ScoreSummary | None = None
    maturity: Maturity | None = None
    population: Population | None = None
    # Features that are suspected of leaking the label in the target only.
    suspects: list[str] = []
    waterfall: RateDecomposition | None = None
    recalibration: Recalibration | None = None
    no_recalibration: Limitation | None = None
    segment_column: str | None = None
    segments: dict[str, list[SegmentMetrics]] = {}
    timeline: list[VintageMetrics] = []
    data_quality: list[DataQualityFinding] = []
    # Set if `data_quality` has a warning.
    fault: FaultAttribution | None = None
    new_groups: list[NewGroup] = []
    # None unless the target has incomplete windows and dated events.
    early_warning: EarlyWarning | None = None
    # None without a performance history.
    performance: PerformanceAnalysis | None = None
    model_file: ModelFileAnalysis | None = None
    # Empty without a score or a target, and in a run migrated from format 1.
    tests: list[ValidationResult] = []
    # One for each transfer context, the main context's first.
    verdicts: list[Verdict] = []
    # The name of the model's definition, where it differs from the score column's.
    name: str | None = None
    # By name, the reviews of the lender's other models. This review is then the champion's.
    challengers: dict[str, Review] = {}
    # One for each of `challengers`.
    comparisons: list[ModelComparison] = []

    @property
    def model_name(self) -> str:
        """The name of the lender's model, or the id of the benchmark that is followed in its place."""
        return self.name or (self.score.column if self.score else self.lead)

    def list_models(self) -> dict[str, Review]:
        """Return the review of every model by its name, the champion's first."""
        return {self.model_name: self, **self.challengers}

    @property
    def verdict(self) -> Verdict:
        """The verdict on the main context."""
        return self.verdicts[0]

    @property
    def status(self) -> Status:
        """The model's status: red, amber, green or not_assessable."""
        return self.verdict.model_status

    @property
    def mispriced_groups(self) -> list[NewGroup]:
        """The mispriced `new_groups`, the causes first."""
        groups = [group for group in self.new_groups if group.is_mispriced]
        return sorted(groups, key=lambda group: not group.is_cause)

    def get_verdict(self, context: str | None) -> Verdict:
        """Return the verdict on `context`, or on the main context if it is empty."""
        return next(verdict for verdict in self.verdicts if not context or verdict.context == context)

    @property
    def is_population_check(self) -> bool:
        """Whether the target has no outcomes."""
        return self.maturity is not None and self.maturity.state == "no_outcomes"

    @property
    def has_ranking_fault(self) -> bool:
        """Whether the diagnosis is one of `RANKING_FAULTS`."""
        return self.diagnosis in RANKING_FAULTS

    @property
    def main_context(self) -> str | None:
        """The context of the headline: the temporal one if there is one."""
        return (
            ContextName.TEMPORAL
            if ContextName.TEMPORAL in self.audit.contexts
            else next(iter(self.audit.contexts), None)
        )

    @property
    def diagnosis(self) -> Diagnosis:
        """The diagnosis of the main context."""
        return self.audit.evaluation.diagnosis[self.main_context] if self.main_context else "inconclusive"
