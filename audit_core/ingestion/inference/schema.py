"""Inference of each column's role from its name, its values and the user's overrides."""

import re
from functools import partial

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.inference import leakage
from audit_core.ingestion.inference.dtypes import (
    is_date_column,
    is_row_counter,
    normalize_role_name,
)
from audit_core.ingestion.inference.leakage import LeakageDetector
from audit_core.ingestion.inference.model_columns import resolve_model_columns
from audit_core.ingestion.inference.performance_tables import check_one_row_per_loan
from audit_core.ingestion.inference.polarity import check_label_polarity
from audit_core.ingestion.inference.screening import find_model_outputs, find_time_proxies
from audit_core.ingestion.inference.special_columns import resolve_special_columns
from audit_core.ingestion.inference.weights import parse_weights
from audit_core.ingestion.parsing.labels import encode_labels, map_outcomes
from audit_core.loans.schema import (
    FEATURE_ROLES,
    Column,
    ColumnReason,
    ReasonCode,
    Role,
    Schema,
    SchemaOverrides,
)
from audit_core.parallel import map_in_threads

IDENTIFIER_PATTERN = (
    r"(.*_)?(id|identifier|uuid|guid|key|ssn|iban|url|e_?mail|phone)|unnamed:?_\d+|index|row(_?(no|number))?"
)
CODE_PATTERN = (
    r"(.*_)?(zip\d?|zipcode|postal|postcode|plz|naics|sic|mcc|nace|fips|msa|industry)(_.*)?|.*_(code|cd)"
    r"|((loan|home|sales|orig[a-z]*)_?)?(branch|office|store|dealer|broker|agent|officer|merchant|region|district"
    r"|state|county|province|country|sector|occupation|channel|product|purpose)(_?(no|nr|num|number|code|id|type))?"
)
FREE_TEXT_PATTERN = (
    r"(emp_)?title|desc|description|comments?|notes?|remarks?|(.*_)?address"
    r"|((first|last|full|borrower|customer)_?)?name"
)
MAX_UNPARSED_SHARE = 0.02
MAX_LEVEL_COUNT = 5_000
LOW_CARDINALITY = 20


