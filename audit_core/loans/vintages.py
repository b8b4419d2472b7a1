"""Vintage names: a year, a quarter, a month, a range of those, or a file name."""

import re

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.months import format_month, parse_month

ALL_LOANS = "all"
YEAR, QUARTER, MONTH = 12, 3, 1
MIN_SOURCE_DEFAULT_COUNT = 20
PREFERRED_SOURCE_DEFAULT_COUNT = 300
# Fewer loans are a stray handful, unless they are this share of a small portfolio.
MIN_VINTAGE_LOAN_COUNT, MIN_VINTAGE_SHARE = 100, 0.05
MIN_TARGET_EXPECTED_DEFAULT_COUNT = 20


def format_period(first_month: int, months: int) -> str:
    """Return the name of the period of length `months` that starts at the month index `first_month`."""
    if months == MONTH:
        return format_month(first_month)
    year = first_month // 12
    return str(year) if months == YEAR else f"{year}Q{first_month % 12 // 3 + 1}"


def format_month_range(first_month: int, last_month: int) -> str:
    """Return the shortest name of the range from `first_month` to `last_month`, inclusive."""
    months = next(
        size for size in (YEAR, QUARTER, MONTH) if first_month % size == 0 and (last_month + 1) % size == 0
    )
    start, end = format_period(first_month, months), format_period(last_month + 1 - months, months)
    return start if start == end else f"{start}..{end}"


def parse_month_span(vintage: str) -> tuple[int, int] | None:
    """Return the first and last month index of `vintage`, or None if it is not a period."""
    bounds = re.split(r"\s*(?:\.\.|:|–| to )\s*|(?<=^\d{4})-(?=\d{4}$)", vintage.strip())
    first_month, last_month = parse_month(bounds[0]), parse_month(bounds[-1])
    if first_month is None or last_month is None or len(bounds) > 2:
        return None
    return first_month, last_month - 1 + (
        YEAR if len(bounds[-1]) == 4 else QUARTER if "q" in bounds[-1].lower() else MONTH
    )


def select_vintage_rows(loans: LoanDataset, vintage: str) -> np.ndarray:
    """Return the row indexes of `vintage` in `loans`. Raises InputError if it is invalid or empty."""
    if vintage == ALL_LOANS:
        return np.arange(len(loans))
    span = parse_month_span(vintage)
    if vintage in loans.file_names:
        rows = np.flatnonzero(loans.file == loans.file_names.index(vintage))
    elif loans.issued is None:
        raise InputError(
            f"Vintage '{vintage}' cannot be found: these loans have no issue date column.",
            code=ErrorCode.INVALID_VINTAGE,
            vintage=vintage,
        )
    elif span is None:
        raise InputError(
            f"'{vintage}' is not a vintage. Write 2013, 2013Q4, 2013-12, 2010..2012 or a file's name.",
            code=ErrorCode.INVALID_VINTAGE,
            vintage=vintage,
        )
    else:
        rows = np.flatnonzero((loans.issued >= span[0]) & (loans.issued <= span[1]))
    if not len(rows):
        raise InputError(
            f"Vintage '{vintage}' is empty. These loans have: {', '.join(list_vintages(loans))}.",
            code=ErrorCode.INVALID_VINTAGE,
            vintage=vintage,
        )
    return rows


