"""Loan maturity: a young vintage has open loans, and its closed loans are a biased sample."""

import re
from dataclasses import dataclass, replace

import numpy as np

from audit_core.loans.as_of import check_as_of, parse_as_of
from audit_core.loans.counts import count_outcomes
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.horizons import get_outcome_horizon
from audit_core.loans.months import format_month
from audit_core.loans.schema import normalize_name
from audit_core.loans.vintages import YEAR
from audit_core.monitoring.maturity_result import Maturity
from audit_core.protocol import Protocol

MIN_HORIZON_MONTHS = 3
MIN_HORIZON_DEFAULT_COUNT = 20
MAX_LAG_MONTHS = 12
CURVE_MONTHS, CURVE_YEARS = 60, 8
TERM_NAME_PATTERN = r"((loan|orig|original)_?)*(term|tenor)(_?(in_)?months)?"
MAX_RUNNING_SHARE = 0.25
MIN_DECLINE_LOAN_COUNT = 100


@dataclass(frozen=True)
class ObservationWindow:
    """How long each loan has been observed.

    Attributes
    ----------
    duration : ndarray of shape (n_loans,)
        The months from issue to the last payment.
    observed_months : ndarray of shape (n_loans,)
        The months from issue for which the outcome is known.
    as_of : int
        The month of the extract.
    lag : int
        The months from a last payment to its charge-off.
    """

    duration: np.ndarray
    observed_months: np.ndarray
    as_of: int
    lag: int

    @classmethod
    def from_loans(cls, loans: LoanDataset, protocol: Protocol) -> ObservationWindow | None:
        """Return the window of `loans`, or None if they lack usable issue and end dates.

        Raises `InputError` if `protocol.as_of` is not a date or precedes the latest date of the loans.
        """
        if loans.issued is None or loans.ended is None or np.isnan(loans.ended).all():
            return None
        defaulted = loans.label == 1
        if defaulted.any() and np.isnan(loans.ended[defaulted]).mean() > 0.5:
            return None  # A blank means "never paid" only where it is the exception.
        # The end date of an open loan may be a scheduled one, so it cannot date the extract.
        as_of = int(np.nanmax(np.r_[loans.ended[~np.isnan(loans.label)], loans.issued]))
        if protocol.as_of:
            check_as_of(protocol.as_of, as_of)
            as_of = parse_as_of(protocol.as_of)
        lag = protocol.charge_off_lag
        if lag is None:
            lag = _estimate_charge_off_lag(loans.ended[defaulted], as_of)
        return cls(np.nan_to_num(loans.ended - loans.issued).clip(0), as_of - lag - loans.issued, as_of, lag)

    def label_within_horizon(self, label: np.ndarray, horizon: int) -> np.ndarray:
        """Return `label` as default within `horizon` months: 0 for early repayment, NaN for younger loans."""
        return np.where(self.observed_months >= horizon, (label == 1) & (self.duration <= horizon), np.nan)


def _estimate_charge_off_lag(last_payments: np.ndarray, as_of: int) -> int:
    """Return the months before `as_of` at which the count of `last_payments` reaches a third of its peak."""
    months_elapsed = as_of - last_payments[~np.isnan(last_payments)]
    monthly_counts = np.bincount(
        months_elapsed[months_elapsed <= MAX_LAG_MONTHS].astype(int), minlength=MAX_LAG_MONTHS + 1
    )
    return int(np.argmax(monthly_counts >= monthly_counts.max() / 3))


