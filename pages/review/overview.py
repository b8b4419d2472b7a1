"""The overview page: the status, the key figures, and the cause, action and certainty."""

import streamlit as st

from audit_core.monitoring.verdict import Cause
from audit_core.reporting import summary_cards
from audit_core.reporting.document import ExecutiveSummary
from audit_core.reporting.key_figures import list_key_figures
from audit_core.reporting.sections.dataset import (
    format_dataset_notes,
    format_history_definition,
    format_row_counts,
)
from audit_core.reporting.sections.decisions import build_actions_table, format_decision
from audit_core.reporting.sections.layers import build_layer_tiles
from audit_core.reporting.sections.status import build_status_section, is_psi_only_breach
from audit_core.reporting.summary import build_summary, list_limitations
from audit_core.reporting.view_model import AuditViewModel
from pages import components, navigation, state
from pages.names import PageName

# The page that has the evidence for each cause.
CAUSE_PAGES = {
    Cause.NO_COMPARISON: PageName.DATA_QUALITY,
    Cause.POPULATION_SHIFT: PageName.NEW_VINTAGE,
    Cause.SUSPECTED_LEAK: PageName.ASSOCIATION,
    Cause.ASSOCIATION_CHANGE: PageName.ASSOCIATION,
    Cause.SCORE_SCALE: PageName.CALIBRATION,
    Cause.DISCRIMINATION_LOSS: PageName.TRANSFER,
    Cause.DEFAULT_RATE_CHANGE: PageName.MATURITY,
    Cause.OVERFITTING: PageName.TRANSFER,
    Cause.MODEL_CALIBRATION: PageName.CALIBRATION,
    Cause.DATA_FAULT: PageName.DATA_QUALITY,
    Cause.NEW_GROUP: PageName.NEW_VINTAGE,
    Cause.EARLY_DELINQUENCY: PageName.EARLY_WARNING,
    Cause.NO_CHANGE: PageName.MATURITY,
    Cause.UNKNOWN: PageName.VERDICT,
}


def render_page() -> None:
    """Render the overview of the selected run."""
    run_details = state.require_run_details("Overview")
    assert run_details.audit_run is not None
    manifest, review = run_details.audit_run.run.manifest, run_details.audit_run.review
    view = AuditViewModel(review, manifest.protocol)
    summary, status = build_summary(view), build_status_section(view)
    components.inject_stylesheet("overview.css")
    with st.container(key="first-screen", gap="xsmall"):
        components.render_macro("overview", status, summary)
        if key_figures := list_key_figures(view):
            components.render_macro("key_figures", key_figures)
        _render_cards(view, summary)
    with st.expander("The reasoning in full"):
        for title, text in (
            ("Likely cause", summary.cause),
            ("What to do", f"{summary.advice} {summary.cost}"),
            ("How sure", summary.certainty),
        ):
            components.render_macro("card", title, text)
    for table in status.tables:
        components.render_table(table, "overview")
        components.render_text(status.meaning, "va-muted va-small")
    components.render_macro("subheading", "Drift diagnosis, by layer")
    tiles = build_layer_tiles(view)
    with st.container(key="layers"):
        for column, (layer, tile) in zip(
            st.columns(len(tiles), border=True, gap="xsmall"), tiles.items(), strict=True
        ):
            with column:
                components.render_macro("tile", tile)
                _render_arrow_link(layer, "Evidence")
    components.render_macro("subheading", "Other findings")
    notes = [
        *summary.other_findings,
        format_decision(run_details.find_effective_decision()),
        format_row_counts(manifest.summary),
    ]
    if performance := manifest.columns.performance:
        notes.insert(0, format_history_definition(performance))
    components.render_macro("notes", [*notes, *format_dataset_notes(manifest.summary)])
    components.render_table(build_actions_table(run_details.open_actions), "overview")
    with st.expander("The default definition, and the limitations of this review"):
        components.render_macro("notes", list_limitations(view, manifest.columns))


def _render_cards(view: AuditViewModel, summary: ExecutiveSummary) -> None:
    cause = summary_cards.get_headline_cause(view)
    cause_page = CAUSE_PAGES[cause]
    if summary_cards.is_policy_breach(view):
        cause_page = PageName.NEW_VINTAGE if is_psi_only_breach(view.review) else PageName.BACKTESTS
    has_tested_action = view.review.recalibration and summary.action in ("recalibrate", "retrain")
    cards = [
        (summary_cards.build_cause_card(view, summary), (cause_page, "See the cause")),
        (
            summary_cards.build_action_card(view, summary),
            (PageName.RECALIBRATION, "See the tested methods")
            if has_tested_action
            else (PageName.DECISIONS, "Record a decision"),
        ),
        (
            summary_cards.build_certainty_card(view, summary),
            (PageName.EARLY_WARNING, "See the backtest")
            if cause == Cause.EARLY_DELINQUENCY
            else (PageName.VERDICT, "See the rules"),
        ),
    ]
    for column, (card, link) in zip(st.columns(3, border=True, gap="xsmall"), cards, strict=True):
        with column:
            components.render_macro("summary_card", card)
            _render_arrow_link(*link)


def _render_arrow_link(page: str, label: str) -> None:
    navigation.render_link(page, label, icon=":material/arrow_forward:", icon_position="right")
