"""Detection of features that encode the issue date or the row order."""

import re

import numpy as np
import pandas as pd

from audit_core.ingestion.inference.dtypes import normalize_role_name
from audit_core.ingestion.inference.rank_agreement import (
    MIN_ROW_COUNT,
    compute_modal_share,
    compute_rank_agreement,
)
from audit_core.metrics.binning import is_category

MIN_DATE_AGREEMENT = 0.97
# A column with a more frequent value marks a change of policy, not a date.
MAX_MODAL_SHARE = 0.4
# With fewer issue periods, a change of unit or of population orders the periods too.
MIN_PERIOD_COUNT = 4
# The range of day numbers, timestamps and years is small beside their distance from the epoch.
MAX_RELATIVE_RANGE = 0.25
DAYS_PER_MONTH = 365.25 / 12
# Months, days, seconds, milliseconds, microseconds and nanoseconds.
UNITS_PER_MONTH = (1, DAYS_PER_MONTH, *(DAYS_PER_MONTH * 86_400 * 1000**power for power in range(4)))
TERM_STEP_MONTHS = 6
MIN_PHASE_CONCENTRATION = 0.8
MAX_TERM_DEVIATION_MONTHS = 1.0
MIN_ROW_CORRELATION = 0.99
TERM_NAME_PATTERN = r"term|tenor|duration"
QUANTITY_NAME_PATTERN = r"amount|amnt|amt|income|revenue|salary|balance|principal|exposure|limit|value|price"


def encodes_issue_date(column: pd.Series, issued: pd.Series) -> bool:
    """Return whether `column` is a monotone function of the month indexes `issued`, up to a short lag."""
    if compute_rank_agreement(column, issued) < MIN_DATE_AGREEMENT:
        return False
    if not is_category(column) and _has_epoch_offset(column):
        is_year = column.dropna().between(1950, 2100).all()
        return bool(is_year) or compute_modal_share(column) <= MAX_MODAL_SHARE
    return issued.nunique() >= MIN_PERIOD_COUNT and compute_modal_share(column) <= MAX_MODAL_SHARE


def encodes_maturity_date(column: pd.Series, issued: pd.Series, term: pd.Series | None) -> bool:
    """Return whether a numeric column is the issue date plus the loan's term.

    Parameters
    ----------
    column
        Numbers in any unit of time and from any epoch, or YYYYMM or YYYYMMDD.
    issued
        Month indexes.
    term
        Months. Without it, terms are taken to be multiples of `TERM_STEP_MONTHS`.

    Returns
    -------
    bool
    """
    is_complete = column.notna() & issued.notna()
    values, months = column[is_complete].to_numpy(), issued[is_complete].to_numpy()
    # A constant passes both tests if the issue months hardly vary.
    if len(values) < MIN_ROW_COUNT or _compute_phase_concentration(months) > MIN_PHASE_CONCENTRATION / 2:
        return False
    candidates = [values / unit for unit in UNITS_PER_MONTH]
    candidates += [digits // 100 * 12 + digits % 100 for digits in (values, values // 100)]
    return any(
        _compute_phase_concentration(candidate - months) > MIN_PHASE_CONCENTRATION
        or (term is not None and (candidate - months - term[is_complete]).std() < MAX_TERM_DEVIATION_MONTHS)
        for candidate in candidates
    )


def encodes_row_order(name: str, values: np.ndarray) -> bool:
    """Return whether the `values` of the column `name` in one file are serial numbers or timestamps.

    A sort key is monotone too, but it has ties, follows its own distribution or is named as a quantity.
    """
    values = values[~np.isnan(values)]
    if len(values) < MIN_ROW_COUNT or re.search(QUANTITY_NAME_PATTERN, normalize_role_name(name)):
        return False
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    if (steps < 0).any() or np.count_nonzero(steps) < MIN_ROW_COUNT / 2:
        return False
    is_serial = (steps > 0).all() and (values == np.round(values)).all()
    is_linear = abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) >= MIN_ROW_CORRELATION
    has_epoch_offset = _has_epoch_offset(pd.Series(values))
    return bool((is_serial and has_epoch_offset) or (is_linear and (is_serial or has_epoch_offset)))


def _has_epoch_offset(column: pd.Series) -> bool:
    return bool(column.max() - column.min() < MAX_RELATIVE_RANGE * column.min())


def _compute_phase_concentration(months: np.ndarray) -> float:
    """Return the mean resultant length of `months` modulo `TERM_STEP_MONTHS`: 1 if all are congruent."""
    return float(abs(np.exp(2j * np.pi * (months % TERM_STEP_MONTHS) / TERM_STEP_MONTHS).mean()))
