"""Noise baselines for layer 4: the distribution of a change statistic under no change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from audit_core.base import Estimate
from audit_core.metrics.contingency import (
    compute_centred_interval,
    compute_shares,
    divide_or_nan,
    draw_default_rates,
)
from audit_core.metrics.weighting import compute_effective_counts

DRAW_COUNT = 200


@dataclass(frozen=True)
class ChangeStatistic:
    """The `value` of a change statistic on the `source` and `target` tables, of shape (n_bins, 2)."""

    value: float
    source: np.ndarray
    target: np.ndarray
    # Draws of the statistic under the null hypothesis, and under resampling of the observed tables.
    noise: np.ndarray
    resampled: np.ndarray | None = None


def simulate_null_distribution(
    statistic: Callable[[np.ndarray, np.ndarray], np.ndarray],
    source: np.ndarray,
    squared_weights: np.ndarray,
    target: np.ndarray,
    rng: np.random.Generator,
    *,
    target_squared_weights: np.ndarray | None = None,
) -> ChangeStatistic:
    """Redraw each bin's defaults at the source's effective size and at the target's size.

    Parameters
    ----------
    statistic : Callable[[ndarray, ndarray], ndarray]
        Computes the change from a source table and a target table.
    source, squared_weights, target : ndarray of shape (n_bins, 2)
        Per bin and label: the sum of source weights, the sum of their squares, and the target count.
    rng : random.Generator
        The source of the draws.
    target_squared_weights : ndarray of shape (n_bins, 2), optional
        The sums of squared sampling weights, if `target` holds sums of sampling weights.

    Returns
    -------
    ChangeStatistic
        The observed value, with `DRAW_COUNT` null and resampled draws.
    """
    source_counts, target_counts = source.sum(axis=1), target.sum(axis=1)
    if target_squared_weights is None:
        # Importance weights do not depend on the outcome, so Kish's size holds for them.
        sizes = np.nan_to_num(divide_or_nan(source_counts**2, squared_weights.sum(axis=1))), target_counts
    else:
        sizes = (
            compute_effective_counts(source, squared_weights),
            compute_effective_counts(target, target_squared_weights),
        )
    effective_counts, effective_target_counts = (np.round(size).astype(int) for size in sizes)

    def draw_tables(loan_counts: np.ndarray, trials: np.ndarray, odds: np.ndarray) -> np.ndarray:
        rate = draw_default_rates(trials, odds / (1 + odds), DRAW_COUNT, rng)
        return np.stack([loan_counts * (1 - rate), loan_counts * rate], axis=-1)

    source_odds, target_odds = (
        _compute_bin_odds(source, effective_counts),
        _compute_bin_odds(target, effective_target_counts),
    )
    null_odds = source_odds * _compute_base_odds(target) / _compute_base_odds(source)
    resampled_source = draw_tables(source_counts, effective_counts, source_odds)
    return ChangeStatistic(
        float(statistic(source, target)),
        source,
        target,
        noise=statistic(resampled_source, draw_tables(target_counts, effective_target_counts, null_odds)),
        resampled=statistic(
            resampled_source, draw_tables(target_counts, effective_target_counts, target_odds)
        ),
    )


def estimate_instability_ratio(
    changes: Sequence[ChangeStatistic], min_baseline: float | None
) -> tuple[Estimate, np.ndarray]:
    """Return the instability ratio of `changes`, and each feature's baseline.

    If `min_baseline` is None, the ratio is the published one: mean change over mean noise. Otherwise it is
    the larger of that and the largest feature ratio relative to its expected maximum under the null
    hypothesis, and no baseline is below `min_baseline`.
    """
    values = np.array([change.value for change in changes])
    noise = np.array([change.noise for change in changes])
    mean_noise = np.nanmean(noise, axis=1)
    if min_baseline is None:
        return Estimate(
            value=values.mean() / mean_noise.mean()
        ) if mean_noise.mean() else Estimate(), mean_noise
    expected_max_ratio = np.nan_to_num(divide_or_nan(noise, mean_noise[:, None])).max(axis=0).mean()
    baselines = np.maximum(mean_noise * expected_max_ratio, min_baseline)

    def compute_ratio(change_values: np.ndarray) -> np.ndarray:
        return np.maximum(
            change_values.mean(axis=-1) / max(mean_noise.mean(), min_baseline),
            (change_values / baselines).max(axis=-1),
        )

    value = float(compute_ratio(values))
    low, high = compute_centred_interval(
        value, compute_ratio(np.nan_to_num(np.array([change.resampled for change in changes]).T))
    )
    return Estimate(value=value, low=max(low, 0.0), high=high), baselines


def _compute_base_odds(table: np.ndarray) -> float:
    return float(table[:, 1].sum() / table[:, 0].sum())


def _compute_bin_odds(table: np.ndarray, loan_counts: np.ndarray) -> np.ndarray:
    # A prior of half a default at the base rate gives a bin without defaults a non-zero variance.
    counts = (
        np.nan_to_num(compute_shares(table)) * loan_counts[:, None]
        + table.sum(axis=0) / table.sum(axis=0).min() / 2
    )
    return counts[:, 1] / counts[:, 0]
