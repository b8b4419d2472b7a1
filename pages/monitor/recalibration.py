"""The recalibration page: the tested methods, the choice of one, its effects and its exports."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from audit_core.monitoring.result import Recalibration
from audit_core.reporting.recalibration_export import RecalibrationExport
from audit_core.reporting.renderers.csv import render_csv
from audit_core.reporting.sections.recalibration import (
    METHOD_LABELS,
    build_recalibration_section,
    format_approval_changes,
    format_exact_percent,
    format_expected_loss,
)
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.recalibration_plans import build_default_plan
from audit_core.runs.run_details import RunDetails
from audit_core.storage.decision_schemas import RecalibrationPlan
from pages import components, resources, state
from pages.meeting.decision_draft import get_chosen_plan, set_chosen_plan
from pages.names import SessionKey

MIN_LGD = 1e-6
TABLE_BUTTON_LABELS = {"scores": "Score-to-PD table", "grades": "PD by grade", "parameters": "Parameters"}


def render_page() -> None:
    """Render the recalibration results of the selected run."""
    view = state.require_audit_view("Recalibration")
    section, recalibration = build_recalibration_section(view), view.review.recalibration
    components.render_finding(section)
    if section.chart:
        components.render_chart(section.chart, "methods")
    if recalibration and recalibration.deployments:
        run_details = RunDetails.from_workspace(
            resources.get_workspace(), st.session_state[SessionKey.RUN_ID]
        )
        if plan := _choose_plan(run_details, view, recalibration):
            export = RecalibrationExport.from_run(run_details, model=plan.model, method=plan.method)
            _render_effects(export, plan)
            _render_downloads(export)
    components.render_evidence(section)


def _choose_plan(
    run_details: RunDetails, view: AuditViewModel, recalibration: Recalibration
) -> RecalibrationPlan | None:
    """Render the inputs. The URL takes precedence, then the session, the decision and the protocol."""
    assert run_details.audit_run is not None
    run_id, model = run_details.audit_run.run.id, view.review.model_name
    known_plans = get_chosen_plan(run_id), run_details.recalibration_plan
    initial_plan = next(
        (plan for plan in known_plans if plan and plan.model == model),
        build_default_plan(view.review, view.protocol),
    )
    defaults: dict[str, Any] = {"method": None, "lgd": view.protocol.lgd, "cutoff": view.protocol.pd_cutoff}
    if initial_plan:
        defaults = {name: getattr(initial_plan, name) for name in defaults}
    methods = list(recalibration.deployments)
    cutoffs = recalibration.deployments[methods[0]].cutoffs

    def bind_widget(
        name: str, parse: Callable[[str], Any], is_valid: Callable[[Any], bool]
    ) -> dict[str, Any]:
        key = f"recalibration {name}"
        st.session_state[key] = _read_parameter(name, parse, is_valid, defaults[name])
        return {"key": key, "on_change": lambda: _write_parameter(name, st.session_state[key])}

    method_column, lgd_column, cutoff_column = st.columns(3)
    values = {
        "method": method_column.selectbox(
            "Method",
            methods,
            None,
            lambda method: METHOD_LABELS[method] + (" ★" if method == recalibration.recommended else ""),
            placeholder="Choose one to cost and export",
            **bind_widget("method", str, methods.__contains__),
        ),
        "lgd": lgd_column.number_input(
            "Loss given default",
            MIN_LGD,
            1.0,
            None,
            0.05,
            "%g",
            placeholder="Such as 0.45",
            **bind_widget("lgd", float, lambda lgd: MIN_LGD <= lgd <= 1),
        ),
        "cutoff": cutoff_column.selectbox(
            "PD cut-off",
            cutoffs,
            None,
            format_exact_percent,
            placeholder="Choose yours",
            **bind_widget("cutoff", float, cutoffs.__contains__),
        ),
    }
    for name, value in values.items():
        if value is not None:
            _write_parameter(name, value)
    plan = RecalibrationPlan.model_validate({"model": model, **values}) if values["method"] else None
    if plan != initial_plan:
        set_chosen_plan(run_id, plan)
    return plan


def _read_parameter(
    name: str, parse: Callable[[str], Any], is_valid: Callable[[Any], bool], default: object
) -> object:
    """Return the query parameter `name`: None if it is "none", and `default` if it is absent or invalid."""
    text = st.query_params.get(name, "")
    if text == "none":
        return None
    try:
        value = parse(text)
    except ValueError:
        return default
    return value if is_valid(value) else default


def _write_parameter(name: str, value: object) -> None:
    # Twelve digits drop the rounding error of the number input's step buttons.
    text = f"{value:.12g}" if isinstance(value, float) else str(value or "none")
    if st.query_params.get(name) != text:
        st.query_params[name] = text


def _render_effects(export: RecalibrationExport, plan: RecalibrationPlan) -> None:
    loss_column, approvals_column = st.columns(2, border=True)
    with loss_column:
        components.render_macro("label", "What the fault costs")
        components.render_text(format_expected_loss(export.deployment, plan.lgd))
    with approvals_column:
        components.render_macro("label", "Approvals that would change")
        components.render_text(format_approval_changes(export.deployment, plan.cutoff))
    if export.warning:
        components.render_message(export.warning, "middle")


def _render_downloads(export: RecalibrationExport) -> None:
    with st.container(horizontal=True):
        for name, table in export.list_tables().items():
            components.render_download_button(
                TABLE_BUTTON_LABELS[name],
                partial(render_csv, table),
                export.format_file_name(f"_{name}.csv"),
                type="primary" if name == "scores" else "secondary",
            )
        if export.view.review.score:
            components.render_download_button(
                "SQL expression", lambda: export.to_sql().encode(), export.format_file_name(".sql")
            )
