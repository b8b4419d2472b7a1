"""The record of decisions, the open actions, and the pack."""

from datetime import date

import streamlit as st

from audit_core.errors import InputError
from audit_core.reporting.sections.decisions import build_decision_section, format_action
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.decisions import TrackedAction, complete_action, list_standing_actions, reopen_action
from audit_core.runs.run_details import RunDetails
from pages import auth, components, resources, state
from pages.meeting import decision_form, report_downloads
from pages.names import SessionKey


def render_page() -> None:
    """Render the selected run's decision, report downloads and follow-up actions."""
    run_details = state.require_run_details("Decisions and pack")
    assert run_details.audit_run is not None
    section = build_decision_section(run_details)
    components.render_finding(section)
    with st.container(horizontal=True):
        report_downloads.render_download_buttons(run_details)
    report_downloads.render_template_selector()
    summary = build_summary(AuditViewModel(run_details.audit_run.review, run_details.audit_run.protocol))
    components.render_macro("subheading", f"The guidance is to {summary.action_label.lower()}")
    components.render_text(summary.advice)
    decision_form.render_form(run_details)
    decisions_table, open_actions_table, history_table, plan_table, commentary_table = section.tables
    components.render_table(decisions_table, "decisions")
    components.render_table(commentary_table, "decisions")
    components.render_table(plan_table, "decisions")
    components.render_table(open_actions_table, "decisions")
    if auth.can_edit():
        _render_action_controls(run_details)
    components.render_table(history_table, "decisions")


def _render_action_controls(run_details: RunDetails) -> None:
    actions = list_standing_actions(run_details.snapshot, run_details.run.manifest.portfolio)
    if open_actions := [action for action in actions if not action.completed_on]:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            selected_id = _select_action(
                "An action that has been done", open_actions, SessionKey.ACTION_TO_COMPLETE
            )
            st.date_input("Done on", key=SessionKey.COMPLETION_DATE, width=180)
            st.button(
                "Mark as done",
                disabled=not selected_id,
                on_click=_submit_action,
                args=(SessionKey.ACTION_TO_COMPLETE,),
            )
    if done_actions := [action for action in actions if action.completed_on]:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            selected_id = _select_action(
                "An action marked as done by mistake", done_actions, SessionKey.ACTION_TO_REOPEN
            )
            st.button(
                "Reopen",
                disabled=not selected_id,
                on_click=_submit_action,
                args=(SessionKey.ACTION_TO_REOPEN,),
            )
    if error := st.session_state.pop(SessionKey.ACTION_ERROR, None):
        components.render_error(error)


def _select_action(label: str, actions: list[TrackedAction], key: str) -> str | None:
    labels = {action.follow_up.id: format_action(action) for action in actions}
    return st.selectbox(label, list(labels), None, labels.__getitem__, key=key)


def _submit_action(selection_key: str) -> None:
    """Complete or reopen the action selected in the widget `selection_key`.

    A callback runs even if another session has removed the action from the list.
    """
    follow_up_id, workspace = st.session_state.get(selection_key), resources.get_workspace()
    if follow_up_id is None:
        return
    try:
        auth.require_editor()
        if selection_key == SessionKey.ACTION_TO_REOPEN:
            reopen_action(workspace, follow_up_id, signed_in=auth.get_user_name())
        else:
            completed_on = st.session_state[SessionKey.COMPLETION_DATE]
            complete_action(
                workspace, follow_up_id, completed_on=completed_on, signed_in=auth.get_user_name()
            )
            st.session_state[SessionKey.COMPLETION_DATE] = date.today()
    except InputError as error:
        st.session_state[SessionKey.ACTION_ERROR] = error
    else:
        st.session_state[selection_key] = None
