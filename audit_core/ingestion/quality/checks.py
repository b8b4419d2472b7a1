"""The checks that compare one vintage with a reference. Each returns a finding, or None."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit_core.loans.counts import compute_kish_size
from audit_core.loans.findings import DataQualityFinding, QualityCheck

MIN_SHARE_CHANGE = 0.05
# The normal quantile of a two-sided p of 0.001, because every column of every vintage is tested.
CRITICAL_Z = 3.29
MIN_ROW_COUNT = 30


@dataclass(frozen=True)
class Share:
    """A weighted share of rows, and the effective number of rows that it rests on."""

    value: float
    row_count: float

    @classmethod
    def from_mask(cls, mask: np.ndarray, weights: np.ndarray | None = None) -> Share:
        """Return the share of true values in `mask`, under the sampling `weights`; NaN without rows."""
        if weights is None:
            weights = np.ones(len(mask))
        if not weights.sum():
            return cls(np.nan, 0)
        value = 1.0 if mask.all() else float(weights[mask].sum() / weights.sum())
        return cls(value, compute_kish_size(weights))

    def differs_from(self, other: Share) -> bool:
        """Return whether `other` differs significantly, and by `MIN_SHARE_CHANGE` or more."""
        if min(self.row_count, other.row_count) < MIN_ROW_COUNT:
            return False
        # The arcsine transform keeps the test's size where a share is near 0 or 1.
        angle = abs(np.arcsin(np.sqrt(self.value)) - np.arcsin(np.sqrt(other.value)))
        z_score = 2 * angle / np.sqrt(1 / self.row_count + 1 / other.row_count)
        return bool(round(abs(self.value - other.value), 12) >= MIN_SHARE_CHANGE and z_score > CRITICAL_Z)


def check_share_change(check: QualityCheck, reference: Share, review: Share) -> DataQualityFinding | None:
    """Warn, under the code `check`, if the `review` share differs from the `reference` share."""
    if not review.differs_from(reference):
        return None
    values = {"reference_share": reference.value, "share": review.value}
    return DataQualityFinding(check=check, severity="warning", values=values)


def check_empty_column(reference: Share, review: Share) -> DataQualityFinding | None:
    """Warn if the missing share is 1 in `review`, and lower in `reference`."""
    return check_share_change(QualityCheck.EMPTY_COLUMN, reference, review) if review.value == 1 else None


def check_constant_column(reference: pd.Series, review: pd.Series) -> DataQualityFinding | None:
    """Warn if `review` has a single value that a material share of `reference` does not have."""
    reference, review = reference.dropna(), review.dropna()
    if review.empty or (review != (value := review.iloc[0])).any():
        return None
    reference_share = Share.from_mask((reference == value).to_numpy())
    # Where the reference is constant too, another value is a change of population.
    if reference.nunique() < 2 or not Share(1.0, len(review)).differs_from(reference_share):
        return None
    return DataQualityFinding(
        check=QualityCheck.CONSTANT_COLUMN,
        severity="warning",
        values={
            "value": value if isinstance(value, str) else float(value),
            "reference_share": reference_share.value,
        },
    )
