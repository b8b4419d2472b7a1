"""What a running audit can show before its benchmark models and positive control finish."""

from audit_core.audit.result import Band
from audit_core.monitoring.partial_result import PartialReview
from audit_core.protocol import Policy
from audit_core.reporting.document import ReportTable, Section
from audit_core.reporting.sections.data_quality import build_finding_table, format_warnings
from audit_core.reporting.sections.status import build_test_rows


def build_partial_section(review: PartialReview, policy: Policy) -> Section:
    """Return the data-quality findings of `review` and its tests against `policy`, marked as partial."""
    tables = [ReportTable("Validation tests (partial)", build_test_rows(review.tests, policy))]
    return Section(
        "Partial result",
        format_warnings(review.data_quality) or "The data-quality checks raise no warning so far.",
        "This is not the model's status. The drift diagnosis, the early warning and the positive control are "
        "still running, and can change it.",
        Band.NOT_ASSESSABLE,
        "Partial result",
        tables=[table for table in (*tables, build_finding_table(review.data_quality)) if table.rows],
    )
