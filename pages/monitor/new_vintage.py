"""How the borrowers have changed. It needs no outcomes."""

from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.population import (
    build_bin_chart,
    build_bin_table,
    build_population_section,
)
from pages import components, state


def render_page() -> None:
    """Render the population section and the bins of the selected stability index."""
    view = state.require_audit_view("Population check")
    components.render_section_or_message(
        build_population_section(view), "This run has no review vintage to check."
    )
    if population := view.review.population:
        shifts = [population.score, *population.features]
        names = ["Score", *(format_feature(shift.name) for shift in population.features)]
        components.render_macro("subheading", "The bins behind an index")
        shift = shifts[
            components.render_view_selector("Variable", range(len(shifts)), names.__getitem__, key="bins")
        ]
        components.render_chart(build_bin_chart(view, shift), "bins")
        components.render_table(build_bin_table(shift), "bins")
