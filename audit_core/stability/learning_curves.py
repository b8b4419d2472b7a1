"""Learning curves: the distance of resampled pools from the full sample, by pool size."""

import numpy as np

from audit_core.metrics.contingency import resample_table
from audit_core.stability.binned_feature import BinnedFeature
from audit_core.stability.result import DistanceMetric

METRICS: tuple[DistanceMetric, ...] = ("ks", "wasserstein", "somers", "iv")
POOL_SIZE_COUNT, POOL_COUNT = 8, 64
MIN_POOL_DEFAULT_COUNT = 20


def compute_pool_sizes(label: np.ndarray) -> list[int]:
    """Return geometrically spaced pool sizes, up to the length of the binary `label`."""
    min_size = min(MIN_POOL_DEFAULT_COUNT / min(label.mean(), 1 - label.mean()), len(label) / 4)
    return sorted({round(size) for size in np.geomspace(min_size, len(label), POOL_SIZE_COUNT)})


def compute_mean_distances(
    feature: BinnedFeature,
    cohorts: np.ndarray,
    sizes: list[int],
    rng: np.random.Generator,
    *,
    pools: int = POOL_COUNT,
) -> dict[DistanceMetric, np.ndarray]:
    """Compute the mean distance from the full sample of pools that are each drawn from one cohort.

    Parameters
    ----------
    feature : BinnedFeature
        The full sample.
    cohorts : ndarray of shape (cohort, bin, 2)
        Counts by cohort. A single cohort of all rows gives random pools.
    sizes : list of int
        Pool sizes.
    rng : Generator
        The source of randomness.
    pools : int
        Pools per size, divided among the cohorts.

    Returns
    -------
    dict
        By metric, an array of shape (size,), weighted by cohort size.
    """
    weight = cohorts.sum(axis=(1, 2)) / cohorts.sum()
    pools_per_cohort = max(pools // len(cohorts), 4)
    pool_tables = np.array(
        [[resample_table(cohort, size, pools_per_cohort, rng) for cohort in cohorts] for size in sizes],
        dtype=np.float32,
    )
    return {metric: feature.compute_distance(metric, pool_tables).mean(axis=2) @ weight for metric in METRICS}


def fit_curve(sizes: list[int], distances: np.ndarray) -> tuple[float, float, float]:
    """Fit k/√n + floor to `distances` at the pool `sizes`, and return k, the floor and R²."""
    regressors = np.column_stack([1 / np.sqrt(sizes), np.ones(len(sizes))])
    k, floor = np.linalg.lstsq(regressors, distances)[0]
    variance = distances.var()
    return (
        k,
        floor,
        1 - np.mean((regressors @ [k, floor] - distances) ** 2) / variance if variance > 0 else np.nan,
    )
