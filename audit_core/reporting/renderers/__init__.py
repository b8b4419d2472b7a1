"""Renderers of the document model, one for each output format, and their registry."""

from collections.abc import Callable

from audit_core.errors import ErrorCode, InputError
from audit_core.reporting.document import Report
from audit_core.reporting.formatting import format_list
from audit_core.reporting.renderers.html import render_html
from audit_core.reporting.renderers.xlsx import render_xlsx
lazy from audit_core.reporting.renderers.docx import render_docx
lazy from audit_core.reporting.renderers.pptx import render_pptx

# A lambda defers the import of a slow library until its format is requested.
RENDERERS: dict[str, Callable[[Report], bytes]] = {
    ".docx": lambda report: render_docx(report),
    ".pptx": lambda report: render_pptx(report),
    ".html": render_html,
    ".htm": render_html,
    ".xlsx": render_xlsx,
}


def render_report(report: Report, suffix: str, *, template: bytes | None = None) -> bytes:
    """Return the file content of `report`.

    Parameters
    ----------
    report : Report
        The document.
    suffix : str
        A key of `RENDERERS`, in any letter case.
    template : bytes, optional
        A Word document whose styles a ".docx" report takes.

    Raises
    ------
    InputError
        If `suffix` is unsupported, or `template` is invalid or is given with another format.
    """
    if (render := RENDERERS.get(suffix.lower())) is None:
        supported = format_list(RENDERERS, max_count=len(RENDERERS), last="or")
        raise InputError(
            f"The report's name must end in {supported}, not '{suffix}'.",
            code=ErrorCode.INVALID_SETTING,
            suffix=suffix,
        )
    if template is None:
        return render(report)
    if suffix.lower() != ".docx":
        raise InputError(
            f"A template applies only to a .docx report, not to '{suffix}'.",
            code=ErrorCode.INVALID_SETTING,
            suffix=suffix,
        )
    return render_docx(report, template)
