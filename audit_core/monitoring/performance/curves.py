"""Vintage curves: the cumulative incidence of a delinquency threshold by age."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.loans.vintages import MONTH, QUARTER, format_period
from audit_core.monitoring.performance.result import CurveBasis, CurvePeriod, CurveSet, VintageCurve

DPD_THRESHOLDS = (30, 60, 90)
PERIOD_LENGTHS: dict[CurvePeriod, int] = {"quarter": QUARTER, "month": MONTH}
MAX_CURVE_AGE = 60
# Relative to the median cohort. The sampling noise of a smaller cohort would determine the band.
MIN_BAND_COHORT_SHARE = 0.25


@dataclass(frozen=True)
class _Exits:
    """By loan: the last age at risk, how the loan exits, and the age that it has reached."""

    ages: np.ndarray
    is_event: np.ndarray
    is_repaid: np.ndarray
    reached_ages: np.ndarray

    def estimate_curve(self, rows: np.ndarray, weights: np.ndarray) -> list[float]:
        """Return the Aalen–Johansen incidence in `rows`, with repayment as the competing risk."""
        if not len(rows) or not weights[rows].any():
            return []
        age_count = int(self.reached_ages[rows].min()) + 1
        ages, row_weights = np.minimum(self.ages[rows], age_count), weights[rows]
        exits, events, repayments = (
            np.bincount(ages, row_weights * mask, age_count + 1)
            for mask in (True, self.is_event[rows], self.is_repaid[rows])
        )
        at_risk = exits[::-1].cumsum()[::-1]
        denominator = np.where(at_risk > 0, at_risk, 1)
        survival = np.r_[1, np.cumprod(1 - (events + repayments) / denominator)[:-1]]
        # With every surviving loan censored, the incidence is not identified.
        is_identified = (at_risk > 0) | np.isclose(survival, 0)
        return np.cumsum(survival * events / denominator)[is_identified][:age_count].tolist()


def compute_curve_sets(
    history: PerformanceHistory,
    issued: np.ndarray,
    roles: tuple[np.ndarray, np.ndarray],
    weights_by_basis: dict[CurveBasis, np.ndarray],
) -> list[CurveSet]:
    """Return the curves for each threshold, basis and period length.

    Parameters
    ----------
    history : PerformanceHistory
        Loans that have no record, or whose first ages precede it, are excluded.
    issued : ndarray of int
        Each loan's origination month index.
    roles : tuple of ndarray of bool
        The masks of the reference and of the review vintage.
    weights_by_basis : dict
        Each loan's weight for each basis.
    """
    is_observed = history.states != StateCode.UNOBSERVED
    last_age = is_observed.shape[1] - 1
    last_observed_ages = last_age - is_observed[:, ::-1].argmax(axis=1)
    rows = np.flatnonzero(
        is_observed.any(axis=1) & (issued + 1 >= history.first_period) & (issued <= history.as_of)
    )
    is_repaid = history.states == StateCode.REPAID
    repaid_ages = np.where(is_repaid.any(axis=1), is_repaid.argmax(axis=1), np.inf)
    reached_ages = np.minimum(history.as_of - issued, min(last_age, MAX_CURVE_AGE))
    cohorts = {period: _group_cohorts(rows, issued, months) for period, months in PERIOD_LENGTHS.items()}
    curve_sets = []
    for dpd in DPD_THRESHOLDS:
        event_ages = history.find_first_ages(dpd)
        exit_ages = np.minimum(np.minimum(event_ages, repaid_ages), last_observed_ages).astype(int)
        is_event = event_ages == exit_ages
        exits = _Exits(exit_ages, is_event, (repaid_ages == exit_ages) & ~is_event, reached_ages)
        for (basis, weights), period in product(weights_by_basis.items(), PERIOD_LENGTHS):
            reference = exits.estimate_curve(rows[roles[0][rows]], weights)
            reference_cohorts = [cohort[roles[0][cohort]] for cohort in cohorts[period].values()]
            band_low, band_high = _compute_band(exits, reference_cohorts, weights)
            curves = [
                VintageCurve(
                    vintage=vintage,
                    role="review"
                    if roles[1][cohort].any()
                    else "reference"
                    if roles[0][cohort].any()
                    else "other",
                    loan_count=len(cohort),
                    rates=exits.estimate_curve(cohort, weights),
                )
                for vintage, cohort in cohorts[period].items()
            ]
            curve_sets.append(
                CurveSet(
                    dpd=dpd,
                    basis=basis,
                    period=period,
                    curves=curves,
                    reference=reference,
                    band_low=band_low,
                    band_high=band_high,
                )
            )
    return curve_sets


def _group_cohorts(rows: np.ndarray, issued: np.ndarray, months: int) -> dict[str, np.ndarray]:
    periods = issued[rows] // months
    return {
        format_period(int(period) * months, months): rows[periods == period] for period in np.unique(periods)
    }


def _compute_band(
    exits: _Exits, cohorts: list[np.ndarray], weights: np.ndarray
) -> tuple[list[float], list[float]]:
    min_count = MIN_BAND_COHORT_SHARE * np.median([len(rows) for rows in cohorts if len(rows)] or [0])
    curves = [exits.estimate_curve(rows, weights) for rows in cohorts if len(rows) >= min_count]
    age_count = sorted([0, 0, *map(len, curves)])[-2]
    rates_by_age = [[curve[age] for curve in curves if age < len(curve)] for age in range(age_count)]
    return list(map(min, rates_by_age)), list(map(max, rates_by_age))
