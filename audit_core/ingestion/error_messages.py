"""Messages of the SCHEMA_CHANGED and DATA_LOSS errors, which reports also show as warnings."""

from audit_core.ingestion.data_loss import DataLoss
from audit_core.ingestion.schema_changes import ChangeKind, SchemaChange

MAX_LISTED_CANDIDATE_COUNT = 3
CHANGE_TEMPLATES = {
    ChangeKind.MISSING: "'{column}' is missing from {file_name}{candidate_clause}.",
    ChangeKind.RENAMED: "'{column}' is missing from {file_name}; it may have been renamed '{new_name}'.",
    ChangeKind.NON_NUMERIC: "'{column}' held numbers, but has text such as '{example}' in {file_name}.",
    ChangeKind.RESCALED: (
        "'{column}' seems to have changed its unit: it was typically {medians[0]:,.4g}, but is "
        "{medians[1]:,.4g} in {file_name}."
    ),
    ChangeKind.NEW_LEVELS: "'{column}' has other values than before, such as '{example}', in {file_name}.",
}
LOSS_TEMPLATES = {
    "erased_outcomes": (
        "{file_name} would erase the known outcome of {loans}: it lists them again with a blank or open "
        "outcome."
    ),
    "changed_outcomes": (
        "{file_name} would reverse the known outcome of {loans}: it lists defaults as repaid, or repaid "
        "loans as defaults."
    ),
    "dropped_loans": (
        "{file_name} would drop {loans} of an earlier file: it replaces that file's rows, but omits these "
        "loans or lists them with no issue date or no score."
    ),
    "unusable_file": (
        "All of {file_name} ({loans}) would be excluded: each row lacks an issue date or a score."
    ),
    "erased_performance": (
        "{file_name} would erase monthly performance of {loans}: it replaces an earlier result of its query, "
        "but omits some of their months."
    ),
    "unread_outcomes": (
        "{file_name} would lose the known outcome of {loans}: it has no value in the chosen outcome column. "
        "If the column was renamed, match the two names instead."
    ),
}


def describe_schema_change(change: SchemaChange) -> str:
    """Return the message for `change`."""
    candidates = ", ".join(map(repr, change.candidates[:MAX_LISTED_CANDIDATE_COUNT]))
    candidate_clause = f", whose new columns include {candidates}" if candidates else ""
    return CHANGE_TEMPLATES[change.kind].format(**dict(change), candidate_clause=candidate_clause)


def describe_data_loss(loss: DataLoss) -> str:
    """Return the message for `loss`."""
    loans = f"{loss.loan_count:,} {'loan' if loss.loan_count == 1 else 'loans'}"
    return LOSS_TEMPLATES[loss.kind].format(file_name=loss.file_name, loans=loans)
