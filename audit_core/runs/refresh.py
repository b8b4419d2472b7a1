"""Refresh of portfolios: run their saved queries again, and audit the data that changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from audit_core.errors import ErrorCode, InputError, VintageAuditError
from audit_core.ingestion.sources import LoanFile
from audit_core.ingestion.sql.connections import resolve_connection
from audit_core.ingestion.sql.queries import fetch_snapshot
from audit_core.loans.dataset import LoanDataset
from audit_core.runs.jobs import ProgressCallback, finish_run
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import RunRequest
from audit_core.storage.row_comparison import have_same_rows
from audit_core.storage.schemas import Portfolio, Run
from audit_core.storage.workspace import Workspace


@dataclass(frozen=True)
class RefreshResult:
    """The outcome of refreshing one portfolio.

    Attributes
    ----------
    portfolio : str
        Its name.
    outcome : {"audited", "unchanged", "failed"}
    run : str or None
        The id of the audit, if `outcome` is "audited".
    error : Exception or None
        The cause, if `outcome` is "failed".
    """

    portfolio: str
    outcome: Literal["audited", "unchanged", "failed"]
    run: str | None = None
    error: Exception | None = None

    @property
    def error_message(self) -> str | None:
        """The text of `error`, or None."""
        if self.error is None:
            return None
        if isinstance(self.error, VintageAuditError):
            return str(self.error)
        return f"Unexpected {type(self.error).__name__}: {self.error}"


def refresh_portfolios(
    workspace: Workspace,
    names: Sequence[str] = (),
    *,
    command: str,
    connections_file: Path | None = None,
    as_of: str | None = None,
    scheduler: str | None = None,
    report_progress: ProgressCallback = lambda stage, fraction: None,
) -> Iterator[RefreshResult]:
    """Refresh portfolios in this process, one after another. A failure does not stop the others.

    Parameters
    ----------
    workspace, names
        The workspace and the portfolios' names. By default, every portfolio with a saved query.
    command, connections_file, as_of
        As in `plan_refresh`.
    scheduler, report_progress
        As in `finish_run`.

    Yields
    ------
    RefreshResult
        One for each portfolio, when it has ended.
    """
    portfolios = workspace.load_snapshot().portfolios.values()
    for name in dict.fromkeys(names or [portfolio.name for portfolio in portfolios if portfolio.queries]):
        try:
            plan = plan_refresh(
                workspace, name, command=command, connections_file=connections_file, as_of=as_of
            )
            run = plan and finish_run(workspace, *plan, scheduler=scheduler, report_progress=report_progress)
        except Exception as error:
            yield RefreshResult(name, "failed", error=error)
        else:
            yield RefreshResult(name, "audited", run.id) if run else RefreshResult(name, "unchanged")


def plan_refresh(
    workspace: Workspace,
    name: str,
    *,
    command: str,
    connections_file: Path | None = None,
    as_of: str | None = None,
) -> tuple[Run, LoanDataset | None] | None:
    """Run a portfolio's saved queries, and lock an audit with its stored column roles and protocol.

    Parameters
    ----------
    workspace, name
        The workspace and the portfolio's name.
    command
        Provenance, for the manifest.
    connections_file
        Defines the named connections, as in `resolve_connection`.
    as_of
        The month of the extract. It applies only if the data have changed.

    Returns
    -------
    tuple or None
        The result of `plan_run`. None if no row has changed and the audit of those rows has finished.

    Raises
    ------
    InputError
        If the portfolio is unknown or has no saved query, if a query fails, or if the new rows change the
        columns or lose data.
    """
    snapshot = workspace.load_snapshot()
    if (portfolio := snapshot.find_portfolio(name)) is None:
        raise InputError(
            f"There is no portfolio named '{name}'.", code=ErrorCode.UNKNOWN_PORTFOLIO, portfolio=name
        )
    if not portfolio.queries:
        raise InputError(
            f"Portfolio '{portfolio.name}' has no saved query: its loans come from files.",
            code=ErrorCode.INVALID_SETTING,
            portfolio=portfolio.name,
        )
    loan_files, performance_files = _fetch_changed_snapshots(workspace, portfolio, connections_file)
    has_changed = bool(loan_files or performance_files)
    if not has_changed and any(
        run.status == "finished" and run.manifest.inputs == portfolio.files
        for run in snapshot.list_portfolio_runs(portfolio.id, "audit")
    ):
        return None
    request = RunRequest(
        "audit",
        loan_files,
        portfolio=portfolio.name,
        performance_files=performance_files,
        settings={"as_of": as_of} if as_of and has_changed else {},
        command=command,
    )
    return plan_run(workspace, request)


def _fetch_changed_snapshots(
    workspace: Workspace, portfolio: Portfolio, connections_file: Path | None
) -> tuple[list[LoanFile], list[LoanFile]]:
    """Return the new loan snapshots and the new performance snapshots whose rows differ from the stored."""
    changed_files: dict[str, list[LoanFile]] = {"loans": [], "performance": []}
    for stored_file in portfolio.files:
        if query := stored_file.query:
            connection = resolve_connection(query.connection, connections_file)
            file = fetch_snapshot(connection, query.sql, is_performance=stored_file.kind == "performance")
            workspace.repair_files(portfolio.id, [file])
            if not have_same_rows(workspace.get_loan_file(portfolio.id, stored_file), file):
                changed_files[stored_file.kind].append(file)
    return changed_files["loans"], changed_files["performance"]
