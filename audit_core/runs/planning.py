"""Resolution of a request to a locked run: its portfolio, files and protocol."""

import platform
import secrets
from collections.abc import Sequence
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from audit_core.errors import ErrorCode, InputError
from audit_core.hashing import hash_payload, hash_values
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import select_vintage_rows
from audit_core.protocol import METHOD_VERSION, PRODUCT_VERSION, Protocol
from audit_core.runs.dispatch import complete_protocol
from audit_core.runs.jobs import load_loans
from audit_core.runs.preparation import PreparedRun, RunRequest, prepare_run
from audit_core.storage.schemas import Manifest, Portfolio, Run, RunKind, StoredFile, get_utc_now
from audit_core.storage.snapshot import WorkspaceSnapshot
from audit_core.storage.workspace import Workspace

RECORDED_LIBRARIES = ("numpy", "pandas", "scipy", "scikit-learn", "shap", "duckdb", "pyarrow")


class PortfolioConflictError(InputError):
    """The portfolio was created, changed or deleted between `prepare_run` and `lock_run`."""


def plan_run(workspace: Workspace, request: RunRequest) -> tuple[Run, LoanDataset | None]:
    """Lock `request` in `workspace`, and return the run and its loans.

    A repeated request is not parsed again, and its loans are None. Raises as `prepare_run` and `lock_run`
    do.
    """
    snapshot = workspace.load_snapshot()
    portfolio = snapshot.find_portfolio(request.portfolio) if request.portfolio else None
    existing_run = snapshot.runs.get(snapshot.requests.get(_compute_request_key(request, portfolio), ""))
    if existing_run and existing_run.manifest.portfolio in snapshot.portfolios:
        workspace.repair_files(existing_run.manifest.portfolio, request.all_files)
        for file in existing_run.manifest.inputs:
            workspace.get_loan_file(existing_run.manifest.portfolio, file)  # Raises if it is damaged.
        return existing_run, None
    prepared_run = prepare_run(workspace, request)
    try:
        return lock_run(workspace, request, prepared_run), prepared_run.ingestion.loans
    except PortfolioConflictError:
        # Concurrent commands on identical files are serialized: no other file can be merged in.
        current_portfolio = workspace.load_snapshot().find_portfolio(request.portfolio or "")
        if current_portfolio is None or current_portfolio.files != prepared_run.inputs:
            raise
    return plan_run(workspace, request)


