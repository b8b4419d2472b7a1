"""A random forest of classification trees, each grown on its own subsample."""

import numpy as np

from audit_core.metrics.contingency import divide_or_nan
from audit_core.modeling.trees.ensemble import Trees, find_best_splits

MAX_DEPTH = 7
# The (tree, row) pairs that are grown together, chosen to fit the CPU cache.
MAX_BATCH_ROW_COUNT = 65_536


def fit_forest(
    bins: np.ndarray,
    label: np.ndarray,
    samples: np.ndarray,
    *,
    min_leaf_size: int,
    rng: np.random.Generator,
    weights: np.ndarray | None = None,
) -> tuple[Trees, np.ndarray]:
    """Grow one tree per subsample. Each node chooses among √feature random features.

    Parameters
    ----------
    bins : ndarray of shape (feature, row)
        The result of `bin_features`.
    label : ndarray of shape (row,)
        Binary labels.
    samples : ndarray of shape (tree, sampled row)
        The row indexes of each tree's subsample.
    min_leaf_size : int
        The rows that a leaf needs, or the weight of that many average rows.
    rng : Generator
        Draws the candidate features.
    weights : ndarray of shape (row,), optional
        Sampling weights.

    Returns
    -------
    trees : Trees
        The splits.
    rates : ndarray of shape (tree, leaf)
        Each leaf's default rate in its tree's subsample.
    """
    depth = int(np.clip(np.round(np.log2(samples.shape[1] / min_leaf_size)) + 1, 1, MAX_DEPTH))
    weights = None if weights is None else weights / weights.mean()
    batch_size = max(MAX_BATCH_ROW_COUNT // samples.shape[1], 1)
    batches = [
        _grow_trees(bins, label, weights, samples[start : start + batch_size], depth, min_leaf_size, rng)
        for start in range(0, len(samples), batch_size)
    ]
    features, thresholds, rates = (np.hstack(arrays) for arrays in zip(*batches, strict=True))
    return Trees(features, thresholds), np.ascontiguousarray(rates.T, dtype=np.float32)


def _grow_trees(
    bins: np.ndarray,
    label: np.ndarray,
    weights: np.ndarray | None,
    samples: np.ndarray,
    depth: int,
    min_leaf_size: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (node, tree) features and thresholds, and the (leaf, tree) default rates."""
    (feature_count, row_count), (tree_count, sample_size) = bins.shape, samples.shape
    flat_bins, rows, bin_count = bins.ravel(), samples.ravel(), int(bins.max()) + 1
    weights = None if weights is None else weights[rows]
    # A row's group is 2 × its node's index in the level + its label.
    group = 2 * np.repeat(np.arange(tree_count), sample_size) + label[rows]
    features, thresholds = [], []
    for level in range(depth):
        node_count = tree_count << level
        candidates = rng.random((feature_count, node_count)).argsort(axis=0)[: int(np.sqrt(feature_count))]
        first_cell = group * bin_count
        counts = [
            np.bincount(
                first_cell + _gather_bins(flat_bins, feature * row_count, group, rows),
                weights,
                2 * node_count * bin_count,
            )
            for feature in candidates
        ]
        histograms = np.reshape(counts, (-1, node_count, 2, bin_count)).transpose(2, 1, 0, 3)
        candidate, threshold, _ = find_best_splits(
            histograms.astype(np.float32, order="C").cumsum(axis=-1), min_leaf_size
        )
        feature = candidates[candidate, np.arange(node_count)]
        goes_right = _gather_bins(flat_bins, feature * row_count, group, rows) > np.repeat(
            threshold.astype(np.uint8), 2
        ).take(group, mode="wrap")
        group += goes_right * (2 * node_count)
        features.append(feature.reshape(-1, tree_count))
        thresholds.append(threshold.reshape(-1, tree_count))
    totals = np.bincount(group, weights, 2 * (tree_count << depth)).reshape(-1, tree_count, 2)
    # Only the right child of a node without a split is empty, and no row reaches it.
    rates = np.nan_to_num(divide_or_nan(totals[..., 1], totals.sum(axis=-1)))
    return np.vstack(features), np.vstack(thresholds), rates


def _gather_bins(
    flat_bins: np.ndarray, node_offsets: np.ndarray, group: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Return each row's bin in the feature that starts at its node's offset into `flat_bins`."""
    indexes = np.repeat(node_offsets, 2).take(group, mode="wrap")
    indexes += rows
    return flat_bins.take(indexes, mode="wrap")
