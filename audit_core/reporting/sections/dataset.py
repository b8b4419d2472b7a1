"""The loans as they were ingested: row counts, vintages, column roles and notes."""

from collections.abc import Sequence
from typing import Any

from audit_core.ingestion.data_loss import DataLoss
from audit_core.ingestion.error_messages import describe_data_loss, describe_schema_change
from audit_core.ingestion.notes import NoteCode
from audit_core.ingestion.pipeline import DatasetSummary
from audit_core.ingestion.schema_changes import SchemaChange
from audit_core.loans.exclusions import ExclusionCode
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.loans.history import PerformanceHistory
from audit_core.loans.months import format_month
from audit_core.loans.schema import Column, PerformanceSchema, ReasonCode, Schema
from audit_core.reporting import charts, formatting, labels
from audit_core.reporting.charts import Style
from audit_core.reporting.document import ChartSpec, ReportTable, Row, build_count_cell, build_number_cell
from audit_core.reporting.gini import convert_to_gini

EXCLUSION_TEMPLATES = {
    ExclusionCode.TITLE: "title lines above the header",
    ExclusionCode.BLANK: "blank rows",
    ExclusionCode.REPEATED_HEADER: "repeats of the header",
    ExclusionCode.TOTAL_OR_NOTE: "totals and notes",
    ExclusionCode.MISSING_ISSUE_DATE: "no issue date",
    ExclusionCode.OUTLYING_DATE: "an issue date far from the rest",
    ExclusionCode.DATE_AFTER_AS_OF: "issued after the as-of date",
    ExclusionCode.MISSING_SCORE: "no score",
    ExclusionCode.SENTINEL_SCORE: "score {sentinel:.0f}, a code for no score",
    ExclusionCode.SUPERSEDED: "replaced by a newer file",
    ExclusionCode.DUPLICATE: "the same loan listed twice",
}
REASON_TEMPLATES = {
    ReasonCode.EXCLUDED_BY_USER: "Excluded by you",
    ReasonCode.INCLUDED_BY_USER: "Included by you",
    ReasonCode.NEW_COLUMN: "New since the columns were confirmed",
    ReasonCode.SEGMENT: "The segment column",
    ReasonCode.POST_ORIGINATION: "Known only after origination",
    ReasonCode.EMPTY: "Empty",
    ReasonCode.IDENTIFIER: "An identifier",
    ReasonCode.ROW_COUNTER: "An identifier: it only counts the rows",
    ReasonCode.FREE_TEXT: "Free text",
    ReasonCode.HIGH_CARDINALITY: "Free text or an identifier: most values occur once or rarely",
    ReasonCode.CONSTANT: "The same for every loan",
    ReasonCode.CATEGORY_CODE: "A code, not a quantity",
    ReasonCode.DATE: "A date, which would only identify the vintage",
    ReasonCode.UNPARSED_AS_MISSING: "{unparsed_count:,} texts such as {examples} count as missing",
    ReasonCode.MIXED_TYPES: "Mixes numbers with text such as {examples}",
    ReasonCode.LEAK_BY_AUC: "Outcome leakage: a univariate Gini of {gini:.3f}",
    ReasonCode.LEAK_BY_AMOUNT_RATIO: "Outcome leakage: a Gini of {gini:.3f} as a ratio to the loan amount",
    ReasonCode.LEAK_BY_PURITY: "Outcome leakage: it isolates {default_percent}% of all defaults",
    ReasonCode.TIME_PROXY: "Encodes the issue date or the row order",
    ReasonCode.OTHER_MODEL_OUTPUT: "Another model's output",
    ReasonCode.RESCALED_SCORE: "The audited score under another scale",
    ReasonCode.CHALLENGER_SCORE: "A challenger's score: reviewed, and never a feature",
    ReasonCode.MODEL_GRADE: "A model's grade: tested, and never a feature",
    ReasonCode.HIGH_AUC: "Unusually strong (Gini {gini:.2f}): check that it is known at application",
}
PERFORMANCE_ROLE_LABELS = {
    "performance_id": "Join id",
    "period": "Period",
    "dpd": "Delinquency",
    "status": "Status",
    "balance": "Balance",
    "grade": "Grade",
}
NOTE_TEMPLATES = {
    NoteCode.MISSING_LABEL: "No column looks like the outcome.",
    NoteCode.MISSING_DATE: "No column looks like the issue date. Name one to compare vintages.",
    NoteCode.HIGH_AUC: (
        "'{column}' is unusually strong (Gini {gini:.2f}): check that it is known at application."
    ),
    NoteCode.UNPARSED_AS_MISSING: (
        "In '{column}', {row_count:,} values such as '{example}' are not numbers and count as missing."
    ),
    NoteCode.SHEET_READ: "Sheet '{sheet}' of {file_name} was read: {row_count:,} rows.",
    NoteCode.SHEET_HIDDEN: "Sheet '{sheet}' of {file_name} was not read: it is hidden.",
    NoteCode.SHEET_NO_TABLE: "Sheet '{sheet}' of {file_name} was not read: it has no table.",
    NoteCode.SHEET_OTHER_COLUMNS: "Sheet '{sheet}' of {file_name} was not read: it has other columns.",
    NoteCode.SHEET_REPEATED_ROWS: "Sheet '{sheet}' of {file_name} was not read: it only repeats rows.",
    NoteCode.END_BEFORE_ISSUE: (
        "{row_count:,} loans end before they were issued; they count as ending in their first month."
    ),
}


