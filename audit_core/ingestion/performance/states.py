"""Assembly of performance files into each loan's state at each age."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.parsing.raw_column import RawColumn
from audit_core.ingestion.performance.aggregation import FileAggregate, aggregate_file, register_loan_ids
from audit_core.ingestion.performance.delinquency import (
    CODE_BY_OUTCOME,
    list_ambiguous_closings,
    map_statuses,
    parse_delinquency,
)
from audit_core.ingestion.performance.periods import (
    PeriodRows,
    check_closing_status,
    check_period_units,
    find_period_range,
)
from audit_core.ingestion.performance.roles import list_stated_roles, resolve_roles
from audit_core.ingestion.performance.sources import FileRelation, open_database
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.findings import QualityCheck
from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.loans.schema import Outcome, PerformanceSchema, Schema, SchemaOverrides

MAX_AGE, MIGRATION_AGE = 600, 12
MAX_GRADE_COUNT = 100


@dataclass(frozen=True)
class ParsedHistory:
    """The history of every row of the loan tables, with its schema and its counts of irregular rows."""

    history: PerformanceHistory
    schema: PerformanceSchema
    outcomes: dict[str, Outcome]
    row_counts: Counter[QualityCheck]


def read_history(
    files: Sequence[LoanFile],
    tables: ConcatenatedTables,
    schema: Schema,
    overrides: SchemaOverrides,
    *,
    default_dpd: int,
    default_horizon: int,
) -> ParsedHistory:
    """Join performance files to the loans.

    Parameters
    ----------
    files
        The performance files, oldest first.
    tables, schema
        The loans, with their id and date columns, the stated outcomes and any stored performance roles.
    overrides
        The user's performance roles.
    default_dpd, default_horizon
        The default definition.

    Returns
    -------
    ParsedHistory

    Raises
    ------
    InputError
        If a role is missing, a value is unreadable or ambiguous, or a file shares no id with the loans.
    """
    if not schema.id:
        raise InputError(
            "The loans have no id column, so the performance history cannot be joined to them.",
            code=ErrorCode.NO_COMMON_ID,
        )
    if not schema.date:
        raise InputError(
            "The loans have no issue date column, so their age in the performance history is unknown.",
            code=ErrorCode.MISSING_DATE,
        )
    ids, issued = (
        tables.parse_levels(schema.id, is_sorted=False),
        tables.parse_months(schema.date, day_first=schema.day_first),
    )
    roles = list_stated_roles(overrides, schema.performance)
    is_dpd_stated = "dpd" in roles
    key_indexes, aggregates = _aggregate_files(files, ids, roles, schema)
    dpd_name, status_name = str(roles["dpd"]), roles["status"]
    known = schema.performance
    state_by_text, unit = parse_delinquency(
        dpd_name,
        [list(aggregate.values["dpd"].texts) for aggregate in aggregates],
        overrides.dpd_unit or (known.dpd_unit if known and known.dpd == dpd_name else None),
        default_dpd,
        schema.outcomes,
    )
    if dpd_name == status_name and not is_dpd_stated and max(state_by_text.values()) <= 0:
        raise InputError(
            f"No column of {files[0].name} looks like the delinquency, and '{status_name}' has no buckets "
            "of days past due.",
            code=ErrorCode.MISSING_PERFORMANCE_COLUMN,
            file_name=files[0].name,
            role="dpd",
        )
    outcomes = (
        map_statuses(status_name, _list_texts(aggregates, "status"), schema.outcomes)
        if status_name and status_name != dpd_name
        else {}
    )
    entry_states = [
        _combine_states(aggregate, state_by_text, outcomes, default_dpd) for aggregate in aggregates
    ]
    # The last key index has no records, and stands for the loans without an id.
    row_keys = np.append(key_indexes, np.int32(len(key_indexes)))[ids.codes]
    key_issued = np.full(len(key_indexes) + 1, np.nan)
    is_dated = ~np.isnan(issued)
    key_issued[row_keys[is_dated]] = issued[is_dated]
    rows = PeriodRows(aggregates, key_issued)
    check_period_units(rows, dpd_name, state_by_text, unit)
    entry_days = [_map_entries(item.values["dpd"], state_by_text, StateCode.UNKNOWN) for item in aggregates]
    for role in ("status", "dpd"):
        for text in list_ambiguous_closings(_list_texts(aggregates, role), schema.outcomes):
            check_closing_status(rows, str(roles[role]), role, text, entry_days)
            # A stored outcome counts as stated, which would exempt later files from the check.
            outcomes.pop(text, None)
    history, row_counts = _fill_states(aggregates, entry_states, key_issued)
    # Of several loans that share an id, the history belongs to the last.
    row_keys = np.where(key_issued[row_keys] == issued, row_keys, len(key_indexes))
    return ParsedHistory(
        history.select_rows(row_keys),
        PerformanceSchema.model_validate(
            roles | {"dpd_unit": unit, "default_dpd": default_dpd, "default_horizon": default_horizon}
        ),
        schema.outcomes | outcomes,
        row_counts,
    )


def _aggregate_files(
    files: Sequence[LoanFile], ids: pd.Categorical, roles: dict[str, str | None], schema: Schema
) -> tuple[np.ndarray, list[FileAggregate]]:
    """Return the key index of each distinct id and the aggregate of each file, and complete `roles`."""
    with open_database() as database:
        key_indexes = register_loan_ids(database, pa.array(ids.categories, pa.large_string()))

        def scan_source(source: FileRelation) -> FileAggregate:
            file_roles = resolve_roles(source.name, source.names, roles, str(schema.id))
            aggregate = aggregate_file(database, source, file_roles, schema)
            if not len(aggregate.months):
                raise InputError(
                    f"{source.name} has no rows of monthly performance.",
                    code=ErrorCode.MALFORMED_TABLE,
                    file_name=source.name,
                )
            if not any(len(keys) for _, keys, _ in aggregate.iterate_months()):
                raise InputError(
                    f"{source.name} has no id in common with the loans: no dated row has a "
                    f"'{file_roles['performance_id']}' that is among the loans' '{schema.id}'.",
                    code=ErrorCode.NO_COMMON_ID,
                    file_name=source.name,
                )
            roles.update({role: name for role, name in file_roles.items() if name})
            return aggregate

        aggregates = [database.scan_file(file, scan_source) for file in files]
    roles.setdefault("status", None)
    return key_indexes, aggregates


def _list_texts(aggregates: Sequence[FileAggregate], role: str) -> list[str]:
    columns = [aggregate.values[role] for aggregate in aggregates]
    return sorted({text for column in columns for text in column.texts[column.is_filled]})


def _map_entries(column: RawColumn, code_by_text: dict[str, int], missing_code: int) -> np.ndarray:
    return np.array([code_by_text.get(text, missing_code) for text in column.texts], np.int16)[column.codes]


def _combine_states(
    aggregate: FileAggregate, state_by_text: dict[str, int], outcomes: dict[str, Outcome], default_dpd: int
) -> np.ndarray:
    """Return each entry's closing status or else its delinquency. Repayment never hides a default."""
    days = _map_entries(aggregate.values["dpd"], state_by_text, StateCode.UNKNOWN)
    codes = {text: CODE_BY_OUTCOME[outcome] for text, outcome in outcomes.items()}
    closings = _map_entries(aggregate.values["status"], codes, 0)
    is_default = (days >= default_dpd) | (days == StateCode.CHARGED_OFF)
    return np.where((closings == 0) | (is_default & (closings == StateCode.REPAID)), days, closings)


