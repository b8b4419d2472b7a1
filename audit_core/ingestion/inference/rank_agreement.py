"""How closely one column is a monotone function of another."""

import numpy as np
import pandas as pd

from audit_core.metrics.binning import is_category

MIN_ROW_COUNT = 100
MIN_ROWS_PER_LEVEL = 10
MAX_SAMPLE_SIZE = 5_000


def select_sample_rows(row_count: int) -> np.ndarray:
    """Return at most `MAX_SAMPLE_SIZE` evenly spaced indexes below `row_count`."""
    return np.arange(0, row_count, row_count // MAX_SAMPLE_SIZE + 1)


def compute_modal_share(column: pd.Series) -> float:
    """Return the share of the most frequent value among the non-missing values of `column`."""
    return float(column.value_counts(normalize=True).max())


def compute_rank_agreement(column: pd.Series, reference: pd.Series) -> float:
    """Return |Spearman's rho| as a share of the maximum that the ties of both columns permit.

    Parameters
    ----------
    column, reference
        Numbers or categories, with equal indexes. Categories are ordered by the other column's mean rank.

    Returns
    -------
    float
        1 for a monotone step function, and 0 if there are too few rows to tell.
    """
    is_complete = column.notna() & reference.notna()
    column, reference = column[is_complete], reference[is_complete]
    if is_category(reference) and not is_category(column):
        column, reference = reference, column
    if len(column) < MIN_ROW_COUNT or min(column.nunique(), reference.nunique()) < 2:
        return 0.0
    reference_ranks = (reference.cat.codes if is_category(reference) else reference).rank()
    if is_category(column):
        if len(column) < MIN_ROWS_PER_LEVEL * column.nunique():
            return 0.0
        column = reference_ranks.groupby(column, observed=True).transform("mean")
    ranks, other_ranks = (side.to_numpy() - side.mean() for side in (column.rank(), reference_ranks))
    covariance = ranks @ other_ranks
    max_covariance = np.sort(ranks) @ np.sort(other_ranks if covariance > 0 else -other_ranks)
    return float(abs(covariance) / max_covariance) if max_covariance else 0.0
