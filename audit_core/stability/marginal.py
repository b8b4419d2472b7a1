"""Marginal stability: differences between cohorts that persist as the sample size grows."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit_core.base import Estimate
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.schema import normalize_name
from audit_core.metrics.binning import is_category
from audit_core.metrics.contingency import (
    compute_information_value,
    compute_midrank_shares,
    compute_shares,
    compute_somers_d,
    compute_table_spearman,
    compute_woe,
    divide_or_nan,
)
from audit_core.parallel import map_in_threads
from audit_core.protocol import Protocol
from audit_core.stability.binned_feature import BinnedFeature
from audit_core.stability.cohorts import CohortAxis, build_cluster_axes, build_cohort_axes
from audit_core.stability.learning_curves import (
    METRICS,
    compute_mean_distances,
    compute_pool_sizes,
    fit_curve,
)
from audit_core.stability.permutation_tests import (
    FamilywiseCorrection,
    PermutationTestResult,
    compute_curve_limit,
    estimate_floor,
    run_signal_test,
    shuffle_cohorts,
)
from audit_core.stability.result import (
    PERIOD_AXIS,
    CohortEffect,
    CohortInstability,
    DistanceMetric,
    LearningCurve,
    MarginalStability,
    WoeBin,
)
from audit_core.stability.weighting import get_normalized_weights, select_weights

ARTICLE_WEIGHTS: dict[DistanceMetric, float] = {"wasserstein": 0.45, "ks": 0.30, "somers": 0.40, "iv": 0.30}
DECIDING_METRICS: dict[DistanceMetric, DistanceMetric] = {
    "ks": "ks",
    "wasserstein": "ks",
    "somers": "somers",
    "iv": "somers",
}
CENSORED_SHARE = 0.10


@dataclass(frozen=True)
class FeatureTestResults:
    """One feature with its tests by (axis, metric)."""

    column: pd.Series
    binned: BinnedFeature
    axes: dict[str, CohortAxis]
    tests: dict[tuple[str, DistanceMetric], PermutationTestResult]
    signal: PermutationTestResult
    rng: np.random.Generator


class MarginalAnalysis:
    """Permutation tests of features across cohorts, with family-wise error control.

    Parameters
    ----------
    loans : LoanDataset
        The portfolio.
    rows : ndarray
        Indices of the labelled development rows.
    names : sequence of str
        The features to test.
    protocol : Protocol
        Supplies the thresholds, cohort columns and permutation count.

    Raises
    ------
    InputError
        If a cohort column is missing or excluded.
    """

    def __init__(
        self, loans: LoanDataset, rows: np.ndarray, names: Sequence[str], protocol: Protocol
    ) -> None:
        self.protocol, self.label = protocol, loans.get_labels(rows)
        self.weights = get_normalized_weights(loans, rows)
        self.sizes = compute_pool_sizes(self.label)
        features, shared_axes = (
            loans.features.iloc[rows],
            build_cohort_axes(loans, rows, protocol.stability.cohort_columns),
        )
        axes = {name: [axis for axis in shared_axes if axis.name != name] for name in names}
        if names_without_axis := [name for name in names if not axes[name]]:
            axes |= build_cluster_axes(features, self.label, names_without_axis)
        self.axis_names = list(
            dict.fromkeys(axis.name for feature_axes in axes.values() for axis in feature_axes)
        )
        results = map_in_threads(
            lambda name: self._test_feature(loans, rows, name, axes[name]), names, row_count=len(rows)
        )
        self.features: dict[str, FeatureTestResults] = dict(zip(names, results, strict=True))
        alpha = protocol.thresholds.structural_alpha
        deciding_tests = [
            test
            for result in results
            for (_, metric), test in result.tests.items()
            if DECIDING_METRICS[metric] == metric
        ]
        self._floors = FamilywiseCorrection(deciding_tests, alpha) if deciding_tests else None
        self._signals = FamilywiseCorrection([result.signal for result in results], alpha)

    def compute_cuts(self, name: str, metric: DistanceMetric) -> dict[str, float]:
        """Return, by tested axis, the floor in `metric` above which feature `name` is structural."""
        thresholds = self.protocol.thresholds
        min_effect = thresholds.structural_ks if metric == "ks" else thresholds.structural_somers
        return {
            axis: max(self._floors.get_critical_value(test), min_effect)
            for (axis, test_metric), test in self.features[name].tests.items()
            if test_metric == metric and self._floors
        }

    def find_worst_instability(self, name: str, metric: DistanceMetric) -> CohortInstability | None:
        """Return feature `name`'s floor in `metric` on the axis with the largest floor-to-cut ratio.

        Returns None if no axis was tested.
        """
        feature, cuts = self.features[name], self.compute_cuts(name, metric)
        if not cuts or self._floors is None:
            return None
        tests = {axis: feature.tests[axis, metric] for axis in cuts}
        axis = max(tests, key=lambda axis: tests[axis].excess / cuts[axis])
        cohorts = feature.binned.count_by_cohort(feature.axes[axis])
        # Weighted by √size, or the smallest cohort would always have the largest distance.
        weighted_distance = feature.binned.compute_distance(metric, cohorts) * np.sqrt(
            cohorts.sum(axis=(1, 2))
        )
        return CohortInstability(
            axis=axis,
            cohort=feature.axes[axis].cohorts[weighted_distance.argmax()],
            floor=estimate_floor(
                feature.binned,
                metric,
                cohorts,
                tests[axis].excess,
                feature.rng,
                cell_weights=feature.binned.compute_cell_weights(feature.axes[axis]),
            ),
            cut=cuts[axis],
            p_value=self._floors.compute_p_value(tests[axis]),
        )

    def describe_feature(self, name: str) -> MarginalStability:
        """Return the floors, curves, cohort effects and signal test of feature `name`."""
        feature = self.features[name]
        binned, instabilities = (
            feature.binned,
            {
                metric: self.find_worst_instability(name, metric)
                for metric in dict.fromkeys(DECIDING_METRICS.values())
            },
        )
        curves = self._compute_curves(feature, instabilities)
        cohorts = {axis.name: binned.count_by_cohort(axis) for axis in feature.axes.values()}
        p_value, censoring = (
            self._signals.compute_p_value(feature.signal),
            _measure_censoring(feature.column, self.weights),
        )
        somers, spearman = (
            float(compute_somers_d(binned.table)),
            float(compute_table_spearman(binned.table)),
        )
        # The article weighs Spearman, which is Somers' D on a scale that moves with the base rate.
        scale = {"somers": abs(spearman / somers) if somers else 0.0}
        weighted = sum(
            weight * curves[metric].floor * scale.get(metric, 1.0)
            for metric, weight in ARTICLE_WEIGHTS.items()
            if instabilities[DECIDING_METRICS[metric]]
        )
        return MarginalStability(
            distribution=instabilities["ks"],
            relationship=instabilities["somers"],
            curves=curves,
            effects={name: _compute_cohort_effects(binned, axis) for name, axis in feature.axes.items()},
            profile=_compute_woe_profile(
                binned, cohorts[worst.axis] if (worst := instabilities["somers"]) else binned.table[None]
            ),
            somers=somers,
            iv=compute_information_value(binned.table, binned.woe),
            signal_p_value=p_value,
            has_signal=p_value <= self.protocol.thresholds.structural_alpha,
            weighted_floor=weighted / sum(ARTICLE_WEIGHTS.values()),
            missing_share=float(np.average(feature.column.isna(), weights=self.weights)),
            censoring=censoring,
            censored=max(censoring) > CENSORED_SHARE,
        )

    def _test_feature(
        self, loans: LoanDataset, rows: np.ndarray, name: str, axes: list[CohortAxis]
    ) -> FeatureTestResults:
        rng = np.random.default_rng(zlib.crc32(normalize_name(name).encode()))
        binned = BinnedFeature.from_column(
            loans.get_coded_column(name).iloc[rows], self.label, self.weights, loans.list_special_values(name)
        )
        permutations, tests = self.protocol.stability.permutations, {}
        for axis in axes:
            cohorts = binned.count_by_cohort(axis)
            shuffled = shuffle_cohorts(
                cohorts, permutations, rng, cell_weights=binned.compute_cell_weights(axis)
            )
            # Segments differ by nature, so the distribution counts over time alone.
            for metric in (
                metric for metric in METRICS if axis.name == PERIOD_AXIS or DECIDING_METRICS[metric] != "ks"
            ):
                tests[axis.name, metric] = PermutationTestResult(
                    float(compute_curve_limit(binned, metric, cohorts)),
                    compute_curve_limit(binned, metric, shuffled),
                )
        return FeatureTestResults(
            loans.features[name].iloc[rows],
            binned,
            {axis.name: axis for axis in axes},
            tests,
            run_signal_test(binned, permutations, rng),
            rng,
        )

    def _compute_curves(
        self, feature: FeatureTestResults, instabilities: dict[DistanceMetric, CohortInstability | None]
    ) -> dict[DistanceMetric, LearningCurve]:
        binned = feature.binned
        random = compute_mean_distances(binned, binned.table[None], self.sizes, feature.rng)
        by_axis = {
            axis: compute_mean_distances(
                binned, binned.count_by_cohort(feature.axes[axis]), self.sizes, feature.rng
            )
            for axis in dict.fromkeys(
                instability.axis for instability in instabilities.values() if instability
            )
        }
        curves = {}
        for metric in METRICS:
            instability = instabilities[DECIDING_METRICS[metric]]
            k, random_floor, r_squared = fit_curve(self.sizes, random[metric])
            curves[metric] = LearningCurve(
                random=list(random[metric]),
                cohort=list(by_axis[instability.axis][metric]) if instability else [],
                k=k,
                random_floor=random_floor,
                fitted_floor=fit_curve(self.sizes, by_axis[instability.axis][metric])[1]
                if instability
                else np.nan,
                fit_quality=r_squared,
                floor=feature.tests[instability.axis, metric].excess if instability else np.nan,
            )
        return curves


def find_structural_features(
    loans: LoanDataset, rows: np.ndarray, names: Sequence[str], protocol: Protocol
) -> set[str]:
    """Find the features whose KS or Somers' D floor exceeds its cut.

    Parameters
    ----------
    loans, rows, names, protocol
        As in `MarginalAnalysis`. Constant features are ignored.

    Returns
    -------
    set of str
        The structurally unstable features.

    Raises
    ------
    InputError
        If a cohort column is missing or excluded.
    """
    names = [name for name in names if loans.features[name].iloc[rows].nunique() > 1]
    if not names:
        return set()
    analysis = MarginalAnalysis(loans, rows, names, protocol)
    return {
        name
        for name in names
        for metric in set(DECIDING_METRICS.values())
        for axis, cut in analysis.compute_cuts(name, metric).items()
        if analysis.features[name].tests[axis, metric].excess > cut
    }


def _compute_cohort_effects(binned: BinnedFeature, axis: CohortAxis) -> list[CohortEffect]:
    counts, tables, squares = (binned.count_by_cohort(axis, weight_power=power) for power in range(3))
    # DeLong's variance, from counts.
    variance = np.zeros(len(tables))
    for outcome in (0, 1):
        share, placement = (
            compute_shares(tables[..., outcome]),
            compute_midrank_shares(tables[..., 1 - outcome]),
        )
        deviation = placement - (share * placement).sum(axis=-1, keepdims=True)
        variance += divide_or_nan(
            (squares[..., outcome] * deviation**2).sum(axis=-1), tables[..., outcome].sum(axis=-1) ** 2
        )
    return [
        CohortEffect(
            cohort=name,
            loans=int(count.sum()),
            somers=Estimate.from_standard_error(float(compute_somers_d(table)), 2 * error),
            spearman=float(compute_table_spearman(table)),
        )
        for name, count, table, error in zip(axis.cohorts, counts, tables, np.sqrt(variance), strict=True)
    ]


def _compute_woe_profile(binned: BinnedFeature, cohorts: np.ndarray) -> list[WoeBin]:
    counts = binned.coarse_membership @ binned.count_by_cohort(None, weight_power=0)[0]
    woe = compute_woe(binned.coarse_membership @ binned.table)
    flips = (compute_woe(binned.coarse_membership @ cohorts) * woe < 0).mean(axis=0)
    return [
        WoeBin(name=name, loans=int(loan_count), woe=bin_woe, sign_flips=share)
        for name, loan_count, bin_woe, share in zip(
            binned.coarse_names, counts.sum(axis=1), woe, flips, strict=True
        )
    ]


def _measure_censoring(column: pd.Series, weights: np.ndarray | None) -> tuple[float, float, float]:
    if is_category(column):
        return 0.0, 0.0, 0.0
    known_rows = np.flatnonzero(column.notna())
    values, value_index = np.unique(column.to_numpy()[known_rows], return_inverse=True)
    counts = np.bincount(value_index, select_weights(weights, known_rows))
    if len(values) <= 2:
        return 0.0, 0.0, 0.0
    share, margin = counts / counts.sum(), 0.02 * np.ptp(values)
    # Censoring is an interval next to an extreme with far more mass than the next; skew decays gradually.
    boundary_shares = []
    for distance in (values - values[0], values[-1] - values):
        inner_share, outer_share = (
            share[(distance > 0) & (distance <= margin)].sum(),
            share[(distance > margin) & (distance <= 2 * margin)].sum(),
        )
        has_interior_mass = share[distance > 5 * margin].sum() > 0.25
        boundary_shares.append(inner_share if inner_share > 3 * outer_share and has_interior_mass else 0.0)
    return share[0], share[-1], max(boundary_shares)
