"""The stored backtests of the lender's score."""

import math

from audit_core.base import Estimate, FrozenModel
from audit_core.protocol import ScoreKind


class GradeBacktest(FrozenModel):
    """The Jeffreys test of one grade's mean PD."""

    name: str
    loans: int
    defaults: int
    predicted: float
    p_value: float
    # None without sampling weights.
    weighted_rate: float | None = None
    weighted_expected: float | None = None
    # The remaining fields are unknown in a run migrated from format 1.
    share: float = math.nan
    # Actual ÷ expected.
    ratio: Estimate = Estimate()
    binomial_p_value: float = math.nan
    # The grade's term of the Hosmer–Lemeshow statistic.
    chi_square: float = math.nan
    # The effective (default, loan) counts.
    effective_counts: tuple[float, float] | None = None

    @property
    def rate(self) -> float:
        """The observed default rate."""
        return self.defaults / self.loans if self.weighted_rate is None else self.weighted_rate

    @property
    def expected(self) -> float:
        """The expected number of defaults, comparable with `defaults`."""
        return self.predicted * self.loans if self.weighted_expected is None else self.weighted_expected


class Backtests(FrozenModel):
    """The calibration and discrimination backtests of the lender's score on the target."""

    grades: list[GradeBacktest]
    overall: GradeBacktest
    # Whether `grades` are those of a grade column beside the score.
    has_grade_column: bool = False
    initial_auc: float
    initial_auc_error: float = math.nan
    # Whether `initial_auc` is the declared approved value, and not the source's.
    is_initial_approved: bool = False
    auc: Estimate
    auc_p_value: float
    ks: float
    ks_error: float = math.nan
    expected_exposure: float = math.nan
    defaulted_exposure: float = math.nan


class ScoreSummary(FrozenModel):
    """How the lender's score was interpreted, and its backtests."""

    column: str
    kind: ScoreKind
    rises_with_risk: bool
    # Its PDs come from a mapping fitted on the source, so its own level is not tested.
    mapped: bool
    backtests: Backtests | None
    # For a rescaled PD: its mean as given, on the target of each context.
    raw_rates: dict[str, float] = {}
