"""One column of one file, dictionary-encoded so that each distinct value is parsed once."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Matches every text that Arrow writes for a number.
NUMBER_TEXT_PATTERN = r"[-+.\deE]+|-?inf|nan"
PLAIN_LEVEL_PATTERN = r"[1-9A-Za-z][-_0-9A-Za-z]*"
MISSING_VALUE_TOKENS = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "<na>",
    "nan",
    "nat",
    "null",
    "\\n",
    "-",
    "--",
    "–",
    "—",
    "?",
    ".",
)


def normalize_unicode(texts: pd.Series) -> pd.Series:
    """Return `texts` in NFKD form, which unifies accents, full-width characters and kinds of space."""
    return pd.Series(pc.utf8_normalize(pa.array(texts), "NFKD"), index=texts.index, dtype="str")


def match_full_pattern(texts: pd.Series, pattern: str) -> np.ndarray:
    """Return, for each of `texts`, whether all of it matches the RE2 `pattern`; False for a missing text."""
    # `Series.str.fullmatch` parses `pattern` in Python on every call, which takes longer than a sample.
    matches = pc.match_substring_regex(pa.array(texts, pa.large_string()), f"^(?:{pattern})$")
    return matches.fill_null(False).to_numpy(zero_copy_only=False)


def normalize_levels(texts: pd.Series) -> pd.Series:
    """Return a key for each of `texts` that ignores case, spacing, leading zeros and a zero fraction."""
    # Most of a long column, such as the ids, needs only its case folded.
    keys, is_irregular = texts.str.lower(), ~match_full_pattern(texts, PLAIN_LEVEL_PATTERN)
    if is_irregular.any():
        irregular = normalize_unicode(texts[is_irregular]).str.lower()
        irregular = irregular.str.replace(r"[\s\x00]+", " ", regex=True).str.rstrip(". ")
        irregular = irregular.str.replace(r"^[-+]?0*[.,]0+$", "0", regex=True)
        keys[is_irregular] = irregular.str.replace(r"^0*(\d+)(?:[.,]0+(?:e\+?0+)?)?$", r"\1", regex=True)
    return keys


@dataclass(frozen=True)
class RawColumn:
    """A dictionary-encoded column: `codes` has, for each row, an index into `dictionary`."""

    codes: np.ndarray
    # The distinct values: numbers in their Arrow type, and any other type as trimmed text without nulls.
    dictionary: pa.Array
    # The file stores numbers, not their text, so the decimal separator is a point.
    has_typed_numbers: bool = False

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray | pa.Array) -> RawColumn:
        """Encode `column`. Timestamps become local dates, and a nested column is blank."""
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_null(column.type) or pa.types.is_nested(column.type):
            return cls.create_blank(len(column))
        if pa.types.is_timestamp(column.type):
            column = pc.local_timestamp(column).cast(pa.date32(), safe=False)
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        is_numeric = _is_numeric_type(column.type)
        dictionary = (
            encoded.dictionary if is_numeric else pc.utf8_trim_whitespace(_cast_texts(encoded.dictionary))
        )
        return cls(encoded.indices.to_numpy(), dictionary, is_numeric)

    @classmethod
    def create_blank(cls, row_count: int) -> RawColumn:
        """Return a column of `row_count` empty cells."""
        return cls(np.zeros(row_count, dtype=np.int32), pa.array([""], pa.large_string()))

    def select_rows(self, rows: np.ndarray | slice) -> RawColumn:
        """Return the column of `rows`, without the dictionary entries that they do not use."""
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.dictionary)) > 0
        new_codes = (np.cumsum(is_used) - 1).astype(np.int32)
        return RawColumn(new_codes[codes], self.dictionary.filter(is_used), self.has_typed_numbers)

    @property
    def is_numeric(self) -> bool:
        """Whether `dictionary` has a numeric Arrow type."""
        return _is_numeric_type(self.dictionary.type)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The entries of a numeric `dictionary` as float64, with NaN for null."""
        values = self.dictionary
        if not (pa.types.is_integer(values.type) or pa.types.is_float64(values.type)):
            # A direct cast turns a float32 0.1 into 0.10000000149, which differs from the same file as CSV.
            values = values.cast(pa.large_string())
        return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

    @cached_property
    def texts(self) -> pd.Series:
        """The entries as text. A numeric column needs them only when it holds codes, ids or dates."""
        return pd.Series(_cast_texts(self.dictionary), dtype="str")

    def take_texts(self, indexes: np.ndarray) -> pd.Series:
        """Return the entries at `indexes` as text, without converting the others."""
        return pd.Series(_cast_texts(self.dictionary.take(indexes)), dtype="str")

    def match_text(self, text: str) -> np.ndarray:
        """Return, for each entry, whether its text equals `text`."""
        if self.is_numeric and not re.fullmatch(NUMBER_TEXT_PATTERN, text):
            return self.dictionary.is_null().to_numpy(zero_copy_only=False) & (text == "")
        return (self.texts == text).to_numpy()

    @cached_property
    def counts(self) -> np.ndarray:
        """The row count of each entry."""
        return np.bincount(self.codes, minlength=len(self.dictionary))

    @cached_property
    def is_filled(self) -> np.ndarray:
        """For each entry, whether it is not a missing value."""
        if self.is_numeric:
            return ~np.isnan(self.numbers)
        texts = _cast_texts(self.dictionary)
        is_short = pc.utf8_length(texts).to_numpy() <= 4
        is_missing = pc.is_in(
            pc.utf8_lower(texts.filter(is_short)), pa.array(MISSING_VALUE_TOKENS, texts.type)
        )
        is_filled = np.ones(len(is_short), dtype=bool)
        is_filled[is_short] = ~is_missing.to_numpy(zero_copy_only=False)
        return is_filled

    def find_first_row(self, entry_mask: np.ndarray) -> int:
        """Return the index of the first row whose entry is selected by `entry_mask`."""
        return int(np.argmax(entry_mask[self.codes]))


def _is_numeric_type(data_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type)
    )


def _cast_texts(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_string()).fill_null("")
