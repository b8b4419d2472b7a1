"""The population stability index, from counts in bins frozen on the source."""

import numpy as np
lazy from scipy.special import chdtri

from audit_core.metrics.contingency import compute_shares

EMPTY_BIN_COUNT = 0.5


def compute_psi_terms(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return each bin's PSI term from `source` and `target` counts. An empty bin counts half a loan."""
    non_empty = (source > 0) | (target > 0)
    source_shares, target_shares = (
        np.where(counts > 0, compute_shares(counts), EMPTY_BIN_COUNT / counts.sum(axis=-1, keepdims=True))
        for counts in (source, target)
    )
    # Half a loan of a small file can outweigh a rare bin of a large one; an empty bin's share must not rise.
    source_shares = np.where(source > 0, source_shares, np.minimum(source_shares, target_shares))
    target_shares = np.where(target > 0, target_shares, np.minimum(source_shares, target_shares))
    return np.where(non_empty, (target_shares - source_shares) * np.log(target_shares / source_shares), 0.0)


def compute_psi_critical_value(source: np.ndarray, target: np.ndarray) -> float:
    """Return the 95th percentile of the PSI under no shift, for these `source` and `target` counts."""
    bin_count = np.count_nonzero(source + target)
    return float(chdtri(max(bin_count - 1, 1), 0.05) * (1 / source.sum() + 1 / target.sum()))