def format_row_counts(summary: DatasetSummary) -> str:
    """Return the reconciliation of rows read, used and excluded in `summary`."""
    exclusions = "; ".join(
        f"{EXCLUSION_TEMPLATES[excluded.code].format(sentinel=excluded.sentinel)}: {excluded.row_count:,}"
        for excluded in summary.set_aside
    )
    return (
        f"{summary.rows_read:,} rows read = {summary.rows:,} used + {summary.rows_read - summary.rows:,} "
        "excluded" + (f" ({exclusions})." if exclusions else ".")
    )


def format_default_event(performance: PerformanceSchema) -> str:
    """Return the default definition of `performance` as a phrase."""
    return (
        f"ever {performance.default_dpd}+ days past due, or in a default status, within "
        f"{formatting.format_plural(performance.default_horizon, 'month')} of origination"
    )


def format_history_definition(performance: PerformanceSchema) -> str:
    """Return the default definition of `performance`, and which loans have an outcome under it."""
    return (
        f"A default is a loan that is {format_default_event(performance)}. A cure does not undo it. "
        "Only loans whose window is complete have an outcome."
    )


def format_history_span(history: PerformanceHistory, findings: Sequence[DataQualityFinding]) -> str:
    """Return the first and the as-of month of `history`, with the restatements counted in `findings`."""
    restatements = "".join(
        f" Restated loan-months: {finding.values['row_count']:,}."
        for finding in findings
        if finding.check == QualityCheck.RESTATED_LOAN_MONTH
    )
    return (
        f"The performance history runs from {format_month(history.first_period)} to the as-of month "
        f"{format_month(history.as_of)}.{restatements}"
    )


def _format_recorded_window(schema: Schema) -> str:
    performance = schema.performance
    return (
        f"within {formatting.format_plural(performance.default_horizon, 'month')}"
        if performance
        else "to date"
    )


def format_loan_counts(summary: DatasetSummary, schema: Schema) -> str:
    """Return the loan, outcome and default counts of `summary`, which was read with `schema`."""
    state = "have an outcome" if schema.performance else "are closed"
    return (
        f"{formatting.format_plural(summary.rows, 'loan')}, of which {summary.labelled:,} {state} and "
        f"{summary.defaults:,} defaulted {_format_recorded_window(schema)}."
    )


