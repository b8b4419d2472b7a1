"""The bins of one scorecard characteristic: their notations, validation and assignment."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit_core.model_files.categories import NO_MATCH, mask_missing_texts, match_categories

NUMBER = r"\s*([-+]?(?:inf(?:inity)?|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))\s*"
SCORECARDPY_SEPARATOR = "%,%"
# optbinning writes the repr of an array, to which pandas adds a type line and a length line.
LIST_PATTERN = r"(?s)(?:<\w+>\s*)?\[(.*?)\](?:\s*(?:Length:|Categories \().*)?"
KEYWORDS = {
    "missing": "missing",
    "nan": "missing",
    "special": "special",
    "else": "else",
    "all other": "else",
}


class BinError(ValueError):
    """The bins of a characteristic are invalid, or do not cover a value."""


class Interval(NamedTuple):
    """A range of numbers that belongs to the bin `bin_index`."""

    low: float
    high: float
    includes_low: bool
    includes_high: bool
    bin_index: int

    def mask_values(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values` is in the interval."""
        is_above = values >= self.low if self.includes_low else values > self.low
        return is_above & (values <= self.high if self.includes_high else values < self.high)


@dataclass
class Bins:
    """The `labels` of a characteristic's bins, and the indexes of the bins that values belong to."""

    labels: Sequence[str]
    intervals: list[Interval] = field(default_factory=list)
    # Categories or, beside intervals, special values, which take precedence over the intervals.
    index_by_value: dict[str, int] = field(default_factory=dict)
    index_by_keyword: dict[str, int] = field(default_factory=dict)

    def assign_indexes(self, column: pd.Series, special_values: Sequence[float]) -> np.ndarray:
        """Return the bin index of each value of `column`. `special_values` belong to the Special bin.

        Raises BinError if a value is in no bin.
        """
        special_index = self.index_by_keyword.get("special")
        index_by_value = {
            f"{value:.15g}": special_index for value in special_values if special_index is not None
        } | self.index_by_value
        if self.intervals:
            values = column.to_numpy(dtype=float)
            indexes, is_missing = np.full(len(values), NO_MATCH), np.isnan(values)
            for interval in self.intervals:
                indexes[interval.mask_values(values)] = interval.bin_index
            for value, index in index_by_value.items():
                indexes[values == float(value)] = index
        else:
            indexes, is_missing = match_categories(column, index_by_value), mask_missing_texts(column)
        indexes[is_missing & (indexes == NO_MATCH)] = self.index_by_keyword.get("missing", NO_MATCH)
        indexes[indexes == NO_MATCH] = self.index_by_keyword.get("else", NO_MATCH)
        if (is_unmatched := indexes == NO_MATCH).any():
            row = int(is_unmatched.argmax())
            value = "a missing value" if is_missing[row] else f"the value '{column.iloc[row]}'"
            raise BinError(f"no bin holds {value} (rows without a bin: {is_unmatched.sum():,})")
        return indexes


def parse_bins(labels: Sequence[str]) -> Bins:
    """Parse the bin `labels` of one characteristic. Raises BinError for an overlap or a gap."""
    bins, parts = Bins(labels), []
    for index, label in enumerate(labels):
        for part in map(str.strip, label.split(SCORECARDPY_SEPARATOR)):
            if keyword := KEYWORDS.get(part.lower()):
                _add_unique_key(bins.index_by_keyword, keyword, index, labels)
            else:
                parts.append((index, part, _parse_interval(part, index)))
    # "[1, 2]" alone is a list of categories, and "<5" may be the name of one.
    interval_texts = [
        part for _, part, interval in parts if interval and not re.fullmatch(r"\[[^i]*\]", part)
    ]
    other_texts = [part for _, part, interval in parts if not interval and not re.fullmatch(NUMBER, part)]
    if other_texts and any(text[0] in "[(" for text in interval_texts):
        raise BinError(f"the bin '{other_texts[0]}' is not an interval, a number, Missing or Special")
    is_numeric = bool(interval_texts) and not other_texts
    for index, part, interval in parts:
        if is_numeric and interval:
            bins.intervals.append(interval)
        else:
            for value in [repr(float(part))] if is_numeric else _parse_categories(part):
                _add_unique_key(bins.index_by_value, value, index, labels)
    _check_intervals(bins)
    return bins


def _add_unique_key(index_by_key: dict[str, int], key: str, index: int, labels: Sequence[str]) -> None:
    if index_by_key.setdefault(key, index) != index:
        raise BinError(f"the bins '{labels[index_by_key[key]]}' and '{labels[index]}' overlap in '{key}'")


def _parse_interval(text: str, index: int) -> Interval | None:
    text = text.lower().replace("−", "-").replace("∞", "inf").replace("≤", "<=").replace("≥", ">=")
    if match := re.fullmatch(rf"([\[(]){NUMBER}[,;]{NUMBER}([\])])", text):
        return Interval(float(match[2]), float(match[3]), match[1] == "[", match[4] == "]", index)
    if match := re.fullmatch(rf"{NUMBER}<(=?)\s*[a-z_]\w*\s*<(=?){NUMBER}", text):
        return Interval(float(match[1]), float(match[4]), bool(match[2]), bool(match[3]), index)
    if match := re.fullmatch(rf"(?:[a-z_]\w*\s*)?([<>])(=?){NUMBER}", text):
        bound, is_closed = float(match[3]), bool(match[2])
        if match[1] == "<":
            return Interval(-math.inf, bound, False, is_closed, index)
        return Interval(bound, math.inf, is_closed, False, index)
    return None


def _parse_categories(text: str) -> list[str]:
    if not (match := re.fullmatch(LIST_PATTERN, text)):
        return [text]
    if match[1].lstrip().startswith(("'", '"', "np.str_(")):
        return [value for _, value in re.findall(r"""(['"])(.*?)\1""", match[1])]
    is_number_list = all(re.fullmatch(NUMBER, value) for value in match[1].split())
    return [value.strip() for value in match[1].split(None if is_number_list else ",")]


def _check_intervals(bins: Bins) -> None:
    for interval in bins.intervals:
        if interval.low > interval.high:
            raise BinError(f"the bounds of the bin '{bins.labels[interval.bin_index]}' are reversed")
    for lower, upper in pairwise(sorted(bins.intervals)):
        pair = f"the bins '{bins.labels[lower.bin_index]}' and '{bins.labels[upper.bin_index]}'"
        closed_count, gap = lower.includes_high + upper.includes_low, upper.low - lower.high
        if gap < 0 or (gap == 0 and closed_count == 2):
            raise BinError(f"{pair} overlap")
        covers_integers = gap == 1 and closed_count == 2 and upper.low.is_integer()
        covers_bound = gap == 0 and (closed_count == 1 or repr(upper.low) in bins.index_by_value)
        if not (covers_integers or covers_bound):
            raise BinError(f"there is a gap between {pair}")
