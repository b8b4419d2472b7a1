"""The form that records a decision, on its own page and as the walkthrough's last step."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from typing import Any

import streamlit as st

from audit_core.errors import InputError
from audit_core.monitoring.verdict import Action
from audit_core.reporting import labels
from audit_core.reporting.formatting import format_list
from audit_core.reporting.sections.decisions import format_excerpt, format_plan
from audit_core.runs.decisions import DecisionConflictError, list_decision_actions, record_decision
from audit_core.runs.recalibration_plans import build_default_plan
from audit_core.runs.run_details import RunDetails
from audit_core.storage.decision_schemas import Decision, FollowUp, RecalibrationPlan
from pages import auth, components, resources
from pages.meeting import report_downloads
from pages.meeting.decision_draft import (
    FIELD_LABELS,
    ROW_FIELDS,
    DecisionDraft,
    get_chosen_plan,
    get_draft,
    open_draft,
    set_chosen_plan,
)

DEFAULT_REVIEW_INTERVAL = timedelta(days=91)
TEXT_AREA_HEIGHT, MAX_EXCERPT_LENGTH = 68, 50


def render_form(run_details: RunDetails, *, compact: bool = False) -> None:
    """Render the decision form of `run_details` or, once recorded, the correction button.

    `compact` adds the report's download buttons.
    """
    assert run_details.audit_run is not None
    run_id, effective_decision = run_details.audit_run.run.id, run_details.find_effective_decision()
    if effective_decision and not is_correcting(run_details):
        with st.container(horizontal=True):
            if compact:
                report_downloads.render_download_buttons(run_details)
            if auth.can_edit():
                st.button("Correct this decision", on_click=_start_correction, args=(run_id,))
    elif auth.can_edit():
        _render_draft_form(run_details, get_draft(run_id, effective_decision) or open_draft(run_id, None))
    else:
        components.render_message(auth.READ_ONLY)


def is_correcting(run_details: RunDetails) -> bool:
    """Return whether the session has a draft that would supersede the decision of `run_details`."""
    assert run_details.audit_run is not None
    effective_decision = run_details.find_effective_decision()
    return (
        effective_decision is not None
        and get_draft(run_details.audit_run.run.id, effective_decision) is not None
    )


def _start_correction(run_id: str) -> None:
    # Read on the click: another session may have corrected the decision since the button was rendered.
    open_draft(run_id, RunDetails.from_workspace(resources.get_workspace(), run_id).find_effective_decision())


def _render_draft_form(run_details: RunDetails, draft: DecisionDraft) -> None:
    assert run_details.audit_run is not None
    run, effective_decision = run_details.audit_run.run, run_details.find_effective_decision()
    has_conflict = effective_decision != draft.base
    # Always rendered, so that the notice does not remount the widgets below it, which would lose the focus.
    notice_container = st.container()
    draft.merge_decision(effective_decision)
    values = _render_fields(draft, run_details.audit_run.review.verdict.action)
    follow_ups = _render_follow_ups(run_details, draft)
    submit_label, discard_label = "Record the correction", "Keep it as it is"
    if has_conflict:
        submit_label, discard_label = "Record mine as a correction", "Discard mine"
    elif effective_decision is None:
        submit_label = "Record the decision"
    corrects = effective_decision.id if effective_decision else None
    with st.container(horizontal=True, vertical_alignment="center"):
        # The key includes `corrects`, so a click never supersedes an entry that the user has not seen.
        is_submitted = st.button(submit_label, type="primary", key=f"record {draft.id} {corrects}")
        if effective_decision:
            st.button(discard_label, on_click=draft.mark_closed)
        plan = _render_plan(run_details, draft, values["action"])
        if effective_decision and has_conflict:
            with notice_container:
                _render_conflict_notice(effective_decision, values, follow_ups, plan)
        if not is_submitted:
            return
        try:
            auth.require_editor()
            record_decision(
                resources.get_workspace(),
                run,
                **values,
                follow_ups=follow_ups,
                recalibration=plan,
                corrects=corrects,
                signed_in=auth.get_user_name(),
            )
        except DecisionConflictError:
            st.rerun()  # The rerun reads the other entry and renders the notice.
        except InputError as error:
            components.render_error(error)
            return
        draft.mark_closed()
        if plan:
            set_chosen_plan(run.id, None)
    st.rerun()


def _render_conflict_notice(
    other_decision: Decision,
    values: dict[str, Any],
    follow_ups: list[FollowUp],
    plan: RecalibrationPlan | None,
) -> None:
    """Name what the form's `values`, `follow_ups` and `plan` would replace in `other_decision`."""
    replaced_values = [
        (label, getattr(other_decision, name))
        for name, label in FIELD_LABELS.items()
        if str(values[name]).strip() != str(getattr(other_decision, name))
    ]
    replaced_values += [
        ("Action", follow_up.what) for follow_up in other_decision.follow_ups if follow_up not in follow_ups
    ]
    if other_decision.recalibration and other_decision.recalibration != plan:
        replaced_values.append(("Recalibration", format_plan(other_decision.recalibration)))
    descriptions = [
        f"{label.lower()} '{format_excerpt(str(value), MAX_EXCERPT_LENGTH)}'"
        for label, value in replaced_values
        if value
    ]
    author = format_excerpt(other_decision.signed_in or other_decision.decided_by, MAX_EXCERPT_LENGTH)
    components.render_message(
        f"Another entry was saved first, by {author}. Yours is not recorded yet. "
        "The form has your edits, and theirs in every other field. Recording it replaces "
        + (f"their {format_list(descriptions, max_count=9)}." if descriptions else "none of their values."),
        "adverse",
    )


