"""The feature analysis of 57 features, and its marginal curves against a plain scipy loop."""

import numpy as np
import pandas as pd
from scipy import stats

from audit_core.datasets.synthetic_features import STABLE_FEATURES, UNSTABLE_FEATURES, generate_features
from audit_core.stability.binned_feature import TRIM_QUANTILES, BinnedFeature
from audit_core.stability.cohorts import CohortAxis
from audit_core.stability.learning_curves import POOL_COUNT, compute_mean_distances, compute_pool_sizes
from audit_core.stability.result import PERIOD_AXIS, DistanceMetric
from benchmarks.timing import SEED, create_scratch_directory, measure_command, time_call

LOAN_COUNT, FEATURE_COUNT = 30_000, 57
Curves = dict[DistanceMetric, np.ndarray]
# How far our curves may lie from the loop's at any pool size: this much, plus a quarter of the value.
# Each point is a mean of 64 pools, so two draws of the same curve differ by about 13% themselves.
TOLERANCE = 0.005


def compute_curves(column: pd.Series, label: np.ndarray, axis: CohortAxis) -> Curves:
    """Return the product's learning curves of `column`, for the default `label` and cohort `axis`."""
    binned_feature = BinnedFeature.from_column(column, label)
    return compute_mean_distances(
        binned_feature,
        binned_feature.count_by_cohort(axis),
        compute_pool_sizes(label),
        np.random.default_rng(0),
    )


def compute_baseline_curves(column: pd.Series, label: np.ndarray, axis: CohortAxis) -> Curves:
    """The same number of pools of the same sizes, each drawn row by row and measured with scipy."""
    values, rng = column.to_numpy(), np.random.default_rng(1)
    trimmed = np.clip(values, *np.quantile(values, TRIM_QUANTILES))
    cohorts = [np.flatnonzero(axis.codes == code) for code in range(len(axis.cohorts))]

    def compute_somers_d(rows: np.ndarray) -> float:
        defaulted, repaid = values[rows][label[rows] == 1], values[rows][label[rows] == 0]
        return 2 * stats.mannwhitneyu(defaulted, repaid).statistic / (len(defaulted) * len(repaid)) - 1

    def compute_distances(rows: np.ndarray) -> tuple[float, float, float]:
        return (
            stats.ks_2samp(values[rows], values, method="asymp").statistic,
            stats.wasserstein_distance(trimmed[rows], trimmed) / trimmed_std,
            abs(compute_somers_d(rows) - overall_somers_d),
        )

    overall_somers_d, trimmed_std = compute_somers_d(np.arange(len(values))), trimmed.std()
    pools = cohorts * (POOL_COUNT // len(cohorts))
    means = [
        np.mean([compute_distances(rng.choice(rows, size)) for rows in pools], axis=0)
        for size in compute_pool_sizes(label)
    ]
    metrics: tuple[DistanceMetric, ...] = ("ks", "wasserstein", "somers")
    return dict(zip(metrics, np.transpose(means), strict=True))


def compare_curves() -> None:
    """Print the time and the differences of the product's curves against the scipy baseline."""
    loans = generate_features(LOAN_COUNT, seed=SEED)
    label, (codes, periods) = loans["Default"].to_numpy(), pd.factorize(loans["issue_d"])
    axes = (
        CohortAxis("random", ["all"], np.zeros(LOAN_COUNT, dtype=int)),
        CohortAxis(PERIOD_AXIS, list(periods), codes),
    )
    cases = [(loans[name], label, axis) for name in (*UNSTABLE_FEATURES, *STABLE_FEATURES) for axis in axes]
    actual_curves, seconds = time_call(lambda: [compute_curves(*case) for case in cases])
    baseline_curves, baseline_seconds = time_call(lambda: [compute_baseline_curves(*case) for case in cases])
    print(f"Curves: {seconds:.2f} s; scipy loop {baseline_seconds:.0f} s: {baseline_seconds / seconds:.0f}×")
    for metric in baseline_curves[0]:
        actual, expected = (
            np.array([curves[metric] for curves in side]) for side in (actual_curves, baseline_curves)
        )
        errors = np.abs(actual - expected)
        within_tolerance = np.mean(errors <= TOLERANCE + expected / 4)
        print(
            f"  {metric}: mean difference {errors.mean():.4f}, max {errors.max():.4f}, "
            f"{within_tolerance:.1%} within"
        )


def main() -> None:
    with create_scratch_directory() as directory:
        usages = []
        for size in (LOAN_COUNT, 10 * LOAN_COUNT):
            generate_features(size, features=FEATURE_COUNT, seed=SEED).to_csv(
                directory / "loans.csv", index=False
            )
            usages.append(
                measure_command("stability", directory / "loans.csv", "--workspace", directory / "workspace")
            )
            print(f"{size:,} × {FEATURE_COUNT}: {usages[-1]}")
        print(f"Ten times the loans: {usages[1].seconds / usages[0].seconds:.1f}× as long")
        compare_curves()


if __name__ == "__main__":
    main()
