"""Each loan's path through the delinquency states, up to the horizon."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from audit_core.loans.history import PerformanceHistory, StateCode

# CURRENT is "never delinquent". The states from FIRST_LATE to DEFAULT - 1 are 30-day buckets.
UNOBSERVED, CURRENT, CURED, FIRST_LATE, DEFAULT, REPAID = -1, 0, 1, 2, 7, 8
OPEN_STATE_COUNT, STATE_COUNT = DEFAULT, REPAID + 1
BUCKET_DAYS = 30


@dataclass(frozen=True)
class LoanPaths:
    """Loans with their states by age.

    Attributes
    ----------
    states : ndarray of int8, shape (n_loans, horizon + 1)
        CURRENT at age 0. DEFAULT and REPAID are absorbing, and UNOBSERVED occurs only at the end of a row.
    issued : ndarray of int, shape (n_loans,)
        The month indexes of origination.
    probability, weights : ndarray of shape (n_loans,)
        The PDs and the sampling weights.
    as_of : int
        The month index of the last observed period.
    """

    states: np.ndarray
    issued: np.ndarray
    probability: np.ndarray
    weights: np.ndarray
    as_of: int

    @property
    def horizon(self) -> int:
        """The last age."""
        return self.states.shape[1] - 1

    @property
    def labels(self) -> np.ndarray:
        """Whether each loan defaults by the horizon; NaN if it is censored or its window is incomplete."""
        final_states = self.states[:, -1]
        is_known = (self.issued + self.horizon <= self.as_of) & (final_states != UNOBSERVED)
        return np.where(is_known, final_states == DEFAULT, np.nan)

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the paths of `rows`, which are row indexes or a mask."""
        return replace(
            self,
            states=self.states[rows],
            issued=self.issued[rows],
            probability=self.probability[rows],
            weights=self.weights[rows],
        )

    def censor_states(self, as_of: int, max_age: int | None = None) -> Self:
        """Return the paths without the states after the month `as_of` or after `max_age`."""
        last_ages = np.clip(as_of - self.issued, 0, max_age)
        is_observed = np.arange(self.horizon + 1) <= last_ages[:, None]
        return replace(self, states=np.where(is_observed, self.states, np.int8(UNOBSERVED)), as_of=as_of)


def encode_history(
    history: PerformanceHistory, issued: np.ndarray, default_dpd: int, horizon: int
) -> tuple[np.ndarray, np.ndarray]:
    """Convert days past due to `LoanPaths.states`. A gap between two records keeps the earlier state.

    Parameters
    ----------
    history : PerformanceHistory
        The records of all loans.
    issued : ndarray of shape (n_loans,)
        The month indexes of origination.
    default_dpd, horizon : int
        The default definition.

    Returns
    -------
    states : ndarray of shape (n_loans, horizon + 1)
        The states. An event at age 0 counts at age 1.
    is_usable : ndarray of bool, shape (n_loans,)
        False for a loan whose first ages precede the history, or that should have a record and has none.
    """
    has_record = (history.states >= 0) | (history.states <= StateCode.REPAID)
    last_ages = np.where(
        has_record.any(axis=1), has_record.shape[1] - 1 - has_record[:, ::-1].argmax(axis=1), -1
    )
    states = np.empty((len(issued), horizon + 1), dtype=np.int8)
    state = np.full(len(issued), CURRENT, dtype=np.int8)
    for age in range(horizon + 1):
        if age < history.states.shape[1]:
            days = history.states[:, age]
            state = np.select(
                [
                    (state >= DEFAULT) | ~has_record[:, age],
                    (days >= default_dpd) | (days == StateCode.CHARGED_OFF),
                    days == StateCode.REPAID,
                    days >= BUCKET_DAYS,
                ],
                [state, DEFAULT, REPAID, np.minimum(FIRST_LATE - 1 + days // BUCKET_DAYS, DEFAULT - 1)],
                np.minimum(state, CURED),
            )
        states[:, age] = np.where((age <= last_ages) | (state >= DEFAULT), state, UNOBSERVED)
    states[:, 0] = CURRENT
    return states, (issued + 1 >= history.first_period) & ((last_ages >= 0) | (issued >= history.as_of))


def encode_last_payments(label: np.ndarray, duration: np.ndarray, horizon: int) -> np.ndarray:
    """Return uncensored `LoanPaths.states` up to `horizon`.

    A loan with `label` 1 or 0 defaults or is repaid at the age `duration`, and any other stays current.
    """
    has_ended = np.arange(horizon + 1) >= np.maximum(duration, 1)[:, None]
    final_states = np.select([label == 1, label == 0], [DEFAULT, REPAID], CURRENT).astype(np.int8)
    return np.where(has_ended, final_states[:, None], np.int8(CURRENT))
