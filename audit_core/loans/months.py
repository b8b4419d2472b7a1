"""Month indexes (year × 12 + month − 1), parsed from and formatted as text."""

import re

import pandas as pd

MONTH_NAMES = [name.lower() for name in pd.date_range("2000", periods=12, freq="MS").month_name()]
CENTURIES = ("19", "20")


def parse_month(text: str, *, day_first: bool = False) -> int | None:
    """Return the month index of `text`, or None. `day_first` gives the order in a date like 01/02/2013."""
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|^(\d{4,8})[.,]0+$", r"\2", text.strip().lower())
    parts = re.findall(r"[0-9]+|[^\W\d_]+", text)
    if len(text) > 32 or re.search(r"[^\w\s\-/.,']|[^\x00-\x7f]", text):
        return None
    numbers = [part for part in parts if part.isdigit()]
    words = [
        part for part in parts if not part.isdigit() and not re.match("mon|tue|wed|thu|fri|sat|sun", part)
    ]
    if words in (["q"], ["m"]) and len(numbers) == 2:
        period, year = sorted(numbers, key=len)
        return (
            _to_month_index(year, (int(period) - 1) * (3 if words == ["q"] else 1) + 1)
            if len(year) == 4
            else None
        )
    if words:
        return _parse_named_month(words, numbers, name_first=not parts[0].isdigit())
    return _parse_numeric_month(numbers, day_first)


def format_month(month: int) -> str:
    """Return the month index `month` as YYYY-MM."""
    return f"{month // 12}-{month % 12 + 1:02d}"


def _parse_named_month(words: list[str], numbers: list[str], *, name_first: bool) -> int | None:
    months = [
        month for month, name in enumerate(MONTH_NAMES, 1) if len(words[0]) >= 3 and name.startswith(words[0])
    ]
    if len(words) > 1 or not months or len(numbers) not in (1, 2):
        return None
    if len(numbers) == 1:
        # "13-Dec" is a day with no year as likely as a year with no day.
        return _to_month_index(numbers[0], months[0]) if name_first or len(numbers[0]) == 4 else None
    year, day = numbers if len(numbers[0]) == 4 else numbers[::-1]
    return _to_month_index(year, months[0], int(day))


def _parse_numeric_month(numbers: list[str], day_first: bool) -> int | None:
    match numbers, [len(number) for number in numbers]:
        case [year], [4]:
            return _to_month_index(year, 1)
        # No month is 19 or 20, so the century tells YYYYMM from MMYYYY, and YYYYMMDD from DDMMYYYY.
        case [digits], [6] if digits[2:4] in CENTURIES and int(digits[:2]) <= 12:
            return _to_month_index(digits[2:], int(digits[:2]))
        case [digits], [7 | 8] if digits[-4:-2] in CENTURIES:
            return _parse_numeric_month([digits[:-6], digits[-6:-4], digits[-4:]], day_first)
        case [digits], [6 | 8]:
            return _to_month_index(digits[:4], int(digits[4:6]), int(digits[6:] or 1))
        case ([year, month], [4, 1 | 2]) | ([month, year], [1 | 2, 4]):
            return _to_month_index(year, int(month))
        case [year, month, day], [4, _, _]:
            return _to_month_index(year, int(month), int(day))
        case [first, second, year], _:
            day, month = (first, second) if day_first else (second, first)
            return _to_month_index(year, int(month), int(day))
    return None


def _to_month_index(year_text: str, month: int, day: int = 1) -> int | None:
    year = int(year_text)
    if len(year_text) == 2:
        year += 2000 if year < 50 else 1900
    valid = 1900 <= year < 2100 and 1 <= month <= 12 and 1 <= day <= 31
    return year * 12 + month - 1 if valid else None
