"""A feature as counts by (cohort, bin, label), and the distances that follow from such counts."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from audit_core.metrics.binning import Bins, is_category
from audit_core.metrics.contingency import (
    build_contingency_table,
    compute_information_value,
    compute_midrank_shares,
    compute_shares,
    compute_somers_d,
    compute_woe,
    divide_or_nan,
)
from audit_core.stability.cohorts import CohortAxis
from audit_core.stability.result import DistanceMetric

NUMERIC_BIN_COUNT, CATEGORY_BIN_COUNT, COARSE_BIN_COUNT = 64, 32, 10
TRIM_QUANTILES = (0.01, 0.99)


@dataclass(frozen=True)
class BinnedFeature:
    """A feature's contingency table. Bins are ordered by value or, for categories, by weight of evidence."""

    bins: Bins
    # The `table` row of each of `bins`. Bins that are absent from the sample share the last, empty row.
    table_index: np.ndarray
    codes: np.ndarray
    label: np.ndarray
    # Sampling weights; None for unweighted rows. With weights, every table holds their sums.
    weights: np.ndarray | None
    table: np.ndarray
    # The distance from each bin to the next, in units of the feature's spread; None for categories.
    bin_spacing: np.ndarray | None
    coarse_membership: np.ndarray
    coarse_names: list[str]
    woe: np.ndarray

    @classmethod
    def from_column(
        cls,
        column: pd.Series,
        label: np.ndarray,
        weights: np.ndarray | None = None,
        special_values: tuple[float, ...] = (),
    ) -> BinnedFeature:
        """Bin `column` and count its rows, with optional sampling `weights`, by the binary `label`.

        Missing values and each of `special_values` have their own bin.
        """
        fit_bins = partial(Bins.from_column, column, weights=weights, special_values=special_values)
        bins = fit_bins(CATEGORY_BIN_COUNT if is_category(column) else NUMERIC_BIN_COUNT)
        codes = bins.transform(column)
        table = build_contingency_table(codes, label, len(bins), weights=weights)
        order, woe = np.arange(len(bins)), compute_woe(table)
        if is_category(column):
            order = np.argsort(woe, kind="stable")
        else:
            # The missing and special bins go to the end with similar risk.
            range_bins = _get_ordered_bins(bins)
            position = woe * np.sign(np.nan_to_num(compute_somers_d(table[range_bins])))
            position = np.where(position > 0, position, position - 1)
            position[range_bins] = 0
            order = np.argsort(position, kind="stable")
        order = order[table[order].sum(axis=1) > 0]
        table_index = np.full(len(bins), len(order))
        table_index[order] = np.arange(len(order))
        table, codes = np.vstack([table[order], [0, 0]]), table_index[codes].astype(np.uint8)

        coarse_bins = bins if is_category(column) else fit_bins(COARSE_BIN_COUNT)
        coarse_membership = np.zeros((len(coarse_bins), len(table)))
        representative_rows = np.zeros(len(order), dtype=int)
        representative_rows[codes] = np.arange(len(codes))
        coarse_membership[coarse_bins.transform(column.iloc[representative_rows]), np.arange(len(order))] = 1
        non_empty = np.flatnonzero(coarse_membership.any(axis=1))
        return cls(
            bins=bins,
            table_index=table_index,
            codes=codes,
            label=label,
            weights=weights,
            table=table,
            bin_spacing=None
            if is_category(column)
            else _compute_bin_spacing(column.mask(column.isin(special_values)).to_numpy(), codes),
            coarse_membership=coarse_membership[non_empty],
            coarse_names=[coarse_bins.names[index] for index in non_empty],
            woe=compute_woe(coarse_membership[non_empty] @ table) @ coarse_membership[non_empty],
        )

    def count_by_cohort(self, axis: CohortAxis | None, *, weight_power: int = 1) -> np.ndarray:
        """Return the contingency tables of the cohorts of `axis`, of shape (cohort, bin, 2).

        An `axis` of None is one cohort of all rows. Each row counts as its weight to `weight_power`.
        """
        bin_count, cohort_count = len(self.table), len(axis.cohorts) if axis else 1
        return build_contingency_table(
            axis.codes * bin_count + self.codes if axis else self.codes,
            self.label,
            cohort_count * bin_count,
            weights=None if self.weights is None else self.weights**weight_power,
        ).reshape(cohort_count, bin_count, 2)

    def compute_cell_weights(self, axis: CohortAxis | None) -> np.ndarray | None:
        """Return Σw² ÷ Σw, the variance per unit of count, in each cell of `count_by_cohort(axis)`.

        An empty cell has the value of its cohort and class. Returns None for unweighted rows.
        """
        if self.weights is None:
            return None
        sums, squares = (self.count_by_cohort(axis, weight_power=power) for power in (1, 2))
        by_class = divide_or_nan(squares.sum(axis=1, keepdims=True), sums.sum(axis=1, keepdims=True))
        return np.where(sums > 0, divide_or_nan(squares, sums), np.nan_to_num(by_class, nan=1.0))

    def count_rows(
        self, column: pd.Series, label: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (bin, 2) contingency table of another sample's `column`, `label` and `weights`."""
        return build_contingency_table(
            self.table_index[self.bins.transform(column)], label, len(self.table), weights=weights
        )

    def compute_rank_scores(self) -> np.ndarray:
        """Return each table row's centred mid-rank in value or level order, which ignores the label.

        Bins outside that order, such as the missing bin, score zero.
        """
        counts, scores = self.table.sum(axis=1), np.zeros(len(self.table))
        ordered_rows = self.table_index[_get_ordered_bins(self.bins)]
        ordered_rows = ordered_rows[counts[ordered_rows] > 0]
        scores[ordered_rows] = compute_midrank_shares(counts[ordered_rows]) - 0.5
        return scores

    def compute_distance(
        self, metric: DistanceMetric, tables: np.ndarray, reference: np.ndarray | None = None
    ) -> np.ndarray:
        """Compute the distance of each contingency table from a reference table.

        Parameters
        ----------
        metric : DistanceMetric
            The distance to compute.
        tables : ndarray of shape (..., bin, 2)
            Counts in this feature's bins.
        reference : ndarray, optional
            Broadcasts against `tables`. By default, the full sample's table.

        Returns
        -------
        ndarray of shape (...)
            Non-negative distances.
        """
        reference = self.table if reference is None else reference
        if metric == "somers":
            return np.nan_to_num(np.abs(compute_somers_d(tables) - compute_somers_d(reference)))
        if metric == "iv":
            return np.nan_to_num(
                np.abs(
                    compute_information_value(tables, self.woe)
                    - compute_information_value(reference, self.woe)
                )
            )
        share_difference = compute_shares(tables[..., 0] + tables[..., 1]) - compute_shares(
            reference[..., 0] + reference[..., 1]
        )
        if self.bin_spacing is None:
            return np.abs(share_difference).sum(axis=-1) / 2
        cdf_distance = np.abs(np.cumsum(share_difference, axis=-1))
        return cdf_distance.max(axis=-1) if metric == "ks" else cdf_distance[..., :-1] @ self.bin_spacing


def _get_ordered_bins(bins: Bins) -> slice:
    """Return the slice of `bins` without the missing and special bins."""
    return slice(1, len(bins) - len(bins.special_values))


def _compute_bin_spacing(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    trimmed = np.clip(values, *np.nanquantile(values, TRIM_QUANTILES))
    centres = np.bincount(codes, trimmed) / np.bincount(codes)
    return np.nan_to_num(np.r_[np.diff(centres), 0]) / (np.nanstd(trimmed) or 1.0)
