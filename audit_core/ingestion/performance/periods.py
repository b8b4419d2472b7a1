"""Checks across the periods of a history: its as-of month, its delinquency unit and its closing statuses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy import stats

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.performance.aggregation import FileAggregate
from audit_core.ingestion.performance.delinquency import (
    DAYS_PER_MONTH,
    MAX_SMALL_COUNT,
    create_mixture_error,
)
from audit_core.loans.history import StateCode
from audit_core.loans.months import format_month
from audit_core.loans.schema import DpdUnit

# A longer gap, in months, marks a mistyped period.
MAX_LAST_PERIOD_GAP = 24
# A small portfolio can lose most of its loans in one month by losing this many.
MAX_SMALL_EXIT_COUNT = 4
# A portfolio has shrunk, as after a sale, once this many periods each hold this share of its open loans.
SHRUNK_PERIOD_COUNT, MIN_SHRUNK_SHARE = 3, 0.1
# A younger loan has had little time to reach 30 days past due.
MIN_SEASONED_AGE = 3
MAX_RATE_RATIO, MAX_P_VALUE = 0.1, 1e-5
SERIOUS_DPD = 60


@dataclass(frozen=True)
class PeriodRows:
    """The rows of all files by period. `issued` is the origination month index of each key index."""

    aggregates: Sequence[FileAggregate]
    issued: np.ndarray

    def iterate_values(self, values: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each month index in order, with its rows' key indexes and their entries of `values`.

        `values` has one array per file. Rows that precede their loan's origination are skipped.
        """
        months = np.concatenate([aggregate.months for aggregate in self.aggregates])
        for month in np.unique(months[~np.isnan(months)]):
            parts = [aggregate.select_month(month) for aggregate in self.aggregates]
            keys = np.concatenate([part[0] for part in parts])
            row_values = np.concatenate([array[part[1]] for array, part in zip(values, parts, strict=True)])
            if (is_issued := self.issued[keys] <= month).all() and len(keys):
                yield int(month), keys, row_values
            elif is_issued.any():
                yield int(month), keys[is_issued], row_values[is_issued]


def find_period_range(rows: PeriodRows, entry_states: Sequence[np.ndarray]) -> tuple[int, int]:
    """Return the month indexes of the first period of `rows` and of the as-of month.

    The as-of month is the latest period that covers most of the loans still open before it, by each file's
    `entry_states`. Raises InputError if no row follows origination, or if that period lies years later.
    """
    periods: list[int] = []
    is_open, shrunk_count = np.zeros(len(rows.issued), dtype=bool), 0
    for month, keys, states in rows.iterate_values(entry_states):
        is_present = np.zeros_like(is_open)
        is_present[keys] = True
        open_count, present_count = is_open.sum(), is_present.sum()
        shrunk_count += int(present_count >= max(MIN_SHRUNK_SHARE * open_count, MAX_SMALL_EXIT_COUNT + 1))
        if (
            not open_count
            or np.sum(is_open & is_present) > open_count / 2
            or (month == periods[-1] + 1 and open_count - present_count <= MAX_SMALL_EXIT_COUNT)
            or shrunk_count >= SHRUNK_PERIOD_COUNT
        ):
            periods.append(month)
            is_open, shrunk_count = is_present, 0
            is_open[keys[states <= StateCode.REPAID.value]] = False
    if not periods:
        raise InputError(
            "Every period of the performance history precedes its loan's issue date. Check both columns.",
            code=ErrorCode.INVALID_COLUMN,
        )
    if len(periods) > 1 and periods[-1] - periods[-2] > MAX_LAST_PERIOD_GAP:
        raise InputError(
            f"The latest period, {format_month(periods[-1])}, lies years after the one before it, "
            f"{format_month(periods[-2])}. It would set the as-of month, so correct or remove it.",
            code=ErrorCode.INVALID_COLUMN,
        )
    return periods[0], periods[-1]


def check_period_units(
    rows: PeriodRows, name: str, state_by_text: dict[str, int], unit: DpdUnit | None
) -> None:
    """Raise InputError if the delinquency column `name` has months in some periods and days in others.

    A period in months has the values 1 and 2, and almost none of the values of 30 or more that the other
    periods have. `state_by_text` and `unit` are the results of `parse_delinquency`.
    """
    delinquent_texts = [text for text, state in state_by_text.items() if state > 0]
    numbers = []
    for column in (aggregate.values["dpd"] for aggregate in rows.aggregates):
        texts = column.texts.where(column.texts.isin(delinquent_texts))
        numbers.append(pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=0)[column.codes])
    if not all(any((values == count).any() for values in numbers) for count in (1, 2)):
        return
    day_totals, day_example, candidates = np.zeros(3), "", {}
    for month, keys, all_values in rows.iterate_values(numbers):
        ages = month - rows.issued[keys]
        values, ages = all_values[ages >= MIN_SEASONED_AGE], ages[ages >= MIN_SEASONED_AGE]
        # A count of months cannot exceed the loan's age.
        is_days = values >= (np.maximum(DAYS_PER_MONTH, ages + 2) if unit == "months" else DAYS_PER_MONTH)
        counts = np.array([is_days.sum(), np.sum((values > 0) & (values <= MAX_SMALL_COUNT)), len(values)])
        if counts[0] > MAX_RATE_RATIO * counts[1]:
            day_totals += counts
            day_example = f"'{values.max():g}' in {format_month(month)}"
        elif (values == 1).any() and (values == 2).any():
            candidates[month] = counts
    for month, counts in candidates.items() if day_example else ():
        is_rare = counts[0] / counts[2] < MAX_RATE_RATIO * day_totals[0] / day_totals[2]
        if is_rare and stats.fisher_exact([counts[:2], day_totals[:2]], "less").pvalue < MAX_P_VALUE:
            raise create_mixture_error(name, f"'2' in {format_month(month)}", day_example)


def check_closing_status(
    rows: PeriodRows, name: str, role: str, text: str, entry_days: Sequence[np.ndarray]
) -> None:
    """Raise AmbiguityError if a loan was seriously delinquent when it closed with the status `text`.

    `name` and `role` identify the status column, and `entry_days` has each file's days past due by entry.
    """
    values = []
    for aggregate, days in zip(rows.aggregates, entry_days, strict=True):
        column = aggregate.values[role]
        values.append(np.column_stack([days, (column.texts == text).to_numpy(bool)[column.codes]]))
    last_days, is_ambiguous = np.zeros(len(rows.issued), np.int16), np.zeros(len(rows.issued), bool)
    for _, keys, row_values in rows.iterate_values(values):
        days, is_closing = row_values[:, 0], row_values[:, 1] > 0
        # The closing row often resets the delinquency, so the record before it counts too.
        is_ambiguous[keys[is_closing & (np.maximum(days, last_days[keys]) >= SERIOUS_DPD)]] = True
        last_days[keys[days >= 0]] = days[days >= 0]
    if is_ambiguous.any():
        raise AmbiguityError(
            f"Column '{name}' has '{text}' for loans that were {SERIOUS_DPD} or more days past due when they "
            f"closed ({is_ambiguous.sum():,} of them): it is not clear whether that means default or repaid. "
            "If it means both, give each its own status in the file.",
            code=ErrorCode.AMBIGUOUS_LABEL,
            column=name,
            values=[text],
        )
