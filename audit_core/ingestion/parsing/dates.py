"""Parsing of a column of dates to month indexes (year × 12 + month − 1), and inference of its format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from audit_core.loans.date_formats import DateFormat
from audit_core.loans.months import parse_month

TIME_OF_DAY_PATTERN = r"(?i)[T ,]+\d{1,2}:\d{2}.*$"
TWO_DIGIT_YEAR_PATTERN = r"^(\d\d)([-/. ])(\d\d?|[A-Za-z]{3,9})[-/. ](\d\d)$"
EPOCHS: dict[DateFormat, str] = {"spreadsheet": "1899-12-30", "sas": "1960-01-01", "unix": "1970-01-01"}
SELF_EVIDENT_FORMATS = ("year-last", "year-first", "spreadsheet")
SPREADSHEET_DAY_RANGE = (25_000, 60_000)
DAYS_FROM_1900_TO_1904_EPOCH = 1_462
# Seconds, milliseconds, microseconds and nanoseconds. Their ranges do not overlap from 1980 to 2100.
TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)
TIMESTAMP_SECOND_RANGE = (3e8, 4e9)
UNIX_EPOCH_MONTH = 1970 * 12
MIN_PLAUSIBLE_SHARE = 0.98
# Years that are parsed from a day of the month span up to 31 years.
MAX_PLAUSIBLE_SPAN_MONTHS = 20 * 12
MIN_CONTIGUOUS_MONTH_COUNT = 6
MAX_MEDIAN_GAP_MONTHS = 3


@dataclass(frozen=True)
class ParsedDates:
    """Each text's month index under every format that applies; NaN where that format is invalid."""

    # The year-last format, under both orders. Texts with a four-digit year are parsed alike in all formats.
    day_first: np.ndarray
    month_first: np.ndarray
    # The other formats, with NaN for the texts that they do not apply to.
    alternatives: dict[DateFormat, np.ndarray]
    has_short_year: np.ndarray
    has_month_names: bool
    # Most numbers are multiples of 25, as amounts are and day numbers are not.
    has_round_numbers: bool

    @classmethod
    def from_texts(cls, texts: pd.Series, *, uses_1904_epoch: bool = False) -> ParsedDates:
        """Parse `texts`, ignoring any time of day. `uses_1904_epoch` applies to spreadsheet serials."""
        codes, unique_texts = pd.factorize(texts.str.replace(TIME_OF_DAY_PATTERN, "", regex=True))
        days = pd.Series(unique_texts, dtype="str")
        is_long_number = days.str.fullmatch(r"[0-9.]{12,}|[0-9]{9,}")
        calendar_days = days.mask(is_long_number)
        has_short_year = days.str.match(TWO_DIGIT_YEAR_PATTERN)
        alternatives: dict[DateFormat, np.ndarray] = {
            **_parse_epoch_offsets(days, uses_1904_epoch),
            "month-year": _parse_texts("0" + days.where(days.str.fullmatch(r"[1-9](19|20)\d\d(\.0+)?"))),
            "year-first": _parse_texts(
                days.where(has_short_year).str.replace(TWO_DIGIT_YEAR_PATTERN, r"\4-\3-\1", regex=True)
            ),
        }
        return cls(
            _parse_texts(calendar_days)[codes],
            _parse_texts(calendar_days, day_first=False)[codes],
            {name: months[codes] for name, months in alternatives.items() if not np.isnan(months).all()},
            has_short_year.to_numpy()[codes],
            bool(days[has_short_year].str.contains("[A-Za-z]").any()),
            bool(days.str.fullmatch(r"\d{3}(00|25|50|75)(\.0+)?").mean() > 0.5),
        )

    @property
    def is_date(self) -> np.ndarray:
        """For each text, whether it is a date. Many amounts fit some epoch, so most texts must then do so."""
        is_date = ~(np.isnan(self.day_first) & np.isnan(self.month_first))
        for date_format, months in self.alternatives.items():
            if date_format in SELF_EVIDENT_FORMATS or (
                not self.has_round_numbers
                and _is_plausible(self.get_months(date_format, day_first=True)).mean() >= MIN_PLAUSIBLE_SHARE
            ):
                is_date = is_date | ~np.isnan(months)
        return is_date

    @property
    def is_ambiguous(self) -> np.ndarray:
        """For each text, whether the two orders of day and month give different months."""
        return np.abs(self.day_first - self.month_first) > 0

    @property
    def is_day_first(self) -> bool | None:
        """Whether more texts are valid day-first than month-first, or None for a tie."""
        lead = int(np.isnan(self.month_first).sum()) - int(np.isnan(self.day_first).sum())
        return lead > 0 if lead else None

    def get_months(self, date_format: DateFormat, *, day_first: bool | None) -> np.ndarray:
        """Return the month indexes under `date_format`. Texts that it does not apply to use `day_first`."""
        months = self.day_first if day_first else self.month_first
        alternative = self.alternatives.get(date_format, months)
        is_applicable = self.has_short_year if date_format == "year-first" else ~np.isnan(alternative)
        return np.where(is_applicable, alternative, months)

    def infer_formats(
        self, row_counts: np.ndarray, *, day_first: bool | None, stated_format: DateFormat | None
    ) -> list[DateFormat]:
        """List the formats that the values leave possible. More than one means that they are ambiguous.

        Parameters
        ----------
        row_counts
            The number of rows that have each text.
        day_first
            The order of day and month, or None if both are possible.
        stated_format
            The user's format. It is used unless only another one gives valid past dates.

        Returns
        -------
        list of DateFormat
        """
        orders = (True, False) if day_first is None else (day_first,)
        formats: list[DateFormat] = ["year-last", *self.alternatives]
        candidates = [(name, self.get_months(name, day_first=order)) for name in formats for order in orders]
        valid_count = max(row_counts[~np.isnan(months)].sum() for _, months in candidates)
        valid = [
            (name, months)
            for name, months in candidates
            if row_counts[~np.isnan(months)].sum() == valid_count
        ]
        plausible = [
            (name, months)
            for name, months in valid
            if row_counts[_is_plausible(months)].sum() >= MIN_PLAUSIBLE_SHARE * valid_count
        ]
        if stated_format and stated_format in dict(plausible or valid):
            return [stated_format]
        # Future dates are accepted in a calendar format, but are no evidence for another epoch.
        plausible = plausible or [(name, months) for name, months in valid if name in SELF_EVIDENT_FORMATS]
        if not plausible or not valid_count:
            return ["year-last"]
        if self.has_month_names and "year-last" in dict(plausible):
            return ["year-last"]  # 01-Dec-13 is the default format of Excel and Oracle.
        contiguous = _select_contiguous(plausible)
        if all(np.array_equal(months, contiguous[0][1], equal_nan=True) for _, months in contiguous):
            return [contiguous[0][0]]
        return list(dict(contiguous))


