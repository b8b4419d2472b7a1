"""Detection of known outcomes and loans that combining files would remove from a portfolio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from audit_core.base import FrozenModel
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.deduplication import NO_ROW, DuplicateDetector
from audit_core.ingestion.parsing.labels import encode_labels
from audit_core.loans.schema import Schema, normalize_name

LossKind = Literal[
    "erased_outcomes",
    "changed_outcomes",
    "dropped_loans",
    "unusable_file",
    "unread_outcomes",
    "erased_performance",
]
# By known label, the share that a newer file may reverse. A flag turns to default as loans age.
MAX_REVERSED_SHARES = {1: 0.10, 0: 0.25}
# A file may hold nothing but corrections, so this many never need consent unless they are most of a class.
MAX_CORRECTION_COUNT, MIN_REVERSAL_COUNT = 20, 5


class DataLoss(FrozenModel):
    """`loan_count` outcomes or loans that a request would lose, and the file that causes it."""

    kind: LossKind
    file_name: str
    loan_count: int


@dataclass(frozen=True)
class LostRows:
    """Masks over every row read, before any is set aside."""

    file_names: Sequence[str]
    file_index: np.ndarray
    # The index of the first file that replaces each row, or the file count if none does.
    replacing_file_index: np.ndarray
    masks: dict[LossKind, np.ndarray]

    def list_losses(self, first_new_index: int, *, has_new_required_column: bool) -> list[DataLoss]:
        """Return the losses caused by the files from index `first_new_index` on.

        With `has_new_required_column` (a newly chosen date or score), earlier unusable files count too.
        """
        losses = []
        for kind, mask in self.masks.items():
            causing_file_index = self.file_index if kind == "unusable_file" else self.replacing_file_index
            losses += [
                DataLoss(kind=kind, file_name=self.file_names[index], loan_count=int(count))
                for index, count in zip(*np.unique(causing_file_index[mask], return_counts=True), strict=True)
                if index >= first_new_index or (has_new_required_column and kind == "unusable_file")
            ]
        return losses

    def find_overwritten_files(self, first_new_index: int) -> frozenset[int]:
        """Return the indexes of the files that lost outcomes or loans to a file before `first_new_index`."""
        is_lost = self.masks["erased_outcomes"] | self.masks["changed_outcomes"] | self.masks["dropped_loans"]
        return frozenset(
            np.unique(self.file_index[is_lost & (self.replacing_file_index < first_new_index)]).tolist()
        )


def list_unread_outcomes(
    tables: ConcatenatedTables, known_schema: Schema, label: str | None, first_new_index: int
) -> list[DataLoss]:
    """List the portfolio's files whose outcomes a change of label column would discard.

    Parameters
    ----------
    tables
        The concatenated files.
    known_schema
        The portfolio's schema, with its label column.
    label
        The newly chosen label column.
    first_new_index
        The index of the first table that the portfolio does not hold yet.

    Returns
    -------
    list of DataLoss
        One for each file with outcomes in `known_schema.label` and no value in `label`.
    """
    if not known_schema.label or not label or normalize_name(known_schema.label) == normalize_name(label):
        return []
    losses = []
    for table, raw_column in list(tables.iterate_raw_columns(label))[:first_new_index]:
        outcomes = encode_labels(
            ConcatenatedTables([table]).parse_levels(known_schema.label), known_schema.outcomes
        )
        if not raw_column.is_filled.any() and (count := int(np.isfinite(outcomes).sum())):
            losses.append(DataLoss(kind="unread_outcomes", file_name=table.name, loan_count=count))
    return losses


def find_lost_rows(
    detector: DuplicateDetector, is_unusable: np.ndarray, file_names: Sequence[str]
) -> LostRows:
    """Find the replaced rows whose loan, or whose known outcome, no later usable row carries.

    Parameters
    ----------
    detector
        The matches between the rows of all files.
    is_unusable
        For each row, whether it lacks an issue date or a score.
    file_names
        The name of each file, oldest first.

    Returns
    -------
    LostRows
        Each lost loan is marked once, at its last usable row.
    """
    file_index, file_count = detector.file, len(file_names)
    replacing_file_index = np.full(len(file_index), file_count)
    links = [detector.duplicates]
    for newer_index, rows, successors in detector.replacements:
        replacing_file_index[rows] = np.minimum(replacing_file_index[rows], newer_index)
        links.append((rows[successors != NO_ROW], successors[successors != NO_ROW]))
    rows, successors = (np.concatenate(side) for side in zip(*links, strict=True))

    def has_successor_in(mask: np.ndarray) -> np.ndarray:
        """Return, for each row, whether a direct or transitive successor is in `mask`."""
        is_reached = np.zeros(len(mask), dtype=bool)
        while len(reached_rows := rows[(mask | is_reached)[successors] & ~is_reached[rows]]):
            is_reached[reached_rows] = True
        return is_reached

    is_usable = ~is_unusable
    is_usable[detector.duplicates[0]] = False
    has_outcome = is_usable & ~np.isnan(detector.label)
    is_replaced = replacing_file_index < file_count
    is_dropped = is_replaced & is_usable & ~has_successor_in(is_usable)
    usable_counts = np.bincount(file_index[~is_unusable], minlength=file_count)
    masks: dict[LossKind, np.ndarray] = {
        "erased_outcomes": is_replaced & has_outcome & ~is_dropped & ~has_successor_in(has_outcome),
        "changed_outcomes": _find_reversed_outcomes(detector, replacing_file_index, is_usable),
        "dropped_loans": is_dropped,
        "unusable_file": usable_counts[file_index] == 0,
    }
    return LostRows(file_names, file_index, replacing_file_index, masks)


def _find_reversed_outcomes(
    detector: DuplicateDetector, replacing_file_index: np.ndarray, is_usable: np.ndarray
) -> np.ndarray:
    """Return a mask of the rows whose outcome the next file reverses, if too many are to be corrections."""
    label = detector.label
    next_label = np.full(len(label), np.nan)
    for newer_index, rows, successors in detector.replacements:
        is_next = (successors != NO_ROW) & (replacing_file_index[rows] == newer_index) & is_usable[rows]
        next_label[rows[is_next]] = label[successors[is_next]]
    is_lost = np.zeros(len(label), dtype=bool)
    for newer_index in np.unique(replacing_file_index[np.abs(label - next_label) > 0]):
        for known_label, max_share in MAX_REVERSED_SHARES.items():
            is_known = (
                (label == known_label) & (detector.file < newer_index) & (replacing_file_index >= newer_index)
            )
            is_restated = is_known & (replacing_file_index == newer_index) & ~np.isnan(next_label)
            is_reversed = is_restated & (next_label != known_label)
            reversed_count = is_reversed.sum()
            if reversed_count > max(MAX_CORRECTION_COUNT, max_share * is_restated.sum()) or (
                reversed_count >= max(MIN_REVERSAL_COUNT, is_known.sum() / 2)
            ):
                is_lost |= is_reversed
    return is_lost
