"""Mapping of label values to outcomes: default, repaid or open."""

import re

import numpy as np
import pandas as pd

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.parsing.raw_column import normalize_levels
from audit_core.loans.schema import Outcome, normalize_name

MAX_STATUS_COUNT = 30
STATUS_PATTERNS: dict[Outcome, str] = {
    "default": r"defaults?|defaulted|charged? ?off|chgoff|writ(e|ten) ?off|bad|loss|foreclosed|bankrupt",
    "repaid": (
        r"fully paid|paid( off| in full)?|paidoff|repaid|prepaid|pif|p i f|good|completed"
        r"|no[nt]? ?default(ed)?"
    ),
    "open": (
        r"current|open|active|issued|performing|(in )?grace( period)?"
        r"|(late|past due|in arrears).*|delinquent"
    ),
}
FLAGS = {"1": True, "true": True, "t": True, "yes": True, "y": True}
FLAGS |= {"0": False, "false": False, "f": False, "no": False, "n": False}
# Under these names a 1 may well mean that the loan was repaid.
INVERTED_LABEL_PATTERN = r"good|paid|perform|success|approved|(^|_)no[nt]?_?(default|bad)"
POLICY_PREFIX = r"^does not meet the credit policy\. status:\s*"
LABEL_BY_OUTCOME = {"default": 1.0, "repaid": 0.0, "open": np.nan}


def normalize_statuses(values: list[str]) -> list[str]:
    """Return the comparison key of each of `values`."""
    return list(normalize_levels(pd.Series(values, dtype="str").str.strip()))


def classify_status(key: str) -> Outcome | None:
    """Return the outcome of the normalized status `key`, or None if it is not a known status."""
    status = re.sub(r"[_\-\s]+", " ", re.sub(POLICY_PREFIX, "", key))
    return next(
        (outcome for outcome, pattern in STATUS_PATTERNS.items() if re.fullmatch(pattern, status)), None
    )


def map_outcomes(
    name: str, levels: pd.Categorical, stated_outcomes: dict[str, Outcome]
) -> dict[str, Outcome]:
    """Map each label value to an outcome.

    Parameters
    ----------
    name
        The label column.
    levels
        Its values, shape (row_count,).
    stated_outcomes
        The user's mapping, which takes precedence. Entries for absent values are kept.

    Returns
    -------
    dict
        The outcome by value.

    Raises
    ------
    InputError
        If there are too many values, or (AmbiguityError) a value's outcome is ambiguous.
    """
    values = list(levels.categories)
    if len(values) > MAX_STATUS_COUNT:
        raise InputError(
            f"Column '{name}' has {len(values):,} different values, so it cannot be the outcome. "
            "The label is a default flag or a loan status.",
            code=ErrorCode.INVALID_COLUMN,
            column=name,
            value_count=len(values),
        )
    stated_by_key = dict(
        zip(normalize_statuses(list(stated_outcomes)), stated_outcomes.values(), strict=True)
    )
    keys = normalize_statuses(values)
    true_count = np.isin(levels.codes, [index for index, key in enumerate(keys) if FLAGS.get(key)]).sum()
    is_default_flag = (
        all(key in FLAGS or key in stated_by_key or classify_status(key) for key in keys)
        and all(
            stated_by_key[key] == ("default" if FLAGS[key] else "repaid")
            for key in stated_by_key.keys() & FLAGS.keys()
        )
        # Once another code is said to be the default, or the repaid loans, 0 and 1 are not a default flag.
        and all(stated_by_key[key] == "open" for key in stated_by_key.keys() - FLAGS.keys() if key.isdigit())
        and not re.search(INVERTED_LABEL_PATTERN, normalize_name(name))
        and (
            true_count <= (levels.codes >= 0).sum() / 2
            or bool(re.search("default|bad", normalize_name(name)))
        )
    )
    mapping = {
        value: stated_by_key.get(key)
        or classify_status(key)
        or (("default" if FLAGS[key] else "repaid") if is_default_flag and key in FLAGS else None)
        for value, key in zip(values, keys, strict=True)
    }
    ambiguous_values = [value for value, outcome in mapping.items() if outcome is None]
    if len(values) == 2 and len(ambiguous_values) == 1 and all(key in FLAGS or key.isdigit() for key in keys):
        # Naming one side of a two-valued code settles the other.
        other_outcome = next(outcome for outcome in mapping.values() if outcome)
        if other_outcome != "open" and stated_by_key:
            mapping[ambiguous_values.pop()] = "repaid" if other_outcome == "default" else "default"
    if ambiguous_values:
        raise AmbiguityError(
            f"Column '{name}' has {', '.join(repr(value) for value in ambiguous_values)}: "
            "it is not clear whether that means default, repaid or still open.",
            code=ErrorCode.AMBIGUOUS_LABEL,
            column=name,
            values=ambiguous_values,
        )
    absent_outcomes = {
        value: outcome
        for value, outcome in stated_outcomes.items()
        if normalize_statuses([value])[0] not in keys
    }
    return absent_outcomes | {value: outcome for value, outcome in mapping.items() if outcome}


def encode_labels(levels: pd.Categorical, outcomes: dict[str, Outcome]) -> np.ndarray:
    """Return `levels` mapped through `outcomes`: 1 for default, 0 for repaid, NaN for open or missing."""
    outcome_by_key = dict(zip(normalize_statuses(list(outcomes)), outcomes.values(), strict=True))
    by_level = [LABEL_BY_OUTCOME[outcome_by_key[key]] for key in normalize_statuses(list(levels.categories))]
    return np.array([*by_level, np.nan])[levels.codes]
