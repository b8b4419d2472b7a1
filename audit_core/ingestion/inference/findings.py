"""The data-quality findings that record what ingestion decided about columns and rows."""

from collections.abc import Iterator

from audit_core.loans.dataset import LoanDataset
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.loans.schema import ReasonCode

CHECK_BY_REASON = {
    ReasonCode.TIME_PROXY: QualityCheck.TIME_PROXY,
    ReasonCode.OTHER_MODEL_OUTPUT: QualityCheck.OTHER_MODEL_OUTPUT,
    ReasonCode.RESCALED_SCORE: QualityCheck.RESCALED_SCORE,
}


def collect_findings(loans: LoanDataset, repeated_id_count: int) -> Iterator[DataQualityFinding]:
    """Yield the findings on `loans`, of which `repeated_id_count` share their id with a different loan."""
    schema = loans.schema
    for column_name, column in schema.columns.items():
        if column.reason and column.reason.code in CHECK_BY_REASON:
            yield DataQualityFinding(check=CHECK_BY_REASON[column.reason.code], column=column_name)
    outlying_count = loans.excluded_row_counts.get(ExclusionReason(code=ExclusionCode.OUTLYING_DATE))
    for check, name, row_count in (
        (QualityCheck.OUTLYING_DATE, schema.date, outlying_count),
        (QualityCheck.REPEATED_ID, schema.id, repeated_id_count),
        (
            QualityCheck.SAMPLING_WEIGHTS,
            schema.weight,
            loans.weights is not None and round(loans.weights.sum()),
        ),
    ):
        if row_count:
            yield DataQualityFinding(check=check, column=name, values={"row_count": row_count})
