"""Several files as one set of columns. Number and date formats are resolved per file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.parsing.dates import ParsedDates, parse_header_format
from audit_core.ingestion.parsing.numbers import ParsedNumbers, infer_decimal_separator
from audit_core.ingestion.parsing.raw_column import RawColumn, normalize_levels
from audit_core.ingestion.readers import RawTable
from audit_core.loans.date_formats import DateFormat
from audit_core.loans.months import format_month
from audit_core.loans.schema import DecimalSeparator, normalize_name

TEXT_SAMPLE_SIZE = 2_000
# Sentinel dates that databases write for an event that has not occurred.
PLACEHOLDER_DATE_PATTERN = r"9999|^0000|^0001-"
MISSING_NUMBER_TOKENS = ("none", "missing", "unknown", "inf", "-inf", "#div/0!", "#value!", "#ref!", "#num!")


@dataclass(frozen=True)
class NumberColumn:
    """A column parsed as numbers: `values` has shape (row_count,), with NaN for a missing value."""

    values: np.ndarray
    # Texts that are neither blank nor a number, with their row counts.
    unparsed: pd.Series

    @property
    def unparsed_share(self) -> float:
        """The share of non-missing cells that are not numbers."""
        return float(self.unparsed.sum() / max(self.unparsed.sum() + np.isfinite(self.values).sum(), 1))


class ConcatenatedTables:
    """The rows of `raw_tables` in order, with columns matched by normalized name.

    `decimal` (the decimal separator) and `date_format` apply to files whose values do not determine them.
    """

    def __init__(
        self,
        raw_tables: Sequence[RawTable],
        *,
        decimal: DecimalSeparator | None = None,
        date_format: DateFormat | None = None,
    ) -> None:
        self.raw_tables = list(raw_tables)
        self.decimal = decimal
        self.date_format = date_format
        self._raw_columns = [
            {normalize_name(name): raw_column for name, raw_column in table.columns.items()}
            for table in raw_tables
        ]
        self._names: dict[str, str] = {}
        for table in raw_tables:
            for name in table.columns:
                self._names.setdefault(normalize_name(name), name)
        self._numbers: dict[str, NumberColumn] = {}
        self._levels: dict[tuple[str, bool], pd.Categorical] = {}
        self._samples: dict[str, pd.Series] = {}
        self._numeric_shares: dict[str, float] = {}

    def __len__(self) -> int:
        return sum(map(len, self.raw_tables))

    @property
    def names(self) -> list[str]:
        """The column names, spelled as in the first file that has each."""
        return list(self._names.values())

    def resolve_name(self, name: str) -> str:
        """Return `name` as the files spell it. Raises InputError if no file has the column."""
        if normalize_name(name) in self._names:
            return self._names[normalize_name(name)]
        close_matches = get_close_matches(normalize_name(name), self._names, n=1)
        hint = (
            f"Did you mean '{self._names[close_matches[0]]}'?"
            if close_matches
            else f"Columns: {', '.join(self.names[:40])}."
        )
        raise InputError(
            f"There is no column named '{name}'. {hint}", code=ErrorCode.UNKNOWN_COLUMN, column=name
        )

    def iterate_raw_columns(self, name: str) -> Iterator[tuple[RawTable, RawColumn]]:
        """Yield each table with its column `name`, which is blank if the table lacks it."""
        for table, raw_column in zip(self.raw_tables, self._raw_columns, strict=True):
            yield table, raw_column.get(normalize_name(name)) or RawColumn.create_blank(len(table))

    def count_filled_rows(self, name: str) -> int:
        """Return the number of rows that have a value in column `name`."""
        return sum(
            int(raw_column.counts[raw_column.is_filled].sum())
            for _, raw_column in self.iterate_raw_columns(name)
        )

    def count_distinct(self, name: str) -> int:
        """Return the largest number of distinct values of column `name` in any one file."""
        return max(int(raw_column.is_filled.sum()) for _, raw_column in self.iterate_raw_columns(name))

    def sample_texts(self, name: str) -> pd.Series:
        """Return evenly spaced distinct values of column `name` as text, for type inference."""
        if name in self._samples:
            return self._samples[name]
        raw_columns = [raw_column for _, raw_column in self.iterate_raw_columns(name)]
        step = sum(int(raw_column.is_filled.sum()) for raw_column in raw_columns) // TEXT_SAMPLE_SIZE + 1
        samples, offset = [], 0
        for raw_column in raw_columns:
            indexes = np.flatnonzero(raw_column.is_filled)
            samples.append(raw_column.take_texts(indexes[-offset % step :: step]))
            offset += len(indexes)
        self._samples[name] = pd.concat(samples, ignore_index=True)
        return self._samples[name]

    def compute_numeric_share(self, name: str) -> float:
        """Return the share of the `sample_texts` of column `name` that are numbers."""
        if name not in self._numeric_shares:
            self._numeric_shares[name] = ParsedNumbers.from_texts(self.sample_texts(name)).numeric_share
        return self._numeric_shares[name]

    def parse_numbers(self, name: str) -> NumberColumn:
        """Parse column `name` as numbers. Raises AmbiguityError if its decimal separator is ambiguous."""
        if name not in self._numbers:
            parts = [self._parse_file_numbers(name, *part) for part in self.iterate_raw_columns(name)]
            unparsed = pd.concat([part.unparsed for part in parts])
            unparsed = unparsed[~unparsed.index.str.lower().isin(MISSING_NUMBER_TOKENS)]
            self._numbers[name] = NumberColumn(
                np.concatenate([part.values for part in parts]),
                unparsed.groupby(level=0, sort=False).sum(),
            )
        return self._numbers[name]

    def _parse_file_numbers(self, name: str, table: RawTable, raw_column: RawColumn) -> NumberColumn:
        if raw_column.is_numeric:
            values = np.where(np.isfinite(raw_column.numbers), raw_column.numbers, np.nan)
        else:
            numbers = ParsedNumbers.from_texts(raw_column.texts)
            values = numbers.to_floats(self._resolve_decimal_separator(name, table, raw_column, numbers))
        indexes = np.flatnonzero(np.isnan(values) & raw_column.is_filled)
        unparsed = pd.Series(raw_column.counts[indexes], index=raw_column.take_texts(indexes))
        return NumberColumn(values[raw_column.codes], unparsed)

    def parse_levels(self, name: str, *, is_sorted: bool = True) -> pd.Categorical:
        """Parse column `name` as categories, whose identity and order do not depend on spelling.

        Without `is_sorted`, which is slow for ids, they are in order of appearance.
        """
        if (name, is_sorted) not in self._levels:
            parts = [raw_column for _, raw_column in self.iterate_raw_columns(name)]
            texts = pd.concat(
                [raw_column.texts.where(raw_column.is_filled) for raw_column in parts], ignore_index=True
            )
            entry_levels, keys = pd.factorize(normalize_levels(texts), sort=is_sorted)
            # Each level takes its most frequent spelling: of repeated indexes, the last assignment holds.
            order = np.argsort(-np.concatenate([raw_column.counts for raw_column in parts]), kind="stable")[
                ::-1
            ]
            spellings = np.empty(len(keys) + 1, dtype=np.intp)
            spellings[entry_levels[order]] = order
            level_names = texts.iloc[spellings[:-1]]
            offsets = np.cumsum([0, *(len(raw_column.texts) for raw_column in parts[:-1])])
            codes = np.concatenate(
                [
                    entry_levels[start + raw_column.codes]
                    for start, raw_column in zip(offsets, parts, strict=True)
                ]
            )
            self._levels[name, is_sorted] = pd.Categorical.from_codes(codes, pd.Index(level_names.array))
        return self._levels[name, is_sorted]

    def parse_months(self, name: str, *, day_first: bool | None) -> np.ndarray:
        """Parse column `name` as month indexes, NaN where blank. `day_first` resolves an ambiguous order.

        Raises InputError for an invalid date, and AmbiguityError if the format or order is ambiguous.
        """
        months = []
        for table, raw_column in self.iterate_raw_columns(name):
            entry_months = self._parse_file_months(name, table, raw_column, day_first)
            is_blank = (
                ~raw_column.is_filled | raw_column.texts.str.contains(PLACEHOLDER_DATE_PATTERN).to_numpy()
            )
            if (is_unparsed := np.isnan(entry_months) & ~is_blank).any():
                raise _create_cell_error(
                    InputError,
                    ErrorCode.INVALID_COLUMN,
                    _locate_cell(name, table, raw_column, is_unparsed),
                    "which is not a date in the column's own style. "
                    "Write it with its year, like 2013-12-01 or Dec-2013.",
                )
            months.append(entry_months[raw_column.codes])
        return np.concatenate(months)

    def _parse_file_months(
        self, name: str, table: RawTable, raw_column: RawColumn, day_first: bool | None
    ) -> np.ndarray:
        dates = ParsedDates.from_texts(raw_column.texts, uses_1904_epoch=table.uses_1904_epoch)
        header_format, header_day_first = parse_header_format(name)
        # An order of day and month implies that the year comes last.
        stated_format = self.date_format or header_format or (None if day_first is None else "year-last")
        is_day_first = next(
            (order for order in (dates.is_day_first, day_first, header_day_first) if order is not None), None
        )
        formats = dates.infer_formats(raw_column.counts, day_first=is_day_first, stated_format=stated_format)
        candidates = [
            dates.get_months(date_format, day_first=is_day_first is not False) for date_format in formats
        ]
        if len(formats) > 1:
            spans = [
                f"{format_month(int(np.nanmin(months)))} to {format_month(int(np.nanmax(months)))} "
                f"as {date_format}"
                for date_format, months in zip(formats, candidates, strict=True)
            ]
            raise _create_cell_error(
                AmbiguityError,
                ErrorCode.AMBIGUOUS_DATE_FORMAT,
                _locate_cell(name, table, raw_column, np.ptp(candidates, axis=0) > 0),
                f"whose date format is ambiguous: the column spans {', or '.join(spans)}.",
                formats=formats,
            )
        if formats != ["year-first"] and is_day_first is None and dates.is_ambiguous.any():
            raise _create_cell_error(
                AmbiguityError,
                ErrorCode.AMBIGUOUS_DATE_ORDER,
                _locate_cell(name, table, raw_column, dates.is_ambiguous),
                "which could be day-first or month-first.",
            )
        return dates.get_months(formats[0], day_first=is_day_first)

    def _resolve_decimal_separator(
        self, name: str, table: RawTable, raw_column: RawColumn, numbers: ParsedNumbers
    ) -> DecimalSeparator:
        if raw_column.has_typed_numbers:
            return "."
        if numbers.decimal or not numbers.is_ambiguous.any():
            return numbers.decimal or "."
        decimal = infer_decimal_separator(table.columns.values()) or self.decimal
        if decimal is None and table.separator not in (",", None):
            raise _create_cell_error(
                AmbiguityError,
                ErrorCode.AMBIGUOUS_DECIMAL,
                _locate_cell(name, table, raw_column, numbers.is_ambiguous),
                "where the mark could be a decimal sign or a thousands separator.",
            )
        return decimal or "."


class _Cell(NamedTuple):
    file_name: str
    column: str
    row_number: int
    text: str


def _locate_cell(name: str, table: RawTable, raw_column: RawColumn, entry_mask: np.ndarray) -> _Cell:
    row = raw_column.find_first_row(entry_mask)
    return _Cell(
        table.describe_row_source(row),
        name,
        int(table.row_numbers[row]),
        raw_column.texts.iloc[raw_column.codes[row]][:60],
    )


def _create_cell_error(
    error_type: type[InputError], code: ErrorCode, cell: _Cell, cause: str, **parameters: object
) -> InputError:
    location = f"Column '{cell.column}' has '{cell.text}' in row {cell.row_number:,} of {cell.file_name}"
    return error_type(f"{location}, {cause}", code=code, **cell._asdict(), **parameters)
