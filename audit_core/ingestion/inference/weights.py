"""Inference and validation of sampling weights."""

import re

import numpy as np
import pandas as pd

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.inference.dtypes import normalize_role_name

WEIGHT_WORD_PATTERN = r"(weights?|wgt|wght|wt)"
EXPLICIT_NAME_PATTERN = (
    rf"(sampl(e|ing)|smpl?|samp|case|survey|design|freq(uency)?|obs|row|record)_?{WEIGHT_WORD_PATTERN}"
)
# Such a column may as well be a body weight or a vehicle's.
AMBIGUOUS_NAME_PATTERN = (
    rf"{WEIGHT_WORD_PATTERN}(_?factor)?|w|freq"
    rf"|(expansion|inflation|gross(ing)?(_?up)?|raising|sampl(e|ing))_?(factor|{WEIGHT_WORD_PATTERN})"
)
MAX_STRATUM_COUNT = 20
# Sampling by outcome makes the weight a function of the outcome.
MIN_OUTCOME_CORRELATION = 0.5
# A column with any other name must be almost determined by the outcome, over enough rows.
MIN_UNNAMED_OUTCOME_CORRELATION, MIN_UNNAMED_ROW_COUNT = 0.95, 40
# The least-sampled stratum has a weight near 1, or below it if the weights are normalized.
MAX_SMALLEST_WEIGHT = 20


def infer_weight_column(tables: ConcatenatedTables, names: list[str], label: str | None) -> str | None:
    """Return the column of sampling weights.

    Parameters
    ----------
    tables
        The concatenated files.
    names
        The columns without a role.
    label
        The label column, whose values can confirm an ambiguous name.

    Returns
    -------
    str or None

    Raises
    ------
    AmbiguityError
        If a column may be a sampling weight, and its values neither confirm nor refute that.
    """
    for pattern in (EXPLICIT_NAME_PATTERN, AMBIGUOUS_NAME_PATTERN):
        for name in names:
            if not re.fullmatch(pattern, normalize_role_name(name)):
                continue
            if not tables.compute_numeric_share(name):
                continue
            if pattern == EXPLICIT_NAME_PATTERN or _confirm_weights(tables, name, label):
                return name
    for name in names:
        if label and _is_determined_by_outcome(tables, name, label):
            raise _build_ambiguity_error(name, "a record of the outcome")
    return None


def _is_determined_by_outcome(tables: ConcatenatedTables, name: str, label: str) -> bool:
    """Whether column `name` has a few positive values that follow `label`, as weights by outcome do."""
    texts = tables.sample_texts(name)
    if len(tables) < MIN_UNNAMED_ROW_COUNT or len(set(texts)) > MAX_STRATUM_COUNT:
        return False
    if not tables.compute_numeric_share(name):
        return False
    values = pd.Series(tables.parse_numbers(name).values)
    return (
        bool((values > 0).all())
        and 2 <= values.nunique() <= MAX_STRATUM_COUNT
        and values.min() <= MAX_SMALLEST_WEIGHT
        and _compute_outcome_correlation(tables, values, label) >= MIN_UNNAMED_OUTCOME_CORRELATION
    )


def _compute_outcome_correlation(tables: ConcatenatedTables, values: pd.Series, label: str) -> float:
    """The correlation ratio of `values` on the levels of column `label`."""
    outcome_means = values.groupby(tables.parse_levels(label).codes).transform("mean")
    return float(outcome_means.std() / values.std())


def _confirm_weights(tables: ConcatenatedTables, name: str, label: str | None) -> bool:
    values = pd.Series(tables.parse_numbers(name).values)
    distinct_count = values.nunique()
    if distinct_count < 2 or values.min() <= 0:
        return False
    if label and _compute_outcome_correlation(tables, values, label) >= MIN_OUTCOME_CORRELATION:
        return True
    if distinct_count > MAX_STRATUM_COUNT and values.quantile(0.01) > MAX_SMALLEST_WEIGHT:
        return False
    raise _build_ambiguity_error(name, "an ordinary feature")


def _build_ambiguity_error(name: str, alternative: str) -> AmbiguityError:
    return AmbiguityError(
        f"Column '{name}' could be a sampling weight, the number of loans that each row stands for, "
        f"or {alternative}.",
        code=ErrorCode.AMBIGUOUS_WEIGHT,
        column=name,
    )


def parse_weights(tables: ConcatenatedTables, name: str) -> np.ndarray:
    """Return the weights in column `name` of `tables`. A file without that column has weights of 1."""
    is_unweighted = np.concatenate(
        [
            np.full(len(table), not raw_column.is_filled.any())
            for table, raw_column in tables.iterate_raw_columns(name)
        ]
    )
    return np.where(is_unweighted, 1.0, tables.parse_numbers(name).values)


def check_weights(name: str, weights: np.ndarray) -> None:
    """Raise InputError unless all `weights` of the column `name` are positive and finite."""
    if invalid_count := int(np.sum(~(np.isfinite(weights) & (weights > 0)))):
        raise InputError(
            f"The sampling weight '{name}' is blank, zero, negative or not a number in {invalid_count:,} of "
            f"{len(weights):,} rows. Each row needs a positive weight.",
            code=ErrorCode.INVALID_COLUMN,
            column=name,
            row_count=invalid_count,
        )