def infer_schema(
    tables: ConcatenatedTables,
    overrides: SchemaOverrides,
    known_schema: Schema | None = None,
    *,
    first_new_index: int = 0,
    history_labels: np.ndarray | None = None,
    post_origination_names: frozenset[str] = frozenset(),
) -> Schema:
    """Assign a role to each column.

    Parameters
    ----------
    tables
        The concatenated files.
    overrides
        The user's column settings, which take precedence.
    known_schema
        The portfolio's stored schema. Its columns are never inferred again, except against a new score.
    first_new_index
        The index of the first table that the portfolio does not hold yet.
    history_labels
        The labels that a performance history gives. An outcome column is then excluded.
    post_origination_names
        Columns that change within a loan. No override makes them features.

    Returns
    -------
    Schema

    Raises
    ------
    InputError
        If an override is invalid, a new file is a performance table, or the label values, the date
        column or the weight column are ambiguous.
    """
    # The file that gave a column its spelling may have been withdrawn, or added again after the others.
    known_schema = known_schema and known_schema.restrict_to_columns(tables.names)
    special_columns = resolve_special_columns(tables, overrides, known_schema)
    if history_labels is not None:
        post_origination_names |= {name for role in ("label", "end_date") if (name := special_columns[role])}
        special_columns |= {"label": None, "end_date": None}
    if special_columns["segment"] in post_origination_names:
        special_columns["segment"] = None
    is_id_declined = special_columns["id"] is None and (overrides.id is not None or known_schema is not None)
    if not is_id_declined and (known_schema is None or first_new_index):
        for table in tables.raw_tables[first_new_index:]:
            check_one_row_per_loan(table, special_columns)
    stated_outcomes = (
        known_schema.outcomes if known_schema and known_schema.label == special_columns["label"] else {}
    ) | overrides.outcomes
    label = special_columns["label"]
    outcomes = map_outcomes(label, tables.parse_levels(label), stated_outcomes) if label else {}
    labels = encode_labels(tables.parse_levels(label), outcomes) if label else np.full(len(tables), np.nan)
    score = build_score_column(tables, name).rename(name) if (name := special_columns["score"]) else None
    leakage_detector = None
    if history_labels is not None:
        labels = history_labels
    if label or history_labels is not None:
        if label and set(stated_outcomes.values()) <= {"open"}:
            weights = parse_weights(tables, name) if (name := special_columns["weight"]) else None
            check_label_polarity(label, outcomes, labels, score, weights)
        amount = (
            tables.parse_numbers(special_columns["exposure"]).values if special_columns["exposure"] else None
        )
        leakage_detector = LeakageDetector(labels, amount)

    grade, challengers = resolve_model_columns(tables, overrides, known_schema, special_columns)
    model_reasons = {
        name: ReasonCode.MODEL_GRADE for name in (grade, *(model.grade for model in challengers)) if name
    } | {model.score: ReasonCode.CHALLENGER_SCORE for model in challengers}
    columns = {}
    known_columns = known_schema.columns if known_schema else {}
    has_new_score = known_schema is not None and (
        known_schema.score != special_columns["score"] or known_schema.challengers != challengers
    )
    inferred_names = []
    override_by_name = {
        tables.resolve_name(name): override
        for override in ("include", "numeric", "categorical", "exclude")
        for name in getattr(overrides, override)
    }
    role_by_name = {
        name: role
        for role in ("weight", "id", "end_date", "score", "date", "label")
        if (name := special_columns[role])
    }
    for name in tables.names:
        if name in role_by_name:
            columns[name] = Column.model_validate({"role": role_by_name[name]})
        elif name in model_reasons:
            columns[name] = _create_column("excluded", model_reasons[name])
        elif name in post_origination_names:
            columns[name] = _create_column("excluded", ReasonCode.POST_ORIGINATION)
        elif name in override_by_name:
            columns[name] = _apply_override(tables, name, override_by_name[name])
        elif name in known_columns and _is_role_retained(known_columns[name], has_new_score=has_new_score):
            columns[name] = known_columns[name]
        elif known_schema and name not in known_columns:
            columns[name] = _create_column("excluded", ReasonCode.NEW_COLUMN)
        else:
            inferred_names.append(name)
    infer_column = partial(_infer_screened_column, tables, leakage_detector=leakage_detector)
    columns |= zip(
        inferred_names, map_in_threads(infer_column, inferred_names, row_count=len(tables)), strict=True
    )
    columns = {name: columns[name] for name in tables.names}
    if (segment := special_columns["segment"]) and columns[segment].role == "numeric":
        columns[segment] = _create_column("categorical", ReasonCode.SEGMENT)
    schema = Schema.model_validate(
        {
            **special_columns,
            "columns": columns,
            "grade": grade,
            "challengers": challengers,
            "outcomes": outcomes,
            "day_first": known_schema.day_first
            if known_schema and overrides.day_first is None
            else overrides.day_first,
            "decimal": tables.decimal,
            "special_values": overrides.special_values
            or (known_schema.special_values if known_schema else ()),
            "renames": (known_schema.renames if known_schema else {}) | overrides.renames,
        }
    )
    if has_new_score:
        screened_names = [
            name for name in schema.features if not columns[name].has_reason(ReasonCode.INCLUDED_BY_USER)
        ]
    else:
        screened_names = [name for name in schema.features if name in inferred_names]
    return _exclude_proxies(tables, schema, screened_names, labels, score)


def _is_role_retained(column: Column, *, has_new_score: bool) -> bool:
    if has_new_score and column.has_reason(ReasonCode.RESCALED_SCORE):
        return False
    if column.has_reason(ReasonCode.CHALLENGER_SCORE) or column.has_reason(ReasonCode.MODEL_GRADE):
        return False
    return column.role in (*FEATURE_ROLES, "excluded", "exposure")


def _exclude_proxies(
    tables: ConcatenatedTables, schema: Schema, names: list[str], labels: np.ndarray, score: pd.Series | None
) -> Schema:
    """Return `schema` without the time proxies and model outputs among the features `names`."""
    if not names:
        return schema
    features = {
        name: build_feature_column(tables, name, schema.columns[name].role == "numeric") for name in names
    }
    issued = parse_issue_months(tables, schema)
    reasons = dict(find_model_outputs(features, labels, score))
    for model in schema.challengers:
        challenger_score = build_score_column(tables, model.score).rename(model.score)
        reasons = dict(find_model_outputs(features, labels, challenger_score)) | reasons
    reasons |= find_time_proxies(features, issued, len(tables.raw_tables[0]))
    return schema.copy_with(
        columns=schema.columns | {name: _create_column("excluded", code) for name, code in reasons.items()}
    )


def parse_issue_months(tables: ConcatenatedTables, schema: Schema) -> np.ndarray | None:
    """Return the month index of each row of `tables`, or None if `schema` has no issue date."""
    return tables.parse_months(schema.date, day_first=schema.day_first) if schema.date else None


def build_score_column(tables: ConcatenatedTables, name: str) -> pd.Series:
    """Parse the score column `name` of `tables` as numbers or, if most values are text, as grades."""
    return build_feature_column(tables, name, is_numeric=tables.compute_numeric_share(name) > 0.5)


