"""Construction of the typed dataset from concatenated tables and a schema."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.data_loss import LostRows, find_lost_rows
from audit_core.ingestion.deduplication import DuplicateDetector
from audit_core.ingestion.inference.findings import collect_findings
from audit_core.ingestion.inference.outlying_dates import find_outlying_dates
from audit_core.ingestion.inference.schema import build_feature_column, build_score_column, parse_issue_months
from audit_core.ingestion.inference.weights import check_weights, parse_weights
from audit_core.ingestion.model_scores import attach_model_columns, validate_score
from audit_core.ingestion.parsing.labels import encode_labels
from audit_core.ingestion.performance.loan_months import list_performance_files
from audit_core.ingestion.performance.outcomes import add_history_findings, check_reused_ids, compute_labels
from audit_core.ingestion.performance.states import ParsedHistory, read_history
from audit_core.ingestion.quality.special_values import mask_special_values
from audit_core.ingestion.quality.unscored import attach_unscored_loans
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.schema import NO_COLUMN, PERFORMANCE_ROLES, Schema, SchemaOverrides


def build_loans(
    tables: ConcatenatedTables, schema: Schema, performance_files: Sequence[LoanFile] = ()
) -> LoanDataset:
    """Return the usable, deduplicated loans of `tables`, typed by `schema`.

    `performance_files`, oldest first, give the labels under the definition in `schema.performance`.
    Raises InputError for an invalid date or score, or for duplicates with conflicting labels.
    """
    parsed_history = None
    if performance := schema.performance:
        parsed_history = read_history(
            list_performance_files(tables.raw_tables, performance_files),
            tables,
            schema,
            SchemaOverrides.model_validate(
                {role: getattr(performance, role) or NO_COLUMN for role in PERFORMANCE_ROLES}
            ),
            default_dpd=performance.default_dpd,
            default_horizon=performance.default_horizon,
        )
    return build_loans_with_losses(tables, schema, parsed_history)[0]


def build_loans_with_losses(
    tables: ConcatenatedTables, schema: Schema, parsed_history: ParsedHistory | None = None
) -> tuple[LoanDataset, LostRows]:
    """Return the loans of `tables`, `schema` and `parsed_history`, and the rows that are lost from them."""
    index = pd.RangeIndex(len(tables))
    features = {
        name: build_feature_column(tables, name, schema.columns[name].role == "numeric")
        for name in schema.features
    }
    groups = {
        name: build_feature_column(tables, name, column.groups_as == "numeric" and name != schema.segment)
        for name, column in schema.columns.items()
        if column.groups_as or (name == schema.segment and name not in features)
    }
    loans = LoanDataset(
        schema=schema,
        features=pd.DataFrame(features, index=index),
        groups=pd.DataFrame(groups, index=index),
        label=encode_labels(tables.parse_levels(schema.label), schema.outcomes)
        if schema.label
        else np.full(len(index), np.nan),
        file=np.repeat(np.arange(len(tables.raw_tables)), [len(table) for table in tables.raw_tables]),
        file_names=_deduplicate_names([table.name for table in tables.raw_tables]),
        issued=parse_issue_months(tables, schema),
        ended=tables.parse_months(schema.end_date, day_first=schema.day_first) if schema.end_date else None,
        score=build_score_column(tables, schema.score) if schema.score else None,
        exposure=tables.parse_numbers(schema.exposure).values if schema.exposure else None,
        weights=parse_weights(tables, schema.weight) if schema.weight else None,
        excluded_row_counts=dict(
            sum((Counter(table.excluded_row_counts) for table in tables.raw_tables), Counter())
        ),
    )
    exclusions = (
        {}
        if loans.issued is None
        else {
            ExclusionReason(code=ExclusionCode.MISSING_ISSUE_DATE): np.isnan(loans.issued),
            ExclusionReason(code=ExclusionCode.OUTLYING_DATE): find_outlying_dates(loans.issued, loans.file),
        }
    )
    if loans.score is not None:
        exclusions |= validate_score(str(schema.score), loans.score, loans)
    loans = attach_model_columns(tables, loans)
    ids = tables.parse_levels(schema.id, is_sorted=False) if schema.id else None
    detector = DuplicateDetector(loans.features, loans.issued, loans.label, loans.file, ids)
    is_unusable = np.any([np.zeros(len(loans), dtype=bool), *exclusions.values()], axis=0)
    exclusions |= detector.find_duplicates()
    repeated_id_count = int(np.sum(detector.has_repeated_id & ~np.any(list(exclusions.values()), axis=0)))
    loans = replace(loans, has_new_outcome=detector.find_new_outcomes())
    if parsed_history and loans.issued is not None:
        label = compute_labels(parsed_history, loans.issued)
        loans = replace(loans, label=label, history=parsed_history.history, has_new_outcome=None)
    loans = mask_special_values(attach_unscored_loans(loans, exclusions).exclude_rows(exclusions))
    if loans.weights is not None:
        check_weights(str(schema.weight), loans.weights)
    loans = replace(loans, findings=(*loans.findings, *collect_findings(loans, repeated_id_count)))
    if parsed_history and ids is not None:
        check_reused_ids(loans, ids)
        loans = add_history_findings(loans, parsed_history)
    return loans, find_lost_rows(detector, is_unusable, loans.file_names)


def _deduplicate_names(names: list[str]) -> tuple[str, ...]:
    return tuple(
        f"{name} ({names[:index].count(name) + 1})" if name in names[:index] else name
        for index, name in enumerate(names)
    )
