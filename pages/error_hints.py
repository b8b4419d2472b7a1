"""The dashboard's remedy for each error code, in terms of its widgets.

A code has no entry if its message is sufficient, or if no widget can correct the cause.
"""

from audit_core.errors import ErrorCode

SCHEMA_EDITOR_LABEL = "Correct the columns, or name your own score"
PERFORMANCE_FORM_LABEL = "Monthly performance and the default definition"
_IN_SCHEMA_EDITOR = f"under '{SCHEMA_EDITOR_LABEL}' on the Upload page"

ERROR_HINTS: dict[ErrorCode, str] = {
    ErrorCode.AMBIGUOUS_LABEL: "Choose the meaning of each value below.",
    ErrorCode.AMBIGUOUS_DATE_ORDER: "Choose the order of day and month below.",
    ErrorCode.AMBIGUOUS_DATE_FORMAT: "Choose the date format below.",
    ErrorCode.AMBIGUOUS_DECIMAL: "Choose the decimal sign below.",
    ErrorCode.AMBIGUOUS_DATE_COLUMN: f"Choose the 'Issue date' column, or 'None', {_IN_SCHEMA_EDITOR}.",
    ErrorCode.AMBIGUOUS_WEIGHT: f"Choose the 'Sampling weight' column, or 'None', {_IN_SCHEMA_EDITOR}.",
    ErrorCode.AMBIGUOUS_DPD_UNIT: "Choose the unit below.",
    ErrorCode.MISSING_PERFORMANCE_COLUMN: f"Choose the columns under '{PERFORMANCE_FORM_LABEL}'.",
    ErrorCode.NO_COMMON_ID: (
        f"Check the 'Loan id' {_IN_SCHEMA_EDITOR}, and the 'Join id' under '{PERFORMANCE_FORM_LABEL}'."
    ),
    ErrorCode.MISSING_AS_OF: "Enter the as-of date in the settings on the Upload page.",
    ErrorCode.PERFORMANCE_TABLE: f"If each row is a loan, set 'Loan id' to 'None' {_IN_SCHEMA_EDITOR}.",
    ErrorCode.AMBIGUOUS_SCORE_KIND: "Choose 'Your score is', under More settings.",
    ErrorCode.MISSING_LABEL: f"Choose the 'Outcome' column {_IN_SCHEMA_EDITOR}.",
    ErrorCode.MISSING_DATE: f"Choose the 'Issue date' column {_IN_SCHEMA_EDITOR}.",
    ErrorCode.SCHEMA_CHANGED: (
        "On the Upload page, confirm or exclude each changed column, "
        "or tick 'Go on with these columns as they are'."
    ),
    ErrorCode.DATA_LOSS: (
        "On the Upload page, check the files and their order (oldest first), "
        "or tick 'I accept this loss of data'."
    ),
}