def match_maturity(
    loans: LoanDataset, source: np.ndarray, target: np.ndarray, protocol: Protocol
) -> tuple[LoanDataset, Maturity]:
    """Relabel the loans at a common horizon, where the vintages require and allow it.

    Parameters
    ----------
    loans : LoanDataset
        All loans, with their original label.
    source, target : ndarray
        The row indexes of each vintage.
    protocol : Protocol
        The locked protocol.

    Returns
    -------
    loans
        LoanDataset: The loans with the label to evaluate.
    maturity
        Maturity: Which label that is, and the outcome counts.

    Raises
    ------
    InputError
        If `protocol.as_of` is invalid.
    """
    source_counts, target_counts = loans.count_outcomes(source), loans.count_outcomes(target)
    closed_counts = source_counts, target_counts
    max_open_share = protocol.thresholds.open_share_gap
    open_shares = [counts.open_share for counts in closed_counts]
    shares_differ = round(abs(source_counts.open_share - target_counts.open_share), 12) > max_open_share
    if not target_counts.labelled:
        return loans, Maturity(state="no_outcomes", ended=closed_counts)
    outcome_horizon = get_outcome_horizon(loans, protocol)
    if loans.history is not None:
        # Every label of a history has a complete window.
        return loans, Maturity(state="fixed_horizon", ended=closed_counts, horizon=outcome_horizon)
    window = ObservationWindow.from_loans(loans, protocol)
    if outcome_horizon and (window is None or protocol.as_of):
        return loans, _assess_fixed_horizon(loans, source, target, protocol, outcome_horizon)
    if window is None:
        if shares_differ:
            return loans, Maturity(state="unmatched", ended=closed_counts)
        is_truncated = (
            protocol.preset_config.match_maturity
            and max(open_shares) <= max_open_share
            and _lacks_open_loans(loans, target, protocol)
        )
        return loans, Maturity(state="truncated" if is_truncated else "unknown", ended=closed_counts)

    maturity = Maturity(
        state="comparable", ended=closed_counts, as_of=format_month(window.as_of), lag=window.lag
    )
    horizon = _find_common_horizon(window.observed_months[source], window.observed_months[target])
    if protocol.score_horizon and protocol.score_horizon <= horizon:
        horizon = protocol.score_horizon
    if (
        max(open_shares) <= max_open_share
        and _estimate_open_share(window, loans, source, target) > max_open_share
    ):
        early_label = np.where(window.duration <= horizon, loans.label, np.nan)
        horizon_counts = (
            count_outcomes(early_label[source], weights=loans.get_weights(source)),
            count_outcomes(early_label[target], weights=loans.get_weights(target)),
        )
        return loans, maturity.copy_with(state="ended_only", horizon=horizon, at_horizon=horizon_counts)

    maturity = maturity.copy_with(curves=_compute_default_curves(window, loans, np.r_[source, target]))
    if max(open_shares) <= max_open_share and horizon != protocol.score_horizon:
        return loans, maturity
    if horizon != protocol.score_horizon:
        horizon = _extend_horizon(window, loans.label, source, target, horizon)
    label = window.label_within_horizon(loans.label, horizon)
    source_at_horizon = count_outcomes(label[source], weights=loans.get_weights(source))
    horizon_counts = source_at_horizon, count_outcomes(label[target], weights=loans.get_weights(target))
    if (
        protocol.preset_config.match_maturity
        and horizon >= MIN_HORIZON_MONTHS
        and source_at_horizon.defaults >= MIN_HORIZON_DEFAULT_COUNT
    ):
        return replace(loans, label=label), maturity.copy_with(
            state="matched", horizon=horizon, at_horizon=horizon_counts
        )
    return loans, maturity.copy_with(state="unmatched") if max(open_shares) > max_open_share else maturity


def _assess_fixed_horizon(
    loans: LoanDataset, source: np.ndarray, target: np.ndarray, protocol: Protocol, horizon: int
) -> Maturity:
    """Return the maturity of a label that counts defaults within `horizon` months for every loan."""
    counts = loans.count_outcomes(source), loans.count_outcomes(target)
    if loans.issued is not None:
        # Whole months without outcomes are incomplete windows. Omitting them biases nothing.
        last_month = loans.issued[~np.isnan(loans.label)].max()
        source, target = (rows[loans.issued[rows] <= last_month] for rows in (source, target))
    source_share, target_share = (loans.count_outcomes(rows).open_share for rows in (source, target))
    if round(abs(source_share - target_share), 12) > protocol.thresholds.open_share_gap:
        return Maturity(state="unmatched", ended=counts)
    return Maturity(state="fixed_horizon", ended=counts, horizon=horizon)


