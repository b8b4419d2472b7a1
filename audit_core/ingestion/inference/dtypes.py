"""Type predicates on a column's values."""

import re

import numpy as np

from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.parsing.dates import ParsedDates
from audit_core.ingestion.parsing.numbers import ParsedNumbers
from audit_core.ingestion.parsing.raw_column import match_full_pattern
from audit_core.loans.schema import normalize_name


def normalize_role_name(name: str) -> str:
    """Return the key of the column `name` without bracketed annotations, such as a format or a unit."""
    return normalize_name(re.sub(r"\(.*?\)|\[.*?\]|\{.*?\}", " ", name).strip() or name.strip("()[]{}"))


def is_date_column(tables: ConcatenatedTables, name: str) -> bool:
    """Return whether column `name` of `tables` holds dates. Numeric values also need a date-like name."""
    sample = tables.sample_texts(name)[:200]
    name_match = re.fullmatch(r"(.*_)?(date|dt|d|year|vintage)", normalize_role_name(name))
    if sample.empty:
        return False
    is_candidate = bool(name_match) or (
        tables.compute_numeric_share(name) < 1 and ParsedNumbers.from_texts(sample).numeric_share < 0.5
    )
    # A date has a digit, and parsing a text under every format is slow.
    if not is_candidate or match_full_pattern(sample, r"[A-Za-z_ ]*").mean() > 0.5:
        return False
    return bool(ParsedDates.from_texts(sample).is_date.mean() > 0.9)


def is_row_counter(values: np.ndarray) -> bool:
    """Return whether `values` are distinct, nearly consecutive integers."""
    are_integers = bool(np.all(values == np.round(values)))
    return are_integers and np.ptp(values) < 1.5 * len(values) and len(np.unique(values)) == len(values)