def parse_header_format(column_name: str) -> tuple[DateFormat | None, bool | None]:
    """Return the format and `day_first` that `column_name` declares, as in 'Date (DD/MM/YY)', or Nones."""
    letters = re.sub(r"[-/. ]", "", column_name.lower())
    if re.search("ddm{2,3}yy|mmddyy", letters):
        return "year-last", "mmddyy" not in letters
    if re.search("yym{2,3}dd", letters):
        return "year-first", None
    return "month-year" if "mmyyyy" in letters else None, None


def _parse_texts(texts: pd.Series, *, day_first: bool = True) -> np.ndarray:
    months = np.full(len(texts), np.nan)
    months[texts.notna()] = np.array(
        [parse_month(text, day_first=day_first) for text in texts.dropna()], float
    )
    return months


def _parse_epoch_offsets(texts: pd.Series, uses_1904_epoch: bool) -> dict[DateFormat, np.ndarray]:
    """Return the month indexes of the day numbers and timestamps among `texts`, under each epoch."""
    is_number = texts.str.fullmatch(r"[1-9][0-9]*([.,][0-9]+)?([eE]\+?[0-9]{1,2})?")
    numbers = texts.where(is_number).str.replace(",", ".").astype(float).to_numpy()
    # Four digits alone are a year, and 9999 is a placeholder.
    is_day_number = (numbers >= 10_000) & (numbers < SPREADSHEET_DAY_RANGE[1])
    if is_day_number.any():
        is_day_number |= (numbers > 2_100) & (numbers < 9_999)
    day_counts = np.where(is_day_number, numbers, np.nan)
    serials = np.where(day_counts >= SPREADSHEET_DAY_RANGE[0], day_counts, np.nan)
    serials += DAYS_FROM_1900_TO_1904_EPOCH * uses_1904_epoch
    for tick_count in TICKS_PER_SECOND:
        seconds = numbers / tick_count
        is_timestamp = (seconds >= TIMESTAMP_SECOND_RANGE[0]) & (seconds < TIMESTAMP_SECOND_RANGE[1])
        day_counts[is_timestamp] = seconds[is_timestamp] / 86_400
    return {
        name: _convert_days_to_months(serials if name == "spreadsheet" else day_counts, epoch)
        for name, epoch in EPOCHS.items()
    }


def _convert_days_to_months(day_counts: np.ndarray, epoch: str) -> np.ndarray:
    dates = np.datetime64(epoch) + np.nan_to_num(day_counts).astype("int64").astype("timedelta64[D]")
    months = dates.astype("datetime64[M]").astype("int64") + UNIX_EPOCH_MONTH
    return np.where(np.isnan(day_counts), np.nan, months)


def _is_plausible(months: np.ndarray) -> np.ndarray:
    """Return, for each of `months`, whether it lies between 1970 and the current month."""
    current_month = np.datetime64("today", "M").astype("int64") + UNIX_EPOCH_MONTH
    return (months >= UNIX_EPOCH_MONTH) & (months <= current_month)


def _select_contiguous(
    candidates: Sequence[tuple[DateFormat, np.ndarray]],
) -> list[tuple[DateFormat, np.ndarray]]:
    """If one of `candidates` has consecutive months, drop those that are sparse or span decades more."""
    gaps = [np.diff(np.unique(months[~np.isnan(months)])) for _, months in candidates]
    spans = [gap.sum() for gap in gaps if len(gap) + 1 >= MIN_CONTIGUOUS_MONTH_COUNT and np.median(gap) == 1]
    if not spans:
        return list(candidates)
    # A span under one year may itself come from a constant day that is parsed as the year.
    max_span = max(MAX_PLAUSIBLE_SPAN_MONTHS, 2 * min(spans)) if min(spans) >= 12 else np.inf
    return [
        candidate
        for candidate, gap in zip(candidates, gaps, strict=True)
        if not len(gap) or (np.median(gap) <= MAX_MEDIAN_GAP_MONTHS and gap.sum() <= max_span)
    ]
