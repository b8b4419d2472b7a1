"""Resolution of the roles that one column has at most: label, issue date, id and the like."""

import re
from itertools import product

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.inference.dtypes import (
    is_date_column,
    is_row_counter,
    normalize_role_name,
)
from audit_core.ingestion.inference.weights import infer_weight_column
from audit_core.ingestion.parsing.dates import ParsedDates
from audit_core.ingestion.parsing.labels import FLAGS, MAX_STATUS_COUNT, classify_status, normalize_statuses
from audit_core.loans.schema import NO_COLUMN, SPECIAL_ROLES, Schema, SchemaOverrides

# Patterns over column names, the likeliest first.
ROLE_NAME_PATTERNS = {
    "label": (
        r"(is_|loan_)?default(ed)?(_?(flag|ind|indicator|status|\d+m))?|loan_?status",
        r"(is_)?bad(_?(flag|loan|ind))?|charged?_?off|outcome|label|target|y",
        r"(account_|mis_)?status|(not_)?fully_paid|repaid|good(_bad)?|.*default.*flag",
    ),
    "date": (
        r"(loan_?)?(issue|orig|originat|disburs|book|fund|start|open|approv|appl|grant"
        r"|draw|activat|incept|sanction|payout)[a-z]*"
        r"(_?(d|dt|date|month|year|on|at))?",
        r"(loan_?)?(vintage|cohort|date|period|month|quarter|year)(_?(date|month|year))?",
    ),
    "end_date": (
        r"last_?(pymnt|payment|paid)_?(d|dt|date|month)|(loan_?)?(end|close|closing|exit)(ed|d)?_?(d|dt|date|month|on|at)",
    ),
    "id": (
        r"(loan|acc|acct|account|app|application|contract|agreement|facility)"
        r"_?(id|identifier|(seq(uence)?_?)?(no|nr|nbr|num|number)|ref|key)",
        "id",
    ),
    "segment": (r"(\w+_)?segment", r"(loan_?)?(purpose|reason)", r"product(_?type)?|loan_?type|channel"),
    "exposure": (
        r"exposure|ead",
        r"(loan|orig|original|credit)_?(amnt|amt|amount)|loan|amount|principal|funded_?(amnt|amount)",
    ),
}
# Dates that are not the day that a loan was granted.
NON_ISSUE_DATE_PATTERN = (
    r"birth|dob|matur|expir|(^|_)end|clos|last|next|due|default|charge|snap|as_?of|report|extract|earliest"
)
# A monthly history lists each loan this many times at most.
MAX_SNAPSHOT_COUNT = 120
MIN_ID_COUNT = 100


def resolve_special_columns(
    tables: ConcatenatedTables, overrides: SchemaOverrides, known_schema: Schema | None
) -> dict[str, str | None]:
    """Choose the column for each of `SPECIAL_ROLES`.

    Parameters
    ----------
    tables
        The concatenated files.
    overrides
        The user's column settings, which take precedence.
    known_schema
        The portfolio's stored schema, which replaces inference.

    Returns
    -------
    dict
        The column name, or None, by role.

    Raises
    ------
    InputError
        If a column is unknown, the label has a second role, or the date column is ambiguous.
    """
    special_columns: dict[str, str | None] = {}
    for role in SPECIAL_ROLES:
        if (override := getattr(overrides, role)) is not None:
            special_columns[role] = (
                None if override.lower() in (NO_COLUMN, "") else tables.resolve_name(override)
            )
    excluded_names = set(map(tables.resolve_name, overrides.exclude))
    assigned_names = {*special_columns.values(), *excluded_names}
    for role in (role for role in SPECIAL_ROLES if role not in special_columns):
        if known_schema is None and role == "weight":
            typed_names = map(
                tables.resolve_name, overrides.include + overrides.numeric + overrides.categorical
            )
            reserved_names = {*assigned_names, *typed_names}
            special_columns[role] = infer_weight_column(
                tables,
                [name for name in tables.names if name not in reserved_names],
                special_columns["label"],
            )
        elif known_schema is None:
            special_columns[role] = _infer_special_column(tables, role, assigned_names)
        elif role == "label" and known_schema.label is None:
            # The only file with an outcome column was withdrawn, and no run is possible without one.
            special_columns[role] = _infer_special_column(
                tables, role, assigned_names | set(known_schema.columns)
            )
        else:
            special_columns[role] = (
                None if getattr(known_schema, role) in excluded_names else getattr(known_schema, role)
            )
        assigned_names.add(special_columns[role])
    for exclusive_role, role in product(("label", "weight"), SPECIAL_ROLES):
        if (
            role != exclusive_role
            and (name := special_columns[role])
            and name == special_columns[exclusive_role]
        ):
            raise InputError(
                f"Column '{name}' cannot be both the {exclusive_role} and the {role.replace('_', ' ')}.",
                code=ErrorCode.INVALID_COLUMN,
                column=name,
                role=role,
            )
    return special_columns