def _sort_grades(names: list[str]) -> list[str]:
    """Return `names` in scale order: agency ratings by their letters, and others in natural order."""
    if len(names) > MAX_GRADE_COUNT:
        return []
    is_agency_scale = bool({"AA", "BB", "BBB"} & set(names))

    def get_sort_key(name: str) -> tuple[object, ...]:
        stem = name.rstrip("+-")
        notch = name.count("-") - name.count("+")
        if is_agency_scale:
            return stem[:1], -len(stem), notch
        return re.sub(r"\d+", lambda match: match[0].zfill(9), stem.casefold()), notch

    return sorted(names, key=get_sort_key)


def _fill_states(
    aggregates: Sequence[FileAggregate], entry_states: Sequence[np.ndarray], issued: np.ndarray
) -> tuple[PerformanceHistory, Counter[QualityCheck]]:
    """Return the history by key index, whose origination months are `issued`, and the row counts."""
    first_period, as_of = find_period_range(PeriodRows(aggregates, issued), entry_states)
    age_count = int(np.clip(as_of - np.nanmin(issued, initial=as_of), 0, MAX_AGE)) + 1
    # A month's records fill a few runs of each age, so they are written in age-major order.
    states = np.full((age_count, len(issued)), StateCode.UNOBSERVED, dtype=np.int16)
    cells = states.reshape(-1)
    # A loan without an origination month is older than `MAX_AGE` in every period.
    origination_months = np.nan_to_num(issued, nan=first_period - 10**6).astype(np.intp)
    grade_names = _sort_grades(_list_texts(aggregates, "grade"))
    grades = np.full((len(issued), 3), -1, dtype=np.int16)
    counts: Counter[QualityCheck] = Counter()
    for aggregate, entry_state in zip(aggregates, entry_states, strict=True):
        counts[QualityCheck.DUPLICATE_LOAN_MONTH] += aggregate.duplicate_row_count
        counts[QualityCheck.INCOMPLETE_HISTORY_ROW] += aggregate.incomplete_row_count
        entry_grade = _map_entries(aggregate.values["grade"], {n: i for i, n in enumerate(grade_names)}, -1)
        for month, keys, entries in aggregate.iterate_months():
            if month > as_of:
                counts[QualityCheck.PERIOD_AFTER_AS_OF] += len(keys)
                continue
            ages = month - origination_months[keys]
            if len(keys) and (ages.min() < 0 or ages.max() >= age_count):
                counts[QualityCheck.PERIOD_BEFORE_ORIGINATION] += int(np.sum(ages < 0))
                rows = (ages >= 0) & (ages < age_count)
                keys, entries, ages = keys[rows], entries[rows], ages[rows]
            if len(keys) and np.bincount(keys).max() > 1:
                rows = _select_worst_rows(keys, entry_state[entries])
                counts[QualityCheck.DUPLICATE_LOAN_MONTH] += len(keys) - len(rows)
                keys, entries, ages = keys[rows], entries[rows], ages[rows]
            indexes = ages * len(issued) + keys
            counts[QualityCheck.RESTATED_LOAN_MONTH] += int(
                np.count_nonzero(cells[indexes] != StateCode.UNOBSERVED.value)
            )
            cells[indexes] = entry_state[entries]
            for column, age in enumerate((0, 1, MIGRATION_AGE) if grade_names else ()):
                grades[keys[ages == age], column] = entry_grade[entries[ages == age]]
    hashes = np.concatenate([aggregate.unmatched_hashes for aggregate in aggregates])
    counts[QualityCheck.UNMATCHED_HISTORY_ID] = len(pd.unique(hashes))
    _clear_repeated_closings(states)
    # Many histories start a month after origination.
    grades[:, 1] = np.where(grades[:, 0] >= 0, grades[:, 0], grades[:, 1])
    history = PerformanceHistory(
        states.T, first_period, as_of, grades[:, 1:] if grade_names else None, tuple(grade_names)
    )
    return history, counts


def _select_worst_rows(keys: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return the index of each key's worst state, for a loan with several dates in one month."""
    severity = np.select([states == StateCode.CHARGED_OFF, states == StateCode.REPAID], [np.inf, 0.5], states)
    order = np.argsort(-severity)
    return order[np.unique(keys[order], return_index=True)[1]]


def _clear_repeated_closings(states: np.ndarray) -> None:
    """Keep each closing status in `states` (age, loan) only at the age when it first appears."""
    closings = np.zeros(states.shape[1], dtype=np.int16)
    for values in states:
        keys = np.flatnonzero(values <= StateCode.REPAID.value)
        is_repeated = values[keys] >= closings[keys]
        closings[keys] = np.minimum(values[keys], closings[keys])
        values[keys[is_repeated]] = StateCode.UNOBSERVED
