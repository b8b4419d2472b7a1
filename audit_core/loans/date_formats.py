"""The date formats that a user can state. Free of pandas, so that the command line starts quickly."""

from typing import Literal

# The position of a two-digit year, MMYYYY digits, or the epoch of day numbers and timestamps.
DateFormat = Literal["year-first", "year-last", "month-year", "spreadsheet", "sas", "unix"]