def list_vintages(loans: LoanDataset, months: int = YEAR) -> list[str]:
    """Return the non-empty periods of length `months` in `loans` or, without issue dates, the files."""
    if loans.issued is None:
        files = [loans.file_names[file_index] for file_index in np.unique(loans.file)]
        return files if len(files) > 1 else [ALL_LOANS]
    return [
        format_period(int(period) * months, months) for period in np.unique(pd.unique(loans.issued) // months)
    ]


def infer_period_length(loans: LoanDataset) -> int:
    """Return the longest period length, in months, that splits `loans` into several vintages."""
    return next((months for months in (YEAR, QUARTER) if len(list_vintages(loans, months)) > 1), MONTH)


def suggest_target(loans: LoanDataset, source: str | None) -> str | None:
    """Return the default target in `loans`, or None if no loan is later than `source`.

    It is the latest vintage whose outcomes the newest file changed, or else the latest that is large enough.
    A newest file that shares no month with the others is one vintage. With a performance history, it is the
    loans whose windows are incomplete, or else the latest vintage with enough loan-months.
    """
    if loans.issued is None:
        latest = list_vintages(loans)[-1]
        return None if latest in (ALL_LOANS, source) else latest
    source_end = -1 if source is None else loans.issued[select_vintage_rows(loans, source)].max()
    issued, is_labelled = loans.issued, ~np.isnan(loans.label)
    min_count = min(MIN_VINTAGE_LOAN_COUNT, MIN_VINTAGE_SHARE * len(loans))
    default_rate = loans.label[is_labelled].mean() if is_labelled.any() else 0.0
    has_new_outcome = is_labelled if loans.has_new_outcome is None else is_labelled & loans.has_new_outcome

    def select_span(span: tuple[int, int]) -> np.ndarray:
        return (issued >= span[0]) & (issued <= span[1])

    def is_large_enough(span: tuple[int, int]) -> bool:
        loan_count = min(select_span(span).sum(), (issued < span[0]).sum())
        return bool(span[0] > source_end and loan_count >= min_count)

    if loans.history is not None and (performance := loans.schema.performance):
        first_month = max(loans.history.as_of - performance.default_horizon, int(source_end)) + 1
        young_span = first_month, min(int(issued.max()), loans.history.as_of)
        if (
            is_large_enough(young_span)
            and np.nansum(loans.label[issued < first_month]) >= MIN_SOURCE_DEFAULT_COUNT
        ):
            return format_month_range(*young_span)

    def has_new_outcomes(span: tuple[int, int]) -> bool:
        is_inside = select_span(span)
        if loans.history:
            loan_years = np.clip(loans.history.as_of - issued[is_inside], 0, YEAR).sum() / YEAR
            return bool(loan_years * default_rate >= MIN_TARGET_EXPECTED_DEFAULT_COUNT)
        return bool(
            has_new_outcome[is_inside].sum() >= min_count
            and is_labelled[is_inside].sum() * default_rate >= MIN_TARGET_EXPECTED_DEFAULT_COUNT
        )

    is_newest = loans.file == loans.file.max()
    file_span = int(issued[is_newest].min()), int(issued[is_newest].max())
    if (
        is_newest[select_span(file_span)].all()
        and is_large_enough(file_span)
        and (file_span[1] == issued.max() or has_new_outcomes(file_span))
    ):
        return format_month_range(*file_span)
    for months in (YEAR, QUARTER, MONTH):
        starts = np.unique(issued // months).astype(int)[::-1] * months
        spans = list(filter(is_large_enough, ((int(start), int(start) + months - 1) for start in starts)))
        if spans:
            return format_period(next(filter(has_new_outcomes, spans), spans[0])[0], months)
    return None


def suggest_source(loans: LoanDataset, target: str | None) -> str:
    """Return the latest period of `loans` with outcomes before `target`, extended back to enough defaults.

    Raises InputError if no loan precedes `target`.
    """
    if target is None:
        return ALL_LOANS
    if loans.issued is None:
        return next(name for name in list_vintages(loans) if name != target)
    start = int(loans.issued[select_vintage_rows(loans, target)].min())
    is_earlier = loans.issued < start
    if not is_earlier.any():
        raise InputError(
            f"No loans were issued before {target}, so there is no reference vintage to compare it with.",
            code=ErrorCode.INVALID_VINTAGE,
            target=target,
        )
    if (is_labelled := is_earlier & ~np.isnan(loans.label)).any():
        is_earlier &= loans.issued // YEAR <= loans.issued[is_labelled].max() // YEAR
    earliest, last_month = int(loans.issued[is_earlier].min()), int(loans.issued[is_earlier].max())
    if loans.history is not None and is_labelled.any():
        # The reference has complete windows only.
        earliest, last_month = int(loans.issued[is_labelled].min()), int(loans.issued[is_labelled].max())
    elif start >= last_month // YEAR * YEAR + YEAR:
        last_month = last_month // YEAR * YEAR + YEAR - 1
    first_month = last_month - YEAR + 1
    while (
        first_month > earliest
        and np.nansum(loans.label[is_earlier & (loans.issued >= first_month)])
        < PREFERRED_SOURCE_DEFAULT_COUNT
    ):
        first_month -= YEAR
    lower_bound = earliest // YEAR * YEAR if loans.history is None else earliest
    return format_month_range(max(first_month, lower_bound), last_month)


def format_preceding_range(loans: LoanDataset, target: str) -> str:
    """Return the name of the range of all `loans` before `target`. Raises InputError if there is none."""
    latest = suggest_source(loans, target)
    if loans.issued is None or (span := parse_month_span(latest)) is None:
        return latest
    return format_month_range(int(loans.issued.min()) // YEAR * YEAR, span[1])


def check_source(
    loans: LoanDataset,
    name: str,
    source_rows: np.ndarray,
    *,
    min_default_count: int = MIN_SOURCE_DEFAULT_COUNT,
) -> None:
    """Check that a model can be trained on the source vintage.

    Parameters
    ----------
    loans
        The dataset.
    name, source_rows
        The name of the source vintage, and its row indexes.
    min_default_count
        The minimum size of each class.

    Raises
    ------
    InputError
        If either class is too small.
    """
    repaid_count, default_count = np.bincount(
        loans.get_labels(loans.select_labelled(source_rows)), minlength=2
    )
    subject = "The file" if name == ALL_LOANS else f"The reference vintage {name}"
    if not repaid_count + default_count:
        remedy = "Add an older vintage."
        history, issued = loans.history, loans.issued
        if history and issued is not None and (issued[source_rows] + 1 < history.first_period).any():
            first_period = format_month(history.first_period)
            remedy = f"Add the earlier performance months: the history starts in {first_period}."
        raise InputError(
            f"{subject} has no outcomes yet, so no model can be fitted on it. {remedy}",
            code=ErrorCode.INSUFFICIENT_DATA,
            vintage=name,
            default_count=int(default_count),
            repaid_count=int(repaid_count),
        )
    if not repaid_count or not default_count:
        raise InputError(
            f"{subject} has only one class in '{loans.schema.label or 'the performance history'}': "
            f"{default_count:,} defaults and {repaid_count:,} repaid loans. Both are needed."
            + (
                f" A blank outcome counts as an open loan, and {open_count:,} are open or blank."
                if (open_count := len(source_rows) - repaid_count - default_count)
                else ""
            ),
            code=ErrorCode.INSUFFICIENT_DATA,
            vintage=name,
            default_count=int(default_count),
            repaid_count=int(repaid_count),
        )
    if min(repaid_count, default_count) < min_default_count:
        raise InputError(
            f"{subject} has {default_count:,} defaults and {repaid_count:,} repaid loans; at least "
            f"{min_default_count} of each are needed. Choose a wider reference, such as a range of years.",
            code=ErrorCode.INSUFFICIENT_DATA,
            vintage=name,
            default_count=int(default_count),
            repaid_count=int(repaid_count),
        )


def check_disjoint(loans: LoanDataset, source: str, target: str) -> None:
    """Check that two vintages have no row in common.

    Parameters
    ----------
    loans
        The dataset.
    source, target
        Vintage names.

    Raises
    ------
    InputError
        If they overlap, or either is invalid.
    """
    if np.isin(select_vintage_rows(loans, target), select_vintage_rows(loans, source), kind="table").any():
        raise InputError(
            f"The reference vintage ({source}) and the review vintage ({target}) share loans. Choose two "
            "that don't.",
            code=ErrorCode.INVALID_VINTAGE,
            source=source,
            target=target,
        )
