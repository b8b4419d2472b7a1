"""The review over time, by segment, and by the score's own grades."""

import streamlit as st

from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.backtests import build_backtest_section
from audit_core.reporting.sections.segments import build_segment_section
from audit_core.reporting.sections.timeline import build_timeline_section
from pages import components, state

OUTCOMES_REQUIREMENT = "a later vintage with at least ten defaults"


def render_timeline_page() -> None:
    """Render the metrics of the selected run by vintage."""
    components.render_section_or_message(
        build_timeline_section(state.require_audit_view("Timeline")), "A timeline takes two vintages or more."
    )


def render_segments_page() -> None:
    """Render the metrics of the selected run by the selected segment column."""
    view = state.require_audit_view("Segments")
    if not view.review.segments:
        components.render_section_or_message(
            None, f"To see where the model's errors fall takes {OUTCOMES_REQUIREMENT}."
        )
        return
    header = st.container()
    section = build_segment_section(
        view,
        components.render_view_selector("Group by", list(view.review.segments), format_feature, key="group"),
    )
    assert section is not None
    components.render_section_below_selectors(section, header, "segments")


def render_backtests_page() -> None:
    """Render the backtests of the selected run's score."""
    view = state.require_audit_view("Backtests")
    requirement = (
        OUTCOMES_REQUIREMENT if view.review.score else "your own model: name its score column when you upload"
    )
    components.render_section_or_message(build_backtest_section(view), f"Backtests take {requirement}.")
