"""Withdrawing a file from a portfolio."""

from functools import partial

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.performance.loan_months import read_loan_table
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.schema import SchemaOverrides, normalize_name
from audit_core.loans.vintages import parse_month_span
from audit_core.protocol import Protocol
from audit_core.runs.dispatch import complete_protocol
from audit_core.runs.input_files import load_input_files
from audit_core.runs.model_inputs import ingest_scored_tables, load_model_files
from audit_core.storage.schemas import Portfolio, StoredFile
from audit_core.storage.workspace import Workspace

SHA256_PREFIX_LENGTH = 12
MIN_SHA256_PREFIX_LENGTH = 4


def withdraw_file(workspace: Workspace, portfolio_id: str, sha256: str) -> Portfolio:
    """Exclude a file from a portfolio's future runs. Its stored copy stays, for the runs that used it.

    Parameters
    ----------
    workspace
        The workspace that holds the portfolio.
    portfolio_id
        The portfolio's id.
    sha256
        The file's full SHA-256.

    Returns
    -------
    Portfolio
        The saved portfolio, without the columns and settings that only that file supported.

    Raises
    ------
    InputError
        If the portfolio does not exist or does not hold the file, if that is its only loan file, or if
        the remaining files have no usable loan.
    """
    with workspace.lock_portfolios():
        portfolio = workspace.load_snapshot().portfolios.get(portfolio_id)
        if portfolio is None:
            raise InputError(
                f"There is no portfolio with id '{portfolio_id}'. It may have been deleted.",
                code=ErrorCode.UNKNOWN_PORTFOLIO,
                portfolio_id=portfolio_id,
            )
        withdrawn = next((file for file in portfolio.files if file.sha256 == sha256), None)
        if withdrawn is None:
            raise InputError(
                f"Portfolio '{portfolio.name}' holds no file with SHA-256 {sha256}.",
                code=ErrorCode.FILE_NOT_FOUND,
                portfolio=portfolio.name,
                sha256=sha256,
            )
        remaining = tuple(file for file in portfolio.files if file != withdrawn)
        if not any(file.kind == "loans" for file in remaining):
            raise InputError(
                f"{withdrawn.name} is the only {'loan file' if remaining else 'file'} of portfolio "
                f"'{portfolio.name}', so it cannot be withdrawn. "
                "Add another file first, or delete the portfolio.",
                code=ErrorCode.INSUFFICIENT_DATA,
                portfolio=portfolio.name,
                file_name=withdrawn.name,
            )
        loan_files, performance_files = load_input_files(workspace, portfolio.id, remaining)
        tables = [read_loan_table(file) for file in loan_files]
        try:
            overrides = SchemaOverrides()
            ingest = partial(
                ingest_tables,
                overrides=overrides,
                known_schema=portfolio.columns,
                first_new_index=len(tables),
                performance_files=performance_files,
                default_dpd=portfolio.protocol.default_dpd,
                default_horizon=portfolio.protocol.default_horizon,
            )
            model_files = load_model_files(workspace, portfolio.id, remaining)
            loans = ingest_scored_tables(ingest, tables, model_files, overrides, portfolio.columns).loans
        except InputError as error:
            raise InputError(
                f"The other files cannot be used without {withdrawn.name}. {error}",
                code=ErrorCode.INSUFFICIENT_DATA,
                file_name=withdrawn.name,
            ) from error
        protocol = _reset_unsupported_settings(portfolio, withdrawn, loans)
        updated = portfolio.copy_with(files=remaining, columns=loans.schema, protocol=protocol)
        workspace.save_portfolio(updated)
    return updated


def withdraw_named_file(workspace: Workspace, portfolio_name: str, file: str) -> tuple[StoredFile, Portfolio]:
    """Call `withdraw_file` with the names that a user types.

    Parameters
    ----------
    workspace
        The workspace that holds the portfolio.
    portfolio_name
        The portfolio's name.
    file
        The file's name, or a prefix of its SHA-256.

    Returns
    -------
    tuple
        The withdrawn file and the saved portfolio.

    Raises
    ------
    InputError
        If `file` does not identify exactly one of the portfolio's files, and as `withdraw_file` does.
    """
    if (portfolio := workspace.load_snapshot().find_portfolio(portfolio_name)) is None:
        raise InputError(
            f"There is no portfolio named '{portfolio_name}'.",
            code=ErrorCode.UNKNOWN_PORTFOLIO,
            portfolio=portfolio_name,
        )
    matches = [stored_file for stored_file in portfolio.files if stored_file.name == file]
    if not matches and len(file) >= MIN_SHA256_PREFIX_LENGTH:
        matches = [
            stored_file for stored_file in portfolio.files if stored_file.sha256.startswith(file.lower())
        ]
    if len(matches) != 1:
        listing = ", ".join(
            f"{stored_file.name} ({stored_file.sha256[:SHA256_PREFIX_LENGTH]})"
            for stored_file in portfolio.files
        )
        raise InputError(
            f"'{file}' matches {len(matches) or 'no'} files of portfolio '{portfolio.name}'. Give one name "
            f"or SHA-256 prefix from these, oldest first: {listing}.",
            code=ErrorCode.FILE_NOT_FOUND,
            portfolio=portfolio.name,
            file=file,
            match_count=len(matches),
        )
    return matches[0], withdraw_file(workspace, portfolio.id, matches[0].sha256)


def _reset_unsupported_settings(portfolio: Portfolio, withdrawn: StoredFile, loans: LoanDataset) -> Protocol:
    """Return the portfolio's protocol, with as few settings reset as the remaining `loans` allow."""
    protocol = _drop_absent_columns(portfolio.protocol, loans)
    if loans.history is None:
        protocol = protocol.copy_with(default_dpd=None, default_horizon=None)
    if withdrawn == [file for file in portfolio.files if file.kind == withdrawn.kind][-1]:
        protocol = protocol.copy_with(target=None, as_of=None)
    # Files with equal names are numbered by position, so a stored name could now select another file.
    if sum(file.name == withdrawn.name for file in portfolio.files) > 1:
        named_files = [
            field for field in ("source", "target") if not parse_month_span(getattr(protocol, field) or "")
        ]
        protocol = protocol.copy_with(**dict.fromkeys(named_files))
    resets = [(), ("target",), ("source",), ("segments",), ("source", "target")]
    for settings in resets:
        candidate = protocol.copy_with(**dict.fromkeys(settings))
        try:
            complete_protocol("audit", loans, candidate)
        except InputError:
            continue
        return candidate
    return protocol.copy_with(source=None, target=None, segments=None)


def _drop_absent_columns(protocol: Protocol, loans: LoanDataset) -> Protocol:
    feature_keys = set(map(normalize_name, loans.schema.features))
    column_keys = set(map(normalize_name, loans.schema.columns))
    has_control_features = feature_keys.issuperset(map(normalize_name, protocol.control_features or ()))
    cohort_columns = [
        name for name in protocol.stability.cohort_columns if normalize_name(name) in column_keys
    ]
    return protocol.copy_with(
        features=[name for name in protocol.features or () if normalize_name(name) in feature_keys] or None,
        control_features=protocol.control_features if has_control_features else None,
        stability=protocol.stability.copy_with(cohort_columns=cohort_columns),
    )
