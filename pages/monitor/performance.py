"""The pages of a performance history: the early warning and the vintage curves."""

import streamlit as st

from audit_core.reporting.sections.early_warning import build_early_warning_section
from audit_core.reporting.sections.vintage_curves import (
    build_curve_section,
    build_migration_section,
    build_roll_rate_section,
)
from pages import components, state

UPLOAD_HINT = "Upload a monthly performance file with the loans: a loan id, a period and days past due."


def render_early_warning_page() -> None:
    """Render the early warning of the selected run."""
    review = state.require_audit_view("Early warning").review
    message = f"An early warning needs a review vintage whose outcomes are incomplete. {UPLOAD_HINT}"
    if review.performance:
        message = (
            "An early warning needs a review vintage whose outcomes are incomplete, and this run has none. "
            "Review a more recent vintage."
        )
    components.render_section_or_message(build_early_warning_section(review), message)


def render_curves_page() -> None:
    """Render the vintage curves, roll rates and grade migration of the selected run."""
    analysis = state.require_audit_view("Vintage curves").review.performance
    if analysis is None:
        components.render_section_or_message(None, f"This run has no performance history. {UPLOAD_HINT}")
        return
    header, curve_sets = st.container(), analysis.curve_sets
    selectors = (
        ("dpd", "Delinquency", "Ever {}+ days"),
        ("basis", "Share", "By {}"),
        ("period", "Origination", "By {}"),
    )
    for column, (field, label, template) in zip(st.columns(len(selectors)), selectors, strict=True):
        options = list(dict.fromkeys(getattr(curve_set, field) for curve_set in curve_sets))
        with column:
            selected = components.render_view_selector(label, options, template.format, key=field)
        curve_sets = [curve_set for curve_set in curve_sets if getattr(curve_set, field) == selected]
    section = build_curve_section(curve_sets[0], analysis.as_of)
    components.render_section_below_selectors(section, header, "curves")
    for matrix_section in filter(
        None, [build_roll_rate_section(analysis), build_migration_section(analysis)]
    ):
        components.render_macro("subheading", matrix_section.title)
        components.render_section(matrix_section)
