"""Exact SHAP values of shallow boosted trees, equal to the path-dependent ones of `shap.TreeExplainer`."""

import numpy as np

from audit_core.metrics.contingency import divide_or_nan
from audit_core.modeling.trees.boosting import BoostedTrees


def compute_tree_shap(
    model: BoostedTrees, bins: np.ndarray, train_bins: np.ndarray, train_weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """Attribute the log-odds of each row to the features.

    A leaf's contribution depends only on which splits on its path the row agrees with. So it is tabulated
    once for the 2**depth patterns of agreement, and looked up for each row.

    Parameters
    ----------
    model : BoostedTrees
        The fitted model.
    bins : ndarray of shape (feature, row)
        The rows to explain.
    train_bins : ndarray of shape (feature, training row)
        The rows whose distribution an unknown feature follows.
    train_weights : ndarray of shape (training row,)
        Their weights.

    Returns
    -------
    values : ndarray of shape (row, feature)
        The SHAP values.
    base_value : float
        The mean log-odds of the training rows.
    """
    trees, (tree_count, leaf_count) = model.trees, model.values.shape
    covers = np.array([np.bincount(row, train_weights, leaf_count) for row in trees.find_leaves(train_bins)])
    leaves, widths = np.arange(leaf_count), 2 ** np.arange(trees.depth)
    # Each of these has the shape (level, leaf, tree).
    nodes = (widths - 1)[:, None] + leaves % widths[:, None]
    features = trees.features[nodes]
    node_covers = np.array(
        [
            covers.T.reshape(-1, width, tree_count).sum(axis=0)[leaves % width]
            for width in (*widths, leaf_count)
        ]
    )
    shares = np.nan_to_num(divide_or_nan(node_covers[1:], node_covers[:-1]))
    table = _tabulate_shapley_weights(features, shares) * model.values.T[..., None]

    goes_right = bins[trees.features] > trees.thresholds[..., None]
    patterns = np.zeros((leaf_count, tree_count, bins.shape[1]), dtype=np.uint8)
    for width, level_nodes in zip(widths, nodes, strict=True):
        patterns += (goes_right[level_nodes] == (leaves & width > 0)[:, None, None]) * np.uint8(width)
    cells = patterns.reshape(covers.size, -1) + np.arange(covers.size)[:, None] * leaf_count
    indicators = np.eye(len(bins), dtype=np.float32)
    values = sum(
        level_table.astype(np.float32).take(cells).T @ indicators[level_features.ravel()]
        for level_table, level_features in zip(table, features, strict=True)
    )
    return np.asarray(values), model.intercept + float((model.values * covers).sum() / covers[0].sum())


def _tabulate_shapley_weights(features: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the (level, leaf, tree, pattern) Shapley values of leaves whose value is 1.

    A feature that is known multiplies the leaf's value by 0 or 1, and an unknown one by its `shares`.
    """
    depth = len(features)
    levels = np.arange(depth)
    # The first split on a feature stands for all of its splits on the path. The others are null players.
    is_merged = (features[:, None] == features).argmax(axis=1) == levels[:, None, None, None]
    unknown = np.where(is_merged, shares, 1).prod(axis=1)[..., None]
    required_bits = np.tensordot(2**levels, is_merged, axes=(0, 1))[..., None]
    difference = (np.arange(2**depth) & required_bits == required_bits) - unknown
    # The Shapley value of a product is the integral of a polynomial, for which this quadrature is exact.
    points, point_weights = np.polynomial.legendre.leggauss(-(-depth // 2))
    integral = np.zeros_like(difference)
    for point, point_weight in zip((points + 1) / 2, point_weights / 2, strict=True):
        factors = unknown + point * difference
        integral += point_weight * np.array([factors[levels != level].prod(axis=0) for level in levels])
    return difference * integral
