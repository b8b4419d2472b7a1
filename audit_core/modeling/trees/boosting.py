"""Gradient boosting for the logistic loss.

A row's weight is its absolute gradient |label − p|. Where p is calibrated, both classes' weights in a node
have the node's Hessian as their expectation. So the two class totals give the gradient and the Hessian,
and Newton's split gain is the decrease in Gini impurity.
"""

from dataclasses import dataclass, field

import numpy as np
lazy from scipy import sparse

from audit_core.metrics.logistic import to_log_odds
from audit_core.modeling.trees.ensemble import Trees, find_best_splits

# Splits are chosen on an importance sample of about this many rows. Leaf values use every row.
MAX_SPLIT_ROW_COUNT = 8_000


@dataclass(frozen=True)
class BoostingSettings:
    """The hyperparameters of `fit_boosted_trees`. `l2_penalty` is added to each leaf's Hessian."""

    round_count: int
    depth: int
    learning_rate: float
    min_leaf_size: int
    l2_penalty: float = 0.0


@dataclass(frozen=True)
class BoostedTrees:
    """A fitted model: the log-odds are `intercept` plus one of the (tree, leaf) `values` for each tree."""

    trees: Trees
    values: np.ndarray
    intercept: float

    def predict_log_odds(self, bins: np.ndarray) -> np.ndarray:
        """Return the log-odds of each row of the (feature, row) matrix `bins`."""
        return self.intercept + self.trees.sum_leaf_values(self.values, bins).astype(float)


def fit_boosted_trees(
    bins: np.ndarray, label: np.ndarray, weights: np.ndarray, settings: BoostingSettings, seed: int
) -> list[BoostedTrees]:
    """Fit one model for each set of row weights. The models share every array operation.

    Parameters
    ----------
    bins : ndarray of shape (feature, row)
        The result of `bin_features`.
    label : ndarray of shape (row,)
        Binary labels.
    weights : ndarray of shape (model, row)
        Each model's row weights. A weight of zero holds the row out.
    settings : BoostingSettings
        The hyperparameters.
    seed : int
        Seeds the importance sampling.

    Returns
    -------
    list of BoostedTrees
        In the order of `weights`.
    """
    (model_count, row_count), leaf_count = weights.shape, 2**settings.depth
    intercepts = to_log_odds(weights @ label / weights.sum(axis=1))
    sign, weights = (2 * label - 1).astype(np.float32), weights.astype(np.float32)
    log_odds = np.repeat(intercepts.astype(np.float32)[:, None], row_count, axis=1)
    # A row's cell is its index in a (2, model, leaf) table, once its leaf is added.
    first_leaf = np.arange(model_count)[:, None] * leaf_count
    first_cell = first_leaf + label.astype(np.intp) * (model_count * leaf_count)
    grower = _TreeGrower.from_bins(bins, label, settings)
    min_leaf_share = settings.min_leaf_size / weights.sum(axis=1)
    rng = np.random.default_rng(seed)
    # Each round reads a random window of these, which is cheaper than new draws.
    uniform = rng.random(2 * row_count, dtype=np.float32)
    rounds = []
    for offset in rng.integers(row_count, size=settings.round_count):
        gradient = weights / (1 + np.exp(log_odds * sign))
        totals = gradient.sum(axis=1)
        trees = grower.grow_trees(
            *_sample_rows(gradient, totals, uniform[offset : offset + row_count]), totals * min_leaf_share
        )
        cell = first_cell + trees.find_leaves(bins)
        repaid, defaulted = np.bincount(cell.ravel(), gradient.ravel(), 2 * leaf_count * model_count).reshape(
            2, model_count, leaf_count
        )
        hessian = np.maximum((defaulted + repaid) / 2 + settings.l2_penalty, 1e-9)
        values = (settings.learning_rate * (defaulted - repaid) / hessian).astype(np.float32)
        log_odds += np.tile(values.ravel(), 2).take(cell, mode="wrap")
        rounds.append((trees.features.T, trees.thresholds.T, values))
    features, thresholds, values = (np.stack(arrays, axis=1) for arrays in zip(*rounds, strict=True))
    return [
        BoostedTrees(Trees(features[model].T, thresholds[model].T), values[model], float(intercepts[model]))
        for model in range(model_count)
    ]


