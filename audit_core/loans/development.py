"""The development sample: the loans that the lender's score was fitted on."""

import numpy as np

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import (
    ALL_LOANS,
    MIN_SOURCE_DEFAULT_COUNT,
    PREFERRED_SOURCE_DEFAULT_COUNT,
    YEAR,
    format_month_range,
    parse_month_span,
    select_vintage_rows,
    suggest_source,
)


def mask_development_rows(loans: LoanDataset, development: str) -> np.ndarray:
    """Return whether each of `loans` is in the vintage `development`, which may predate them all.

    Raises InputError if `development` is not a vintage, or is a period and the loans have no issue date.
    """
    span = None if development in loans.file_names else parse_month_span(development)
    if span and span[0] > span[1]:
        raise InputError(
            f"The development sample {development} ends before it starts.",
            code=ErrorCode.INVALID_VINTAGE,
            vintage=development,
        )
    if span and loans.issued is not None:
        return (loans.issued >= span[0]) & (loans.issued <= span[1])
    mask = np.zeros(len(loans), dtype=bool)
    mask[select_vintage_rows(loans, development)] = True
    return mask


def suggest_reference(loans: LoanDataset, target: str | None, development: str | None) -> str:
    """Return the default reference vintage.

    Parameters
    ----------
    loans
        The dataset.
    target, development
        The review vintage and the development sample, if there are any.

    Returns
    -------
    str
        The first year between the two, extended until it has enough defaults; otherwise `suggest_source`.

    Raises
    ------
    InputError
        If no loan precedes `target`, or a vintage is invalid.
    """
    fallback = suggest_source(loans, target)
    if not development or development == ALL_LOANS or not target or loans.issued is None:
        return fallback
    is_development = mask_development_rows(loans, development)
    last_development_month = loans.issued[is_development].max(initial=-1)
    target_start = loans.issued[select_vintage_rows(loans, target)].min()
    is_between = (loans.issued > last_development_month) & (loans.issued < target_start)
    if np.nansum(loans.label[is_between]) < MIN_SOURCE_DEFAULT_COUNT:
        return fallback
    first_month = max(int(loans.issued[is_between].min()) // YEAR * YEAR, int(last_development_month) + 1)
    last_month = first_month + YEAR - 1
    while (
        last_month < target_start
        and np.nansum(loans.label[is_between & (loans.issued <= last_month)]) < PREFERRED_SOURCE_DEFAULT_COUNT
    ):
        last_month += YEAR
    return format_month_range(first_month, min(last_month, int(target_start) - 1))
