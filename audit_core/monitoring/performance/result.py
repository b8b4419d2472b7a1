"""The stored aggregates of a performance history. Rates are weighted; loan counts are not."""

from typing import Literal

from audit_core.base import FrozenModel

CurveBasis = Literal["count", "balance"]
CurvePeriod = Literal["quarter", "month"]
CohortRole = Literal["reference", "review", "other"]


class VintageCurve(FrozenModel):
    """The cumulative `rates` of one cohort from age 0, up to the age that all its loans have reached."""

    vintage: str
    role: CohortRole
    loan_count: int
    rates: list[float]


class CurveSet(FrozenModel):
    """Every cohort's curve for one threshold in days past due, one basis and one period length."""

    dpd: int
    basis: CurveBasis
    period: CurvePeriod
    curves: list[VintageCurve]
    # The pooled curve of the reference, by age.
    reference: list[float]
    # By age, the range of the reference's cohorts, while at least two have reached that age.
    band_low: list[float]
    band_high: list[float]


class TransitionMatrix(FrozenModel):
    """The `rates` from each row's state to each column's, and each row's unweighted observation count."""

    rates: list[list[float]]
    row_counts: list[int]


class RollRates(FrozenModel):
    """Monthly transitions up to `max_age`, with the reference reweighted to the review vintage's ages.

    Rows are current, 30, 60 and 90+ days past due. The columns add charged off and repaid.
    """

    reference: TransitionMatrix
    review: TransitionMatrix | None = None
    max_age: int


class GradeMigration(FrozenModel):
    """Grades at origination against age 12. The columns add defaulted, and repaid or ungraded."""

    role: CohortRole
    grade_names: list[str]
    matrix: TransitionMatrix
    upper_bandwidth: float
    lower_bandwidth: float


class PerformanceAnalysis(FrozenModel):
    """The curves and matrices of a history whose latest period is `as_of`."""

    as_of: str
    curve_sets: list[CurveSet]
    roll_rates: RollRates | None = None
    migrations: list[GradeMigration] = []
