"""The loans and outcomes that can be known at the as-of date."""

from dataclasses import replace

import numpy as np
lazy from scipy import stats

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.loans.horizons import get_outcome_horizon
from audit_core.loans.months import format_month
from audit_core.loans.vintages import parse_month_span
from audit_core.protocol import Protocol

MAX_RECENT_RATE_RATIO = 0.75
SIGNIFICANCE_LEVEL = 0.001


def parse_as_of(as_of: str) -> int:
    """Return the last month index of the period `as_of`. Raises InputError if it is not a date."""
    if (span := parse_month_span(as_of)) is None:
        raise InputError(
            f"'{as_of}' is not a date. Write the as-of date like 2012-12.",
            code=ErrorCode.INVALID_SETTING,
            as_of=as_of,
        )
    return span[1]


def check_as_of(as_of: str, latest_month: int) -> None:
    """Raise InputError if `as_of` precedes `latest_month`, the month index of an event in the loans."""
    if parse_as_of(as_of) < latest_month:
        raise InputError(
            f"The as-of date {as_of} is before the loans' latest date, {format_month(latest_month)}.",
            code=ErrorCode.INVALID_SETTING,
            as_of=as_of,
            latest_date=format_month(latest_month),
        )


def apply_as_of(loans: LoanDataset, protocol: Protocol) -> LoanDataset:
    """Exclude loans issued after the as-of date, and clear fixed-horizon outcomes of younger loans.

    Parameters
    ----------
    loans
        The dataset as filed.
    protocol
        Without `as_of`, the loans are returned unchanged.

    Returns
    -------
    LoanDataset
        With a finding for each change.

    Raises
    ------
    InputError
        If `protocol.as_of` is not a date, or precedes every loan.
    """
    if not protocol.as_of or loans.issued is None:
        return loans
    as_of, horizon = parse_as_of(protocol.as_of), get_outcome_horizon(loans, protocol)
    is_future = loans.issued > as_of
    if is_future.all():
        check_as_of(protocol.as_of, int(loans.issued.max()))
    is_incomplete = ~is_future & (as_of - loans.issued < (horizon or 0)) & ~np.isnan(loans.label)
    findings = [
        DataQualityFinding(
            check=check,
            column=column,
            values={"row_count": int(mask.sum()), "as_of": format_month(as_of), **values},
        )
        for check, column, mask, values in (
            (QualityCheck.DATE_AFTER_AS_OF, loans.schema.date, is_future, {}),
            (QualityCheck.INCOMPLETE_WINDOW, loans.schema.label, is_incomplete, {"horizon": horizon or 0}),
        )
        if mask.any()
    ]
    reason, unscored = ExclusionReason(code=ExclusionCode.DATE_AFTER_AS_OF), loans.unscored
    if unscored is not None and unscored.issued is not None:
        unscored = unscored.exclude_rows({reason: unscored.issued > as_of})
    return replace(
        loans,
        label=np.where(is_incomplete, np.nan, loans.label),
        findings=(*loans.findings, *findings),
        unscored=unscored,
    ).exclude_rows({reason: is_future})


def check_complete_windows(loans: LoanDataset, protocol: Protocol) -> None:
    """Check that a fixed-horizon label without an as-of date shows no sign of incomplete windows.

    Parameters
    ----------
    loans
        The dataset as filed.
    protocol
        The requested settings. Months after its `target` are ignored.

    Raises
    ------
    AmbiguityError
        If the default rate of the last months is far below that of the months before.
    """
    if loans.history is not None:
        return
    if protocol.as_of or loans.issued is None or not (horizon := get_outcome_horizon(loans, protocol)):
        return
    span = parse_month_span(protocol.target or "")
    is_used = ~np.isnan(loans.label) & (loans.issued <= (span[1] if span else np.inf))
    if not is_used.any():
        return
    issued, label = loans.issued[is_used], loans.label[is_used]
    # The quantile ignores a few stray loans after the last full month.
    start = int(np.quantile(issued, 0.995, method="lower")) - max(horizon // 4, 1) + 1
    recent, earlier = label[issued >= start], label[(issued < start) & (issued >= start - horizon)]
    if not len(earlier) or recent.mean() >= MAX_RECENT_RATE_RATIO * earlier.mean():
        return
    table = [np.bincount(side.astype(int), minlength=2) for side in (recent, earlier)]
    if stats.fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE_LEVEL:
        raise AmbiguityError(
            f"The default rate in '{loans.schema.label}' falls from {earlier.mean():.1%} to "
            f"{recent.mean():.1%} for loans issued from {format_month(start)}. They may have been observed "
            f"for less than the outcome's {horizon} months, so the as-of date is needed.",
            code=ErrorCode.MISSING_AS_OF,
            column=loans.schema.label,
            horizon=horizon,
        )
