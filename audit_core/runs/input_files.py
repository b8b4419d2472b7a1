"""The loan files and performance files in portfolios and manifests."""

from collections.abc import Sequence

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.sources import LoanFile
from audit_core.storage.schemas import Portfolio, StoredFile
from audit_core.storage.workspace import Workspace

KIND_NAMES = {"loans": "a loan file", "performance": "a performance file", "model": "a model file"}


def load_input_files(
    workspace: Workspace, portfolio_id: str, stored_files: Sequence[StoredFile]
) -> tuple[list[LoanFile], list[LoanFile]]:
    """Return the stored copies of `stored_files`: the loan files and the performance files, oldest first.

    Raises WorkspaceError if a copy in the portfolio `portfolio_id` of `workspace` is missing or corrupt.
    """
    copies: dict[str, list[LoanFile]] = {kind: [] for kind in KIND_NAMES}
    for file in stored_files:
        copies[file.kind].append(workspace.get_loan_file(portfolio_id, file))
    return copies["loans"], copies["performance"]


def require_stored_kinds(
    portfolio: Portfolio | None, loan_files: Sequence[LoanFile], performance_files: Sequence[LoanFile]
) -> None:
    """Raise InputError if a file has two kinds among `portfolio`, `loan_files` and `performance_files`."""
    stored_kinds = {file.sha256: file.kind for file in portfolio.files} if portfolio else {}
    for kind, files in (("loans", loan_files), ("performance", performance_files)):
        for file in files:
            if portfolio and (stored_kind := stored_kinds.get(file.sha256, kind)) != kind:
                raise InputError(
                    f"Portfolio '{portfolio.name}' holds {file.name} as {KIND_NAMES[stored_kind]}. "
                    f"Withdraw it before adding it as {KIND_NAMES[kind]}.",
                    code=ErrorCode.INVALID_SETTING,
                    file_name=file.name,
                )
    loan_hashes = {file.sha256 for file in loan_files}
    for file in performance_files:
        if file.sha256 in loan_hashes:
            raise InputError(
                f"{file.name} is given as both a loan file and a performance file. Give it once: a loan "
                "file with a row per loan and month supplies both tables.",
                code=ErrorCode.INVALID_SETTING,
                file_name=file.name,
            )
