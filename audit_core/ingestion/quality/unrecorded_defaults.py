"""The check for a vintage in which the loans without an outcome are the defaults."""

import numpy as np

from audit_core.ingestion.quality.checks import CRITICAL_Z, MIN_ROW_COUNT, Share
from audit_core.ingestion.quality.recoding import compute_agreement
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck

# Limits on two default rates, as multiples of the reference's: the recorded rate, and the rate with every
# loan that has no outcome counted as a default.
MAX_RECORDED_RATE_RATIO, MAX_COMPLETED_RATE_RATIO = 0.75, 1.5
# The loans without an outcome exceed the non-defaults in risk by this fraction of what defaults do.
MIN_SEPARATION_RATIO = 0.5


def check_unrecorded_defaults(
    loans: LoanDataset, reference: np.ndarray, review: np.ndarray
) -> DataQualityFinding | None:
    """Warn if the loans without an outcome in the rows `review` are defaults, judged by the rows `reference`.

    They must be about as many as the missing defaults, and about as risky. The open loans of an immature
    vintage are neither: they are more numerous, and its closed loans over-represent defaults.
    """
    if loans.history is not None:
        return None
    reference, labels = loans.select_labelled(reference), loans.label[review]
    is_open, weights = np.isnan(labels), loans.get_weights(review)
    if min(len(reference), is_open.sum(), (labels == 0).sum()) < MIN_ROW_COUNT:
        return None
    reference_rate, counts = loans.count_outcomes(reference).rate, loans.count_outcomes(review)
    completed_rate = Share.from_mask(labels != 0, weights).value
    if not (
        counts.rate < MAX_RECORDED_RATE_RATIO * reference_rate
        and completed_rate <= MAX_COMPLETED_RATE_RATIO * reference_rate
        and reference_rate < 1
    ):
        return None
    completed_label = np.where(np.isnan(loans.label), 1.0, loans.label)
    compared = review[labels != 1]
    z_score, reference_z_score = (
        compute_agreement(loans, completed_label, reference, rows) for rows in (compared, reference)
    )
    # A z-score is the standardised difference in mean risk times the root of n × p × (1 − p).
    separation, reference_separation = (
        z / (np.sqrt(len(rows)) * completed_label[rows].std())
        for z, rows in ((z_score, compared), (reference_z_score, reference))
    )
    if z_score < CRITICAL_Z or separation < MIN_SEPARATION_RATIO * reference_separation:
        return None
    values = {"open_share": counts.open_share, "reference_share": reference_rate, "share": counts.rate}
    return DataQualityFinding(check=QualityCheck.UNRECORDED_DEFAULTS, severity="warning", values=values)
