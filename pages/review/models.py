"""The Models page: the champion and its challengers side by side."""

from audit_core.reporting.sections.comparison import build_models_section
from pages import components, state


def render_page() -> None:
    """Render the comparison of the selected run's models."""
    audit_run = state.require_run_details("Champion and challenger").audit_run
    assert audit_run is not None
    section = build_models_section(audit_run.review, audit_run.protocol)
    if section is None:
        components.render_section_or_message(
            None, "A comparison takes two of your own models: name a challenger when you upload."
        )
        return
    components.render_finding(section)
    components.render_table(section.tables[0], "models")
    if section.chart:
        components.render_chart(section.chart, "gains")
    for table in section.tables[1:]:
        components.render_table(table, "models")
    components.render_macro("notes", section.notes)
