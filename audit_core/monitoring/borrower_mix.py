"""Borrower mix: the factor by which the mean PD changed from the source to the target."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri

from audit_core.loans.dataset import LoanDataset
from audit_core.metrics.binning import is_category
from audit_core.metrics.calibration import estimate_intercept_and_slope
from audit_core.metrics.logistic import fit_logistic
from audit_core.metrics.weighting import compute_mean_variance
from audit_core.modeling.preprocessing import encode_compact

MAX_SAMPLE_SIZE = 60_000
# Only enough to separate collinear columns: a stronger penalty would bias the ratio toward 1.
RIDGE_PENALTY = 1.0
TREND_SIGNIFICANCE = 0.01
# The part of a feature's shift between the vintages that its trend within them must account for.
MIN_TREND_SHARE = 0.5


@dataclass(frozen=True)
class MixRatio:
    """The target's mean PD divided by the source's, with its standard `error`.

    `without_trends` is that ratio from a benchmark that omits the `trending_features`.
    """

    basis: Literal["score", "benchmark"]
    value: float
    error: float
    without_trends: MixRatio | None = None
    trending_features: list[str] = field(default_factory=list)


def estimate_score_mix(
    loans: LoanDataset, source: np.ndarray, target: np.ndarray, probability: np.ndarray, *, is_fitted: bool
) -> MixRatio:
    """Measure the borrower mix by the lender's own PD.

    Parameters
    ----------
    loans : LoanDataset
        All loans, with the label to evaluate.
    source, target : ndarray
        The labelled row indexes of each vintage.
    probability : ndarray of shape (n_loans,)
        The PD of every loan.
    is_fitted : bool
        Whether the PDs come from a mapping fitted on `source`, whose error then counts.

    Returns
    -------
    MixRatio
        The ratio of the mean PDs.
    """
    ratio, variance = _estimate_ratio_of_means(
        (probability[source], probability[target]), (loans.get_weights(source), loans.get_weights(target))
    )
    if is_fitted:
        _, slope = estimate_intercept_and_slope(
            loans.get_labels(source), probability[source], weights=loans.get_weights(source)
        )
        variance += ((ratio - 1) * np.nan_to_num(slope.standard_error)) ** 2
    return MixRatio("score", ratio, np.sqrt(variance))


def estimate_benchmark_mix(loans: LoanDataset, source: np.ndarray, target: np.ndarray) -> MixRatio:
    """Measure the borrower mix by a logistic regression fitted on the source.

    Both vintages' categories are encoded out of fold, so that neither mean PD has an in-sample advantage.

    Parameters
    ----------
    loans : LoanDataset
        All loans, with the label to evaluate.
    source, target : ndarray
        The labelled row indexes of each vintage.

    Returns
    -------
    MixRatio
        The ratio of the mean PDs. Its error includes that of the coefficients.
    """
    rng = np.random.default_rng(0)
    source, target = (np.sort(rng.permutation(rows)[:MAX_SAMPLE_SIZE]) for rows in (source, target))
    value, error = _estimate_model_ratio(loans, loans.features, source, target)
    if not (trending := find_trending_features(loans, source, target)):
        return MixRatio("benchmark", value, error)
    without_trends = _estimate_model_ratio(loans, loans.features.drop(columns=trending), source, target)
    return MixRatio("benchmark", value, error, MixRatio("benchmark", *without_trends), trending)


def find_trending_features(loans: LoanDataset, source: np.ndarray, target: np.ndarray) -> list[str]:
    """Return the numeric features of `loans` whose shift from `source` to `target` is a calendar trend.

    Such a feature, like an income under inflation, can rank borrowers at one date although its movement
    over time carries no risk.
    """
    if loans.issued is None:
        return []
    rows, is_target = np.r_[source, target], np.repeat([False, True], [len(source), len(target)])
    numeric_names = [name for name, column in loans.features.items() if not is_category(column)]
    critical_z = -ndtri(TREND_SIGNIFICANCE / max(len(numeric_names), 1))
    trending = []
    for name in numeric_names:
        frame = pd.DataFrame(
            {"rank": loans.features[name].iloc[rows].rank().to_numpy(), "month": loans.issued[rows]}
        )
        by_vintage = frame.assign(is_target=is_target).dropna().groupby("is_target")
        if by_vintage.ngroups < 2:
            continue
        rank_shift, month_gap = by_vintage.mean().diff().iloc[1]
        rank, month = (by_vintage.obj[["rank", "month"]] - by_vintage.transform("mean")).to_numpy().T
        if not (month @ month and rank @ rank and rank_shift):
            continue
        slope = (month @ rank) / (month @ month)
        z = abs(slope) * np.sqrt(month @ month) / rank.std()
        if z > critical_z and slope * month_gap / rank_shift >= MIN_TREND_SHARE:
            trending.append(str(name))
    return trending


def _estimate_model_ratio(
    loans: LoanDataset, features: pd.DataFrame, source: np.ndarray, target: np.ndarray
) -> tuple[float, float]:
    """Return the ratio of mean PDs of a regression on `features`, and its delta-method standard error."""
    if features.columns.empty:
        return 1.0, 0.0
    label, weights = loans.get_labels(source), (loans.get_weights(source), loans.get_weights(target))
    matrices = encode_compact(
        features.iloc[source], label, features.iloc[target], weights=weights[0], cross_fit_test=True
    )
    fit = fit_logistic(matrices[0], label, weights=weights[0], penalty=RIDGE_PENALTY, tolerance=1e-3)
    probabilities = fit.predict_probability(matrices[0]), fit.predict_probability(matrices[1])
    ratio, variance = _estimate_ratio_of_means(probabilities, weights)
    log_mean_gradients = []
    for x, probability, row_weights in zip(matrices, probabilities, weights, strict=True):
        expected = probability if row_weights is None else probability * row_weights
        derivative = expected * (1 - probability) / expected.sum()
        log_mean_gradients.append(np.r_[derivative.sum(), derivative @ x])
    gradient = ratio * (log_mean_gradients[1] - log_mean_gradients[0])
    return ratio, float(np.sqrt(variance + gradient @ fit.covariance @ gradient))


def _estimate_ratio_of_means(
    values: tuple[np.ndarray, np.ndarray], weights: tuple[np.ndarray | None, np.ndarray | None]
) -> tuple[float, float]:
    """Return the second weighted mean divided by the first, and the sampling variance of that ratio."""
    source_mean, target_mean = (
        max(float(np.average(sample, weights=row_weights)), 1e-12)
        for sample, row_weights in zip(values, weights, strict=True)
    )
    source_variance, target_variance = map(compute_mean_variance, values, weights, strict=True)
    ratio = target_mean / source_mean
    return ratio, (target_variance + ratio**2 * source_variance) / source_mean**2
