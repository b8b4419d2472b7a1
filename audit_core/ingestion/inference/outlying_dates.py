"""Detection of issue dates far from the rest: typing errors and placeholders."""

import numpy as np

MAX_GAP_MONTHS = 18
MAX_STRAY_SHARE, MAX_STRAY_COUNT = 0.01, 100
# A placeholder such as 1900-01-01 can be frequent, but it is decades away.
PLACEHOLDER_GAP_MONTHS, MAX_PLACEHOLDER_SHARE = 240, 0.2


def find_outlying_dates(issued: np.ndarray, file: np.ndarray) -> np.ndarray:
    """Return a mask of the rows that a long gap separates from the bulk of every file.

    Parameters
    ----------
    issued, file
        Shape (row_count,): the month index, which may be NaN, and the file index.

    Returns
    -------
    numpy.ndarray
    """
    is_dated = ~np.isnan(issued)
    if not is_dated.any():
        return is_dated
    bounds = np.array(
        [_find_bulk_range(issued[is_dated & (file == index)]) for index in np.unique(file[is_dated])]
    )
    return (issued < bounds.min() - MAX_GAP_MONTHS) | (issued > bounds.max() + MAX_GAP_MONTHS)


def _find_bulk_range(issued: np.ndarray) -> tuple[float, float]:
    months, counts = np.unique(issued, return_counts=True)
    starts = np.flatnonzero(np.diff(months, prepend=-np.inf) > MAX_GAP_MONTHS)
    first_months, last_months = months[starts], np.maximum.reduceat(months, starts)
    sizes = np.add.reduceat(counts, starts)
    largest = sizes.argmax()
    distances = np.maximum(first_months - last_months[largest], first_months[largest] - last_months)
    is_stray = sizes <= np.where(
        distances > PLACEHOLDER_GAP_MONTHS,
        MAX_PLACEHOLDER_SHARE * len(issued),
        min(MAX_STRAY_SHARE * len(issued), MAX_STRAY_COUNT),
    )
    is_stray[largest] = False
    return first_months[~is_stray].min(), last_months[~is_stray].max()
