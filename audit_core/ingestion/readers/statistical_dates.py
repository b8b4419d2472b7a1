"""The date formats of SAS, SPSS and Stata, which store a date as a count of units since an epoch."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa

type Vendor = Literal["SAS", "SPSS", "Stata"]

SECONDS_PER_DAY = 86_400
SAS_DATETIME_PATTERN = (
    r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|[BE]8601(D[NTXZ]|LX)|IS8601D[NTZ]|NLDATM[A-Z]*|EURDFDT)"
)
SAS_DATE_PATTERN = (
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|YEAR|MONTH|MONNAME|QTRR?|DAY|DOWNAME"
    r"|JULIAN|JULDAY|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]|[BE]8601DA|IS8601DA|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX))"
)
# By vendor: a format's pattern, the epoch in NumPy's unit (day, month or year), and that unit's stored value.
DATE_FORMATS: dict[Vendor, tuple[tuple[str, str, float], ...]] = {
    "SAS": (
        (rf"(?i){SAS_DATETIME_PATTERN}[\d.]*", "1960-01-01", SECONDS_PER_DAY),
        (rf"(?i){SAS_DATE_PATTERN}[\d.]*", "1960-01-01", 1),
    ),
    "SPSS": ((r"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR)[\d.]*", "1582-10-14", SECONDS_PER_DAY),),
    "Stata": (
        (r"%-?t[cC].*", "1960-01-01", SECONDS_PER_DAY * 1000),
        (r"%-?t?d.*", "1960-01-01", 1),
        (r"%-?tm.*", "1960-01", 1),
    ),
}
STATA_MONTHS_PER_PERIOD = {"q": 3, "h": 6}
STATA_WEEKS_PER_YEAR = 52


def convert_dates(numbers: np.ndarray, vendor: Vendor, format_name: str) -> pa.Array | None:
    """Convert a numeric column to dates.

    Parameters
    ----------
    numbers
        The stored values, with NaN for a missing one.
    vendor, format_name
        The file's vendor and the column's display format, such as MONYY7. or %tm.

    Returns
    -------
    pyarrow.Array or None
        The first day of each period, or None if `format_name` is not a date format.
    """
    is_missing = ~np.isfinite(numbers)
    dates = _compute_dates(np.where(is_missing, 0, numbers), vendor, format_name)
    return None if dates is None else pa.array(dates.astype("datetime64[D]"), mask=is_missing)


def _compute_dates(numbers: np.ndarray, vendor: Vendor, format_name: str) -> np.ndarray | None:
    for pattern, epoch, divisor in DATE_FORMATS[vendor]:
        if re.fullmatch(pattern, format_name):
            return _add_units(epoch, numbers // divisor)
    if vendor != "Stata" or not (match := re.match(r"%-?t([qhw])", format_name)):
        return None
    if match[1] in STATA_MONTHS_PER_PERIOD:
        return _add_units("1960-01", numbers * STATA_MONTHS_PER_PERIOD[match[1]])
    years, weeks = np.divmod(numbers, STATA_WEEKS_PER_YEAR)
    return _add_units("1960", years) + weeks.astype(np.int64).astype("timedelta64[W]").astype(
        "timedelta64[D]"
    )


def _add_units(epoch: str, counts: np.ndarray) -> np.ndarray:
    start = np.datetime64(epoch)
    return (start.astype(np.int64) + counts.astype(np.int64)).astype(start.dtype)
