"""The Data quality page: faults in the data, apart from any drift."""

from audit_core.reporting.sections.data_quality import build_run_quality_section
from pages import components, state


def render_page() -> None:
    """Render the data-quality findings of the selected run."""
    components.render_section(build_run_quality_section(state.require_run_details("Data quality")))