def _lacks_open_loans(loans: LoanDataset, target: np.ndarray, protocol: Protocol) -> bool:
    """Return whether `target`, which lists no open loans and no end dates, must have had open loans.

    The evidence is terms that run past `protocol.as_of` or, failing that, a count of loans that falls away
    through the last year of the file.
    """
    if loans.issued is None:
        return False
    issued = loans.issued[target]
    terms = [
        column.to_numpy()[target]
        for name, column in loans.features.select_dtypes("number").items()
        if re.fullmatch(TERM_NAME_PATTERN, normalize_name(str(name)))
    ]
    if protocol.as_of:
        ages = parse_as_of(protocol.as_of) - issued
        if terms:
            return bool(np.mean(terms[0] > ages) > MAX_RUNNING_SHARE)
        if ages.min() >= CURVE_MONTHS:
            return False
    months_before_end = loans.issued.max() - loans.issued
    if issued.max() < loans.issued.max() or months_before_end.max() < YEAR:
        return False
    last, middle, first = np.bincount((months_before_end // (YEAR // 3)).astype(int))[:3]
    return bool(first >= MIN_DECLINE_LOAN_COUNT and 0 < last < middle < first and last < first / 2)


def _extend_horizon(
    window: ObservationWindow, label: np.ndarray, source: np.ndarray, target: np.ndarray, horizon: int
) -> int:
    """Return the first horizon from `horizon` on with enough source defaults, or else `horizon`."""
    for months in range(max(horizon, MIN_HORIZON_MONTHS), int(window.observed_months[target].max()) + 1):
        if np.nansum(window.label_within_horizon(label, months)[source]) >= MIN_HORIZON_DEFAULT_COUNT:
            return months
    return horizon


def _find_common_horizon(source_months: np.ndarray, target_months: np.ndarray) -> int:
    """Return the minimum of the observed months or, if that is too short, the smaller median."""
    horizon = int(min(source_months.min(), target_months.min()))
    return (
        horizon
        if horizon >= MIN_HORIZON_MONTHS
        else max(0, int(min(np.median(source_months), np.median(target_months))))
    )


def _estimate_open_share(
    window: ObservationWindow, loans: LoanDataset, source: np.ndarray, target: np.ndarray
) -> float:
    """Estimate the younger vintage's open share from the durations of the older vintage."""
    younger, older = sorted((source, target), key=lambda rows: window.observed_months[rows].mean())
    durations = np.sort(window.duration[loans.select_labelled(older)])
    return float(
        1
        - np.searchsorted(durations, window.observed_months[younger] + window.lag, side="right").mean()
        / len(durations)
    )


def _compute_default_curves(
    window: ObservationWindow, loans: LoanDataset, compared_rows: np.ndarray
) -> dict[str, list[float]]:
    assert loans.issued is not None
    issue_years = (loans.issued // 12).astype(int)
    years = sorted(np.unique(issue_years), key=lambda year: (year not in issue_years[compared_rows], -year))[
        :CURVE_YEARS
    ]
    curves = {}
    for year in sorted(years):
        rows = np.flatnonzero(issue_years == year)
        months = min(
            _find_common_horizon(window.observed_months[rows], window.observed_months[rows]), CURVE_MONTHS
        )
        rows = rows[window.observed_months[rows] >= months]
        if months >= MIN_HORIZON_MONTHS:
            weights = np.ones(len(rows)) if loans.weights is None else loans.weights[rows]
            is_default = loans.label[rows] == 1
            defaults = np.bincount(
                window.duration[rows][is_default].astype(int), weights[is_default], minlength=months + 1
            )
            curves[str(year)] = (np.cumsum(defaults[: months + 1]) / weights.sum()).tolist()
    return curves
