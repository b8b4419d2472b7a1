"""ECB-style backtests of the lender's score: the statistics that the validation tests rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betainc, ndtr

from audit_core.base import Estimate
from audit_core.loans.vintages import ALL_LOANS
from audit_core.metrics.calibration import (
    compute_jeffreys_p_value,
    count_calibration_outcomes,
    count_expected_defaults,
    estimate_actual_over_expected,
)
from audit_core.metrics.ranking import Ranking
from audit_core.metrics.weighting import count_effective_outcomes, select_weights
from audit_core.monitoring.backtest_result import Backtests, GradeBacktest
from audit_core.monitoring.validation.statistics import estimate_ks

MIN_PROBABILITY = 1e-12


@dataclass(frozen=True)
class GradedSample:
    """Loans with a 0/1 `label`, a PD, the index of their `grade` by ascending risk, and sampling weights."""

    label: np.ndarray
    probability: np.ndarray
    grade: np.ndarray
    weights: np.ndarray | None = None

    def select_grade(self, index: int) -> GradedSample:
        """Return the loans whose `grade` is `index`."""
        rows = self.grade == index
        return GradedSample(
            self.label[rows], self.probability[rows], self.grade[rows], select_weights(self.weights, rows)
        )


def compute_auc_p_value(initial: Estimate, current: Estimate) -> float:
    """Return the one-sided p-value of a fall from the `initial` AUC to `current`; NaN without intervals."""
    fall = initial.subtract_independent(current)
    return float(ndtr(-fall.value / fall.standard_error)) if fall.standard_error > 0 else np.nan


def run_backtests(
    sample: GradedSample,
    grade_names: Sequence[str],
    *,
    initial_auc: Estimate,
    exposure: np.ndarray | None = None,
    approved_gini: float | None = None,
    fitted_on: GradedSample | None = None,
    has_fitted_curve: bool = False,
) -> Backtests:
    """Run the Jeffreys and binomial tests per grade and overall, and the AUC test.

    Parameters
    ----------
    sample : GradedSample
        The review vintage's loans with an outcome.
    grade_names : Sequence[str]
        The name of each grade index.
    initial_auc : Estimate
        The AUC on the reference vintage, with its sampling error.
    exposure : ndarray of shape (n_loans,), optional
        The amount of each loan.
    approved_gini : float, optional
        A fixed benchmark that replaces `initial_auc`.
    fitted_on : GradedSample, optional
        The reference loans, if the PDs were calibrated on them. The tests then count their sampling error.
    has_fitted_curve : bool
        Whether the PDs come from a curve fitted to points. Its misfit is not the lender's, so each grade's
        PDs are scaled to that grade's defaults in `fitted_on`.

    Returns
    -------
    Backtests
        The results, with the non-empty grades by ascending risk.
    """
    label, probability, weights = sample.label, sample.probability, sample.weights
    if approved_gini is not None:
        initial_auc = Estimate.from_standard_error((1 + approved_gini) / 2, 0.0)
    if exposure is not None and weights is not None:
        exposure = exposure * weights
    shares = np.bincount(sample.grade, weights)
    grades = [
        _backtest_grade(
            grade_names[index],
            sample.select_grade(index),
            fitted_on and fitted_on.select_grade(index),
            has_fitted_curve=has_fitted_curve,
        ).copy_with(share=shares[index] / shares.sum())
        for index in np.flatnonzero(shares).tolist()
    ]
    ranking = Ranking.from_scores(label, probability, weights=weights)
    auc, ks = ranking.estimate_auroc(), estimate_ks(ranking)
    return Backtests(
        grades=grades,
        overall=_backtest_grade(ALL_LOANS, sample, fitted_on, has_fitted_curve=False),
        initial_auc=initial_auc.value,
        initial_auc_error=initial_auc.standard_error,
        is_initial_approved=approved_gini is not None,
        auc=auc,
        auc_p_value=compute_auc_p_value(initial_auc, auc),
        ks=ks.value,
        ks_error=ks.standard_error,
        expected_exposure=np.nan if exposure is None else np.nansum(exposure * probability),
        defaulted_exposure=np.nan if exposure is None else np.nansum(exposure * label),
    )


def _backtest_grade(
    name: str, sample: GradedSample, fitted_on: GradedSample | None, *, has_fitted_curve: bool
) -> GradeBacktest:
    label, probability, weights = sample.label, sample.probability, sample.weights
    reference_defaults, reference_count = (
        count_effective_outcomes(fitted_on.label, fitted_on.weights) if fitted_on else (0.0, np.inf)
    )
    if has_fitted_curve and fitted_on and reference_count:
        fitted_defaults = reference_count * np.average(fitted_on.probability, weights=fitted_on.weights)
        probability = np.minimum(probability * (reference_defaults + 0.5) / (fitted_defaults + 0.5), 1)
    predicted = float(np.average(probability, weights=weights))
    backtest = GradeBacktest(
        name=name,
        loans=len(label),
        defaults=int(label.sum()),
        predicted=predicted,
        p_value=np.nan,
        weighted_rate=None if weights is None else np.average(label, weights=weights),
        weighted_expected=None if weights is None else count_expected_defaults(label, probability, weights),
        effective_counts=count_effective_outcomes(label, weights),
    )
    if not reference_count:
        return backtest
    null_rate = float(np.clip(predicted, MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    default_count, loan_count = count_calibration_outcomes(label, probability, weights)
    variance = loan_count * null_rate * (1 - null_rate) * (1 + loan_count / reference_count)
    success_count, trial_count, null_share = default_count, loan_count, null_rate
    if fitted_on:
        # Conditional on the defaults of both vintages, the review's share of them is binomial.
        pooled_count = default_count + null_rate * reference_count
        dispersion = max(1 - pooled_count / (loan_count + reference_count), MIN_PROBABILITY)
        success_count, trial_count = default_count / dispersion, pooled_count / dispersion
        null_share = loan_count / (loan_count + reference_count)
    level_error = np.sqrt((1 - null_rate) / max(null_rate * reference_count, 0.5))
    return backtest.copy_with(
        p_value=compute_jeffreys_p_value(null_share, success_count, trial_count),
        binomial_p_value=betainc(success_count, trial_count - success_count + 1, null_share)
        if success_count
        else 1.0,
        ratio=estimate_actual_over_expected(label, probability, weights=weights, level_error=level_error),
        chi_square=(default_count - loan_count * null_rate) ** 2 / variance,
    )
