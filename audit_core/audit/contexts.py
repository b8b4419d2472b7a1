"""The transfer contexts that a protocol defines: temporal and cross-segment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit_core.audit.names import ContextName
from audit_core.errors import ErrorCode, InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import ALL_LOANS, check_disjoint, select_vintage_rows
from audit_core.protocol import Protocol


@dataclass(frozen=True)
class Context:
    """A `source` and a `target` sample, as row indexes of the loans. Both include open loans."""

    name: str
    source_name: str
    target_name: str
    source: np.ndarray
    target: np.ndarray
    features: pd.DataFrame
    level_assessable: bool = True


def find_largest_segments(loans: LoanDataset, source: np.ndarray) -> tuple[str, str] | None:
    """Return the two segments of `loans` with most labelled `source` rows, or None if there are not two."""
    if not loans.schema.segment:
        return None
    sizes = (
        loans.get_column(loans.schema.segment).iloc[loans.select_labelled(source)].value_counts(sort=False)
    )
    largest = sizes[sizes > 0].sort_values(ascending=False, kind="stable").index
    return (largest[0], largest[1]) if len(largest) > 1 else None


def build_transfer_contexts(loans: LoanDataset, protocol: Protocol) -> list[Context]:
    """Return the contexts that `protocol` defines on `loans`, the temporal one first.

    Raises `InputError` if a vintage or segment is empty, the vintages overlap, or segments are named
    without a segment column.
    """
    source_name = protocol.source or ALL_LOANS
    source = select_vintage_rows(loans, source_name)
    contexts = []
    if protocol.target:
        target = select_vintage_rows(loans, protocol.target)
        check_disjoint(loans, source_name, protocol.target)
        contexts.append(
            Context(ContextName.TEMPORAL, source_name, protocol.target, source, target, loans.features)
        )
    if protocol.segments:
        if not (column := loans.schema.segment):
            raise InputError(
                f"Two segments are named ({', '.join(protocol.segments)}), but there is no segment column.",
                code=ErrorCode.INVALID_SETTING,
                segments=protocol.segments,
            )
        segment = loans.get_column(column).iloc[source]
        segment_rows = [source[(segment == level).to_numpy()] for level in protocol.segments]
        for level, rows in zip(protocol.segments, segment_rows, strict=True):
            if not len(rows):
                raise InputError(
                    f"Segment '{level}' of '{column}' has no loans in {source_name}.",
                    code=ErrorCode.INVALID_SETTING,
                    segment=level,
                    column=column,
                    vintage=source_name,
                )
        features = loans.features.drop(columns=column, errors="ignore")
        if not features.empty:
            source_rows, target_rows = segment_rows
            contexts.append(
                Context(ContextName.CROSS_SEGMENT, *protocol.segments, source_rows, target_rows, features)
            )
    return contexts
