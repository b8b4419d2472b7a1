"""Cohort axes: issue periods, segments or, with neither, clusters of the other features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from sklearn.cluster import KMeans

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import format_month_range
from audit_core.metrics.binning import Bins, compute_quantile_edges, is_category
from audit_core.metrics.contingency import build_contingency_table
from audit_core.parallel import limit_openmp_threads
from audit_core.stability.result import CLUSTER_AXIS, MERGED_COHORT, PERIOD_AXIS, Cohort

PERIOD_COUNT, MAX_SEGMENT_COUNT, CLUSTER_COUNT = 8, 12, 4
MIN_COHORT_DEFAULT_COUNT = 20
# Clustering on correlated features would narrow its range, and so weaken its effect, by construction.
MAX_CLUSTERING_CORRELATION = 0.3


@dataclass(frozen=True)
class CohortAxis:
    """A partition of the rows: `codes` holds each row's index into `cohorts`."""

    name: str
    cohorts: Sequence[Cohort]
    codes: np.ndarray


def build_cohort_axes(loans: LoanDataset, rows: np.ndarray, extra_columns: Sequence[str]) -> list[CohortAxis]:
    """Build the period axis, the segment axis and one axis per extra column.

    Parameters
    ----------
    loans : LoanDataset
        The portfolio.
    rows : ndarray
        Indices of the labelled rows to partition.
    extra_columns : sequence of str
        Cohort columns besides the segment column.

    Returns
    -------
    list of CohortAxis
        The axes that have more than one cohort.

    Raises
    ------
    InputError
        If a cohort column is missing or excluded.
    """
    label, axes = loans.get_labels(rows), []
    if loans.issued is not None:
        axes.append(_build_period_axis(loans.issued[rows], label))
    for name in dict.fromkeys(name for name in (loans.schema.segment, *extra_columns) if name):
        if name not in loans.features and name not in loans.groups:
            raise InputError(
                f"The cohort column '{name}' is missing from these loans, or was excluded.",
                code=ErrorCode.UNKNOWN_COLUMN,
                column=name,
            )
        column = loans.get_column(name).iloc[rows]
        bins = Bins.from_column(column, MAX_SEGMENT_COUNT if is_category(column) else CLUSTER_COUNT)
        axes.append(_merge_small_cohorts(name, bins.names, bins.transform(column), label))
    return [axis for axis in axes if len(axis.cohorts) > 1]


def build_cluster_axes(
    features: pd.DataFrame, label: np.ndarray, names: Sequence[str]
) -> dict[str, list[CohortAxis]]:
    """Build a k-means axis per feature, from the numeric features that are uncorrelated with it.

    Parameters
    ----------
    features : DataFrame
        Every feature.
    label : ndarray of shape (row,)
        Binary labels.
    names : sequence of str
        The features that need an axis.

    Returns
    -------
    dict
        By feature name, one axis, or none if fewer than two cohorts remain.
    """
    ranks = features.select_dtypes("number").rank(pct=True).fillna(0.5).astype(np.float32)
    ranks = ranks.loc[:, ranks.std() > 0]
    sample = ranks.iloc[:: len(ranks) // 5000 + 1]
    is_correlated, axes = sample.corr().abs() >= MAX_CLUSTERING_CORRELATION, {}
    for name in names:
        clustering_columns = (
            ranks.columns[~is_correlated[name] & (ranks.columns != name)] if name in ranks else ranks.columns
        )
        axes[name] = list[CohortAxis]()
        if len(clustering_columns) and len(sample[clustering_columns].drop_duplicates()) >= CLUSTER_COUNT:
            model = KMeans(CLUSTER_COUNT, n_init=1, random_state=0)
            with limit_openmp_threads():
                codes = model.fit(sample[clustering_columns]).predict(ranks[clustering_columns])
            axis = _merge_small_cohorts(CLUSTER_AXIS, range(1, CLUSTER_COUNT + 1), codes, label)
            axes[name] = [axis] if len(axis.cohorts) > 1 else []
    return axes


def _build_period_axis(issued: np.ndarray, label: np.ndarray) -> CohortAxis:
    codes = np.searchsorted(compute_quantile_edges(issued, PERIOD_COUNT), issued)
    while (
        codes.max() > 0
        and (minority_counts := build_contingency_table(codes, label, int(codes.max()) + 1).min(axis=1)).min()
        < MIN_COHORT_DEFAULT_COUNT
    ):
        codes = codes - (codes >= max(minority_counts.argmin(), 1))
    spans = [issued[codes == code] for code in range(codes.max() + 1)]
    return CohortAxis(
        PERIOD_AXIS, [format_month_range(int(span.min()), int(span.max())) for span in spans], codes
    )


def _merge_small_cohorts(
    name: str, cohorts: Sequence[Cohort], codes: np.ndarray, label: np.ndarray
) -> CohortAxis:
    """Merge the cohorts below `MIN_COHORT_DEFAULT_COUNT`, adding the next smallest until it is reached."""
    table = build_contingency_table(codes, label, len(cohorts))
    order = np.argsort(table.min(axis=1), kind="stable")
    merged_count = int((table.min(axis=1) < MIN_COHORT_DEFAULT_COUNT).sum())
    while (
        merged_count < len(order)
        and table[order[:merged_count]].any()
        and table[order[:merged_count]].sum(axis=0).min() < MIN_COHORT_DEFAULT_COUNT
    ):
        merged_count += 1
    retained = np.sort(order[merged_count:])
    lookup = np.full(len(cohorts), len(retained))
    lookup[retained] = np.arange(len(retained))
    merged_cohorts = [MERGED_COHORT] if table[order[:merged_count]].any() else []
    return CohortAxis(name, [*(cohorts[code] for code in retained), *merged_cohorts], lookup[codes])
