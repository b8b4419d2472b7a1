"""The verdict page: rules A to G, with their conditions and links to the evidence."""

from itertools import groupby

import streamlit as st

from audit_core.audit.names import ContextName
from audit_core.reporting.sections.verdict import (
    build_rule_panels,
    build_rule_tables,
    build_sensitivity_table,
    build_verdict_section,
)
from audit_core.reporting.summary import build_summary
from pages import components, navigation, state


def render_page() -> None:
    """Render the rule panels and tables of the selected run."""
    view = state.require_audit_view("Verdict and rules A–G")
    section, rule_panels = build_verdict_section(view), build_rule_panels(view)
    components.render_macro("verdict", build_summary(view))
    components.render_text(f"{section.finding} {section.meaning}")
    for context_label, panels in groupby(rule_panels, key=lambda panel: panel.context_label):
        components.render_macro("subheading", context_label)
        for panel in panels:
            with st.container(border=True, gap="xsmall"):
                components.render_macro("rule", panel)
                with st.expander("Conditions and figures", expanded=panel.fired, type="compact"):
                    components.render_macro("table", panel.clauses)
                    with st.container(horizontal=True):
                        for layer in panel.layers:
                            navigation.render_link(layer, query={"comparison": panel.context})
                        if panel.rule == "B" and panel.fired and panel.context == ContextName.TEMPORAL:
                            navigation.render_link("recalibration", "The recalibration that was tested")
    components.render_table(build_sensitivity_table(view), "verdict")
    for table in build_rule_tables(rule_panels):
        components.render_table(table, "verdict", collapsed=True)