def list_role_candidates(tables: ConcatenatedTables, names: list[str], role: str) -> list[str]:
    """List the non-empty columns whose values fit a role.

    Parameters
    ----------
    tables
        The concatenated files.
    names
        The columns to test.
    role
        One of `SPECIAL_ROLES`.

    Returns
    -------
    list of str
    """
    return [name for name in names if tables.count_distinct(name) and _is_role_candidate(tables, name, role)]


def _infer_special_column(
    tables: ConcatenatedTables, role: str, assigned_names: set[str | None]
) -> str | None:
    unassigned_names = [name for name in tables.names if name not in assigned_names]
    for pattern in ROLE_NAME_PATTERNS.get(role, ()):
        for name in unassigned_names:
            if re.fullmatch(pattern, normalize_role_name(name)) and _is_role_candidate(tables, name, role):
                return name
    if role == "label":
        status_names = [name for name in unassigned_names if _has_status_values(tables, name)]
        return status_names[0] if len(status_names) == 1 else None
    if role == "id":
        return next((name for name in unassigned_names if _is_unique_key(tables, name)), None)
    return _infer_date_by_content(tables, unassigned_names) if role == "date" else None


def _infer_date_by_content(tables: ConcatenatedTables, unassigned_names: list[str]) -> str | None:
    dates = [
        name
        for name in unassigned_names
        if not re.search(NON_ISSUE_DATE_PATTERN, normalize_role_name(name))
        and tables.count_filled_rows(name) > 0.95 * len(tables)
        and is_date_column(tables, name)
    ]
    if len(dates) > 1:
        raise InputError(
            f"Any of {', '.join(map(repr, dates))} could be the issue date.",
            code=ErrorCode.AMBIGUOUS_DATE_COLUMN,
            columns=dates,
        )
    return next(iter(dates), None)


def _is_unique_key(tables: ConcatenatedTables, name: str) -> bool:
    """Return whether column `name` is a row counter or a unique reference in each file."""
    for table, raw_column in tables.iterate_raw_columns(name):
        if raw_column.is_filled.sum() < max(len(table), MIN_ID_COUNT):
            return False
    sample = tables.sample_texts(name)
    if tables.compute_numeric_share(name) < 0.5:
        return bool(sample.str.fullmatch(r"\S*\d\S*").all()) and not is_date_column(tables, name)
    return is_row_counter(tables.parse_numbers(name).values[: len(tables.raw_tables[0])])


def _is_role_candidate(tables: ConcatenatedTables, name: str, role: str) -> bool:
    sample, distinct_count = tables.sample_texts(name), tables.count_distinct(name)
    if role == "label":
        return distinct_count <= MAX_STATUS_COUNT
    if not distinct_count:
        return False
    if role in ("date", "end_date"):
        return ParsedDates.from_texts(sample).is_date.mean() > 0.5 or normalize_role_name(name).endswith(
            ("date", "_d")
        )
    if role == "id":
        row_count = max(map(len, tables.raw_tables))
        return distinct_count > min(row_count / 2, max(MIN_ID_COUNT, row_count / MAX_SNAPSHOT_COUNT))
    return 2 <= distinct_count <= 100 if role == "segment" else tables.compute_numeric_share(name) > 0.9


def _has_status_values(tables: ConcatenatedTables, name: str) -> bool:
    if tables.count_distinct(name) > MAX_STATUS_COUNT:
        return False
    keys = [key for key in normalize_statuses(list(tables.sample_texts(name))) if key not in FLAGS]
    return {"default", "repaid"} <= set(map(classify_status, keys))
