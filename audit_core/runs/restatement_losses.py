"""Known outcomes that new performance files would erase or reverse."""

import numpy as np

from audit_core.ingestion.data_loss import (
    MAX_CORRECTION_COUNT,
    MAX_REVERSED_SHARES,
    MIN_REVERSAL_COUNT,
    DataLoss,
    LossKind,
)
from audit_core.ingestion.pipeline import IngestionResult
from audit_core.loans.findings import QualityCheck
from audit_core.storage.schemas import Portfolio


def can_lose_outcomes(portfolio: Portfolio, ingestion: IngestionResult) -> bool:
    """Whether the history in `ingestion` restates a loan-month, or replaces the label of `portfolio`."""
    if portfolio.columns.performance is None:
        return portfolio.columns.label is not None and not ingestion.losses
    return any(finding.check == QualityCheck.RESTATED_LOAN_MONTH for finding in ingestion.loans.findings)


def list_restatement_losses(previous: np.ndarray, current: np.ndarray, file_name: str) -> list[DataLoss]:
    """Compare the labels of the same loans without and with new performance files.

    Parameters
    ----------
    previous, current
        The labels, with NaN where there is no outcome.
    file_name
        The files to which the losses are attributed.

    Returns
    -------
    list of DataLoss
        Every erased outcome, and reversed outcomes if they are more than corrections.
    """
    counts: dict[LossKind, int] = {
        "erased_outcomes": int(np.sum(~np.isnan(previous) & np.isnan(current))),
        "changed_outcomes": 0,
    }
    for label, max_share in MAX_REVERSED_SHARES.items():
        known_count = np.sum(previous == label)
        reversed_count = int(np.sum((previous == label) & (current == 1 - label)))
        if reversed_count > max(MAX_CORRECTION_COUNT, max_share * known_count) or (
            reversed_count >= MIN_REVERSAL_COUNT and reversed_count > known_count / 2
        ):
            counts["changed_outcomes"] += reversed_count
    return [
        DataLoss(kind=kind, file_name=file_name, loan_count=count) for kind, count in counts.items() if count
    ]
