"""Properties of an ingested dataset that need the user's attention but do not stop a run."""

from collections.abc import Iterator
from enum import StrEnum, auto

import numpy as np

from audit_core.base import FrozenModel
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.schema import ReasonCode


class NoteCode(StrEnum):
    """The kind of a dataset note."""

    MISSING_LABEL = auto()
    MISSING_DATE = auto()
    HIGH_AUC = auto()
    UNPARSED_AS_MISSING = auto()
    END_BEFORE_ISSUE = auto()
    SHEET_READ = auto()
    SHEET_HIDDEN = auto()
    SHEET_NO_TABLE = auto()
    SHEET_OTHER_COLUMNS = auto()
    SHEET_REPEATED_ROWS = auto()


class DatasetNote(FrozenModel):
    """A note code with the values that apply to it."""

    code: NoteCode
    column: str | None = None
    auc: float | None = None
    row_count: int | None = None
    example: str | None = None
    file_name: str | None = None
    sheet: str | None = None


def collect_notes(tables: ConcatenatedTables, loans: LoanDataset) -> Iterator[DatasetNote]:
    """Yield the notes on `loans`, which were built from `tables`."""
    schema = loans.schema
    if not schema.label and not schema.performance:
        yield DatasetNote(code=NoteCode.MISSING_LABEL)
    if not schema.date and len(tables.raw_tables) == 1:
        yield DatasetNote(code=NoteCode.MISSING_DATE)
    for table in tables.raw_tables:
        for sheet in table.sheets if len(table.sheets) > 1 else ():
            code = NoteCode(f"sheet_{sheet.status}")
            yield DatasetNote(code=code, file_name=table.name, sheet=sheet.name, row_count=sheet.row_count)
    for name, column in schema.columns.items():
        if column.reason and column.reason.code == ReasonCode.HIGH_AUC:
            yield DatasetNote(code=NoteCode.HIGH_AUC, column=name, auc=column.reason.auc)
        if column.role == "numeric" and len(unparsed := tables.parse_numbers(name).unparsed):
            yield DatasetNote(
                code=NoteCode.UNPARSED_AS_MISSING,
                column=name,
                row_count=int(unparsed.sum()),
                example=str(unparsed.idxmax()),
            )
    if (
        loans.issued is not None
        and loans.ended is not None
        and (row_count := int(np.sum(loans.ended < loans.issued)))
    ):
        yield DatasetNote(code=NoteCode.END_BEFORE_ISSUE, row_count=row_count)
