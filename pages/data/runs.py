"""The Runs page: progress, history, manifest and comparison."""

import streamlit as st

from audit_core.reporting import formatting
from audit_core.reporting.document import Section
from audit_core.reporting.sections.dataset import build_column_table
from audit_core.reporting.sections.run_metadata import (
    build_comparison_section,
    build_manifest_table,
    build_runs_table,
    format_run_title,
    list_run_tags,
)
from audit_core.runs.jobs import list_runs
from audit_core.runs.run_details import RunDetails
from audit_core.storage.schemas import Run
from pages import components, job_status, navigation, resources
from pages.data.widget_binding import render_select
from pages.names import PageName, SessionKey


def render_page() -> None:
    """Render the workspace's runs and the selected run's manifest."""
    runs = {run.id: run for run in list_runs(resources.get_workspace(), resources.is_running)}
    selected_run = runs.get(st.session_state.get(SessionKey.RUN_ID, ""))
    components.render_macro(
        "heading",
        "Runs",
        (selected_run and format_run_title(selected_run)) or "",
        list_run_tags(selected_run) if selected_run else [],
    )
    if not runs:
        components.render_section_or_message(None, "There are no runs yet.")
        return
    pending_runs = [run for run in runs.values() if run.status == "pending"]
    finding = (
        f"This workspace holds {formatting.format_plural(len(runs), 'run')}; {len(pending_runs) or 'none'} "
        f"{'are' if len(pending_runs) > 1 else 'is'} in progress."
    )
    components.render_finding(
        Section("Runs", finding, "A finished run never changes. Click a run's id to open it.")
    )
    for run in reversed(pending_runs):
        with st.container(border=True):
            components.render_macro("subheading", format_run_title(run))
            job_status.render_run_status(run)
    components.render_table(build_runs_table(list(runs.values())), "runs")
    _render_comparison(
        [run for run in runs.values() if run.manifest.kind == "audit" and run.status == "finished"],
        selected_run,
    )
    if selected_run:
        _render_manifest(selected_run)


def _format_run_label(run: Run) -> str:
    prefix = "(deleted) " if run.portfolio_deleted else ""
    return f"{prefix}{format_run_title(run)} · {run.manifest.locked_at:%d %b} · {run.id[:6]}"


def _select_run(label: str, labels: dict[str, str], default_id: str | None, *, key: str) -> str | None:
    """Return the id that is selected among `labels`, and stored in the query parameter `key`."""
    selected_id = st.query_params[key] if st.query_params.get(key) in labels else default_id
    render_select(
        label,
        labels,
        selected_id,
        lambda run_id: st.query_params.update({key: run_id}),
        key=key,
        width="stretch",
    )
    return selected_id


def _render_comparison(audits: list[Run], selected_run: Run | None) -> None:
    components.render_macro("subheading", "Compare two runs")
    if len(audits) < 2:
        components.render_text("That takes two finished audits.", "va-muted")
        return
    labels = {run.id: _format_run_label(run) for run in audits}
    default_id = selected_run.id if selected_run and selected_run.id in labels else audits[0].id
    left, right = st.columns(2)
    with left:
        first_id = _select_run("First run", labels, None, key="first")
    with right:
        second_id = _select_run("Second run", labels, default_id, key="second")
    if first_id and second_id:
        first_run, second_run = (
            RunDetails.from_workspace(resources.get_workspace(), run_id).audit_run
            for run_id in (first_id, second_id)
        )
        assert first_run is not None
        assert second_run is not None
        section = build_comparison_section(first_run, second_run)
        components.render_finding(section)
        for table in section.tables:
            components.render_table(table, "comparison", file_stem=f"{first_id}-{second_id}")


def _render_manifest(run: Run) -> None:
    manifest = run.manifest
    components.describe_view(manifest.portfolio_name, run.id)
    if run.status in ("failed", "cancelled", "interrupted"):
        job_status.render_run_status(run)
    components.render_table(build_manifest_table(run), "manifest")
    components.render_table(
        build_column_table(manifest.summary, manifest.columns), "manifest", collapsed=True
    )
    with st.expander("Locked protocol"):
        components.render_macro("preformatted", manifest.protocol.to_toml())
        components.render_download_button(
            "protocol.toml",
            manifest.protocol.to_toml().encode,
            components.format_file_name("protocol", ".toml"),
            type="tertiary",
        )
    if run.portfolio_deleted:
        components.render_text(
            "This run's loans were deleted with its portfolio, so it cannot be recomputed.", "va-muted"
        )
    elif run.status == "finished":
        components.render_text(
            f"To check this run against its stored loans: vintage-audit verify {run.id}", "va-muted"
        )
    navigation.render_link(PageName.UPLOAD, "Start another run")
