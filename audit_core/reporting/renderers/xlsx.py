"""The xlsx renderer of the report. Text is written as string cells, never as formulas."""

import io
import math
import re
import textwrap
from collections.abc import Sequence

lazy import xlsxwriter

from audit_core.reporting.document import Report, ReportTable

MAX_SHEET_NAME_LENGTH = 31


def render_xlsx(report: Report) -> bytes:
    """Return a workbook with a sheet of the findings in `report` and a sheet for each non-empty table."""
    findings = [("Run", ", ".join([report.title, *report.tags]))]
    if report.status_section:
        findings.append(("Status", report.status_section.status.removeprefix("Status: ")))
    if report.summary:
        findings += [
            ("Headline", report.summary.headline),
            ("Diagnosis", report.summary.title),
            ("What to do", f"{report.summary.action_label}. {report.summary.advice}"),
        ]
    findings += [(section.title, section.finding) for section in report.sections]
    return _render_workbook(
        [
            ReportTable("Findings", [{"Section": title, "Finding": finding} for title, finding in findings]),
            *(table for section in report.sections for table in section.tables),
            *filter(None, [report.severity_table]),
            *report.detail_tables,
            *report.manifest_tables,
        ]
    )


def _render_workbook(tables: Sequence[ReportTable]) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True})
        for sheet_number, table in enumerate((table for table in tables if table.rows), 1):
            title = re.sub(r"[^A-Za-z0-9 -]", "", table.title.replace("–", "-"))
            sheet = workbook.add_worksheet(
                textwrap.shorten(f"{sheet_number} {title}", MAX_SHEET_NAME_LENGTH, placeholder="…")
            )
            frame = table.to_frame()
            for column, (name, values) in enumerate(frame.items()):
                sheet.write_string(0, column, str(name), bold)
                for row, value in enumerate(values, 1):
                    if isinstance(value, str):
                        sheet.write_string(row, column, value)
                    elif math.isfinite(value):
                        sheet.write_number(row, column, value)
            sheet.freeze_panes(1, 0)
            sheet.autofit(420)
    return content.getvalue()
