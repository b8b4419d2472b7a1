"""Calibration metrics: predicted probabilities of default against observed default rates."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import betainc, betaincinv

from audit_core.base import Z95, Estimate
from audit_core.metrics.contingency import accumulate_from_zero, build_contingency_table, draw_default_rates
from audit_core.metrics.logistic import fit_logistic, to_log_odds
from audit_core.metrics.ranking import Ranking
from audit_core.metrics.weighting import compute_effective_counts, count_effective_outcomes

ECE_DRAW_COUNT = 500


@dataclass(frozen=True)
class Reliability:
    """Bins of equal count (or equal weight), from the lowest probability up.

    `loans` counts rows, `shares` are each bin's part of the total weight, and `effective_loans` is the
    sample size behind each observed rate.
    """

    loans: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray
    shares: np.ndarray
    effective_loans: np.ndarray

    @classmethod
    def from_ranking(cls, ranking: Ranking, bin_count: int) -> Reliability:
        """Split `ranking` into `bin_count` bins. Ties share their mean label, so row order has no effect."""
        row_count = len(ranking.label)
        position, cumulative_defaults, cumulative_scores = ranking.cumulative_totals
        sizes = np.full(bin_count, row_count // bin_count) + (np.arange(bin_count) < row_count % bin_count)
        sizes = sizes[sizes > 0]
        bin_weights = sizes * (position[-1] / row_count)
        bounds = np.r_[0, np.cumsum(bin_weights)]

        def sum_by_bin(cumulative: np.ndarray) -> np.ndarray:
            return np.diff(np.interp(bounds, position, cumulative))

        defaults, loans, effective_loans = sum_by_bin(cumulative_defaults), sizes, sizes
        if ranking.weights is not None:
            cumulative_rows = accumulate_from_zero(np.bincount(ranking.rank))
            loans = np.diff(np.interp(bounds, position, cumulative_rows).round()).astype(int)
            squared_table = build_contingency_table(
                ranking.rank, ranking.label, len(ranking.scores), weights=ranking.weights**2
            )
            effective_loans = compute_effective_counts(
                np.column_stack([bin_weights - defaults, defaults]).clip(0),
                np.column_stack([sum_by_bin(accumulate_from_zero(column)) for column in squared_table.T]),
            )
        return cls(
            loans,
            sum_by_bin(cumulative_scores) / bin_weights,
            (defaults / bin_weights).clip(0, 1),
            sizes / row_count,
            effective_loans,
        )

    def estimate_ece(self) -> Estimate:
        """Expected calibration error. Its interval reaches zero when chance alone could give that much."""
        weight, trial_counts = self.shares, np.round(self.effective_loans).clip(1).astype(int)
        value = np.abs(self.observed - self.predicted) @ weight
        rng = np.random.default_rng(0)

        def compute_upper_error(rates: np.ndarray) -> float:
            simulated_rates = draw_default_rates(trial_counts, rates.clip(0, 1), ECE_DRAW_COUNT, rng)
            return float(np.quantile(np.abs(simulated_rates - self.predicted) @ weight, 0.975))

        low = max(0.0, value - compute_upper_error(self.predicted))
        return Estimate(value=value, low=low, high=max(value, compute_upper_error(self.observed)))


def compute_brier_score(
    label: np.ndarray, probability: np.ndarray, *, weights: np.ndarray | None = None
) -> float:
    """Return the mean squared error of `probability` against the binary `label`, under row `weights`."""
    return float(np.average((probability - label) ** 2, weights=weights))


def estimate_intercept_and_slope(
    label: np.ndarray, probability: np.ndarray, *, weights: np.ndarray | None = None
) -> tuple[Estimate, Estimate]:
    """Regress `label` on logit(`probability`) under `weights`. Both are NaN for a constant score."""
    log_odds = to_log_odds(probability)
    if np.ptp(log_odds) < 1e-6:
        return Estimate(), Estimate()
    fit = fit_logistic(log_odds[:, None], label, weights=weights)
    return fit.get_estimate(0), fit.get_estimate(1)


def estimate_default_rate(default_count: float, loan_count: float) -> Estimate:
    """Return `default_count` / `loan_count` with its Jeffreys interval; NaN for no loans."""
    if not loan_count:
        return Estimate()
    low, high = betaincinv(default_count + 0.5, loan_count - default_count + 0.5, [0.025, 0.975])
    return Estimate(
        value=default_count / loan_count,
        low=low if default_count else 0.0,
        high=high if default_count < loan_count else 1.0,
    )


def estimate_label_rate(label: np.ndarray, *, weights: np.ndarray | None = None) -> Estimate:
    """Return the default rate of the binary `label` under row `weights`, with its Jeffreys interval."""
    return estimate_default_rate(*count_effective_outcomes(label, weights))


def estimate_actual_over_expected(
    label: np.ndarray, probability: np.ndarray, *, weights: np.ndarray | None = None, level_error: float = 0.0
) -> Estimate:
    """Estimate the ratio of actual to expected defaults.

    Parameters
    ----------
    label, probability : ndarray of shape (row,)
        Binary labels and predicted probabilities.
    weights : ndarray of shape (row,), optional
        Sampling weights.
    level_error : float
        The relative standard error of the predicted level, if it was fitted on a sample.

    Returns
    -------
    Estimate
        The ratio with its 95% interval.
    """
    rate = estimate_default_rate(*count_calibration_outcomes(label, probability, weights))
    expected = max(float(np.average(probability, weights=weights)), 1e-12)
    if not rate.value:
        return Estimate(value=0.0, low=0.0, high=rate.high / expected)
    lower_margin, upper_margin = np.hypot(
        np.log([rate.value / rate.low, rate.high / rate.value]), Z95 * level_error
    )
    ratio = rate.value / expected
    return Estimate(value=ratio, low=ratio * np.exp(-lower_margin), high=ratio * np.exp(upper_margin))


def count_calibration_outcomes(
    label: np.ndarray, probability: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float]:
    """Return the effective default and loan counts with which to compare `label` with `probability`.

    Under `weights` the mean probability is an estimate too, so the counts follow from the sandwich variance
    of the ratio of the two means. Without `weights` they are the plain counts.
    """
    default_count, loan_count = count_effective_outcomes(label, weights)
    if weights is None or not 0 < default_count < loan_count:
        return default_count, loan_count
    rate, expected = default_count / loan_count, max(np.average(probability, weights=weights), 1e-12)
    influence = weights * (label - rate / expected * probability) / weights.sum()
    loan_count = rate * (1 - rate) / max(float(influence @ influence), 1e-18)
    return rate * loan_count, loan_count


def count_expected_defaults(label: np.ndarray, probability: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the defaults that `probability` expects under `weights`, on the scale of `label.sum()`."""
    if weights is None:
        return float(probability.sum())
    default_weights = weights[label == 1] if label.any() else weights
    return float(weights @ probability / default_weights.mean())


def compute_relative_rate_error(label: np.ndarray, *, weights: np.ndarray | None = None) -> float:
    """Return the relative standard error of the default rate of `label` under row `weights`."""
    default_count, loan_count = np.array(count_effective_outcomes(label, weights))
    return float(np.sqrt((1 - default_count / loan_count) / default_count))


def compute_jeffreys_p_value(probability: float, default_count: float, loan_count: float) -> float:
    """Run the one-sided Jeffreys test.

    Parameters
    ----------
    probability : float
        The predicted probability of default.
    default_count, loan_count : float
        The observed counts, or the effective counts of weighted loans.

    Returns
    -------
    float
        A p-value that is small if `probability` is too low.
    """
    return float(betainc(default_count + 0.5, loan_count - default_count + 0.5, probability))
