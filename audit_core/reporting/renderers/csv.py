"""The CSV renderer of a table, with protection against formula injection."""

import re

import pandas as pd

from audit_core.reporting.document import ReportTable

FORMULA_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]")


def render_csv(table: ReportTable) -> bytes:
    """Return `table` as UTF-8 CSV. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    return render_frame_csv(table.to_frame())


def render_frame_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as `render_csv` returns a table."""

    def escape_formula(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and FORMULA_PATTERN.match(value) else value

    return frame.map(escape_formula).rename(columns=escape_formula).to_csv(index=False).encode("utf-8-sig")
