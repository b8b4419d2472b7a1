"""Addition of SQL snapshots to a request."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.sql.connections import resolve_connection
from audit_core.ingestion.sql.queries import fetch_snapshot
from audit_core.runs.preparation import RunRequest

QUERY_PARAMETERS = ("connection", "query", "performance_query", "connections")


def add_query_snapshots(
    request: RunRequest,
    *,
    connection: str | None = None,
    query: str | None = None,
    performance_query: str | None = None,
    connections: str | PathLike[str] | None = None,
) -> RunRequest:
    """Run the queries, and append their snapshots to the files of a request.

    Parameters
    ----------
    request
        It is returned unchanged if there is no connection and no query.
    connection, connections
        A URL or a name, and the TOML file that defines the names.
    query, performance_query
        The SQL for the loans and for their monthly performance.

    Returns
    -------
    RunRequest

    Raises
    ------
    InputError
        If there is a connection without a query or the reverse, or the connection or a query fails.
    """
    has_query = query is not None or performance_query is not None
    if connection is None and not has_query:
        return request
    if not isinstance(connection, str) or not has_query:
        raise InputError(
            "A query requires a connection: a URL or a name."
            if has_query
            else "A connection requires a query.",
            code=ErrorCode.INVALID_SETTING,
        )
    database = resolve_connection(connection, Path(connections) if connections else None)
    if query is not None:
        request = replace(request, files=[*request.files, fetch_snapshot(database, query)])
    if performance_query is not None:
        snapshot = fetch_snapshot(database, performance_query, is_performance=True)
        request = replace(request, performance_files=[*request.performance_files, snapshot])
    return request
