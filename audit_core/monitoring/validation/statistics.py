"""The statistics of the validation tests that `Backtests` does not hold. Pure functions of arrays."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
lazy from scipy.special import chdtrc, chndtr, chndtrinc, gammaln, softmax

from audit_core.base import Estimate
from audit_core.loans.counts import compute_kish_size
from audit_core.metrics.psi import compute_psi_terms
from audit_core.metrics.ranking import Ranking
from audit_core.metrics.weighting import select_weights

# Above this value the noncentral chi-square is normal to three decimals, and slow to invert.
MAX_EXACT_CHI_SQUARE = 1e4


def compute_holm_level(p_values: Sequence[float], alpha: float) -> float:
    """Return the level at or below which Holm's procedure at `alpha` rejects. NaN `p_values` are ignored."""
    ordered = np.sort(np.array(p_values)[np.isfinite(p_values)])
    is_rejected = np.logical_and.accumulate(ordered <= alpha / np.arange(len(ordered), 0, -1))
    return alpha / (len(ordered) - int(is_rejected.sum()) + 1)


def estimate_gini(auc: Estimate) -> Estimate:
    """Return 2 * `auc` - 1, with its interval."""
    return Estimate(value=2 * auc.value - 1, low=2 * auc.low - 1, high=2 * auc.high - 1)


def estimate_relative_change(baseline: Estimate, current: Estimate) -> Estimate:
    """Return `current` / `baseline` - 1 by the delta method, for independent estimates."""
    ratio = current.value / baseline.value
    error = np.hypot(current.standard_error, ratio * baseline.standard_error) / baseline.value
    return Estimate.from_standard_error(ratio - 1, error)


def estimate_ks(ranking: Ranking) -> Estimate:
    """Return the KS distance of `ranking`, with the normal interval at the score that attains it."""
    cumulative = np.cumsum(ranking.table, axis=0) / ranking.table.sum(axis=0)
    shares = cumulative[np.abs(cumulative[:, 0] - cumulative[:, 1]).argmax()].clip(0, 1)
    sizes = [
        count_effective_rows(np.flatnonzero(ranking.label == outcome), ranking.weights) for outcome in (0, 1)
    ]
    return Estimate.from_standard_error(ranking.compute_ks(), np.sqrt((shares * (1 - shares) / sizes).sum()))


def count_effective_rows(rows: np.ndarray, weights: np.ndarray | None) -> float:
    """Return Kish's effective size of the row indexes `rows` under `weights`."""
    selected = select_weights(weights, rows)
    return len(rows) if selected is None else compute_kish_size(selected)


def run_chi_square_test(
    statistic: float, degrees_of_freedom: int, scale: float = 1.0
) -> tuple[Estimate, float]:
    """Test a statistic that is `scale` times a chi-square variable under the null hypothesis.

    Parameters
    ----------
    statistic : float
        The observed value.
    degrees_of_freedom : int
        Those of the chi-square distribution.
    scale : float
        The factor of the chi-square variable.

    Returns
    -------
    estimate : Estimate
        `statistic`, with the interval of the noncentrality times `scale`, extended to contain `statistic`.
    p_value : float
        The upper tail probability.
    """
    value = statistic / scale
    p_value = float(chdtrc(degrees_of_freedom, value))
    if value > MAX_EXACT_CHI_SQUARE:
        return Estimate.from_standard_error(statistic, 2 * np.sqrt(value) * scale), p_value
    low, high = (
        scale * chndtrinc(value, degrees_of_freedom, level)
        if chndtr(value, degrees_of_freedom, 0) > level
        else 0.0
        for level in (0.975, 0.025)
    )
    return Estimate(value=statistic, low=low, high=max(high, statistic)), p_value


def run_psi_test(reference: np.ndarray, review: np.ndarray) -> tuple[Estimate, float]:
    """Return the PSI between the effective bin counts `reference` and `review`, and its p-value."""
    return run_chi_square_test(
        float(compute_psi_terms(reference, review).sum()),
        max(int(np.count_nonzero(reference + review)) - 1, 1),
        1 / reference.sum() + 1 / review.sum(),
    )


def estimate_herfindahl(counts: np.ndarray) -> Estimate:
    """Return the sum of squared shares of the effective `counts`, with its multinomial interval."""
    loan_count = counts.sum()
    shares = counts / loan_count
    index, cubes = (shares**2).sum(), (shares**3).sum()
    # The second-order term is the whole variance where the shares are equal.
    variance = 4 * (cubes - index**2) / loan_count + 2 * (index - 2 * cubes + index**2) / loan_count**2
    return Estimate.from_standard_error(index, np.sqrt(max(variance, 0)))


def compute_inversion_p_values(counts: Sequence[tuple[float, float]]) -> np.ndarray:
    """Return Fisher's one-sided p-value that each grade has a higher default rate than the next.

    `counts` are the effective (default, loan) counts by ascending risk. The p-values have Bonferroni's
    correction for the number of pairs.
    """
    p_values = [
        _run_fisher_test(*safer, *riskier) for safer, riskier in pairwise(np.round(counts).astype(int))
    ]
    return np.minimum(np.array(p_values) * len(p_values), 1)


def _run_fisher_test(
    default_count: int, loan_count: int, other_default_count: int, other_loan_count: int
) -> float:
    """Return the hypergeometric upper tail, without the import time of `scipy.stats`."""
    total = default_count + other_default_count
    support = np.arange(max(total - other_loan_count, 0), min(total, loan_count) + 1)
    cells = np.array([support, loan_count - support, total - support, other_loan_count - total + support])
    return float(softmax(-gammaln(cells + 1).sum(axis=0))[support >= default_count].sum())
