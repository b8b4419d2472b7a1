"""Detection of missing, renamed and retyped columns in a new file."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from enum import StrEnum, auto
from functools import partial

import numpy as np

from audit_core.base import FrozenModel
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.inference.schema import MAX_UNPARSED_SHARE
from audit_core.ingestion.inference.special_columns import list_role_candidates
from audit_core.ingestion.readers import RawTable
from audit_core.ingestion.score_validation import UNIT_CHANGE_RATIO
from audit_core.loans.schema import ReasonCode, Schema, normalize_name

MAX_UNSEEN_LEVEL_SHARE = 0.9


class ChangeKind(StrEnum):
    """How a column of a file differs from the same column of the earlier files."""

    MISSING = auto()
    RENAMED = auto()
    NON_NUMERIC = auto()
    RESCALED = auto()
    NEW_LEVELS = auto()


class SchemaChange(FrozenModel):
    """A change of `column` in the file `file_name`."""

    kind: ChangeKind
    column: str
    file_name: str
    # For NON_NUMERIC and NEW_LEVELS: one of the unexpected values.
    example: str | None = None
    # For RESCALED: the median absolute value in the earlier files, and in this one.
    medians: tuple[float, float] | None = None
    new_name: str | None = None
    # For an absent column: each column of the new file that earlier files lack, likeliest first.
    candidates: tuple[str, ...] = ()


def detect_schema_changes(
    tables: ConcatenatedTables, schema: Schema, *, first_new_index: int
) -> list[SchemaChange]:
    """Compare each new table with the tables before it.

    Parameters
    ----------
    tables
        The concatenated files.
    schema
        Their schema. Unused columns are not compared.
    first_new_index
        The index of the first table that the portfolio does not hold yet.

    Returns
    -------
    list of SchemaChange
    """
    mixed_names = [
        name for name, column in schema.columns.items() if column.has_reason(ReasonCode.MIXED_TYPES)
    ]
    used_names = dict.fromkeys(
        [
            *schema.features,
            *mixed_names,
            *(name for name in (schema.date, schema.score, schema.grade, schema.weight) if name),
            *(name for model in schema.challengers for name in (model.score, model.grade) if name),
        ]
    )
    offsets = np.cumsum([0, *map(len, tables.raw_tables)])
    changes: list[SchemaChange] = []
    for index in range(max(first_new_index, 1), len(tables.raw_tables)):
        table = tables.raw_tables[index]
        earlier_keys = {
            normalize_name(name)
            for earlier_table in tables.raw_tables[:index]
            for name in earlier_table.columns
        }
        table_keys = {normalize_name(name) for name in table.columns}
        new_names = [name for name in table.columns if normalize_name(name) not in earlier_keys]
        for name in (name for name in used_names if normalize_name(name) in earlier_keys):
            if normalize_name(name) not in table_keys:
                changes.append(_create_missing_column_change(name, table, new_names, tables))
            elif name != schema.date:
                rows = np.s_[: offsets[index]], np.s_[offsets[index] : offsets[index + 1]]
                changes += _detect_type_changes(name, table, tables, rows, schema)
        # A file may come with no outcomes yet, but not with its outcomes under another name.
        candidate_names = [
            name
            for name in new_names
            if not schema.columns[tables.resolve_name(name)].has_reason(ReasonCode.EXCLUDED_BY_USER)
        ]
        for role in ("label", "end_date", "id"):
            if (column := getattr(schema, role)) and normalize_name(column) in earlier_keys - table_keys:
                change = _create_missing_column_change(column, table, new_names, tables)
                if change.new_name in candidate_names or list_role_candidates(
                    ConcatenatedTables([table]), candidate_names, role
                ):
                    changes.append(change)
    return changes


def _create_missing_column_change(
    name: str, table: RawTable, new_names: list[str], tables: ConcatenatedTables
) -> SchemaChange:
    known_texts = set(tables.sample_texts(name).str.lower())

    def compute_similarity(candidate: str) -> float:
        raw_column = table.columns[candidate]
        overlap = (
            raw_column.texts[raw_column.is_filled][:500].str.lower().isin(known_texts).mean()
            if raw_column.is_filled.any()
            else 0.0
        )
        return SequenceMatcher(None, normalize_name(name), normalize_name(candidate)).ratio() + float(overlap)

    candidates = tuple(sorted(new_names, key=compute_similarity, reverse=True))
    is_renamed = bool(candidates) and compute_similarity(candidates[0]) >= 0.6
    return SchemaChange(
        kind=ChangeKind.RENAMED if is_renamed else ChangeKind.MISSING,
        column=name,
        file_name=table.name,
        new_name=candidates[0] if is_renamed else None,
        candidates=candidates,
    )


def _detect_type_changes(
    name: str, table: RawTable, tables: ConcatenatedTables, row_slices: tuple[slice, slice], schema: Schema
) -> Iterator[SchemaChange]:
    earlier_rows, _ = row_slices
    create_change = partial(SchemaChange, column=name, file_name=table.name)
    role = schema.columns[name].role
    if role == "numeric" or (
        role != "categorical" and np.isfinite(tables.parse_numbers(name).values[earlier_rows]).any()
    ):
        earlier_values, new_values = (tables.parse_numbers(name).values[side] for side in row_slices)
        unparsed = ConcatenatedTables([table], decimal=tables.decimal).parse_numbers(name).unparsed
        is_known_text = tables.parse_numbers(name).unparsed[unparsed.index] > unparsed
        if unparsed[~is_known_text].sum() > MAX_UNPARSED_SHARE * len(table):
            yield create_change(kind=ChangeKind.NON_NUMERIC, example=str(unparsed.idxmax()))
        magnitudes = [np.abs(side[np.abs(side) > 0]) for side in (earlier_values, new_values)]
        if min(map(len, magnitudes)) >= 20:
            medians = [np.median(side) for side in magnitudes]
            if max(medians) > UNIT_CHANGE_RATIO * min(medians):
                yield create_change(kind=ChangeKind.RESCALED, medians=(medians[0], medians[1]))
        return
    earlier_values, new_values = (
        codes[codes >= 0] for codes in (tables.parse_levels(name).codes[side] for side in row_slices)
    )
    if (
        len(earlier_values)
        and len(new_values)
        and (is_unseen := ~np.isin(new_values, earlier_values)).mean() > MAX_UNSEEN_LEVEL_SHARE
    ):
        yield create_change(
            kind=ChangeKind.NEW_LEVELS, example=tables.parse_levels(name).categories[new_values[is_unseen][0]]
        )
