"""Renders a stored run's report for a file name, as the command and the Python function do."""

from pathlib import Path

from audit_core.errors import ErrorCode, InputError
from audit_core.reporting.renderers import render_report
from audit_core.reporting.report import build_report
from audit_core.runs.run_details import RunDetails


def render_report_file(run_details: RunDetails, output_path: Path, template_path: Path | None) -> bytes:
    """Return the report of `run_details` in the format of the suffix of `output_path`.

    Raises `InputError` if the suffix is unsupported, or if `template_path` is not a readable Word document
    or is the same file as `output_path`.
    """
    template = None
    if template_path:
        try:
            template = template_path.read_bytes()
        except OSError as error:
            raise InputError(
                f"The template {template_path} could not be read: {error.strerror}.",
                code=ErrorCode.UNREADABLE_FILE,
                path=template_path,
            ) from error
        if output_path.exists() and output_path.samefile(template_path):
            raise InputError(
                f"The report would overwrite its template {template_path}. Choose another name for it.",
                code=ErrorCode.INVALID_SETTING,
                path=template_path,
            )
    return render_report(build_report(run_details), output_path.suffix, template=template)
