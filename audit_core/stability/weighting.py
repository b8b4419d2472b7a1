"""Sampling weights in the feature analysis."""

import numpy as np

from audit_core.loans.dataset import LoanDataset


def get_normalized_weights(loans: LoanDataset, rows: np.ndarray) -> np.ndarray | None:
    """Return the weights of `rows` in `loans`, scaled to a mean of 1, or None if they are all equal."""
    weights = loans.get_weights(rows)
    return None if weights is None or not len(weights) or not np.ptp(weights) else weights / weights.mean()


def select_weights(weights: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Return `weights` at the indices `rows`, or None if `weights` is None."""
    return None if weights is None else weights[rows]


def compute_effective_class_sizes(label: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return Kish's effective row count of each class of the binary `label` under `weights`."""
    if weights is None:
        return np.bincount(label, minlength=2)
    return np.bincount(label, weights, minlength=2) ** 2 / np.bincount(label, weights**2, minlength=2)


def draw_weighted_tables(
    expected: np.ndarray, cell_weights: np.ndarray, draw_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw tables of weight sums as scaled Poisson counts, which have the variance Σw² in each cell.

    Weighted rows are not exchangeable, so this replaces permutation and multinomial resampling.

    Parameters
    ----------
    expected, cell_weights : ndarray
        Each cell's mean, and its Σw² ÷ Σw.
    draw_count : int
        The number of tables.
    rng : Generator
        The source of randomness.

    Returns
    -------
    ndarray of shape (draw_count, *expected.shape)
        The tables.
    """
    return cell_weights * rng.poisson(expected / cell_weights, (draw_count, *expected.shape))