def lock_run(workspace: Workspace, request: RunRequest, prepared_run: PreparedRun) -> Run:
    """Store the prepared files, its portfolio and a pending run.

    Parameters
    ----------
    workspace
        Where they are stored.
    request
        The protocol, the consents and, for a new portfolio, its name.
    prepared_run
        The result of `prepare_run`. Several runs may be locked from it.

    Returns
    -------
    Run
        The locked run, which may exist already.

    Raises
    ------
    InputError
        If a column difference or a data loss is not accepted, if the protocol does not fit the loans, or
        if the portfolio was created, changed or deleted since `prepare_run`.
    """
    request.require_consent(prepared_run.ingestion)
    loans, requested_protocol = prepared_run.ingestion.loans, prepared_run.resolve_protocol(request)
    protocol = complete_protocol(request.kind, loans, requested_protocol)
    inputs = prepared_run.inputs
    default_protocol = requested_protocol.copy_with(source=protocol.source, target=protocol.target)
    if requested_protocol.models:
        requested_protocol = requested_protocol.copy_with(models=protocol.models)
        default_protocol = default_protocol.copy_with(models=protocol.models)
    loans_key = hash_values(loans.label, loans.issued)
    with workspace.lock_portfolios():
        snapshot = workspace.load_snapshot()
        name = (request.portfolio or "").strip() or suggest_portfolio_name(
            snapshot, [file.name for file in inputs], inputs
        )
        current_portfolio = (
            snapshot.portfolios.get(prepared_run.portfolio.id)
            if prepared_run.portfolio
            else snapshot.find_portfolio(name)
        )
        if request.portfolio or prepared_run.portfolio:
            _require_unchanged_portfolio(prepared_run, current_portfolio)
        if request.kind == "stability":
            # Its windows are not the audit's source and target, which the portfolio keeps.
            previous_protocol = current_portfolio.protocol if current_portfolio else Protocol()
            default_protocol = requested_protocol.copy_with(
                source=previous_protocol.source,
                target=previous_protocol.target
                if current_portfolio and current_portfolio.files == inputs
                else None,
            )
        portfolio = Portfolio(
            id=current_portfolio.id if current_portfolio else f"p-{secrets.token_hex(6)}",
            name=current_portfolio.name if current_portfolio else name,
            columns=loans.schema,
            protocol=default_protocol,
            files=inputs,
            synthetic=current_portfolio.synthetic if current_portfolio else request.synthetic,
        )
        manifest = Manifest(
            kind=request.kind,
            portfolio=portfolio.id,
            portfolio_name=portfolio.name,
            inputs=inputs,
            columns=loans.schema,
            protocol=protocol,
            protocol_hash=protocol.hash,
            locked_at=get_utc_now(),
            summary=prepared_run.ingestion.summary,
            loans_key=loans_key,
            post_hoc=_is_post_hoc(snapshot, request.kind, loans_key, protocol),
            synthetic=portfolio.synthetic,
            seeds={"splits and resampling": [0], "forests": list(protocol.forest_seeds)},
            command=request.command,
            **_get_software_versions(),
        )
        # A request with no portfolio name never changes a stored portfolio.
        stored_portfolio = current_portfolio if current_portfolio and not request.portfolio else portfolio
        request_key = _compute_request_key(request, portfolio if request.portfolio else None)
        files = [*prepared_run.all_new_files, *(paired.file for paired in prepared_run.model_files)]
        workspace.lock_run(stored_portfolio, files, manifest, request_key)
        prepared_run.saved_portfolios.append(stored_portfolio)
    return workspace.load_snapshot().runs[manifest.run_id]


def _require_unchanged_portfolio(prepared_run: PreparedRun, current_portfolio: Portfolio | None) -> None:
    if current_portfolio == prepared_run.portfolio or current_portfolio in prepared_run.saved_portfolios:
        return
    if prepared_run.portfolio:
        change = "changed by someone else" if current_portfolio else "deleted"
        raise PortfolioConflictError(
            f"Portfolio '{prepared_run.portfolio.name}' was {change} meanwhile. Nothing was stored. "
            "Try again.",
            code=ErrorCode.CONCURRENT_CHANGE,
            portfolio=prepared_run.portfolio.name,
        )
    if current_portfolio:
        raise PortfolioConflictError(
            f"A portfolio named '{current_portfolio.name}' was created meanwhile. Nothing was stored. "
            "Give another name, or add the files to that portfolio.",
            code=ErrorCode.CONCURRENT_CHANGE,
            portfolio=current_portfolio.name,
        )


def plan_related_run(workspace: Workspace, run: Run, kind: RunKind) -> Run:
    """Lock a run on the same files, schema and thresholds as another.

    Parameters
    ----------
    workspace, run
        The workspace and the existing run.
    kind
        The analysis of the new run.

    Returns
    -------
    Run
        The locked run.

    Raises
    ------
    InputError
        If the portfolio was deleted, or the analysis cannot run on its loans.
    """
    manifest = run.manifest
    loans = load_loans(workspace, manifest)
    protocol = complete_protocol(kind, loans, manifest.protocol.copy_with(source=None))
    related_manifest = manifest.copy_with(
        kind=kind,
        protocol=protocol,
        protocol_hash=protocol.hash,
        locked_at=get_utc_now(),
        command="The dashboard",
        **_get_software_versions(),
    )
    with workspace.lock_portfolios():
        if (portfolio := workspace.load_snapshot().portfolios.get(manifest.portfolio)) is None:
            raise InputError(
                f"Portfolio '{manifest.portfolio_name}' was deleted meanwhile.",
                code=ErrorCode.CONCURRENT_CHANGE,
                portfolio=manifest.portfolio_name,
            )
        workspace.lock_run(portfolio, [], related_manifest, None)
    return workspace.load_snapshot().runs[related_manifest.run_id]


