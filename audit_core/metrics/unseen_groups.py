"""Groups of values that lie outside the support of a reference sample."""

import numpy as np
import pandas as pd

from audit_core.metrics.binning import format_number, is_category

# A numeric column with at most this many distinct values is discrete.
MAX_DISCRETE_VALUE_COUNT = 10
MIN_GROUP_SHARE, MIN_GROUP_ROW_COUNT = 0.02, 10
# Small, because every level of every column is tested.
SIGNIFICANCE_LEVEL = 1e-6


def find_new_groups(reference: pd.Series, review: pd.Series) -> dict[str, np.ndarray]:
    """Find the material groups of `review` whose values never occur in `reference`.

    Parameters
    ----------
    reference, review : Series
        One column's values in each vintage. Missing values belong to no group.

    Returns
    -------
    dict[str, ndarray of shape (n_review,)]
        Disjoint row masks by group name: a level, or the range below or above the reference's.
    """
    seen = reference.dropna().unique()
    if not len(seen):
        return {}
    # Without a shift, k given rows all fall in `review` with a probability of at most its share to the k.
    review_share = review.count() / (review.count() + reference.count())
    chance_count = np.log(SIGNIFICANCE_LEVEL) / np.log(review_share) if review_share else np.inf
    min_count = max(MIN_GROUP_ROW_COUNT, MIN_GROUP_SHARE * len(review), chance_count)
    groups: dict[str, pd.Series] = {}
    is_numeric = not is_category(reference)
    if not is_numeric or len(seen) <= MAX_DISCRETE_VALUE_COUNT:
        counts = review[~review.isin(seen)].value_counts()
        groups = {
            format_number(level) if is_numeric else str(level): review == level
            for level in counts.index[counts >= min_count]
        }
    if is_numeric:
        is_ungrouped = ~np.any([np.zeros(len(review), dtype=bool), *groups.values()], axis=0)
        low, high = reference.min(), reference.max()
        groups[f"under {format_number(low)}"] = (review < low) & is_ungrouped
        groups[f"over {format_number(high)}"] = (review > high) & is_ungrouped
    return {name: mask.to_numpy() for name, mask in groups.items() if mask.sum() >= min_count}
