"""SHAP stability: the variability of feature attributions across bootstrap refits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.special import rel_entr

from audit_core.execution import Task, TaskExecutor
from audit_core.hashing import hash_values
from audit_core.metrics.binning import is_category
from audit_core.metrics.contingency import divide_or_nan
from audit_core.modeling.preprocessing import encode_compact
from audit_core.modeling.trees.boosting import BoostingSettings
from audit_core.protocol import METHOD_VERSION
from audit_core.stability.refits import GRID_SCALE, refit_and_explain
from audit_core.stability.result import DuplicateGroup, ShapAnalysis, ShapStability

PROBE_COUNT = 5
EXPLAINED_ROW_COUNT = 500
NEAR_DUPLICATE_CORRELATION = 0.8
COMPLEXITY_WEIGHTS = {
    "rank": 0.30,
    "direction": 0.30,
    "magnitude": 0.15,
    "wasserstein": 0.15,
    "jensen_shannon": 0.10,
}
SHAPE_BIN_COUNT = 12


@dataclass(frozen=True)
class ModelInput:
    """Encoded features and noise probes.

    `feature_index` maps each column to its feature, which may have a value and a missing indicator.
    """

    train: np.ndarray
    label: np.ndarray
    held_out: np.ndarray
    feature_index: np.ndarray
    names: list[str]
    weights: np.ndarray | None = None

    @classmethod
    def from_frames(
        cls, train: pd.DataFrame, label: np.ndarray, held_out: pd.DataFrame, weights: np.ndarray | None = None
    ) -> ModelInput:
        """Encode the features and append `PROBE_COUNT` noise columns.

        Parameters
        ----------
        train, held_out : DataFrame
            Features. The first `EXPLAINED_ROW_COUNT` rows of `held_out` are kept.
        label : ndarray of shape (row,)
            Binary labels of `train`.
        weights : ndarray of shape (row,), optional
            Sampling weights of `train`.

        Returns
        -------
        ModelInput
            Quantised float32 matrices.
        """
        held_out, rng = held_out.iloc[:EXPLAINED_ROW_COUNT], np.random.default_rng(0)
        blocks = [encode_compact(train[[name]], label, held_out[[name]]) for name in train.columns]
        blocks += [
            (rng.standard_normal((len(train), 1)), rng.standard_normal((len(held_out), 1)))
            for _ in range(PROBE_COUNT)
        ]
        # A coarse grid keeps the trees' histograms small.
        x_train, x_held_out = (
            np.round(np.hstack(matrices) * 6).astype(np.float32) / GRID_SCALE
            for matrices in zip(*blocks, strict=True)
        )
        feature_index = np.repeat(np.arange(len(blocks)), [block.shape[1] for block, _ in blocks])
        return cls(x_train, label, x_held_out, feature_index, list(train.columns), weights)

    def select_columns(self, names: Sequence[str]) -> ModelInput:
        """Return a copy with only the features in `names` and the probes."""
        selected = [self.names.index(name) for name in self.names if name in names]
        columns = np.isin(self.feature_index, selected) | (self.feature_index >= len(self.names))
        feature_index = np.unique(self.feature_index[columns], return_inverse=True)[1]
        return replace(
            self,
            train=self.train[:, columns],
            held_out=self.held_out[:, columns],
            feature_index=feature_index,
            names=[self.names[i] for i in selected],
        )


def compute_shap_stability(
    model_input: ModelInput, estimator: Any, refit_count: int, groups: list[list[str]], executor: TaskExecutor
) -> ShapAnalysis:
    """Refit a model on bootstrap resamples and measure each feature's SHAP stability.

    Parameters
    ----------
    model_input : ModelInput
        The encoded data.
    estimator : scikit-learn classifier or BoostingSettings
        The model to refit.
    refit_count : int
        The number of resamples.
    groups : list of list of str
        Near-duplicate features, to measure jointly too.
    executor : TaskExecutor
        Runs and caches the refits.

    Returns
    -------
    ShapAnalysis
        The stability of the features, probes and groups.
    """
    key = hash_values(
        METHOD_VERSION,
        version("scikit-learn"),
        estimator if isinstance(estimator, BoostingSettings) else estimator.get_params(),
        type(estimator),
        model_input.train,
        model_input.label,
        model_input.held_out,
        model_input.weights,
    )
    tasks = [
        Task(
            hash_values(key, seed),
            refit_and_explain,
            partial(
                tuple,
                (
                    estimator,
                    model_input.train,
                    model_input.label,
                    model_input.held_out,
                    seed,
                    model_input.weights,
                ),
            ),
        )
        for seed in (None, *range(refit_count))
    ]
    values = (
        np.array(executor.run_tasks(tasks), dtype=float)
        @ np.eye(model_input.feature_index.max() + 1)[model_input.feature_index]
    )
    groups = [group for group in groups if set(group) <= set(model_input.names)]
    usage = measure_shap_stability(
        values[1:], values[0], groups=[[model_input.names.index(name) for name in group] for group in groups]
    )
    probes = [probe.complexity for probe in usage[len(model_input.names) :]]
    return ShapAnalysis(
        usage=dict(zip(model_input.names, usage, strict=False)),
        probes=probes,
        cut=np.median(probes) / 2,
        groups=[_measure_group(values, model_input.names, group) for group in groups],
    )


def measure_shap_stability(
    values: np.ndarray,
    reference: np.ndarray,
    *,
    groups: Sequence[list[int]] = (),
    max_feature_count: int | None = None,
) -> list[ShapStability]:
    """Compute the complexity terms of each feature.

    Parameters
    ----------
    values : ndarray of shape (refit, row, feature)
        SHAP values of the refits.
    reference : ndarray of shape (row, feature)
        SHAP values of the model fitted on all rows.
    groups : sequence of list of int
        The indices of near-duplicate features, which are also ranked within their group.
    max_feature_count : int, optional
        Measure only this many leading features.

    Returns
    -------
    list of ShapStability
        In feature order.
    """
    refit_count, _, feature_count = values.shape
    importance = np.abs(values).mean(axis=1)
    rank_spread = _compute_rank_spread(importance)
    # Near-duplicates swap adjacent ranks, which counts for less the more features there are.
    for group in groups:
        rank_spread[group] = np.maximum(rank_spread[group], _compute_rank_spread(importance[:, group]))
    leave_one_out_sum = values.sum(axis=0) - values
    agreement = (np.sign(values * leave_one_out_sum) + 1) / 2
    direction = np.nan_to_num(
        divide_or_nan((np.abs(values) * agreement).sum(axis=(0, 1)), np.abs(values).sum(axis=(0, 1))), nan=0.5
    )
    usage = []
    for i in range(max_feature_count or feature_count):
        scale = importance[:, i].mean()
        magnitude, wasserstein, shannon = (
            (1.0, 1.0, 1.0)
            if not scale
            else (
                importance[:, i].std() / scale,
                *_compute_shape_distances(values[..., i] / scale, reference[:, i] / scale),
            )
        )
        terms = {
            "rank": rank_spread[i],
            "direction": 2 * (1 - direction[i]),
            "magnitude": magnitude,
            "wasserstein": wasserstein,
            "jensen_shannon": shannon,
        }
        usage.append(
            ShapStability(
                complexity=sum(weight * min(terms[term], 1.0) for term, weight in COMPLEXITY_WEIGHTS.items()),
                rank_stability=1 - rank_spread[i],
                direction_consistency=direction[i],
                magnitude=magnitude,
                wasserstein=wasserstein,
                jensen_shannon=shannon,
                unused_share=np.count_nonzero(importance[:, i] == 0) / refit_count,
                importance=list(importance[:, i].round(5)),
            )
        )
    return usage


def find_near_duplicates(features: pd.DataFrame, model_input: ModelInput) -> list[list[str]]:
    """Group the `features`, encoded in `model_input`, whose |rank correlation| reaches the threshold."""
    first_columns = np.unique(model_input.feature_index, return_index=True)[1][: len(model_input.names)]
    encoded = pd.DataFrame(model_input.train[:10_000, first_columns], columns=model_input.names)
    numeric_columns = [name for name in model_input.names if not is_category(features[name])]
    encoded[numeric_columns] = encoded[numeric_columns].where(
        features[numeric_columns].iloc[:10_000].notna().to_numpy()
    )
    components = connected_components(
        (encoded.rank().corr(min_periods=100).abs() >= NEAR_DUPLICATE_CORRELATION).to_numpy()
    )[1]
    groups = [
        [
            name
            for name, feature_component in zip(model_input.names, components, strict=True)
            if feature_component == component
        ]
        for component in np.unique(components)
    ]
    return [names for names in groups if len(names) > 1]


def _compute_rank_spread(importance: np.ndarray) -> np.ndarray:
    """Return sd(rank) ÷ sd(1…M) of each feature in the (refit, feature) matrix `importance`."""
    return pd.DataFrame(importance).rank(axis=1).to_numpy().std(axis=0) / np.arange(importance.shape[1]).std()


def _compute_shape_distances(values: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """Mean Wasserstein and Jensen–Shannon distances of each refit's values from the reference's."""
    wasserstein = np.abs(np.sort(values, axis=1) - np.sort(reference)).mean()
    edges = np.linspace(-3, 3, SHAPE_BIN_COUNT)
    bins = np.searchsorted(edges, np.vstack([reference, values]))
    counts = np.array([np.bincount(row, minlength=SHAPE_BIN_COUNT + 1) for row in bins]) / len(reference)
    mixture = (counts[0] + counts[1:]) / 2
    divergence = (rel_entr(counts[0], mixture) + rel_entr(counts[1:], mixture)).sum(axis=1) / (2 * np.log(2))
    return float(wasserstein), float(np.sqrt(divergence.clip(0)).mean())


def _measure_group(values: np.ndarray, names: list[str], group: list[str]) -> DuplicateGroup:
    members = [names.index(name) for name in group]
    merged = np.concatenate(
        [values[..., members].sum(axis=-1, keepdims=True), np.delete(values, members, axis=-1)], axis=-1
    )
    return DuplicateGroup(
        features=group,
        complexity=measure_shap_stability(merged[1:], merged[0], max_feature_count=1)[0].complexity,
    )
