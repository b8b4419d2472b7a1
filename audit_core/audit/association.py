"""Layer 4: test whether any feature's association with default changed by more than sampling noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from audit_core.audit.names import MetricName
from audit_core.audit.null_distribution import (
    ChangeStatistic,
    estimate_instability_ratio,
    simulate_null_distribution,
)
from audit_core.audit.result import CategoryRisk, FeatureChange
from audit_core.base import Estimate
from audit_core.metrics.binning import compute_quantile_edges, get_level_codes, get_level_names, is_category
from audit_core.metrics.contingency import (
    build_contingency_table,
    compute_table_auc,
    compute_table_spearman,
    divide_or_nan,
)
from audit_core.metrics.weighting import normalize_weights, select_weights
from audit_core.modeling.splits import split_stratified
from audit_core.modeling.training import TrainingSpec, count_minority_class
from audit_core.protocol import Protocol

MAX_BIN_COUNT = 48
MIN_EXPECTED_DEFAULT_COUNT = 5
MAX_STORED_LEVEL_COUNT = 25
# A change of δ in a feature's AUC moves its levels' default rates by about 3·δ·r·(1 − r) on average.
RATE_CHANGE_PER_AUC = 3.0

FeatureKind = Literal["numeric", "categorical"]
RATIO_METRICS: dict[FeatureKind, str] = {
    "numeric": MetricName.NUMERIC_RATIO,
    "categorical": MetricName.CATEGORICAL_RATIO,
}


@dataclass(frozen=True)
class BinnedFeaturePair:
    """The bin codes of one feature in the source and the target. Bin 0 holds missing values.

    `levels` names the bins of a categorical feature, and is None for a numeric one.
    """

    name: str
    source: np.ndarray
    target: np.ndarray
    bin_count: int
    levels: list[str] | None

    @classmethod
    def from_column(
        cls, column: pd.Series, source: np.ndarray, target: np.ndarray, *, bin_count: int
    ) -> BinnedFeaturePair:
        """Bin a feature, with the same bins for both samples.

        Parameters
        ----------
        column : Series of shape (n_loans,)
            The feature's values.
        source, target : ndarray
            The row indexes of each sample.
        bin_count : int
            The maximum number of quantile bins of a numeric feature.

        Returns
        -------
        BinnedFeaturePair
            The bin code of each row.
        """
        if is_category(column):
            codes, names = get_level_codes(column).astype(np.int32), get_level_names(column)
            return cls(str(column.name), codes[source], codes[target], len(names), names)
        values = column.to_numpy()[np.r_[source, target]]
        edges = compute_quantile_edges(values, bin_count)
        codes = np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)
        codes = codes.astype(np.min_scalar_type(len(edges) + 2))
        return cls(str(column.name), codes[: len(source)], codes[len(source) :], len(edges) + 2, None)

    @property
    def kind(self) -> FeatureKind:
        """Whether the feature is numeric or categorical."""
        return "numeric" if self.levels is None else "categorical"


@dataclass(frozen=True)
class _Sample:
    """The labels and row weights of one side of a comparison. `weights` includes `sampling_weights`."""

    label: np.ndarray
    sampling_weights: np.ndarray | None
    weights: np.ndarray | None
    is_reweighted: bool

    @classmethod
    def from_labels(
        cls,
        label: np.ndarray,
        sampling_weights: np.ndarray | None,
        importance_weights: np.ndarray | None = None,
    ) -> _Sample:
        # Normalised weights sum to the effective size, so the minimum counts apply in any unit.
        weights = sampling_weights = normalize_weights(label, sampling_weights)
        if importance_weights is not None:
            weights = (
                importance_weights if sampling_weights is None else importance_weights * sampling_weights
            )
        return cls(label, sampling_weights, weights, importance_weights is not None)

    def build_table(self, codes: np.ndarray, bin_count: int, *, power: int = 1) -> np.ndarray:
        weights = None if self.weights is None else self.weights**power
        return build_contingency_table(codes, self.label, bin_count, weights=weights)


def bin_features(training_spec: TrainingSpec) -> list[BinnedFeaturePair]:
    """Return each feature of `training_spec`, binned over its train and test rows.

    The published statistic needs every distinct value; the mix-matched one needs defaults in every bin.
    """
    bin_count = len(training_spec.features)
    if training_spec.method.match_mix:
        bin_count = int(
            np.clip(
                count_minority_class(training_spec.label) // (3 * MIN_EXPECTED_DEFAULT_COUNT),
                3,
                MAX_BIN_COUNT,
            )
        )
    return [
        BinnedFeaturePair.from_column(column, training_spec.train, training_spec.test, bin_count=bin_count)
        for _, column in training_spec.features.items()
    ]


def compute_association_layer(
    features: Sequence[BinnedFeaturePair],
    source_label: np.ndarray,
    target_label: np.ndarray,
    weights: np.ndarray | None,
    protocol: Protocol,
    *,
    sampling_weights: tuple[np.ndarray | None, np.ndarray | None] = (None, None),
) -> tuple[dict[str, Estimate], list[FeatureChange]]:
    """Compare each feature's change in association with its noise baseline.

    Parameters
    ----------
    features : Sequence[BinnedFeaturePair]
        The binned features.
    source_label, target_label : ndarray
        The 0/1 outcomes of each sample.
    weights : ndarray of shape (n_source,) or None
        Importance weights that match the source to the target's mix.
    protocol : Protocol
        The locked protocol.
    sampling_weights : tuple[ndarray | None, ndarray | None]
        The sampling weights of the source and the target.

    Returns
    -------
    ratios
        dict of str to Estimate: The instability ratio of each feature kind, by metric name.
    details
        list of FeatureChange: The comparable features, by descending ratio.
    """
    ratios, details = {}, []
    halves = None if protocol.preset_config.match_mix else split_stratified(source_label, 0.5)
    rng = np.random.default_rng(0)
    source_sample = _Sample.from_labels(source_label, sampling_weights[0], weights)
    target_sample = _Sample.from_labels(target_label, sampling_weights[1])
    for kind in RATIO_METRICS:
        comparisons = []
        for feature in (feature for feature in features if feature.kind == kind):
            source = source_sample.build_table(feature.source, feature.bin_count)
            target = target_sample.build_table(feature.target, feature.bin_count)
            if halves is None:
                change = _compute_matched_change(feature, source, target, source_sample, target_sample, rng)
            else:
                change = _compute_published_change(feature, source, target, source_sample, halves)
            if change is not None and np.isfinite([change.value, change.noise.mean()]).all():
                comparisons.append((feature, change, source, target))
        if not comparisons:
            continue
        rate = np.average(source_label, weights=sampling_weights[0])
        min_baseline = protocol.thresholds.instability_floor * (
            1 if kind == "numeric" else RATE_CHANGE_PER_AUC * rate * (1 - rate)
        )
        ratio, baselines = estimate_instability_ratio(
            [change for _, change, _, _ in comparisons], min_baseline if halves is None else None
        )
        ratios[RATIO_METRICS[kind]] = ratio
        details += [
            _build_feature_change(*comparison, baseline, source_sample)
            for comparison, baseline in zip(comparisons, baselines, strict=True)
        ]
    return ratios, sorted(details, key=lambda detail: -np.nan_to_num(detail.ratio))


def compute_signed_auc_change(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the absolute AUC difference of the `source` and `target` tables, of shape (..., n_bins, 2)."""
    return np.abs(compute_table_auc(target) - compute_table_auc(source))


