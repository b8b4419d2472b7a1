"""The pages of the recommended feature set and the out-of-time validation."""

from audit_core.reporting.sections.features.out_of_time import build_out_of_time_section
from audit_core.reporting.sections.features.selection import build_selection_section
from pages import components, state


def render_page() -> None:
    """Render the recommended feature set of the selected stability run."""
    components.render_section(build_selection_section(state.require_stability_run("Selection").stability))


def render_out_of_time_page() -> None:
    """Render the out-of-time validation of the selected stability run."""
    stability_run = state.require_stability_run("Out of time")
    components.render_section(
        build_out_of_time_section(stability_run.stability, stability_run.protocol.target)
    )