def _render_plan(run_details: RunDetails, draft: DecisionDraft, action: Action) -> RecalibrationPlan | None:
    """Render the chosen recalibration, and return it if the decision is to keep it."""
    audit_run = run_details.audit_run
    assert audit_run is not None
    plan = get_chosen_plan(audit_run.run.id) or run_details.recalibration_plan
    if plan is None and action == "recalibrate":
        plan = build_default_plan(audit_run.review, audit_run.protocol)
    if plan is None:
        return None
    stored_decision = draft.merged_decision
    is_default = action == "recalibrate" or bool(
        stored_decision and stored_decision.recalibration and stored_decision.action == action
    )
    is_kept = st.checkbox("Keep with it:", **draft.bind_widget(f"plan {action}", is_default))
    components.render_text(format_plan(plan), "va-small")
    return plan if is_kept else None


def _render_fields(draft: DecisionDraft, recommended_action: Action) -> dict[str, Any]:
    """Render the decision's own fields, and return them as keyword arguments of `record_decision`."""
    values: dict[str, Any] = {
        "action": recommended_action,
        "decided_by": auth.get_user_name() or "",
        "next_review": date.today() + DEFAULT_REVIEW_INTERVAL,
        "reason": "",
        "why_not_guidance": "",
        "commentary": "",
    }

    def render_field(widget: Callable[..., object], name: str, label: str = "") -> None:
        values[name] = widget(label or FIELD_LABELS[name], **draft.bind_widget(name, values[name]))

    def render_action_selector(label: str, value: Action, **options: Any) -> Action:
        actions = list(labels.ACTIONS)
        return action_column.selectbox(
            label, actions, actions.index(value), labels.ACTIONS.__getitem__, **options
        )

    action_column, author_column, date_column = st.columns([4, 6, 3])
    render_field(render_action_selector, "action")
    render_field(author_column.text_input, "decided_by")
    render_field(date_column.date_input, "next_review")
    text_area = partial(st.text_area, height=TEXT_AREA_HEIGHT)
    with st.container(horizontal=True):
        render_field(text_area, "reason")
        if values["action"] != recommended_action:
            render_field(
                text_area, "why_not_guidance", f"Why not {recommended_action}, as the guidance says?"
            )
        render_field(partial(text_area, placeholder="Optional, for the report"), "commentary")
    return values


def _render_follow_ups(run_details: RunDetails, draft: DecisionDraft) -> list[FollowUp]:
    """Render the action rows, and return those that are not empty."""
    effective_decision = run_details.find_effective_decision()
    draft.update_rows()
    actions = list_decision_actions(run_details.snapshot, effective_decision) if effective_decision else []
    done_ids = {action.follow_up.id for action in actions if action.completed_on}
    follow_ups, done_labels = [], []
    with st.container(key="rows"):
        row_values = [_render_row(draft, row, number) for number, row in enumerate(draft.rows, 1)]
    for number, follow_up in enumerate(row_values, 1):
        if follow_up.what or follow_up.owner:
            follow_ups.append(follow_up)
        if follow_up.id in done_ids:
            done_labels.append(str(number))
    if done_labels:
        components.render_text(
            f"Already done: action {', '.join(done_labels)}. An edited action stays done.",
            "va-muted va-small",
        )
    return follow_ups


def _render_row(draft: DecisionDraft, row: FollowUp, number: int) -> FollowUp:
    what_column, owner_column, due_column = st.columns([7, 3, 3])
    options: dict[str, dict[str, Any]] = {
        name: draft.bind_widget(f"{name} {row.id}", getattr(row, name))
        | {"label_visibility": "visible" if number == 1 else "collapsed"}
        for name in ROW_FIELDS
    }
    return FollowUp(
        id=draft.replacement_ids.get(row.id, row.id),
        what=what_column.text_input(
            f"Action {number}", placeholder="An action, if any", **options["what"]
        ).strip(),
        owner=owner_column.text_input(f"Owner {number}", **options["owner"]).strip(),
        due=due_column.date_input(f"Due {number}", **options["due"]),
    )