def estimate_seconds(prepared_run: PreparedRun, protocol: Protocol) -> float:
    """Estimate the duration, on two cores, of an audit of `prepared_run` with the completed `protocol`."""
    loans = prepared_run.ingestion.loans
    row_count = sum(
        len(loans.select_labelled(select_vintage_rows(loans, name)))
        for name in (protocol.source, protocol.target)
        if name
    )
    feature_count = loans.features.shape[1]
    if protocol.preset == "paper":
        level_count = sum(column.nunique() for _, column in loans.features.select_dtypes("category").items())
        return 10 + 4e-7 * protocol.preset_config.forest_trees * row_count**1.1 * np.sqrt(
            feature_count + level_count
        )
    return 3 + (2 * min(row_count / 60_000, 1) + 1.8e-5 * row_count) * np.sqrt(feature_count / 10)


def suggest_portfolio_name(
    snapshot: WorkspaceSnapshot, file_names: Sequence[str], inputs: tuple[StoredFile, ...] = ()
) -> str:
    """Derive a portfolio name from a file name.

    Parameters
    ----------
    snapshot
        Holds the names in use.
    file_names
        The first one gives the stem.
    inputs
        The name of a portfolio with exactly these files may be reused.

    Returns
    -------
    str
        The stem, with a number appended if necessary.
    """
    stem = Path(file_names[0]).name.partition(".")[0] or "loans"
    candidates = (f"{stem} ({number})" if number > 1 else stem for number in count(1))
    return next(
        name
        for name in candidates
        if (portfolio := snapshot.find_portfolio(name)) is None or portfolio.files == inputs
    )


def _get_software_versions() -> dict[str, Any]:
    versions = {"python": platform.python_version(), "vintage-audit": PRODUCT_VERSION}
    return {
        "method_version": METHOD_VERSION,
        "versions": versions | {name: version(name) for name in RECORDED_LIBRARIES},
    }


def _compute_request_key(request: RunRequest, portfolio: Portfolio | None) -> str:
    # Stored files are included: adding one again may restore its outcomes.
    files = [[file.name, file.sha256] for file in request.files]
    return hash_payload(
        {
            "method_version": METHOD_VERSION,
            "kind": request.kind,
            "portfolio_name": request.portfolio,
            "portfolio": portfolio and portfolio.model_dump(mode="json"),
            "files": files,
            "performance_files": [[file.name, file.sha256] for file in request.performance_files],
            "model_files": [[file.name, file.sha256] for file in request.model_files],
            "model_file_scores": request.model_file_scores,
            "choices": request.overrides.model_dump(mode="json"),
            "protocol_hash": request.protocol and request.protocol.hash,
            "settings": Protocol()
            .apply_settings(**request.settings)
            .model_dump(mode="json", include=set(request.settings)),
            "unset_settings": sorted(name for name, value in request.settings.items() if value is None),
            "accept_changes": request.accept_changes,
            "accept_data_loss": request.accept_data_loss,
        }
    )


def _is_post_hoc(snapshot: WorkspaceSnapshot, kind: RunKind, loans_key: str, protocol: Protocol) -> bool:
    """Whether the thresholds or the policy differ from those of the first run on the same loans."""
    manifests = [
        run.manifest
        for run in snapshot.runs.values()
        if (run.manifest.kind, run.manifest.loans_key) == (kind, loans_key)
    ]
    first = manifests[-1].protocol if manifests else protocol
    return (first.thresholds, first.policy) != (protocol.thresholds, protocol.policy)
