"""Binned features, the split search and the array layout that forests and boosted trees share."""

from dataclasses import dataclass

import numpy as np

BIN_COUNT = 64
# Encoded features are about standard normal, so this resolves an eighth of a standard deviation.
MAX_BINS_PER_UNIT = 8
# No bin index exceeds this threshold, so every row goes to the left child.
NO_SPLIT = BIN_COUNT
# The 64-bit words that the row masks of one batch may take, chosen to fit the CPU cache.
MAX_BATCH_WORD_COUNT = 2**18
ROW_BATCH_SIZE = 32_768


def bin_features(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint8 bin indexes of `train` and `test`, in equal-width bins fitted to `train`.

    The inputs have the shape (row, feature), and the outputs (feature, row).
    """
    minimum = train.min(axis=0)
    spread = train.max(axis=0) - minimum
    scale = (BIN_COUNT - 1) / np.maximum(spread, (BIN_COUNT - 1) / MAX_BINS_PER_UNIT)

    def assign_bins(matrix: np.ndarray) -> np.ndarray:
        position = matrix - minimum
        position *= scale
        return (
            np.rint(position, out=position).clip(0, BIN_COUNT - 1, out=position).T.astype(np.uint8, order="C")
        )

    return assign_bins(train), assign_bins(test)


def find_best_splits(
    histograms: np.ndarray, min_leaf_weight: float | np.ndarray, penalty: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find each node's split with the largest decrease in Gini impurity.

    Parameters
    ----------
    histograms : ndarray of shape (2, node, candidate, bin)
        The cumulative weight of non-defaults and of defaults, up to each bin of each candidate feature.
    min_leaf_weight : float or ndarray of shape (node, 1, 1)
        The weight that both children need.
    penalty : float
        Added to each child's weight, which shrinks the gain of a small child.

    Returns
    -------
    candidate, threshold : ndarray of shape (node,)
        Bins above `threshold` go to the right child. It is `NO_SPLIT` if no split is admissible.
    is_right_smaller : ndarray of shape (node,)
        Whether the right child has less weight than the left.
    """
    left_weight, left_excess = histograms[1] + histograms[0], histograms[1] - histograms[0]
    right_weight = left_weight[:, :1, -1:] - left_weight
    right_excess = left_excess[:, :1, -1:] - left_excess
    is_admissible = np.minimum(left_weight, right_weight) >= min_leaf_weight
    # The floor keeps the gain of an empty child finite. `is_admissible` discards it.
    penalty = max(penalty, 1e-3)
    gain = left_excess**2 / (left_weight + penalty)
    gain += right_excess**2 / (right_weight + penalty)
    gain += 1
    gain *= is_admissible
    gain = gain.reshape(len(gain), -1)
    best, node = gain.argmax(axis=1), np.arange(len(gain))
    candidate, threshold = np.divmod(best, histograms.shape[-1])
    threshold[gain[node, best] == 0] = NO_SPLIT
    is_right_smaller = (
        right_weight.reshape(gain.shape)[node, best] < left_weight.reshape(gain.shape)[node, best]
    )
    return candidate, threshold, is_right_smaller | (threshold == NO_SPLIT)


@dataclass(frozen=True)
class Trees:
    """Complete binary trees of one depth, stored level by level.

    Node `i` of level `d` has the children `i` (left) and `i + 2**d` (right) on the next level.

    Attributes
    ----------
    features, thresholds : ndarray of shape (2**depth - 1, tree)
        Each node's split. Level `d` starts at index `2**d - 1`.
    """

    features: np.ndarray
    thresholds: np.ndarray

    @property
    def depth(self) -> int:
        """The number of splits from the root to a leaf."""
        return len(self.features).bit_length()

    def find_leaves(self, bins: np.ndarray) -> np.ndarray:
        """Return the (tree, row) leaf indexes of the (feature, row) matrix `bins`.

        Each node holds its rows as a bit mask, so one machine word routes 64 rows.
        """
        splits, split_index = np.unique(self.features * (NO_SPLIT + 1) + self.thresholds, return_inverse=True)
        feature, threshold = np.divmod(splits, NO_SPLIT + 1)
        row_count, word_count = bins.shape[1], -(-bins.shape[1] // 64)
        packed = np.zeros((len(splits), word_count * 8), dtype=np.uint8)
        packed[:, : -(-row_count // 8)] = np.packbits(
            bins[feature] > threshold.astype(np.uint8)[:, None], axis=1
        )
        right_masks, tree_count = packed.view(np.uint64), self.features.shape[1]
        leaves = np.zeros((tree_count, word_count * 64), dtype=np.uint8)
        batch_size = max(MAX_BATCH_WORD_COUNT // (word_count << self.depth), 1)
        for start in range(0, tree_count, batch_size):
            batch_splits, batch_leaves = (
                split_index[:, start : start + batch_size],
                leaves[start:][:batch_size],
            )
            masks = np.empty((2**self.depth, len(batch_leaves), word_count), dtype=np.uint64)
            masks[0] = ~np.uint64(0)
            for width in 2 ** np.arange(self.depth):
                left, right = masks[:width], masks[width : 2 * width]
                right_masks.take(batch_splits[width - 1 : 2 * width - 1], axis=0, out=right, mode="clip")
                right &= left
                left ^= right
                goes_right = np.unpackbits(np.bitwise_or.reduce(right).view(np.uint8), axis=1)
                batch_leaves += goes_right * np.uint8(width)
        return leaves[:, :row_count]

    def sum_leaf_values(self, values: np.ndarray, bins: np.ndarray) -> np.ndarray:
        """Return, for each row of the (feature, row) matrix `bins`, the sum of its (tree, leaf) `values`."""
        total = np.zeros(bins.shape[1], dtype=values.dtype)
        for start in range(0, len(total), ROW_BATCH_SIZE):
            rows = slice(start, start + ROW_BATCH_SIZE)
            for tree_values, leaves in zip(values, self.find_leaves(bins[:, rows]), strict=True):
                total[rows] += tree_values.take(leaves, mode="wrap")
        return total