def _sample_rows(
    gradient: np.ndarray, totals: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the model index, row index and weight of the rows to split on. Sums of weights are unbiased."""
    row_count = gradient.shape[1]
    # A row above the cutoff is always drawn. One below it is drawn in proportion, and weighs the cutoff.
    cutoff = totals / np.float32(MAX_SPLIT_ROW_COUNT) * (row_count > MAX_SPLIT_ROW_COUNT)
    indexes = np.flatnonzero(gradient > uniform * cutoff[:, None])
    model = indexes // row_count
    return model, indexes - model * row_count, np.maximum(gradient.take(indexes), cutoff.take(model))


@dataclass(frozen=True)
class _TreeGrower:
    """Grows one tree per model. `cells` holds each row's index into a (feature, bin) table, per feature."""

    bins: np.ndarray
    cells: np.ndarray
    label: np.ndarray
    bin_count: int
    settings: BoostingSettings
    _ones: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_bins(cls, bins: np.ndarray, label: np.ndarray, settings: BoostingSettings) -> _TreeGrower:
        bin_count = int(bins.max()) + 1
        cells = np.add(bins.T, np.arange(len(bins), dtype=np.int32) * np.int32(bin_count), order="C")
        return cls(np.ascontiguousarray(bins), cells, label.astype(np.intp), bin_count, settings)

    def grow_trees(
        self, model: np.ndarray, rows: np.ndarray, weights: np.ndarray, min_leaf_weights: np.ndarray
    ) -> Trees:
        node, model_count = model, len(min_leaf_weights)
        histograms = self._build_histograms(rows, weights, node, model_count)
        features, thresholds = [], []
        for level in range(self.settings.depth):
            node_count = model_count << level
            feature, threshold, is_right_smaller = find_best_splits(
                histograms, np.tile(min_leaf_weights, 2**level)[:, None, None], 2 * self.settings.l2_penalty
            )
            features.append(feature.reshape(-1, model_count))
            thresholds.append(threshold.reshape(-1, model_count))
            if level + 1 == self.settings.depth:
                break
            goes_right = self.bins.take((feature * self.bins.shape[1]).take(node) + rows) > threshold.take(
                node
            )
            # Only the smaller child is counted. The other is its parent less that.
            counted = np.flatnonzero(goes_right == is_right_smaller.take(node))
            smaller = self._build_histograms(rows[counted], weights[counted], node[counted], node_count)
            children = np.concatenate([smaller, histograms - smaller], axis=1)
            left = np.arange(node_count) + node_count * is_right_smaller
            histograms = children.take(np.concatenate([left, (left + node_count) % (2 * node_count)]), axis=1)
            node = node + goes_right * node_count
        return Trees(np.concatenate(features), np.concatenate(thresholds))

    def _build_histograms(
        self, rows: np.ndarray, weights: np.ndarray, node: np.ndarray, node_count: int
    ) -> np.ndarray:
        """Return the cumulative (2, node, feature, bin) weights, as a sparse indicator matrix × `weights`."""
        feature_count = len(self.bins)
        table_size = feature_count * self.bin_count
        cells = self.cells.take(rows, axis=0)
        cells += ((self.label.take(rows) * node_count + node) * table_size).astype(np.int32)[:, None]
        indicators = sparse.csc_array(
            (
                self._get_ones(cells.size),
                cells.ravel(),
                np.arange(0, cells.size + 1, feature_count, dtype=np.int32),
            ),
            shape=(2 * node_count * table_size, len(rows)),
        )
        return (indicators @ weights).reshape(2, node_count, feature_count, -1).cumsum(axis=-1)

    def _get_ones(self, size: int) -> np.ndarray:
        """Return a view of a shared buffer. SciPy copies a view of less than half of its buffer."""
        if (capacity := 1 << size.bit_length()) not in self._ones:
            self._ones[capacity] = np.ones(capacity, dtype=np.float32)
        return self._ones[capacity][:size]
