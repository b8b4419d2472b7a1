"""Suggestion of the column roles of a performance file, from its column names."""

import re
from collections.abc import Sequence

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.inference.dtypes import normalize_role_name
from audit_core.ingestion.inference.special_columns import ROLE_NAME_PATTERNS
from audit_core.loans.schema import (
    NO_COLUMN,
    PERFORMANCE_ROLES,
    PerformanceSchema,
    SchemaOverrides,
    normalize_name,
)

DELINQUENCY_PATTERN = r"dpd|delinq[a-z]*|del[iq]?|dlq|dq|arrears?|past_?due|overdue|late"
# Counts, amounts, dates and summaries of past delinquency are not the month's state.
NON_STATE_PATTERN = (
    r"(^|_)(amount|amt|balance|interest|fees?|date|dt|max|worst|ever|prev[a-z]*|last|since|times|count"
    r"|history|resolution|flag|\d+_?(yrs?|m))(_|$)"
)
# Patterns over column names, the likeliest first.
NAME_PATTERNS = {
    "performance_id": ROLE_NAME_PATTERNS["id"],
    "period": (
        r"(monthly_?)?(report(ing)?|rpt|snap(shot)?|as_?of|obs(ervation)?|perf(ormance)?|statement|stmt"
        r"|calendar|activity|act|cut_?off|ref(erence)?|extract)(_?(period|prd|month|date|dt))*",
        r"period(_?(date|month|end))*|month_?end(_?date)?",
        r"month|date|year_?month|yyyymm",
    ),
    "dpd": (
        r"(.*_)?(dpd|days_?(past_?due|late|overdue|delinquent|in_?arrears))(_days)?",
        rf"(.*_)?({DELINQUENCY_PATTERN})(_?(status|days|bucket)|_.*)?|mia|(.*_)?bucket|.*(payments|months)_?(behind|missed)|missed_?payments",
    ),
    "status": (
        r"zero_?bal(ance)?_?code|((current|loan|account|acct|contract)_?)*status(_?code)?",
        r"(loan|account)_?state|(clos[a-z]+|termination)_?(reason|code|type|status)|(is_)?(charged?|writ(e|ten))_?off(_?flag)?",
        ROLE_NAME_PATTERNS["label"][0],
    ),
    "balance": (
        r"((current|curr?|actual|outstanding|principal|closing|loan|remaining)_?)*(balance|bal|upb)",
        r"outstanding(_?(principal|amount))?|exposure|ead",
    ),
    "grade": (r"((current|risk|internal|credit|behaviou?ral)_?)*(grade|rating)",),
}
ROLE_DESCRIPTIONS = {"performance_id": "loan id", "period": "reporting period", "dpd": "delinquency"}


def match_name(names: Sequence[str], patterns: Sequence[str]) -> str | None:
    """Return the first of `names` that matches the earliest of `patterns`, or None."""
    return next(
        (name for pattern in patterns for name in names if re.fullmatch(pattern, normalize_role_name(name))),
        None,
    )


def suggest_roles(names: Sequence[str], stated: dict[str, str | None]) -> dict[str, str | None]:
    """Return the column of each role among `names`. A role in `stated` keeps its value."""
    roles = dict(stated)
    for role in (role for role in PERFORMANCE_ROLES if role not in stated):
        assigned_keys = {normalize_name(name) for name in roles.values() if name}
        candidates = [
            name
            for name in names
            if normalize_name(name) not in assigned_keys
            and not (role == "dpd" and re.search(NON_STATE_PATTERN, normalize_role_name(name)))
        ]
        roles[role] = match_name(candidates, NAME_PATTERNS[role])
    return roles


def list_stated_roles(overrides: SchemaOverrides, known: PerformanceSchema | None) -> dict[str, str | None]:
    """Return the roles that `overrides` or, failing that, the stored schema `known` decide."""
    stated = {role: name for role in PERFORMANCE_ROLES if known and (name := getattr(known, role))}
    for role in PERFORMANCE_ROLES:
        if (name := getattr(overrides, role)) is not None:
            stated[role] = None if name.lower() in (NO_COLUMN, "") else name
    return stated


def resolve_roles(
    file_name: str, names: Sequence[str], stated: dict[str, str | None], loan_id: str
) -> dict[str, str | None]:
    """Choose the column of each role in one file.

    Parameters
    ----------
    file_name, names
        The file, and its column names.
    stated
        The roles that the user, the portfolio or an earlier file decided.
    loan_id
        The id column of the loans, which is preferred as the file's id.

    Returns
    -------
    dict
        The column name, or None, by role.

    Raises
    ------
    InputError
        If a stated column is absent, or the file has no id, period or delinquency.
    """
    name_by_key = {normalize_name(name): name for name in names}
    columns = f"Columns: {', '.join(names[:40])}."
    for role, name in stated.items():
        if name and normalize_name(name) not in name_by_key:
            raise InputError(
                f"{file_name} has no column named '{name}', which is the history's "
                f"{ROLE_DESCRIPTIONS.get(role, role)}. {columns}",
                code=ErrorCode.UNKNOWN_COLUMN,
                column=name,
            )
    if normalize_name(loan_id) in name_by_key:
        stated = {"performance_id": loan_id} | stated
    roles = suggest_roles(
        names, {role: name and name_by_key[normalize_name(name)] for role, name in stated.items()}
    )
    # A status column may hold the buckets, as in "Current", "30-59", "Charged off".
    if "dpd" not in stated:
        roles["dpd"] = roles["dpd"] or match_name(names, NAME_PATTERNS["status"][:1])
    for role, description in ROLE_DESCRIPTIONS.items():
        if not roles[role]:
            raise InputError(
                f"No column of {file_name} looks like the {description}. {columns}",
                code=ErrorCode.MISSING_PERFORMANCE_COLUMN,
                file_name=file_name,
                role=role,
            )
    return roles
