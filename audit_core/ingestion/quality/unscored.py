"""Unscored loans: excluded from every metric, and kept so that their share can be monitored."""

from dataclasses import replace

import numpy as np

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.findings import DataQualityFinding, QualityCheck

UNSCORED_CODES = (ExclusionCode.MISSING_SCORE, ExclusionCode.SENTINEL_SCORE)


def attach_unscored_loans(loans: LoanDataset, exclusions: dict[ExclusionReason, np.ndarray]) -> LoanDataset:
    """Return `loans` with `unscored` set to the rows that `exclusions` mask only for lack of a score."""
    other_exclusions = {
        reason: mask for reason, mask in exclusions.items() if reason.code not in UNSCORED_CODES
    }
    masks = {reason: mask for reason, mask in exclusions.items() if reason.code in UNSCORED_CODES}
    if not any(mask.any() for mask in masks.values()):
        return loans
    is_scored = ~np.any(list(masks.values()), axis=0)
    unscored = loans.exclude_rows(
        other_exclusions | {ExclusionReason(code=ExclusionCode.MISSING_SCORE): is_scored}
    )
    findings = [
        DataQualityFinding(
            check=QualityCheck.SPECIAL_VALUE,
            column=loans.schema.score,
            values={"value": reason.sentinel, "row_count": int(mask.sum())},
        )
        for reason, mask in masks.items()
        if reason.sentinel is not None
    ]
    return replace(loans, unscored=unscored if len(unscored) else None, findings=(*loans.findings, *findings))
