"""The home page: every model, worst first."""

from collections.abc import Sequence
from datetime import date
from functools import partial

import streamlit as st

from audit_core.reporting.renderers import html
from audit_core.reporting.renderers.csv import render_csv
from audit_core.reporting.sections.inventory import (
    build_inventory_row,
    build_inventory_table,
    format_inventory_finding,
)
from audit_core.runs.demo import is_demo_incomplete
from audit_core.runs.inventory import MAX_DATA_AGE_MONTHS, InventoryEntry, load_inventory
from audit_core.runs.jobs import Job
from audit_core.storage.schemas import Run
from audit_core.storage.snapshot import WorkspaceSnapshot
from pages import auth, components, navigation, resources
from pages.home import refresh
from pages.names import PageName

TITLE = "Model inventory"
LEGEND = (
    "Red and amber: beyond your policy's limits, or an alarm on drift, early arrears or data quality. "
    "Not assessable: too little evidence, which is not a pass. Figures are those of the review vintage, with "
    f"the previous vintage's below. Data are stale after {MAX_DATA_AGE_MONTHS} months."
)


def render_page() -> None:
    """Render the inventory, and rerun when the workspace changes."""
    # Read first, so that a change while the page renders causes a rerun.
    is_started, snapshot = resources.demo_planned.is_set(), resources.get_workspace().load_snapshot()
    entries = load_inventory(resources.get_workspace(), is_running=resources.is_running)
    page_tags = ["Synthetic data"] if any(entry.portfolio.synthetic for entry in entries) else []
    st.html(f"<style>{html.get_template_environment().get_template('inventory.css').render()}</style>")
    components.render_macro("heading", TITLE, "", page_tags)
    with st.container(horizontal=True, vertical_alignment="center", key="inventory-finding"):
        if any(entry.standing for entry in entries):
            finding, band = format_inventory_finding(entries)
            components.render_message(finding, band.value)
        elif entries:
            components.render_message("No audit has finished yet.")
        elif is_started:
            components.render_message("There are no models yet. Upload a loan file to audit the first.")
        if auth.can_edit() and (page_tags or not entries):
            navigation.render_link(PageName.UPLOAD, "Upload your loans", icon=":material/upload:")
        refresh.render_refresh_button(snapshot.list_visible_portfolios(), "refresh")
        if entries:
            components.render_download_button(
                "CSV",
                partial(render_csv, build_inventory_table(entries)),
                f"model_inventory_{date.today()}.csv",
                type="tertiary",
            )
    refresh.render_refresh_messages()
    unfinished_runs = {run.id: run for entry in entries if (run := entry.unfinished_run)}
    pending_runs = [run for run in unfinished_runs.values() if run.status == "pending"]
    if pending_runs or not is_started or is_demo_incomplete(snapshot):
        _poll_workspace(snapshot, pending_runs, is_started=is_started)
    if entries:
        _render_entries(entries, page_tags)


def _render_entries(entries: Sequence[InventoryEntry], page_tags: Sequence[str]) -> None:
    environment, rows = html.get_template_environment(), list(map(build_inventory_row, entries))
    st.html(environment.get_template("inventory.html").render(rows=rows, page_tags=page_tags))
    components.render_text(LEGEND, "va-muted va-small")


@st.fragment(run_every=1)
def _poll_workspace(snapshot: WorkspaceSnapshot, pending_runs: Sequence[Run], *, is_started: bool) -> None:
    """Render the progress of the first of `pending_runs`, until the workspace differs from `snapshot`."""
    workspace = resources.get_workspace()
    if (
        workspace.load_snapshot() is not snapshot
        or resources.demo_planned.is_set() != is_started
        or not all(map(resources.is_running, pending_runs))
    ):
        st.rerun()
    if pending_runs:
        stage, fraction = max(
            (Job(workspace, run.id).read_progress() for run in pending_runs), key=lambda progress: progress[1]
        )
        st.progress(fraction, f"An audit is running. {stage}: {fraction:.0%}")
    elif not is_started and not snapshot.portfolios:
        st.progress(0.0, "Generating the demo's loans")
    elif snapshot.portfolios and is_demo_incomplete(snapshot):
        components.render_text("More demo models follow in a moment.", "va-muted")
