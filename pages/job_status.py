"""A run that has not finished: its progress, and the buttons that start, stop and resume it."""

import streamlit as st

from audit_core.monitoring.partial_result import PartialReview
from audit_core.reporting.sections.partial_review import build_partial_section
from audit_core.runs.jobs import Job, cancel_run
from audit_core.runs.planning import plan_related_run
from audit_core.storage.schemas import Run, RunKind
from pages import auth, components, resources


def render_run_status(run: Run, *, shows_partial: bool = False) -> None:
    """Render the progress of the unfinished `run`, or why it stopped and a resume button.

    With `shows_partial`, the results that a running audit has so far follow its progress.
    """
    if run.status == "pending" and resources.is_running(run):
        _render_progress(run, shows_partial)
        return
    message = {
        "failed": f"This run failed. {run.outcome}",
        "cancelled": "This run was cancelled. Its finished fits are kept.",
    }.get(run.status, "This run was interrupted. Its finished fits are kept.")
    components.render_message(message, "adverse" if run.status == "failed" else "middle")
    if (
        not run.portfolio_deleted
        and auth.can_edit()
        and st.button("Resume", key=f"resume {run.id}", type="primary")
    ):
        resources.get_supervisor().start_runs([run])
        st.rerun()


@st.fragment(run_every=0.5)
def _render_progress(run: Run, shows_partial: bool) -> None:
    status = resources.get_workspace().load_snapshot().runs[run.id].status
    if status != "pending" or not resources.is_running(run):
        st.rerun()
    job = Job(resources.get_workspace(), run.id)
    stage, fraction = job.read_progress()
    st.progress(fraction, f"{stage}: {fraction:.0%}")
    components.render_text("You can change page or close this tab: the run goes on.", "va-muted")
    if auth.can_edit() and st.button("Cancel the run", key=f"cancel {run.id}"):
        cancel_run(resources.get_workspace(), run)
        st.rerun()
    if shows_partial and run.manifest.kind == "audit":
        # Until the job has compared the locked vintages, the findings are those of the upload.
        review = job.read_partial_review() or PartialReview(data_quality=run.manifest.summary.data_quality)
        section = build_partial_section(review, run.manifest.protocol.policy)
        components.render_finding(section)
        for table in section.tables:
            components.render_table(table, "partial")


def render_start_button(related_run: Run, kind: RunKind, label: str) -> None:
    """Render a button that starts a run, if the session may edit and the loans still exist.

    Parameters
    ----------
    related_run : Run
        The run whose loans and protocol are reused.
    kind : RunKind
        The kind of the new run.
    label : str
        The button's text.
    """
    if not related_run.portfolio_deleted and auth.can_edit() and st.button(label, type="primary"):
        with st.spinner("Reading the loans"):
            resources.get_supervisor().start_runs(
                [plan_related_run(resources.get_workspace(), related_run, kind)]
            )
        st.rerun()
