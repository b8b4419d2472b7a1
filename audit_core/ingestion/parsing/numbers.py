"""Parsing of formatted numbers: 1,200 and 1.200,50, $5,000, 13.5%, (300), 36 months."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from audit_core.ingestion.parsing.raw_column import RawColumn, match_full_pattern, normalize_unicode
from audit_core.loans.schema import DecimalSeparator

SEPARATOR_SAMPLE_SIZE = 500
UNIT_PATTERN = "(?i)^'|[$€£¥%'’\\s\x00]|^(usd|eur|gbp|chf)|(usd|eur|gbp|chf|months?|years?|yrs?)$"


def _build_number_pattern(decimal: str, thousands: str) -> str:
    integer_part = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    pattern = rf"[-+]?(?:{integer_part}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    return pattern.replace(r"\d", "[0-9]")  # Other scripts' digits would match, and then not parse.


NUMBER_PATTERNS = {".": _build_number_pattern(".", ","), ",": _build_number_pattern(",", ".")}
AMBIGUOUS_NUMBER_PATTERN = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"


@dataclass(frozen=True)
class ParsedNumbers:
    """Texts without currency symbols and units, and the decimal separators that each is valid under."""

    stripped_texts: pd.Series
    fits_point: np.ndarray
    fits_comma: np.ndarray

    @classmethod
    def from_texts(cls, texts: pd.Series) -> ParsedNumbers:
        """Strip `texts` and match them against both decimal separators."""
        stripped_texts = texts.copy()
        fits_point = match_full_pattern(texts, NUMBER_PATTERNS["."])
        if not fits_point.all():
            normalized = (
                normalize_unicode(texts[~fits_point])
                .str.replace(UNIT_PATTERN, "", regex=True)
                .str.replace("−", "-")
            )
            normalized = normalized.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)
            stripped_texts[~fits_point] = normalized
            fits_point[~fits_point] = match_full_pattern(normalized, NUMBER_PATTERNS["."])
        return cls(stripped_texts, fits_point, match_full_pattern(stripped_texts, NUMBER_PATTERNS[","]))

    @property
    def decimal(self) -> DecimalSeparator | None:
        """The decimal separator under which more texts are valid, or None for a tie."""
        point_margin = int(self.fits_point.sum()) - int(self.fits_comma.sum())
        return None if not point_margin else "." if point_margin > 0 else ","

    @property
    def is_ambiguous(self) -> np.ndarray:
        """For each text, whether its separator could be a decimal or a thousands separator."""
        return self.stripped_texts.str.fullmatch(AMBIGUOUS_NUMBER_PATTERN).to_numpy()

    @property
    def numeric_share(self) -> float:
        """The share of the texts that are numbers, or 0 without texts."""
        return float((self.fits_point | self.fits_comma).mean()) if len(self.fits_point) else 0.0

    def to_floats(self, decimal: DecimalSeparator) -> np.ndarray:
        """Return the values, with NaN for non-numbers. `decimal` applies to texts valid under both."""
        by_comma = self.fits_comma & (~self.fits_point | (decimal == ","))
        by_point = self.fits_point & ~by_comma
        values = np.full(len(self.stripped_texts), np.nan)
        values[by_point] = _cast_floats(self.stripped_texts[by_point].str.replace(",", ""))
        values[by_comma] = _cast_floats(
            self.stripped_texts[by_comma].str.replace(".", "").str.replace(",", ".")
        )
        return np.where(np.isfinite(values), values, np.nan)


def infer_decimal_separator(columns: Iterable[RawColumn]) -> DecimalSeparator | None:
    """Return the decimal separator of most numeric text `columns`, or None for a tie."""
    samples = [
        ParsedNumbers.from_texts(raw_column.texts[:SEPARATOR_SAMPLE_SIZE])
        for raw_column in columns
        if not raw_column.has_typed_numbers
    ]
    votes = Counter(sample.decimal for sample in samples if sample.numeric_share > 0.5)
    return None if votes["."] == votes[","] else "." if votes["."] > votes[","] else ","


def _cast_floats(texts: pd.Series) -> np.ndarray:
    return pa.array(texts).cast(pa.float64()).to_numpy(zero_copy_only=False)