def compute_strength_change(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the change in max(AUC, 1 − AUC) from table `source` to `target`. A reversal gives 0."""
    return np.abs(np.abs(compute_table_auc(target) - 0.5) - np.abs(compute_table_auc(source) - 0.5))


def compute_risk_change(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the mean absolute change in excess risk from table `source` to `target`.

    The mean covers the levels present in both tables, weighted by their source share.
    """
    change = np.abs(_compute_excess_risk(target) - _compute_excess_risk(source))
    weight = np.where(np.isnan(change), 0, source.sum(axis=-1))
    return divide_or_nan((np.nan_to_num(change) * weight).sum(axis=-1), weight.sum(axis=-1))


def compute_rebased_risk_change(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return `compute_risk_change` with `target` rescaled to the default rate of `source`.

    A change of the base rate alone therefore gives 0.
    """
    return compute_risk_change(
        source, target * divide_or_nan(source.sum(axis=-2, keepdims=True), target.sum(axis=-2, keepdims=True))
    )


def _compute_excess_risk(table: np.ndarray) -> np.ndarray:
    loan_counts, default_counts = table[..., 0] + table[..., 1], table[..., 1]
    return divide_or_nan(default_counts, loan_counts) - divide_or_nan(
        default_counts.sum(axis=-1, keepdims=True), loan_counts.sum(axis=-1, keepdims=True)
    )


def _compute_published_change(
    feature: BinnedFeaturePair,
    source: np.ndarray,
    target: np.ndarray,
    sample: _Sample,
    halves: Sequence[np.ndarray],
) -> ChangeStatistic:
    first_half, second_half = (
        build_contingency_table(
            feature.source[half],
            sample.label[half],
            feature.bin_count,
            weights=select_weights(sample.weights, half),
        )
        for half in halves
    )
    statistic, bin_slice = (
        (compute_strength_change, np.s_[1:]) if feature.kind == "numeric" else (compute_risk_change, np.s_[:])
    )
    noise = np.atleast_1d(statistic(first_half[bin_slice], second_half[bin_slice]))
    return ChangeStatistic(
        float(statistic(source[bin_slice], target[bin_slice])), source[bin_slice], target[bin_slice], noise
    )


def _compute_matched_change(
    feature: BinnedFeaturePair,
    source: np.ndarray,
    target: np.ndarray,
    source_sample: _Sample,
    target_sample: _Sample,
    rng: np.random.Generator,
) -> ChangeStatistic | None:
    squared_weights = source_sample.build_table(feature.source, feature.bin_count, power=2)
    is_sampled = target_sample.weights is not None
    target_squared = (
        target_sample.build_table(feature.target, feature.bin_count, power=2) if is_sampled else target
    )
    source_counts, target_counts = (
        np.bincount(feature.source, source_sample.sampling_weights, minlength=feature.bin_count),
        target.sum(axis=1),
    )
    source_expected, target_expected = [
        loan_counts * table.sum(axis=0).min() / table.sum()
        for loan_counts, table in ((source_counts, source), (target_counts, target))
    ]
    if feature.kind == "numeric":
        # A bin with under one expected source default has no source association to compare with.
        is_shared = (source_expected >= 1) & (target_counts > 0) & (np.arange(feature.bin_count) > 0)
        rescale = (
            (target_counts[is_shared] / source[is_shared].sum(axis=1))[:, None]
            if source_sample.is_reweighted
            else 1.0
        )
        tables = [
            source[is_shared] * rescale,
            squared_weights[is_shared] * rescale**2,
            target[is_shared],
            target_squared[is_shared],
        ]
    else:
        is_frequent = np.minimum(source_expected, target_expected) >= MIN_EXPECTED_DEFAULT_COUNT
        is_rare = ~is_frequent & (np.minimum(source_expected, target_expected) > 0)
        tables = [
            np.vstack([table[is_frequent], table[is_rare].sum(axis=0)])
            for table in (source, squared_weights, target, target_squared)
        ]
    source, squared_weights, target, target_squared = tables
    is_too_small = min(source.sum(axis=0).min(), target.sum(axis=0).min()) < 2 * MIN_EXPECTED_DEFAULT_COUNT
    if is_too_small or np.count_nonzero(source.sum(axis=1)) < 2:
        return None
    statistic = compute_signed_auc_change if feature.kind == "numeric" else compute_rebased_risk_change
    return simulate_null_distribution(
        statistic,
        source,
        squared_weights,
        target,
        rng,
        target_squared_weights=target_squared if is_sampled else None,
    )


def _build_feature_change(
    feature: BinnedFeaturePair,
    change: ChangeStatistic,
    source: np.ndarray,
    target: np.ndarray,
    baseline: float,
    source_sample: _Sample,
) -> FeatureChange:
    detail = FeatureChange(
        feature=feature.name,
        kind=feature.kind,
        change=change.value,
        baseline=baseline,
        ratio=change.value / baseline if baseline else np.nan,
    )
    if feature.levels is None:
        return detail.copy_with(
            source_auc=compute_table_auc(change.source),
            target_auc=compute_table_auc(change.target),
            source_spearman=compute_table_spearman(change.source),
            target_spearman=compute_table_spearman(change.target),
        )
    source_counts, target_counts = (
        np.bincount(feature.source, minlength=feature.bin_count),
        np.bincount(feature.target, minlength=feature.bin_count),
    )
    plain_source_risk = _compute_excess_risk(
        build_contingency_table(
            feature.source, source_sample.label, feature.bin_count, weights=source_sample.sampling_weights
        )
    )
    source_risk, target_risk = _compute_excess_risk(source), _compute_excess_risk(target)
    levels = [
        CategoryRisk(
            name=feature.levels[i],
            source_loans=source_counts[i],
            target_loans=target_counts[i],
            source_risk=source_risk[i],
            target_risk=target_risk[i],
            plain_source_risk=plain_source_risk[i],
        )
        for i in np.argsort(-source_counts - target_counts, kind="stable")[:MAX_STORED_LEVEL_COUNT]
        if source_counts[i] + target_counts[i]
    ]
    return detail.copy_with(levels=levels)