def build_vintage_table(summary: DatasetSummary, schema: Schema) -> ReportTable:
    """Return the outcome counts of each vintage in `summary`, under the default definition of `schema`."""
    title, labelled, rate, unlabelled = "Vintages", "Closed", "Default rate, closed loans", "Open"
    caption = (
        "Every default that the outcome column records. The tests may count only those within a horizon."
    )
    if schema.performance:
        title = f"Vintages. Default: {format_default_event(schema.performance)}"
        labelled, rate, unlabelled = "With an outcome", "Default rate", "No outcome"
        caption = ""
    rows: list[Row] = [
        {
            "Vintage": labels.format_vintage(name),
            "Loans": build_count_cell(counts.loans),
            labelled: build_count_cell(counts.labelled),
            f"Defaults {_format_recorded_window(schema)}": build_count_cell(counts.defaults),
            rate: build_number_cell(counts.rate, formatting.format_percent),
            unlabelled: build_number_cell(counts.open_share, formatting.format_percent),
        }
        for name, counts in summary.vintages.items()
    ]
    return ReportTable(title, rows, caption)


def build_column_table(summary: DatasetSummary, schema: Schema) -> ReportTable:
    """Return the role and reason of each column in `summary`, marking `schema`'s segment and exposure."""
    role_suffixes = {schema.segment: "; the segment", schema.exposure: "; the exposure"}
    rows: list[Row] = [
        {
            "Column": name,
            "Role": labels.ROLES[column.role] + role_suffixes.get(name, ""),
            "Reason": format_column_reason(column),
        }
        for name, column in summary.columns.items()
    ]
    return ReportTable("Columns", rows)


def format_outcome_values(schema: Schema) -> list[str]:
    """Return a sentence for each outcome that lists its label values in `schema`."""
    values = {
        name: [f"'{value}'" for value, mapped_outcome in schema.outcomes.items() if mapped_outcome == outcome]
        for outcome, name in labels.OUTCOMES.items()
    }
    column = schema.performance.status if schema.performance else schema.label
    return [
        f"{name}: {', '.join(quoted_values)} in '{column}'."
        for name, quoted_values in values.items()
        if quoted_values
    ]


def format_performance_roles(schema: Schema) -> list[str]:
    """Return the default definition and the column roles of the history in `schema`, if it has one."""
    if (performance := schema.performance) is None:
        return []
    roles = [
        f"{label.lower()} '{column}'"
        + (f" (in {performance.dpd_unit})" if role == "dpd" and performance.dpd_unit else "")
        for role, label in PERFORMANCE_ROLE_LABELS.items()
        if (column := getattr(performance, role))
    ]
    return [format_history_definition(performance), f"Monthly performance: {', '.join(roles)}."]


def build_vintage_chart(summary: DatasetSummary) -> ChartSpec:
    """Return stacked bars of the outcome counts of each vintage in `summary`."""
    vintage_counts = summary.vintages.values()
    series = {
        Style("Repaid", charts.SKY): [counts.labelled - counts.defaults for counts in vintage_counts],
        Style("Defaulted", charts.BLUE): [counts.defaults for counts in vintage_counts],
        Style("Open", charts.GREY, dash="dot"): [counts.loans - counts.labelled for counts in vintage_counts],
    }
    traces = [charts.build_bars(style, values, None) for style, values in series.items() if any(values)]
    return charts.build_chart(
        traces,
        x=charts.build_category_axis([labels.format_vintage(name) for name in summary.vintages]),
        y=charts.build_axis("Loans", ","),
        barmode="stack",
        height=320,
    )


def _add_gini(fields: dict[str, Any]) -> dict[str, Any]:
    return fields if fields["auc"] is None else fields | {"gini": convert_to_gini(fields["auc"])}


def format_dataset_notes(summary: DatasetSummary) -> list[str]:
    """Return a sentence for each note in `summary`."""
    return [NOTE_TEMPLATES[note.code].format_map(_add_gini(dict(note))) for note in summary.notes]


def format_column_reason(column: Column) -> str:
    """Return why `column` has its role, or an empty string."""
    if column.reason is None:
        return ""
    examples = ", ".join(map(repr, column.reason.examples))
    return REASON_TEMPLATES[column.reason.code].format_map(
        _add_gini(dict(column.reason)) | {"examples": examples}
    )


def format_schema_change(change: SchemaChange) -> str:
    """Return the sentence that describes `change`."""
    return describe_schema_change(change)


def format_data_loss(loss: DataLoss) -> str:
    """Return the sentence that describes `loss`."""
    return describe_data_loss(loss)
