"""The public Python functions on all models of a workspace."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from audit_core.reporting.sections.inventory import serialize_entry
from audit_core.runs import refresh
from audit_core.runs.inventory import load_inventory
from audit_core.runs.refresh import RefreshResult
from audit_core.storage.workspace import Workspace


def list_model_statuses(*, workspace: str | PathLike[str]) -> list[dict[str, Any]]:
    """List every model with its status, worst first.

    Parameters
    ----------
    workspace
        The workspace directory.

    Returns
    -------
    list of dict
        The records of `vintage-audit status --json`, each with `portfolio`, `model`, `status` and `run`.

    Raises
    ------
    VintageAuditError
        If the workspace cannot be read.
    """
    return list(map(serialize_entry, load_inventory(Workspace(str(workspace)))))


def refresh_portfolios(
    portfolios: str | Sequence[str] = (),
    *,
    workspace: str | PathLike[str],
    connections: str | PathLike[str] | None = None,
    as_of: str | None = None,
    scheduler: str | None = None,
) -> list[RefreshResult]:
    """Run each saved query again, and audit what has changed.

    Parameters
    ----------
    portfolios
        One name or several. By default, every portfolio with a saved query.
    workspace
        The workspace directory.
    connections
        The TOML file that defines the named connections.
    as_of
        The month of the extract, such as "2024-06".
    scheduler
        The address of a Dask scheduler for the fits.

    Returns
    -------
    list of RefreshResult
        One for each portfolio. A portfolio's failure is in its `error`, and is not raised.

    Raises
    ------
    VintageAuditError
        If the workspace cannot be read.
    """
    return list(
        refresh.refresh_portfolios(
            Workspace(str(workspace)),
            [portfolios] if isinstance(portfolios, str) else portfolios,
            command="audit_core.refresh_portfolios",
            connections_file=Path(connections) if connections else None,
            as_of=as_of,
            scheduler=scheduler,
        )
    )
