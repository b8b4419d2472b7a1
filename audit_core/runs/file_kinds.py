"""Telling loan files from performance files by their content."""

from collections.abc import Sequence

import numpy as np

from audit_core.ingestion.inference.special_columns import ROLE_NAME_PATTERNS
from audit_core.ingestion.performance.roles import match_name, suggest_roles
from audit_core.ingestion.readers import RawTable
from audit_core.runs.portfolio_matching import find_history_portfolios, find_matching_portfolios
from audit_core.storage.schemas import FileKind, Portfolio

# A loan file may list a few loans twice. A history has at least this many rows per id.
MIN_ROWS_PER_ID = 1.5


def detect_file_kinds(previews: Sequence[RawTable | None], portfolios: Sequence[Portfolio]) -> list[FileKind]:
    """Suggest the kind of each of several files that are added together.

    Parameters
    ----------
    previews
        The first rows of each file, or None if it is unreadable.
    portfolios
        The stored portfolios, whose confirmed columns take precedence over column names.

    Returns
    -------
    list of FileKind
        A loan-month file with an origination date supplies both tables, so it is a loan file unless
        another of the files holds the loans.
    """
    kinds = [_detect_kind(table, portfolios) if table is not None else "loans" for table in previews]
    ambiguous_kind: FileKind = "performance" if "loans" in kinds else "loans"
    return [kind or ambiguous_kind for kind in kinds]


def _detect_kind(table: RawTable, portfolios: Sequence[Portfolio]) -> FileKind | None:
    """Return the kind of `table`, or None for a loan-month table with an origination date."""
    names = list(table.columns)
    roles = suggest_roles(names, {})
    has_origination = bool(
        match_name([name for name in names if name != roles["period"]], ROLE_NAME_PATTERNS["date"])
    )
    if history_portfolios := find_history_portfolios(portfolios, [table]):
        if find_matching_portfolios(history_portfolios, [table]):
            return "loans"
        if not has_origination or not roles["period"]:
            return "performance"
    if not (roles["period"] and (roles["dpd"] or roles["status"])):
        return "loans"
    id_count, period_count = (
        len(np.unique(table.columns[name].codes))
        for name in (roles["performance_id"] or names[0], roles["period"])
    )
    has_repeated_ids = len(table) >= MIN_ROWS_PER_ID * id_count and bool(
        roles["performance_id"] or roles["dpd"]
    )
    if has_origination:
        if history_portfolios:
            return "performance"
        return None if has_repeated_ids else "loans"
    # One snapshot, or the first rows of a history that is sorted by period.
    is_snapshot = period_count == 1 and bool(roles["dpd"])
    has_monthly_state = bool(roles["dpd"] and (roles["balance"] or len(names) <= len(roles)))
    return "performance" if has_repeated_ids or is_snapshot or has_monthly_state else "loans"
