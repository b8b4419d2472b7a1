"""One format for each kind of number, date and list."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import date

Formatter = Callable[[float], str]
MISSING_TEXT = "–"


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case and the rest unchanged."""
    return text[:1].upper() + text[1:]


def format_list(items: Iterable[str], *, max_count: int = 4, last: str = "and") -> str:
    """Return an enumeration such as "a, b and 3 more".

    Parameters
    ----------
    items : iterable of str
        The entries.
    max_count : int
        The maximum number of entries, including the "more" entry.
    last : str
        The conjunction before the last entry.
    """
    names = list(items)
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def format_plural(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with an "s" unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _create_formatter(pattern: str, *, scale: float = 1.0, unit: str = "") -> Formatter:
    def format_value(value: float) -> str:
        if not math.isfinite(value):
            return MISSING_TEXT
        text = format(value * scale, pattern)
        return (text if re.search("[1-9]", text) else text.lstrip("+-")).replace("-", "−") + unit

    return format_value


format_count = _create_formatter(",.0f")
format_two_decimals = _create_formatter(".2f")
format_three_decimals = _create_formatter(".3f")
format_signed = _create_formatter("+.3f")
format_signed_two_decimals = _create_formatter("+.2f")
format_multiple = _create_formatter(".1f", unit="×")
format_percent = _create_formatter(".1f", scale=100, unit="%")
format_whole_percent = _create_formatter(".0f", scale=100, unit="%")
format_points = _create_formatter("+.1f", scale=100, unit=" points")


def format_p_value(value: float) -> str:
    """Return `value` to three decimals, or "< 0.001"."""
    return "< 0.001" if value < 0.001 else format_three_decimals(value)


def format_setting(value: float) -> str:
    """Return a user's setting `value` unrounded, without floating-point noise or trailing zeros."""
    return f"{value:.10g}"


def format_exact_percent(fraction: float) -> str:
    """Return a user's `fraction` as a percentage with the digits that were entered, such as "45.6%"."""
    return f"{format_setting(fraction * 100)}%"


def format_money(value: float) -> str:
    """Return `value`, abbreviated from one million, with no symbol because the currency is unknown."""
    for scale, name in ((1e9, " billion"), (1e6, " million")):
        if abs(value) >= scale:
            return f"{value / scale:,.1f}{name}"
    return format_count(value)


def format_duration(seconds: float) -> str:
    """Return `seconds` rounded to five seconds, to minutes or to hours."""
    if seconds < 55:
        return f"{5 * math.ceil(seconds / 5)} seconds"
    return (
        format_plural(round(seconds / 60), "minute")
        if seconds < 5400
        else format_plural(round(seconds / 3600), "hour")
    )


def format_date(value: date) -> str:
    """Return `value` in the form "7 January 2020"."""
    return f"{value.day} {value:%B %Y}"
