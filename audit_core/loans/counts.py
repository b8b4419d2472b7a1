"""Counting loans, outcomes and defaults."""

import math

import numpy as np

from audit_core.base import FrozenModel


class OutcomeCounts(FrozenModel):
    """Loans of one vintage: all of them, those with an outcome, and the defaults among those.

    The counts are rows. `weighted_rate` and `weighted_open_share` are None without sampling weights.
    """

    loans: int
    labelled: int
    defaults: int
    weighted_rate: float | None = None
    weighted_open_share: float | None = None

    @property
    def rate(self) -> float:
        """The default rate among labelled loans, or NaN."""
        if self.weighted_rate is not None:
            return self.weighted_rate
        return self.defaults / self.labelled if self.labelled else math.nan

    @property
    def open_share(self) -> float:
        """The share of loans without an outcome, or NaN."""
        if self.weighted_open_share is not None:
            return self.weighted_open_share
        return 1 - self.labelled / self.loans if self.loans else math.nan


def compute_kish_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size of rows with the sampling `weights`."""
    # Not a dot product: waking BLAS threads costs more than the sum.
    return float(weights.sum() ** 2 / np.square(weights).sum())


def count_outcomes(label: np.ndarray, *, weights: np.ndarray | None = None) -> OutcomeCounts:
    """Count the outcomes in `label` (1 default, 0 repaid, NaN open). Row `weights` apply to the rates."""
    is_labelled, rate, open_share = ~np.isnan(label), None, None
    if weights is not None and is_labelled.any():
        rate = float(np.average(label[is_labelled], weights=weights[is_labelled]))
        open_share = float(np.average(~is_labelled, weights=weights))
    return OutcomeCounts(
        loans=len(label),
        labelled=int(is_labelled.sum()),
        defaults=int(np.nansum(label)),
        weighted_rate=rate,
        weighted_open_share=open_share,
    )
