"""A date column is parsed in the format that its values support, and an ambiguous one raises."""

import numpy as np
import pandas as pd
import pytest

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table, serialize_frame
from audit_core.loans.schema import SchemaOverrides

DATES = pd.Series(pd.date_range("2018-01-01", "2019-12-31", freq="3D"))
EXPECTED_MONTHS = DATES.dt.year * 12 + DATES.dt.month - 1


def count_days(epoch, dates=DATES):
    return (dates - pd.Timestamp(epoch)).dt.days


def build_table(values, name="issue_date"):
    return read_table(
        serialize_frame(pd.DataFrame({name: values, "default": np.arange(len(values)) % 5 == 0}))
    )


def parse_months(values, name="issue_date", date_format=None):
    tables = ConcatenatedTables([build_table(values, name)], date_format=date_format)
    return tables.parse_months(name, day_first=None)


@pytest.mark.parametrize(
    "pattern",
    ["%y-%m-%d", "%y/%m/%d", "%y-%b-%d", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%m%Y", "%d%m%Y", "%m%d%Y"],
)
def test_a_calendar_format_is_inferred(pattern):
    np.testing.assert_array_equal(parse_months(DATES.dt.strftime(pattern)), EXPECTED_MONTHS)


@pytest.mark.parametrize("pattern", ["%m%Y", "%d%m%Y"])
def test_digits_are_parsed_without_their_leading_zero(pattern):
    np.testing.assert_array_equal(parse_months(DATES.dt.strftime(pattern).astype(int)), EXPECTED_MONTHS)


@pytest.mark.parametrize("pattern", ["%y-%m-%d", "%d-%m-%y"])
def test_a_span_of_decades_loses_to_a_contiguous_one_when_both_are_past(pattern):
    is_selected = DATES.dt.day <= 25
    months = parse_months(DATES[is_selected].dt.strftime(pattern))
    np.testing.assert_array_equal(months, EXPECTED_MONTHS[is_selected])


def test_a_spreadsheet_serial_may_have_a_time_of_day():
    np.testing.assert_array_equal(parse_months(count_days("1899-12-30") + 0.75), EXPECTED_MONTHS)


@pytest.mark.parametrize("ticks_per_day", [1, 86_400, 86_400_000])
def test_the_epoch_is_inferred_when_the_other_gives_future_dates(ticks_per_day):
    dates = DATES + pd.DateOffset(years=pd.Timestamp.today().year - 2021)
    months = parse_months(count_days("1960-01-01", dates) * ticks_per_day)
    np.testing.assert_array_equal(months, dates.dt.year * 12 + dates.dt.month - 1)


@pytest.mark.parametrize("ticks_per_day", [1, 86_400, 86_400_000])
def test_an_ambiguous_epoch_raises_until_it_is_stated(ticks_per_day):
    values = count_days("1970-01-01") * ticks_per_day
    with pytest.raises(AmbiguityError, match="to 2009-12 as sas, or 2018-01 to 2019-12 as unix") as caught:
        parse_months(values)
    assert caught.value.code == ErrorCode.AMBIGUOUS_DATE_FORMAT
    np.testing.assert_array_equal(parse_months(values, date_format="unix"), EXPECTED_MONTHS)


def test_an_ambiguous_year_position_raises_unless_the_header_declares_it():
    values = DATES.dt.strftime("%y-%m-15")
    with pytest.raises(AmbiguityError, match="as year-last, or 2018-01 to 2019-12 as year-first"):
        parse_months(values)
    np.testing.assert_array_equal(parse_months(values, "Issued (YY-MM-DD)"), EXPECTED_MONTHS)


def test_a_stated_format_is_stored_and_applies_to_later_files():
    table = build_table(count_days("1970-01-01"))
    schema = ingest_tables([table], SchemaOverrides(date_format="unix")).loans.schema
    assert list(ingest_tables([table], SchemaOverrides(), schema).summary.vintages) == ["2018", "2019"]


def test_a_stated_epoch_does_not_move_spreadsheet_serials_into_the_future():
    np.testing.assert_array_equal(parse_months(count_days("1899-12-30"), date_format="sas"), EXPECTED_MONTHS)


def test_numbers_that_fit_no_epoch_raise():
    with pytest.raises(InputError, match="not a date"):
        parse_months(pd.Series(range(70_000, 70_100)))


def test_round_amounts_under_a_date_like_name_are_not_dates():
    table = build_table(np.arange(200) % 21 * 500 + 10_000, "approved")
    assert ingest_tables([table], SchemaOverrides()).loans.schema.date is None
