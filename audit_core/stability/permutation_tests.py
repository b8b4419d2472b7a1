"""Floors, their permutation null distributions and their intervals, from contingency tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy.special import chdtrc

from audit_core.base import Estimate
from audit_core.metrics.contingency import (
    compute_centred_interval,
    compute_shares,
    divide_or_nan,
    permute_table,
    resample_table,
)
from audit_core.stability.binned_feature import BinnedFeature
from audit_core.stability.result import DistanceMetric
from audit_core.stability.weighting import draw_weighted_tables

RESAMPLE_COUNT = 100


@dataclass(frozen=True)
class PermutationTestResult:
    """An observed statistic and its permutation null distribution."""

    observed: float
    null: np.ndarray

    @property
    def excess(self) -> float:
        """The observed statistic minus the null mean."""
        return self.observed - float(self.null.mean())

    @property
    def null_std(self) -> float:
        """The null standard deviation, bounded away from zero."""
        return max(float(self.null.std()), 1e-9)


class FamilywiseCorrection:
    """Family-wise error control of `tests` at level `alpha`, by the maximum standardised statistic."""

    def __init__(self, tests: Sequence[PermutationTestResult], alpha: float) -> None:
        self._largest = np.sort(
            np.max([(test.null - test.null.mean()) / test.null_std for test in tests], axis=0)
        )
        # p = (1 + b) / (1 + B) is at most alpha while no more permutations than this reach the statistic.
        max_exceedance_count = int(alpha * (1 + len(self._largest)) + 1e-9) - 1
        self._critical = self._largest[-1 - max_exceedance_count]

    def get_critical_value(self, test: PermutationTestResult) -> float:
        """Return the excess above which `test` is significant."""
        return float(self._critical * test.null_std)

    def compute_p_value(self, test: PermutationTestResult) -> float:
        """Return the family-wise adjusted p-value of `test`."""
        return float((1 + np.sum(self._largest >= test.excess / test.null_std)) / (1 + len(self._largest)))


def compute_curve_limit(feature: BinnedFeature, metric: DistanceMetric, cohorts: np.ndarray) -> np.ndarray:
    """Compute the limit of the cohort-pool curve: the cohorts' mean distance from their union.

    Parameters
    ----------
    feature : BinnedFeature
        Defines the bins.
    metric : DistanceMetric
        The distance to compute.
    cohorts : ndarray of shape (..., cohort, bin, 2)
        Counts by cohort.

    Returns
    -------
    ndarray of shape (...)
        The mean, weighted by cohort size.
    """
    loan_counts = cohorts.sum(axis=(-1, -2))
    distance = feature.compute_distance(metric, cohorts, cohorts.sum(axis=-3, keepdims=True))
    return (distance * loan_counts).sum(axis=-1) / loan_counts.sum(axis=-1)


def shuffle_cohorts(
    cohorts: np.ndarray,
    permutations: int,
    rng: np.random.Generator,
    *,
    cell_weights: np.ndarray | None = None,
) -> np.ndarray:
    """Permute cohort membership within each outcome class.

    Parameters
    ----------
    cohorts : ndarray of shape (cohort, bin, 2)
        The observed counts.
    permutations : int
        The number of permutations.
    rng : Generator
        The source of randomness.
    cell_weights : ndarray, optional
        From `BinnedFeature.compute_cell_weights`. If set, tables are drawn under the same null hypothesis.

    Returns
    -------
    ndarray of shape (permutation, cohort, bin, 2)
        The permuted counts.
    """
    if cell_weights is not None:
        class_totals = cohorts.sum(axis=1, keepdims=True)
        expected = class_totals * compute_shares(cohorts.sum(axis=0).T).T
        drawn = draw_weighted_tables(expected, cell_weights, permutations, rng)
        return np.nan_to_num(divide_or_nan(drawn, drawn.sum(axis=2, keepdims=True))) * class_totals
    return np.stack([permute_table(cohorts[..., outcome], permutations, rng) for outcome in (0, 1)], axis=-1)


def run_signal_test(
    feature: BinnedFeature, permutations: int, rng: np.random.Generator
) -> PermutationTestResult:
    """Test for an association with default, by the smaller p-value of a deviance test and a rank test.

    The deviance detects any shape, and the rank test has more power against a monotone one. The null
    distribution is that of their minimum, so the combination keeps its size.

    Parameters
    ----------
    feature : BinnedFeature
        The feature to test.
    permutations : int
        The number of label permutations.
    rng : Generator
        The source of randomness.

    Returns
    -------
    PermutationTestResult
        The statistic is √(−2 ln p).
    """
    table, cell_weights = feature.table, feature.compute_cell_weights(None)
    if cell_weights is None:
        tables = np.concatenate([table[None], permute_table(table.T.astype(int), permutations, rng).mT])
    else:
        null_tables = draw_weighted_tables(_compute_expected(table), cell_weights[0], permutations, rng)
        # Effective counts keep the two statistics on their chi-squared scales.
        design_effects = (cell_weights[0] * table).sum(axis=0) / table.sum(axis=0)
        tables = np.concatenate([table[None], null_tables]) / design_effects

    coarse = feature.coarse_membership @ tables
    # The deviance, unlike Pearson's statistic, is robust to nearly empty bins.
    terms = coarse * np.log(np.where(coarse > 0, divide_or_nan(coarse, _compute_expected(coarse)), 1.0))
    deviance_p = chdtrc(max(coarse.shape[1] - 1, 1), 2 * terms.sum(axis=(1, 2)).clip(0))

    scores, class_sizes = feature.compute_rank_scores(), tables.sum(axis=1)
    class_means = divide_or_nan(scores @ tables, class_sizes)
    variance = (
        compute_shares(table.sum(axis=1)) @ scores**2 * divide_or_nan(np.ones(2), class_sizes).sum(axis=1)
    )
    squared_difference = (class_means[:, 1] - class_means[:, 0]) ** 2
    rank_p = chdtrc(1, divide_or_nan(squared_difference, variance))

    statistic = np.sqrt(-2 * np.log(np.fmin(deviance_p, rank_p).clip(np.finfo(float).tiny)))
    return PermutationTestResult(float(statistic[0]), statistic[1:])


def estimate_floor(
    feature: BinnedFeature,
    metric: DistanceMetric,
    cohorts: np.ndarray,
    floor: float,
    rng: np.random.Generator,
    *,
    cell_weights: np.ndarray | None = None,
) -> Estimate:
    """Add a bootstrap interval to a floor (the meta-bootstrap).

    Parameters
    ----------
    feature, metric, cohorts
        As in `compute_curve_limit`, with no leading axes.
    floor : float
        The point estimate.
    rng : Generator
        The source of randomness.
    cell_weights : ndarray, optional
        As in `shuffle_cohorts`.

    Returns
    -------
    Estimate
        `floor` with its 95% interval.
    """
    resampled = (
        resample_table(cohorts, cohorts.sum(), RESAMPLE_COUNT, rng)
        if cell_weights is None
        else draw_weighted_tables(cohorts, cell_weights, RESAMPLE_COUNT, rng)
    )
    low, high = compute_centred_interval(floor, compute_curve_limit(feature, metric, resampled))
    return Estimate(value=floor, low=low, high=high)


def _compute_expected(tables: np.ndarray) -> np.ndarray:
    """Return the counts of (..., bin, 2) `tables` if bin and label were independent."""
    return tables.sum(axis=-1, keepdims=True) * compute_shares(tables.sum(axis=-2, keepdims=True))
