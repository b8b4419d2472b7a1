"""Whether the vintages are equally mature, and what moved the default rate."""

from audit_core.reporting.sections.maturity import build_cause_section, build_maturity_section
from pages import components, state


def render_page() -> None:
    """Render the maturity and decomposition sections of the selected run."""
    view = state.require_audit_view("Maturity and cause")
    maturity, cause = build_maturity_section(view), build_cause_section(view)
    components.render_section_or_message(
        maturity, "Maturity is compared between two vintages, and this run has one."
    )
    if cause:
        components.render_macro("subheading", "What moved the default rate")
        components.render_section(cause)
