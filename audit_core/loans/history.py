"""Monthly performance, aggregated to one row per loan."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

# The default definition, unless the protocol states another: days past due, and months.
DEFAULT_DPD, DEFAULT_HORIZON = 90, 12


class StateCode(IntEnum):
    """The negative entries of `PerformanceHistory.states`. Any other entry is a number of days past due.

    Compare large arrays with a member's `value`: NumPy widens them to int64 for the member itself.
    """

    # No record: before the history starts, in a gap, after the loan left it, or after the as-of month.
    UNOBSERVED = -1
    # A record whose delinquency is coded as unknown.
    UNKNOWN = -2
    # Closing statuses. Each is recorded at the age when it first appears.
    REPAID = -3
    CHARGED_OFF = -4


@dataclass(frozen=True)
class PerformanceHistory:
    """Each loan's state at each age, which is the number of calendar months since origination.

    Attributes
    ----------
    states : ndarray of int16, shape (n_loans, n_ages)
        Days past due or a `StateCode`, in the row order of the loans. Column `a` is age `a`.
    first_period, as_of : int
        The month indexes of the history's first period and of its as-of month.
    grades : ndarray of int16, shape (n_loans, 2), optional
        Indexes into `grade_names` at origination and at age 12, or -1 where there is none.
    grade_names : tuple of str
        In the order of the grade scale.
    """

    states: np.ndarray
    first_period: int
    as_of: int
    grades: np.ndarray | None = None
    grade_names: tuple[str, ...] = ()

    def select_rows(self, rows: np.ndarray) -> PerformanceHistory:
        """Return the history of `rows`, which are row indexes or a mask."""
        return replace(
            self, states=self.states[rows], grades=None if self.grades is None else self.grades[rows]
        )

    def find_first_ages(self, min_days_past_due: int) -> np.ndarray:
        """Return each loan's first age at `min_days_past_due` or charge-off, or infinity if there is none."""
        has_reached = (self.states >= min_days_past_due) | (self.states == StateCode.CHARGED_OFF.value)
        return np.where(has_reached.any(axis=1), has_reached.argmax(axis=1), np.inf)

    def find_last_ages(self) -> np.ndarray:
        """Return the age of each loan's last record, or -1 if it has none."""
        is_observed = self.states[:, ::-1] != StateCode.UNOBSERVED.value
        return np.where(is_observed.any(axis=1), self.states.shape[1] - 1 - is_observed.argmax(axis=1), -1)

    def compute_labels(self, issued: np.ndarray, default_dpd: int, horizon: int) -> np.ndarray:
        """Apply the default definition.

        Parameters
        ----------
        issued
            Each loan's origination month index.
        default_dpd, horizon
            A loan defaults if it ever reaches these days past due, or is charged off, up to this age.

        Returns
        -------
        ndarray of shape (n_loans,)
            1 or 0, or NaN if the window is incomplete or precedes the history, or the loan is censored.
        """
        window = self.states[:, : horizon + 1]
        is_default = ((window >= default_dpd) | (window == StateCode.CHARGED_OFF.value)).any(axis=1)
        is_good = (window == StateCode.REPAID.value).any(axis=1) | (self.find_last_ages() >= horizon)
        is_complete = (issued + horizon <= self.as_of) & (issued + 1 >= self.first_period)
        return np.where(is_complete & (is_default | is_good), is_default, np.nan)