def _apply_override(tables: ConcatenatedTables, name: str, override: str) -> Column:
    if override == "exclude":
        role = _infer_column(tables, name).role
        groups_as = None if role == "excluded" else role
        return Column.model_validate(
            {
                "role": "excluded",
                "reason": ColumnReason(code=ReasonCode.EXCLUDED_BY_USER),
                "groups_as": groups_as,
            }
        )
    if override == "include":
        is_numeric = tables.compute_numeric_share(name) > 0.5 and not re.fullmatch(
            CODE_PATTERN, normalize_role_name(name)
        )
        override = "numeric" if is_numeric else "categorical"
    if (
        override == "numeric"
        and tables.count_filled_rows(name)
        and np.isnan(tables.parse_numbers(name).values).all()
    ):
        raise InputError(
            f"Column '{name}' cannot be numeric: it holds text like '{tables.sample_texts(name).iloc[0]}'.",
            code=ErrorCode.INVALID_COLUMN,
            column=name,
        )
    return Column.model_validate({"role": override, "reason": ColumnReason(code=ReasonCode.INCLUDED_BY_USER)})


def _infer_screened_column(
    tables: ConcatenatedTables, name: str, leakage_detector: LeakageDetector | None
) -> Column:
    if re.fullmatch(leakage.POST_ORIGINATION_PATTERN, normalize_role_name(name)):
        return _create_column("excluded", ReasonCode.POST_ORIGINATION)
    column = _infer_column(tables, name)
    if column.role == "excluded" or leakage_detector is None:
        return column
    evidence = leakage_detector.find_evidence(build_feature_column(tables, name, column.role == "numeric"))
    if evidence is None:
        return column
    return Column(role="excluded" if evidence.is_leak else column.role, reason=evidence.reason)


def build_feature_column(tables: ConcatenatedTables, name: str, is_numeric: bool) -> pd.Series:
    """Parse one column as a feature.

    Parameters
    ----------
    tables
        The concatenated files.
    name
        The column.
    is_numeric
        Whether to parse floats rather than categories.

    Returns
    -------
    pandas.Series
        Shape (row_count,).
    """
    return pd.Series(
        tables.parse_numbers(name).values if is_numeric else tables.parse_levels(name), copy=False
    )


def _infer_column(tables: ConcatenatedTables, name: str) -> Column:
    key, filled_count, distinct_count = (
        normalize_role_name(name),
        tables.count_filled_rows(name),
        tables.count_distinct(name),
    )
    if not filled_count:
        return _create_column("excluded", ReasonCode.EMPTY)
    if re.fullmatch(IDENTIFIER_PATTERN, key) and distinct_count > min(filled_count / 2, MAX_LEVEL_COUNT):
        return _create_column("excluded", ReasonCode.IDENTIFIER)
    if re.fullmatch(FREE_TEXT_PATTERN, key) and (
        distinct_count > LOW_CARDINALITY or distinct_count > filled_count / 2
    ):
        return _create_column("excluded", ReasonCode.FREE_TEXT)
    if (
        distinct_count <= LOW_CARDINALITY
        and len(tables.parse_levels(name).categories) == 1
        and filled_count == len(tables)
    ):
        return _create_column("excluded", ReasonCode.CONSTANT)
    if re.fullmatch(CODE_PATTERN, key) or key.endswith("_id"):
        return _create_column("categorical", ReasonCode.CATEGORY_CODE)
    if is_date_column(tables, name):
        return _create_column("excluded", ReasonCode.DATE)
    if tables.compute_numeric_share(name) > 0 and (numeric_column := _infer_numeric_column(tables, name)):
        return numeric_column
    if distinct_count > MAX_LEVEL_COUNT or (
        distinct_count > LOW_CARDINALITY and distinct_count > filled_count / 2
    ):
        return _create_column("excluded", ReasonCode.HIGH_CARDINALITY)
    return Column(role="categorical")


def _infer_numeric_column(tables: ConcatenatedTables, name: str) -> Column | None:
    numbers = tables.parse_numbers(name)
    values = numbers.values[~np.isnan(numbers.values)]
    if len(values) > LOW_CARDINALITY and is_row_counter(values):
        return _create_column("excluded", ReasonCode.ROW_COUNTER)
    if numbers.unparsed.empty:
        return Column(role="numeric")
    has_many_values = len(np.unique(values)) > LOW_CARDINALITY
    examples = tuple(numbers.unparsed.nlargest(3).index)
    if numbers.unparsed_share <= MAX_UNPARSED_SHARE or (has_many_values and len(numbers.unparsed) == 1):
        reason = ColumnReason(
            code=ReasonCode.UNPARSED_AS_MISSING, unparsed_count=int(numbers.unparsed.sum()), examples=examples
        )
        return Column(role="numeric", reason=reason)
    if has_many_values and numbers.unparsed_share < 0.9:
        return Column(role="excluded", reason=ColumnReason(code=ReasonCode.MIXED_TYPES, examples=examples))
    return None


def _create_column(role: Role, code: ReasonCode) -> Column:
    return Column(role=role, reason=ColumnReason(code=code))
