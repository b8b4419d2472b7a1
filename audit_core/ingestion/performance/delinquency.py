"""Parsing of distinct delinquency and status values to days past due or a `StateCode`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.parsing.labels import FLAGS, classify_status, normalize_statuses
from audit_core.ingestion.parsing.raw_column import MISSING_VALUE_TOKENS
from audit_core.loans.history import StateCode
from audit_core.loans.schema import DpdUnit, Outcome, normalize_name

DAYS_PER_MONTH, MAX_DAYS = 30, 30_000
MAX_SMALL_COUNT, MAX_MONTH_COUNT = 12, 180
UNKNOWN_PATTERN = r"x+|u|nd|unk(nown)?|missing|none|not (available|reported)|-\d+(\.0+)?"
CURRENT_PATTERN = r"c|current|performing|up to date|on time|ok|not? (delinquent|past due|late|arrears)"
# These say that a loan ended, but not whether it was paid in full.
AMBIGUOUS_CLOSING_PATTERN = r"closed|settled|matured|refinanced"
EXTRA_STATUS_PATTERNS: dict[Outcome, str] = {
    "default": r"c/?o|w/?o|ra|reo|repossess(ed|ion)|foreclosure|bankruptcy|short sale|in default",
    "repaid": rf"{AMBIGUOUS_CLOSING_PATTERN}|redeemed|pre ?pay(ment)?|pay ?off|paid (out|early)"
    r"|early (repayment|settlement|pay ?off)",
    "open": rf"{CURRENT_PATTERN}|{UNKNOWN_PATTERN}|live|arrears|overdue|sold|transferred|modified|forbearance"
    r"|deferred|restructured|cured|(in )?(repayment|collections?)|.*\d.*(dpd|days?|\+).*|\d+ \d+|dpd.*",
}
# Fannie Mae's and Freddie Mac's codes. A repurchased or sold loan leaves with no outcome.
ZERO_BALANCE_OUTCOMES: dict[str, Outcome] = {
    "1": "repaid",
    **dict.fromkeys(("2", "3", "9", "15", "97", "98"), "default"),
    **dict.fromkeys(("6", "16", "96"), "open"),
}
CODE_BY_OUTCOME = {"default": StateCode.CHARGED_OFF, "repaid": StateCode.REPAID, "open": 0}
UNIT_WORD_PATTERN = r"days?|dpd|months?|payments?|cycles?|past due|late|delinquent|in arrears|overdue|[()_]"
MONTH_NAME_PATTERN = (
    r"month|mth|cycle|payment|instal|(^|_)mia($|_)|current_loan_delinquency_status|dlq_status"
)


class Bucket(NamedTuple):
    """A delinquency value as an inclusive range. `unit` is None unless its text states one."""

    text: str
    low: float
    high: float
    unit: DpdUnit | None


def map_statuses(name: str, texts: Sequence[str], stated: dict[str, Outcome]) -> dict[str, Outcome]:
    """Return the outcome of each of `texts` of the status column `name`; `stated` takes precedence.

    Raises AmbiguityError if a value is not a known status.
    """
    known: dict[str, Outcome] = {}
    if re.search("zero_?bal", normalize_name(name)):
        known = ZERO_BALANCE_OUTCOMES
    elif re.search("default|charge|writ", normalize_name(name)):
        known = {key: "default" if flag else "open" for key, flag in FLAGS.items()}
    known = known | dict(zip(normalize_statuses(list(stated)), stated.values(), strict=True))
    outcomes = {
        text: known.get(key) or _classify_status(key)
        for text, key in zip(texts, normalize_statuses(list(texts)), strict=True)
        if text.lower() not in MISSING_VALUE_TOKENS
    }
    if values := [text for text, outcome in outcomes.items() if outcome is None][:30]:
        raise AmbiguityError(
            f"Column '{name}' has {', '.join(map(repr, values))}: "
            "it is not clear whether that means default, repaid or still open.",
            code=ErrorCode.AMBIGUOUS_LABEL,
            column=name,
            values=values,
        )
    return {text: outcome for text, outcome in outcomes.items() if outcome}


def list_ambiguous_closings(texts: Sequence[str], stated: dict[str, Outcome]) -> list[str]:
    """Return the `texts` that close a loan without saying how, unless `stated` has their outcome."""
    stated_keys = set(normalize_statuses(list(stated)))
    return [
        text
        for text, key in zip(texts, normalize_statuses(list(texts)), strict=True)
        if key not in stated_keys and re.fullmatch(AMBIGUOUS_CLOSING_PATTERN, key)
    ]


def _classify_status(key: str) -> Outcome | None:
    words = re.sub(r"[_\-\s]+", " ", key)
    if re.fullmatch("good|no[nt]? ?default(ed)?", words):
        return "open"  # In a monthly record this is good standing, not repayment.
    return classify_status(key) or next(
        (outcome for outcome, pattern in EXTRA_STATUS_PATTERNS.items() if re.fullmatch(pattern, words)), None
    )


def parse_delinquency(
    name: str,
    texts_by_file: Sequence[Sequence[str]],
    unit: DpdUnit | None,
    default_dpd: int,
    stated: dict[str, Outcome],
) -> tuple[dict[str, int], DpdUnit | None]:
    """Parse the distinct values of a delinquency column.

    Parameters
    ----------
    name, texts_by_file
        The column, and its distinct values in each file.
    unit
        The unit of plain numbers, or None to infer it.
    default_dpd
        The default threshold, which no bucket may straddle.
    stated
        The user's outcomes for values that are statuses.

    Returns
    -------
    states : dict
        Days past due (a bucket's lower bound) or a `StateCode`, by value.
    unit : str or None
        The unit of plain numbers, if there is one.

    Raises
    ------
    InputError
        If a value is unreadable or two definitions are mixed, or (AmbiguityError) the unit is ambiguous.
    """
    texts = sorted({text for file_texts in texts_by_file for text in file_texts})
    states: dict[str, int] = {}
    buckets, status_texts = [], []
    for text, key in zip(texts, normalize_statuses(texts), strict=True):
        if text.lower() in MISSING_VALUE_TOKENS or re.fullmatch(UNKNOWN_PATTERN, key):
            states[text] = StateCode.UNKNOWN
        elif re.fullmatch(CURRENT_PATTERN, key):
            states[text] = 0
        elif bucket := _parse_bucket(text, key):
            buckets.append(bucket)
        else:
            status_texts.append(text)
    for text, outcome in map_statuses(name, status_texts, stated).items():
        if re.search(r"late|delinq|arrears|past.due|overdue", text.lower()):
            raise _create_error(name, f"has '{text}', which does not say how far past due a loan is.")
        is_active = re.fullmatch(r"active|open|live|issued|good|.*grace.*", text.lower())
        states[text] = CODE_BY_OUTCOME[outcome] or (0 if is_active else StateCode.UNKNOWN)
    unknown_codes = _find_unknown_codes([bucket.low for bucket in buckets])
    states |= {bucket.text: StateCode.UNKNOWN for bucket in buckets if bucket.low in unknown_codes}
    buckets = [bucket for bucket in buckets if bucket.text not in states]
    _check_one_definition(name, buckets)
    if unit is None:
        unit = _infer_unit(name, [bucket for bucket in buckets if bucket.unit is None and bucket.high > 0])
    _check_one_unit(name, buckets, texts_by_file, unit)
    for bucket in buckets:
        scale = DAYS_PER_MONTH if (bucket.unit or unit) == "months" else 1
        if bucket.low * scale < default_dpd < bucket.high * scale:
            raise _create_error(
                name, f"has the bucket '{bucket.text}', which spans the threshold of {default_dpd} days."
            )
        states[bucket.text] = int(min(bucket.low * scale, MAX_DAYS))
    return states, unit


def _parse_bucket(text: str, key: str) -> Bucket | None:
    unit: DpdUnit | None = (
        "days" if re.search("day|dpd", key) else "months" if re.search("month|payment|cycle", key) else None
    )
    # A sorting prefix, as in "B. 30-59", is not part of the range.
    key = re.sub(r"^\w[.:)] +(?=\S)", "", key)
    key = re.sub(r"\s+", "", re.sub(UNIT_WORD_PATTERN, "", re.sub(r"(?<=\d)_(?=\d)", "-", key)))
    if match := re.fullmatch(r"(\d+)(?:-|–|to)(\d+)", key):
        return Bucket(text, int(match[1]), int(match[2]), unit)
    if match := re.fullmatch(r"(\d+)(?:\+|plus|ormore)|(?:>=|≥)(\d+)|(?:>|over)(\d+)", key):
        return Bucket(text, int(match[1] or match[2] or int(match[3]) + 1), inf, unit)
    if match := re.fullmatch(r"<(=?)(\d+)", key):
        return Bucket(text, 0, int(match[2]) - (not match[1]), unit)
    if re.fullmatch(r"\d{1,2},\d{3}", key):
        key = key.replace(",", "")
    if re.fullmatch(r"\d+([.,]\d+)?", key):
        return Bucket(text, number := float(key.replace(",", ".")), number, unit)
    return None


def _find_unknown_codes(numbers: list[float]) -> set[float]:
    """Return the all-nines values among `numbers` that lie far above the others."""
    codes = {999, 9_999, 99_999}
    largest = max((number for number in numbers if number not in {99, *codes}), default=0)
    return {code for code in codes if largest < 0.9 * code} | ({99} if largest < DAYS_PER_MONTH else set())


def _check_one_definition(name: str, buckets: list[Bucket]) -> None:
    """Raise InputError if two of `buckets` overlap, or ranges of days are mixed with counts of months."""
    buckets = sorted((bucket for bucket in buckets if bucket.low), key=lambda bucket: bucket[1:3])
    for first, second in pairwise(buckets):
        # Ranges may share a bound, as in 30-60 and 60-90.
        if second.low < first.high and first[1:3] != second[1:3]:
            raise create_mixture_error(name, repr(first.text), repr(second.text))
    ranges = [
        bucket for bucket in buckets if MAX_SMALL_COUNT < bucket.high < inf and bucket.low < bucket.high
    ]
    numbers = [bucket for bucket in buckets if bucket.low == bucket.high and not bucket.unit]
    if ranges and numbers and numbers[0].low <= MAX_SMALL_COUNT:
        raise create_mixture_error(name, repr(numbers[0].text), repr(ranges[0].text))


def _check_one_unit(
    name: str, buckets: list[Bucket], texts_by_file: Sequence[Sequence[str]], unit: DpdUnit | None
) -> None:
    """Raise InputError if counts of months occur beside days, within a file or between files."""
    numbers = pd.Series({bucket.text: bucket.low for bucket in buckets if not bucket.unit}, dtype=float)
    large = numbers[numbers > MAX_SMALL_COUNT]
    if large.nunique() > 1 and not (large % DAYS_PER_MONTH).any() and {1, 2} <= set(numbers):
        raise create_mixture_error(name, "'2'", f"'{large.idxmin()}'")
    for texts in texts_by_file if unit == "days" and len(large) else ():
        values = numbers[numbers.index.isin(list(texts))]
        if {1, 2, 3} <= set(values) and values.max() <= MAX_SMALL_COUNT:
            raise create_mixture_error(name, "'3'", f"'{large.idxmax()}'")


def _infer_unit(name: str, buckets: list[Bucket]) -> DpdUnit | None:
    """Return the unit of `buckets`, if the column `name` and the values agree on one."""
    if not buckets:
        return None
    bounds = np.array([bucket.low if bucket.high == inf else bucket.high for bucket in buckets])
    fits_only_days = bounds.min() > MAX_SMALL_COUNT or bounds.max() > MAX_MONTH_COUNT
    if re.search("day|dpd", normalize_name(name)):
        if bounds.max() > MAX_SMALL_COUNT:
            return "days"
    elif re.search(MONTH_NAME_PATTERN, normalize_name(name)):
        if not fits_only_days:
            return "months"
    elif fits_only_days:
        return "days"
    raise AmbiguityError(
        f"Column '{name}' runs from {bounds.min():g} to {bounds.max():g}, which could be days past due or "
        "months in arrears.",
        code=ErrorCode.AMBIGUOUS_DPD_UNIT,
        column=name,
    )


def create_mixture_error(name: str, first: str, second: str) -> InputError:
    """Return the error for two definitions in the column `name`, with the quoted examples of each."""
    return _create_error(
        name, f"mixes two definitions of delinquency, as in {first} and {second}. Convert them to one."
    )


def _create_error(name: str, cause: str) -> InputError:
    return InputError(f"Column '{name}' {cause}", code=ErrorCode.INVALID_COLUMN, column=name)
