"""Bins that are fitted on one sample and applied to any other."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# Reserved bin names. They are codes in stored runs and JSON, and `reporting.labels` gives their labels.
MISSING_BIN = "(missing)"
UNSCORED_BIN = "(unscored)"
OTHER_LEVELS_BIN = "(other levels)"
UNSEEN_LEVELS_BIN = "(not in the source)"


def is_category(column: pd.Series) -> bool:
    """Return whether `column` has a categorical dtype."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def get_level_codes(column: pd.Series) -> np.ndarray:
    """Return the category codes of `column`, shifted so that 0 is a missing value."""
    return column.cat.codes.to_numpy().astype(np.intp) + 1


def get_level_names(column: pd.Series) -> list[str]:
    """Return the level names of `column`, indexed as in `get_level_codes`."""
    return [MISSING_BIN, *map(str, column.cat.categories)]


def format_number(value: float) -> str:
    """Return `value` as part of a bin's name."""
    return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:,.6g}"


def name_special_bin(code: float) -> str:
    """Return the name of the bin of the special value `code`."""
    return f"(special value {code:.12g})"


def compute_quantile_edges(
    values: np.ndarray, bin_count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return the inclusive upper edges of about `bin_count` quantile bins of `values`.

    The last bin has no edge. Tied values share a bin. `weights` are the sampling weights of `values`.
    """
    counts: np.ndarray
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= bin_count:
        return distinct[:-1]
    if weights is not None:
        is_known = ~np.isnan(values)
        counts = np.bincount(np.searchsorted(distinct, values[is_known]), weights[is_known])
    positions = np.arange(1, bin_count) * counts.sum() / bin_count
    quantile_indices = np.searchsorted(
        np.cumsum(counts), np.floor(positions) if weights is None else positions
    )
    edges, repeats = np.unique(distinct[quantile_indices], return_counts=True)
    # A value that fills whole bins gets its own, or it would absorb the values just below it.
    preceding_indices = np.searchsorted(distinct, edges[repeats > 1]) - 1
    edges = np.union1d(edges, distinct[preceding_indices[preceding_indices >= 0]])
    return edges[edges < distinct[-1]]


@dataclass(frozen=True)
class Bins:
    """Bin 0 holds missing values. Numbers have `edges`; categories map each level through `lookup`."""

    names: list[str]
    edges: np.ndarray | None = None
    lookup: np.ndarray | None = None
    # Each has its own bin, after the ranges.
    special_values: tuple[float, ...] = ()

    @classmethod
    def from_column(
        cls,
        column: pd.Series,
        bin_count: int,
        *,
        min_loan_count: int = 1,
        weights: np.ndarray | None = None,
        special_values: tuple[float, ...] = (),
    ) -> Bins:
        """Fit quantile bins to a numeric column, or level bins to a categorical one.

        Parameters
        ----------
        column : Series
            The reference sample.
        bin_count : int
            The number of quantile bins, or of the most frequent levels that get their own bin.
        min_loan_count : int
            Levels with fewer rows go to `OTHER_LEVELS_BIN`.
        weights : ndarray of shape (row,), optional
            The sampling weights, for the quantiles.
        special_values : tuple of float
            The codes of a numeric column that stand for no quantity.

        Returns
        -------
        Bins
            The fitted bins.
        """
        if not is_category(column):
            quantities = column.mask(column.isin(special_values)) if special_values else column
            edges = compute_quantile_edges(quantities.to_numpy(), bin_count, weights)
            names = [MISSING_BIN, *_format_ranges(edges), *map(name_special_bin, special_values)]
            return cls(names, edges=edges, special_values=special_values)
        names = get_level_names(column)
        counts = np.bincount(get_level_codes(column), minlength=len(names))
        largest = np.argsort(-counts[1:], kind="stable")[:bin_count] + 1
        retained = np.sort(largest[counts[largest] >= min_loan_count])
        lookup = np.where(counts > 0, len(retained) + 1, len(retained) + 2)
        lookup[0], lookup[retained] = 0, np.arange(1, len(retained) + 1)
        return cls(
            [MISSING_BIN, *(names[level] for level in retained), OTHER_LEVELS_BIN, UNSEEN_LEVELS_BIN],
            lookup=lookup,
        )

    def __len__(self) -> int:
        return len(self.names)

    def transform(self, column: pd.Series) -> np.ndarray:
        """Return the bin index of each value of `column`."""
        if self.lookup is not None:
            return self.lookup[get_level_codes(column)]
        assert self.edges is not None
        values = column.to_numpy()
        indexes = np.where(np.isnan(values), 0, np.searchsorted(self.edges, values) + 1)
        for index, code in enumerate(self.special_values, len(self.edges) + 2):
            indexes[values == code] = index
        return indexes

    def count_rows(self, column: pd.Series) -> np.ndarray:
        """Return the number of values of `column` in each bin."""
        return np.bincount(self.transform(column), minlength=len(self))


def _format_ranges(edges: np.ndarray) -> list[str]:
    if not len(edges):
        return ["any value"]
    for digits in range(4, 18):
        edge_labels = [f"{edge:,.0f}" if abs(edge) >= 10**digits else f"{edge:,.{digits}g}" for edge in edges]
        if len(set(edge_labels)) == len(edge_labels):
            break
    inner_labels = [f"over {edge_labels[i]} to {edge_labels[i + 1]}" for i in range(len(edge_labels) - 1)]
    return [f"up to {edge_labels[0]}", *inner_labels, f"over {edge_labels[-1]}"]
