"""The ingestion pipeline: from raw tables to a dataset and its summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from audit_core.base import FrozenModel
from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.data_loss import DataLoss, list_unread_outcomes
from audit_core.ingestion.dataset_builder import build_loans_with_losses
from audit_core.ingestion.error_messages import describe_data_loss, describe_schema_change
from audit_core.ingestion.inference.model_columns import route_grade_override
from audit_core.ingestion.inference.schema import infer_schema
from audit_core.ingestion.inference.special_columns import resolve_special_columns
from audit_core.ingestion.notes import DatasetNote, collect_notes
from audit_core.ingestion.performance.loan_months import (
    OriginationTable,
    list_performance_files,
    merge_loan_month_tables,
)
from audit_core.ingestion.performance.outcomes import compute_labels
from audit_core.ingestion.performance.states import ParsedHistory, read_history
from audit_core.ingestion.quality.vintages import check_consecutive_vintages, compute_incomplete_shares
from audit_core.ingestion.readers import RawTable
from audit_core.ingestion.schema_changes import SchemaChange, detect_schema_changes
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.counts import OutcomeCounts, count_outcomes
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.exclusions import ExcludedRows
from audit_core.loans.findings import DataQualityFinding
from audit_core.loans.history import DEFAULT_DPD, DEFAULT_HORIZON
from audit_core.loans.schema import NO_COLUMN, Column, Schema, SchemaOverrides, normalize_name
from audit_core.loans.vintages import list_vintages, select_vintage_rows


class DatasetSummary(FrozenModel):
    """Row counts, column roles, notes and schema changes of a dataset. `rows` counts the rows used."""

    rows: int
    labelled: int
    defaults: int
    set_aside: list[ExcludedRows]
    vintages: dict[str, OutcomeCounts]
    columns: dict[str, Column]
    notes: list[DatasetNote]
    differences: list[SchemaChange]
    data_quality: list[DataQualityFinding] = []
    # The share of missing, special or unscored rows, by column and vintage.
    incomplete_shares: dict[str, dict[str, float]] = {}

    @property
    def rows_read(self) -> int:
        """The number of rows used plus the number excluded."""
        return self.rows + sum(excluded.row_count for excluded in self.set_aside)


@dataclass(frozen=True)
class IngestionResult:
    """A dataset with its summary, and the data that storing it would lose."""

    loans: LoanDataset
    summary: DatasetSummary
    # Caused by this request only: the losses of a portfolio's own files were accepted when they were added.
    losses: list[DataLoss]
    # Indexes of the portfolio's own files whose outcomes or loans another of its files has removed.
    overwritten_files: frozenset[int]

    def require_no_data_loss(self) -> None:
        """Raise InputError with code DATA_LOSS if there are `losses`."""
        if self.losses:
            raise InputError(
                " ".join(map(describe_data_loss, self.losses))
                + " Nothing was stored. Check the files and their order (oldest first).",
                code=ErrorCode.DATA_LOSS,
                losses=self.losses,
            )

    def require_no_schema_change(self) -> None:
        """Raise InputError with code SCHEMA_CHANGED if the summary lists schema changes."""
        if self.summary.differences:
            raise InputError(
                " ".join(map(describe_schema_change, self.summary.differences)),
                code=ErrorCode.SCHEMA_CHANGED,
                changes=self.summary.differences,
            )


def concatenate_tables(
    raw_tables: Sequence[RawTable], schema_options: SchemaOverrides | Schema
) -> ConcatenatedTables:
    """Concatenate `raw_tables` with the renames, decimal separator and date format of `schema_options`."""
    renames = {normalize_name(new_name): old_name for new_name, old_name in schema_options.renames.items()}

    def rename_columns(table: RawTable) -> RawTable:
        table_keys = {normalize_name(name) for name in table.columns}
        applicable_renames = {
            new_name: old_name
            for new_name, old_name in renames.items()
            if normalize_name(old_name) not in table_keys
        }
        return replace(
            table,
            columns={
                applicable_renames.get(normalize_name(name), name): raw_column
                for name, raw_column in table.columns.items()
            },
        )

    return ConcatenatedTables(
        [rename_columns(table) for table in merge_loan_month_tables(raw_tables, schema_options)],
        decimal=schema_options.decimal,
        date_format=schema_options.date_format,
    )


def ingest_tables(
    raw_tables: Sequence[RawTable],
    overrides: SchemaOverrides,
    known_schema: Schema | None = None,
    *,
    first_new_index: int = 0,
    performance_files: Sequence[LoanFile] = (),
    default_dpd: int | None = None,
    default_horizon: int | None = None,
) -> IngestionResult:
    """Infer the schema, build the dataset and summarize it.

    Parameters
    ----------
    raw_tables
        The files, oldest first.
    overrides
        The user's column settings.
    known_schema
        The portfolio's stored schema, if any.
    first_new_index
        The index of the first table that the portfolio does not hold yet.
    performance_files
        The monthly performance, oldest first. It gives the labels.
    default_dpd, default_horizon
        The default definition of a history: 90 days past due within 12 months, unless given.

    Returns
    -------
    IngestionResult

    Raises
    ------
    InputError
        If the tables are ambiguous or invalid, or every row is excluded.
    """
    if known_schema:
        overrides = overrides.copy_with(
            renames=known_schema.renames | overrides.renames,
            decimal=overrides.decimal or known_schema.decimal,
            date_format=overrides.date_format or known_schema.date_format,
        )
    tables = concatenate_tables(raw_tables, _add_stored_roles(overrides, known_schema))
    first_new_index = min(first_new_index, len(tables.raw_tables))
    varying_names: frozenset[str] = frozenset()
    if isinstance(table := tables.raw_tables[0], OriginationTable):
        varying_names = table.varying_names
        overrides = overrides.copy_with(id=overrides.id or table.roles["performance_id"])
        if table.performance_files:
            varying_names |= {name for role in ("period", "dpd", "status") if (name := table.roles[role])}
    parsed_history = history_labels = None
    files = list_performance_files(tables.raw_tables, performance_files)
    if not files or overrides.score or (known_schema and known_schema.score):
        overrides = route_grade_override(tables, overrides, varying_names, has_history=bool(files))
    if files:
        parsed_history, issued = _read_requested_history(
            files,
            tables,
            overrides,
            known_schema,
            default_dpd or DEFAULT_DPD,
            default_horizon or DEFAULT_HORIZON,
        )
        history_labels = compute_labels(parsed_history, issued)
    schema = infer_schema(
        tables,
        overrides,
        known_schema,
        first_new_index=first_new_index,
        history_labels=history_labels,
        post_origination_names=varying_names,
    ).copy_with(date_format=overrides.date_format)
    if parsed_history:
        schema = schema.copy_with(performance=parsed_history.schema, outcomes=parsed_history.outcomes)
    loans, lost_rows = build_loans_with_losses(tables, schema, parsed_history)
    if not len(loans):
        codes = list(dict.fromkeys(reason.code for reason in loans.excluded_row_counts))
        raise InputError(
            f"No loan is left: every row was excluded ({', '.join(codes).replace('_', ' ')}).",
            code=ErrorCode.INSUFFICIENT_DATA,
            exclusion_codes=codes,
        )
    counts = count_outcomes(loans.label, weights=loans.weights)
    summary = DatasetSummary(
        rows=counts.loans,
        labelled=counts.labelled,
        defaults=counts.defaults,
        set_aside=[
            ExcludedRows(**dict(reason), row_count=count)
            for reason, count in loans.excluded_row_counts.items()
        ],
        vintages={
            name: loans.count_outcomes(select_vintage_rows(loans, name)) for name in list_vintages(loans)
        },
        columns=schema.columns,
        data_quality=[*check_consecutive_vintages(loans), *loans.findings],
        incomplete_shares=compute_incomplete_shares(loans),
        notes=list(collect_notes(tables, loans)),
        differences=detect_schema_changes(tables, schema, first_new_index=first_new_index),
    )
    previous_schema = known_schema.restrict_to_columns(tables.names) if known_schema else schema
    has_new_required_column = not {schema.date, schema.score} <= {
        previous_schema.date,
        previous_schema.score,
        None,
    }
    losses = lost_rows.list_losses(first_new_index, has_new_required_column=has_new_required_column)
    losses += list_unread_outcomes(tables, previous_schema, schema.label, first_new_index)
    return IngestionResult(loans, summary, losses, lost_rows.find_overwritten_files(first_new_index))


def _add_stored_roles(overrides: SchemaOverrides, known_schema: Schema | None) -> SchemaOverrides:
    """Return `overrides` with the stored settings that decide how loan-month files are read."""
    if known_schema is None:
        return overrides
    stored = {
        "id": known_schema.id or NO_COLUMN,
        "label": known_schema.label,
        "day_first": known_schema.day_first,
    }
    if performance := known_schema.performance:
        stored |= {"period": performance.period, "dpd": performance.dpd}
    return overrides.copy_with(
        **{key: value for key, value in stored.items() if getattr(overrides, key) is None}
    )


def _read_requested_history(
    files: Sequence[LoanFile],
    tables: ConcatenatedTables,
    overrides: SchemaOverrides,
    known_schema: Schema | None,
    default_dpd: int,
    default_horizon: int,
) -> tuple[ParsedHistory, np.ndarray]:
    """Return the history in `files`, and the origination month of each row of `tables`."""
    known_schema = known_schema and known_schema.restrict_to_columns(tables.names)
    special_columns = resolve_special_columns(tables, overrides, known_schema)
    if overrides.label and special_columns["label"]:
        raise InputError(
            f"The outcomes come from the performance history, so '{special_columns['label']}' cannot be the "
            "label. Leave the label unset, or leave the history out.",
            code=ErrorCode.INVALID_SETTING,
            column=special_columns["label"],
        )
    stored = known_schema if known_schema and known_schema.performance else Schema(columns={})
    schema = stored.copy_with(
        id=special_columns["id"],
        date=special_columns["date"],
        outcomes=stored.outcomes | overrides.outcomes,
        day_first=_add_stored_roles(overrides, known_schema).day_first,
        date_format=overrides.date_format,
    )
    parsed_history = read_history(
        files, tables, schema, overrides, default_dpd=default_dpd, default_horizon=default_horizon
    )
    return parsed_history, tables.parse_months(str(schema.date), day_first=schema.day_first)
