"""Replacement of a portfolio's SQL snapshot by a newer snapshot of the same query."""

from collections.abc import Sequence
from dataclasses import replace

from audit_core.ingestion.data_loss import DataLoss, LossKind
from audit_core.ingestion.pipeline import IngestionResult
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.history import StateCode
from audit_core.storage.schemas import StoredFile


def find_superseded_files(
    stored_files: Sequence[StoredFile], files: Sequence[LoanFile]
) -> dict[StoredFile, LoanFile]:
    """Map each of `stored_files` to the one of `files` that has its query and other rows, if there is one."""
    return {
        stored_file: file
        for stored_file in stored_files
        for file in files
        if file.query and file.query == stored_file.query and file.sha256 != stored_file.sha256
    }


def add_replacement_losses(
    replaced: IngestionResult, appended: IngestionResult, file_name: str
) -> IngestionResult:
    """Add the losses and schema changes that only a comparison with the superseded snapshots reveals.

    Parameters
    ----------
    replaced, appended
        The ingestion of the new files without and with the superseded snapshots.
    file_name
        The new snapshot, to which the losses are attributed.

    Returns
    -------
    IngestionResult
        `replaced`, with everything that requires consent.
    """
    dropped_count = appended.summary.rows - replaced.summary.rows
    counts: dict[LossKind, int] = {
        "dropped_loans": dropped_count,
        "erased_outcomes": appended.summary.labelled - replaced.summary.labelled - max(dropped_count, 0),
        "erased_performance": _count_shortened_histories(replaced, appended),
    }
    losses = [
        DataLoss(kind=kind, file_name=file_name, loan_count=count)
        for kind, count in counts.items()
        if count > 0
    ]
    return replace(
        replaced,
        summary=replaced.summary.copy_with(differences=appended.summary.differences),
        losses=[*appended.losses, *losses],
    )


def _count_shortened_histories(replaced: IngestionResult, appended: IngestionResult) -> int:
    new, old = replaced.loans.history, appended.loans.history
    # With unequal loan counts the rows are not aligned, and the dropped loans require consent already.
    if new is None or old is None or len(new.states) != len(old.states):
        return 0
    new_counts, old_counts = ((history.states != StateCode.UNOBSERVED).sum(axis=1) for history in (new, old))
    return int((new_counts < old_counts).sum())
