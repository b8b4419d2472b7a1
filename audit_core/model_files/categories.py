"""Matching of a column's texts to the categories of a model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from audit_core.ingestion.parsing.raw_column import MISSING_VALUE_TOKENS, normalize_levels

NO_MATCH = -1


def match_categories(column: pd.Series, index_by_category: Mapping[str, int]) -> np.ndarray:
    """Return the index of each value of the categorical `column` in `index_by_category`, or `NO_MATCH`.

    An exact match takes precedence over one that ignores case, spacing and a zero fraction.
    """
    index_by_key = dict(
        zip(_normalize_texts(list(index_by_category)), index_by_category.values(), strict=True)
    )
    levels = list(column.cat.categories)
    indexes = [
        index_by_category.get(level, index_by_key.get(key, NO_MATCH))
        for level, key in zip(levels, _normalize_texts(levels), strict=True)
    ]
    return np.array([*indexes, NO_MATCH])[column.cat.codes.to_numpy()]


def mask_missing_texts(column: pd.Series) -> np.ndarray:
    """Return whether each value of the categorical `column` is a missing-value token."""
    levels = [level for level in column.cat.categories if level.lower() in MISSING_VALUE_TOKENS]
    return column.isin(levels).to_numpy()


def _normalize_texts(texts: list[str]) -> list[str]:
    return normalize_levels(pd.Series(texts, dtype="str").str.strip()).tolist() if texts else []
