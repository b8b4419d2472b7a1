"""The selected run and model, stored in the URL, and the guards that stop a page until it has a result."""

from contextlib import suppress
from dataclasses import replace

import streamlit as st

from audit_core.errors import InputError, VintageAuditError
from audit_core.reporting import labels
from audit_core.reporting.sections.run_metadata import format_run_title, list_run_tags
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.run_details import RunDetails, StabilityRun
from audit_core.storage.schemas import Run, RunKind
from pages import components, job_status, navigation, resources
from pages.names import PageName, QueryParameter, SessionKey

RUN_KIND_LABELS: dict[RunKind, str] = {"audit": "audit", "stability": "feature analysis"}


def resolve_selected_run(*, store_in_url: bool) -> None:
    """Select the run in the URL, else the session's, else the default. `store_in_url` writes its full id."""
    run_id = st.query_params.get(QueryParameter.RUN) or st.session_state.get(SessionKey.RUN_ID)
    if not (run_id := run_id or _find_default_run_id()):
        return
    with suppress(InputError):  # The page reports an unknown or ambiguous id.
        run_id = resources.get_workspace().load_snapshot().find_run(run_id).id
    st.session_state[SessionKey.RUN_ID] = run_id
    if store_in_url and st.query_params.get(QueryParameter.RUN) != run_id:
        st.query_params[QueryParameter.RUN] = run_id


def _find_default_run_id() -> str | None:
    """Return the newest review of the lender's most recently used portfolio, else of the first demo."""
    runs = resources.get_workspace().load_snapshot().runs.values()
    run = next((run for run in runs if not run.manifest.synthetic), next(reversed(runs), None))
    return list_reviews(run.manifest.portfolio)[0].id if run else None


def resolve_selected_model(*, is_model_page: bool) -> None:
    """Select the model in the URL, else the champion. Only if `is_model_page` does the page display it."""
    name = st.query_params.get(QueryParameter.MODEL)
    # In a link to the Calibration page, `model` can also be a model family.
    if name in labels.MODELS and name not in list_model_names():
        st.query_params[QueryParameter.FAMILY] = st.query_params.pop(QueryParameter.MODEL)
        name = None
    st.session_state[SessionKey.MODEL_NAME] = name
    st.session_state[SessionKey.IS_MODEL_PAGE] = is_model_page


def list_model_names() -> list[str]:
    """Return the names of the lender's models in the selected run, the champion's first."""
    try:
        run_details = _load_run_details()
        audit_run = run_details.audit_run
    except VintageAuditError:  # The page reports it, and the sidebar must remain usable.
        return []
    if audit_run is None:
        manifest = run_details.run.manifest
        declared_names = [model.name for model in manifest.protocol.models[:1]]
        return declared_names or list(filter(None, [manifest.columns.score]))
    return list(audit_run.review.list_models()) if audit_run.review.score else []


def _load_run_details() -> RunDetails:
    return RunDetails.from_workspace(resources.get_workspace(), st.session_state.get(SessionKey.RUN_ID, ""))


def list_reviews(portfolio_id: str, *, selected_id: str | None = None) -> list[Run]:
    """Return the runs of `portfolio_id`, newest first, without the stability runs that belong to an audit.

    The run with `selected_id` is always included.
    """
    workspace = resources.get_workspace()
    snapshot = workspace.load_snapshot()
    runs = [run for run in snapshot.runs.values() if run.manifest.portfolio == portfolio_id]
    related_ids = {
        related_run.id
        for run in runs
        if run.manifest.kind == "audit"
        and (related_run := RunDetails(workspace, snapshot, run).find_related_run("stability"))
    }
    return [run for run in runs if run.id not in related_ids or run.id == selected_id]


def require_run_details(title: str, kind: RunKind = "audit") -> RunDetails:
    """Render the heading `title`, and return the selected run's details, for the selected model.

    Unless a related run of `kind` has finished, render its status and stop the script.
    """
    try:
        run_details = _load_run_details()
    except InputError:
        components.render_macro("heading", title, "", [])
        _render_missing_run()
        st.stop()
    run = run_details.find_related_run(kind)
    displayed_run = run or run_details.run
    names = list_model_names() if st.session_state[SessionKey.IS_MODEL_PAGE] else []
    has_challengers = len(names) > 1
    requested_name = st.session_state[SessionKey.MODEL_NAME]
    components.describe_view(displayed_run.manifest.portfolio_name, displayed_run.id)
    if has_challengers:
        run_details = replace(run_details, model_name=requested_name if requested_name in names else names[0])
        title = f"{title}: {run_details.model_name}"
        components.describe_view(str(run_details.model_name))
    components.render_macro("heading", title, format_run_title(displayed_run), list_run_tags(displayed_run))
    if has_challengers and requested_name and requested_name not in names:
        components.render_message(
            f"This run has no model '{requested_name}'. This is its champion.", "middle"
        )
    if run is None:
        components.render_message(f"No {RUN_KIND_LABELS[kind]} has been run on these loans yet.")
        job_status.render_start_button(run_details.run, kind, f"Run the {RUN_KIND_LABELS[kind]}")
        st.stop()
    if run.status != "finished":
        job_status.render_run_status(run, shows_partial=True)
        st.stop()
    return run_details


def require_audit_view(title: str) -> AuditViewModel:
    """Render the heading `title`, and return the finished audit's view model or stop the script."""
    audit_run = require_run_details(title).audit_run
    assert audit_run is not None
    return AuditViewModel(audit_run.review, audit_run.protocol)


def require_stability_run(title: str) -> StabilityRun:
    """Render the heading `title`, and return the finished stability run or stop the script."""
    stability_run = require_run_details(title, "stability").stability_run
    assert stability_run is not None
    return stability_run


def _render_missing_run() -> None:
    if run_id := st.session_state.get(SessionKey.RUN_ID):
        components.render_message(
            f"This workspace has no run '{run_id}'. Choose another in the sidebar.", "middle"
        )
    elif resources.demo_planned.is_set() and not resources.get_workspace().load_snapshot().runs:
        components.render_message("There are no runs yet. Upload a loan file to start.")
    else:
        _wait_for_demo()
    navigation.render_link(PageName.UPLOAD, "Upload a loan file")


@st.fragment(run_every=0.5)
def _wait_for_demo() -> None:
    if resources.demo_planned.is_set():
        st.rerun()
    st.progress(0.0, "Generating the demo's loans")
