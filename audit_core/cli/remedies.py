"""The options that resolve each kind of input error."""

from audit_core.errors import ErrorCode

OPTION_REMEDIES = {
    ErrorCode.AMBIGUOUS_LABEL: "Map the values with --default-values, --repaid-values and --open-values.",
    ErrorCode.AMBIGUOUS_DATE_ORDER: "Set the order with --day-first or --month-first.",
    ErrorCode.AMBIGUOUS_DATE_FORMAT: "Name one of these formats with --date-format FORMAT.",
    ErrorCode.AMBIGUOUS_DECIMAL: "Name the decimal sign with --decimal point or --decimal comma.",
    ErrorCode.AMBIGUOUS_DATE_COLUMN: "Name the issue date column with --date COL.",
    ErrorCode.AMBIGUOUS_WEIGHT: "Name it with --weight COL, or keep it as a feature with --weight none.",
    ErrorCode.AMBIGUOUS_DPD_UNIT: "Name the unit with --dpd-unit days or --dpd-unit months.",
    ErrorCode.MISSING_PERFORMANCE_COLUMN: "Name it with --performance-id, --period, --dpd or --status.",
    ErrorCode.NO_COMMON_ID: "Name the two id columns with --id COL and --performance-id COL.",
    ErrorCode.MISSING_AS_OF: "Give the month in which the outcomes were extracted with --as-of YYYY-MM.",
    ErrorCode.PERFORMANCE_TABLE: "If each row is a loan of its own, add --id none.",
    ErrorCode.AMBIGUOUS_SCORE_KIND: "State it with --score-kind pd, percent or points.",
    ErrorCode.MISSING_LABEL: "Name the outcome column with --label COL.",
    ErrorCode.MISSING_DATE: "If a column holds the issue date, name it with --date COL.",
    ErrorCode.SCHEMA_CHANGED: (
        "Map a renamed column with --rename NEW=OLD, drop one with --exclude COL, "
        "or continue with --accept-changes."
    ),
    ErrorCode.UNKNOWN_CONNECTION: "Give a URL, or the file that defines the name with --connections FILE.",
    ErrorCode.DATA_LOSS: "If that is intended, add --accept-data-loss.",
}
