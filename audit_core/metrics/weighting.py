"""Sampling weights: row selection, and the sample size that the sandwich variance of a rate implies."""

import numpy as np

from audit_core.metrics.contingency import divide_or_nan


def select_weights(weights: np.ndarray | None, rows: np.ndarray | slice) -> np.ndarray | None:
    """Return `weights[rows]`, or None for unweighted data."""
    return None if weights is None else weights[rows]


def compute_effective_counts(table: np.ndarray, squared_table: np.ndarray) -> np.ndarray:
    """Return the size n at which the binomial variance p(1 - p) / n equals a rate's sandwich variance.

    Kish's size ignores that weights depend on the outcome, so it is far too small when only
    non-defaults are down-sampled.

    Parameters
    ----------
    table, squared_table : ndarray of shape (..., 2)
        The sums of weights and of squared weights, for non-defaults and defaults.

    Returns
    -------
    ndarray of shape (...)
        The effective sample sizes; 0 for an empty group.
    """
    total = table.sum(axis=-1, keepdims=True)
    # An absent class is given the weights of the other class.
    typical_weight = np.where(
        table > 0,
        divide_or_nan(squared_table, table),
        divide_or_nan(squared_table.sum(axis=-1, keepdims=True), total),
    )
    design_effect = (typical_weight * divide_or_nan(table[..., ::-1], total)).sum(axis=-1)
    return np.nan_to_num(divide_or_nan(total[..., 0], design_effect))


def count_effective_outcomes(label: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """Return the effective default and loan counts of the binary `label`; plain counts without `weights`.

    Their ratio is the weighted default rate, and their binomial variance is its sandwich variance.
    """
    if weights is None or not len(label):
        return float(label.sum()), float(len(label))
    table, squared_table = (np.array([power @ (1 - label), power @ label]) for power in (weights, weights**2))
    loan_count = float(compute_effective_counts(table, squared_table))
    return loan_count * float(table[1] / table.sum()), loan_count


def normalize_weights(label: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
    """Scale `weights` to sum to the effective loan count of `label`, so that penalties ignore their unit."""
    if weights is None:
        return None
    return weights * (count_effective_outcomes(label, weights)[1] / weights.sum())


def compute_mean_variance(values: np.ndarray, weights: np.ndarray | None) -> float:
    """Return the sandwich variance of the mean of `values` under `weights`. It needs two rows."""
    row_count = len(values)
    if weights is None:
        return float(values.var(ddof=1) / row_count)
    influence = weights * (values - np.average(values, weights=weights)) / weights.sum()
    return float(influence @ influence * row_count / (row_count - 1))
