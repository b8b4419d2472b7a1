"""The Model file page: replication of the production score, and attribution of its shift."""

from audit_core.audit.result import Band
from audit_core.reporting.renderers.csv import render_frame_csv
from audit_core.reporting.sections.model_files import build_attribution_section, build_replication_section
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.mismatches import list_mismatches
from pages import auth, components, state


def render_page() -> None:
    """Render the results of the selected model's file."""
    run_details = state.require_run_details("Model file")
    audit_run = run_details.audit_run
    assert audit_run is not None
    view = AuditViewModel(audit_run.review, audit_run.protocol)
    replication_section, attribution_section = (
        build_replication_section(view),
        build_attribution_section(view),
    )
    if replication_section:
        components.render_section(replication_section)
        if replication_section.band != Band.BENIGN and auth.can_edit():
            components.render_download_button(
                "Loans that differ",
                lambda: render_frame_csv(
                    list_mismatches(run_details.workspace, audit_run.run.manifest, run_details.model_name)
                ),
                components.format_file_name("score mismatches", ".csv"),
            )
    if attribution_section or not replication_section:
        components.render_section_or_message(
            attribution_section,
            "This takes a model file, and a score column or two vintages: add the file when you upload.",
        )
