"""Sections on decisions, their follow-up actions and the previous review."""

from collections.abc import Sequence
from dataclasses import replace

from audit_core.audit.result import Band
from audit_core.reporting import labels
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    build_count_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import format_date, format_list, format_money
from audit_core.reporting.recalibration_export import RecalibrationExport
from audit_core.reporting.sections.recalibration import METHOD_LABELS, format_exact_percent
from audit_core.reporting.sections.run_metadata import build_comparison_section
from audit_core.runs.decisions import TrackedAction, list_decision_actions
from audit_core.runs.recalibration_plans import build_default_plan
from audit_core.runs.run_details import RunDetails
from audit_core.storage.decision_schemas import Decision, RecalibrationPlan

MAX_NAME_LENGTH = 80


def format_excerpt(text: str, max_length: int) -> str:
    """Return `text` on one line, truncated with an ellipsis to `max_length` characters."""
    line = " ".join(text.split())
    return line if len(line) <= max_length else f"{line[: max_length - 1].rstrip()}…"


def build_previous_review_section(run_details: RunDetails) -> Section | None:
    """Return the comparison of `run_details` with the previous audit run; None if either is absent."""
    previous_run, audit_run = run_details.previous_audit_run, run_details.audit_run
    if previous_run is None or audit_run is None:
        return None
    section = build_comparison_section(
        previous_run,
        audit_run,
        title="Since the last review",
        names=(f"Last review, {previous_run.run.manifest.locked_at:%d %b %Y}", "This review"),
    )
    decision = run_details.find_effective_decision(previous_run.run)
    decision_text = (
        f"The last review decided to {labels.format_action(decision.action)}."
        if decision
        else "No decision was recorded on the last review."
    )
    carried_actions = sorted(
        (action for action in run_details.open_actions if action.decision.run != audit_run.run.id),
        key=lambda action: action.follow_up.due,
    )
    action_texts = [
        f"{format_excerpt(action.follow_up.what, 60)} ({format_excerpt(action.follow_up.owner, 30)}, "
        f"due {action.follow_up.due:%d %b %Y}"
        f"{', overdue' if action.is_overdue else ''})"
        for action in carried_actions
    ]
    # The list is truncated, so the count covers the overdue actions that it omits.
    overdue_count = sum(action.is_overdue for action in carried_actions)
    heading = f"Still open, {overdue_count} overdue" if overdue_count else "Still open"
    open_actions_text = (
        f" {heading}: {format_list(action_texts, max_count=3)}." if carried_actions else " No action is open."
    )
    return replace(section, meaning=decision_text + open_actions_text)


def format_decision(decision: Decision | None) -> str:
    """Return a summary of `decision`, or a statement that none is recorded if it is None."""
    if decision is None:
        return "No decision has been recorded on this run yet."
    deviation_clause = (
        f", against the guidance to {labels.format_action(decision.guidance)}"
        if decision.action != decision.guidance
        else ""
    )
    author = format_excerpt(decision.decided_by, MAX_NAME_LENGTH)
    return (
        f"{author} decided to {labels.format_action(decision.action)}{deviation_clause}. "
        f"The next review is on {format_date(decision.next_review)}."
    )


def format_plan(plan: RecalibrationPlan) -> str:
    """Return the method, the model and the stated inputs of `plan` as one line."""
    inputs = {"LGD": plan.lgd, "cut-off": plan.cutoff}
    input_texts = [f"{name} {format_exact_percent(value)}" for name, value in inputs.items() if value]
    return ", ".join([f"{METHOD_LABELS[plan.method]} for {plan.model}", *input_texts])


def list_cost_tables(run_details: RunDetails) -> list[ReportTable]:
    """Return the effects of the decided recalibration of `run_details` or, with none, the recommended one."""
    audit_run, decided_plan = run_details.audit_run, run_details.recalibration_plan
    if audit_run is None or not (
        plan := decided_plan or build_default_plan(audit_run.review, audit_run.protocol)
    ):
        return []
    export = RecalibrationExport.from_run(run_details, model=plan.model, method=plan.method)
    rows = [_build_approvals_row(*approvals) for approvals in export.deployment.approvals]
    # The decision's own section has the table of a decided plan.
    tables = [] if decided_plan else [_build_plan_table("Recommended recalibration", run_details, plan)]
    return [*tables, ReportTable("Approvals by cut-off", rows)]


def _build_approvals_row(cutoff: float, *counts: int) -> Row:
    names = ("Approved now", "Approved after", "Changed")
    return {
        "PD cut-off": build_number_cell(cutoff, format_exact_percent),
        **dict(zip(names, map(build_count_cell, counts), strict=True)),
    }


def _build_plan_table(title: str, run_details: RunDetails, plan: RecalibrationPlan | None) -> ReportTable:
    """Return the expected loss and the approvals under `plan`."""
    if plan is None:
        return ReportTable(title, [])
    export = RecalibrationExport.from_run(run_details, model=plan.model, method=plan.method)
    row: Row = {name: export.metadata[name] for name in ("Model", "Method", "Recommended")}
    if plan.lgd:
        row["LGD"] = build_number_cell(plan.lgd, format_exact_percent)
    if exposures := export.deployment.exposure_at_risk:
        subject = "Expected loss" if plan.lgd else "Exposure × PD"
        for suffix, exposure in zip(("now", "after"), exposures, strict=True):
            row[f"{subject} {suffix}"] = build_number_cell(exposure * (plan.lgd or 1.0), format_money)
    if plan.cutoff:
        row |= _build_approvals_row(*export.deployment.get_approvals(plan.cutoff))
    return ReportTable(title, [row | ({"Warning": export.warning} if export.warning else {})])


def build_actions_table(actions: Sequence[TrackedAction]) -> ReportTable:
    """Return the table of the open `actions`, with the overdue ones marked."""
    rows: list[Row] = [
        {
            "Action": action.follow_up.what,
            "Owner": action.follow_up.owner,
            "Due": f"{action.follow_up.due}",
            "Status": build_badge_cell("Overdue", Band.ADVERSE) if action.is_overdue else "Open",
            "Decided": f"{action.decision.recorded_at:%Y-%m-%d}",
        }
        for action in actions
    ]
    return ReportTable("Open actions", rows)


def format_action(action: TrackedAction, *, is_superseded: bool = False) -> str:
    """Return `action` as one line with its owner and status. If `is_superseded`, it is never overdue."""
    follow_up = action.follow_up
    status = f"done on {action.completed_on}" if action.completed_on else f"by {follow_up.due}"
    overdue_suffix = ", overdue" if action.is_overdue and not is_superseded else ""
    return f"{follow_up.what} ({follow_up.owner}, {status}{overdue_suffix})"


def _build_history_table(run_details: RunDetails) -> ReportTable:
    """Return every completion and undo in the portfolio, newest first."""
    follow_ups = {
        (decision.id, follow_up.id): follow_up
        for decision in run_details.snapshot.decisions
        for follow_up in decision.follow_ups
    }
    rows: list[Row] = [
        {
            "Recorded (UTC)": f"{entry.recorded_at:%Y-%m-%d %H:%M}",
            "Action": follow_ups[entry.decision, entry.follow_up_id].what,
            "Owner": follow_ups[entry.decision, entry.follow_up_id].owner,
            "Change": (f"Done on {entry.completed_on}" if entry.completed_on else "Reopened")
            + (f"\nEntered by {entry.signed_in}" if entry.signed_in else ""),
        }
        for entry in reversed(run_details.snapshot.completions)
        if entry.portfolio == run_details.run.manifest.portfolio
    ]
    return ReportTable("Action history", rows)


def _build_commentary_table(entries: Sequence[Decision]) -> ReportTable:
    rows: list[Row] = [
        {"Entry": entry.id, "Commentary": entry.commentary} for entry in reversed(entries) if entry.commentary
    ]
    return ReportTable("Commentary by entry", rows)


def build_decision_summary(run_details: RunDetails) -> Section:
    """Return the standing decision of `run_details`, its reasons, and the portfolio's open actions."""
    decision, notes = run_details.find_effective_decision(), []
    if decision:
        notes.append(f"Reason: {decision.reason}")
        if decision.why_not_guidance:
            notes.append(f"Reason for departing from the guidance: {decision.why_not_guidance}")
        if decision.recalibration:
            notes.append(f"Recalibration: {format_plan(decision.recalibration)}")
    finding = format_decision(decision)
    if run_details.audit_run is None:
        finding = "These files have no finished audit, so there is no model status and no decision."
    return Section("Decision", finding, tables=[build_actions_table(run_details.open_actions)], notes=notes)


def build_decision_section(run_details: RunDetails) -> Section:
    """Return the decisions, open actions and action history of `run_details`."""
    entries = run_details.list_decisions()
    superseded_ids = {entry.corrects for entry in entries}
    rows: list[Row] = [
        {
            "Recorded (UTC)": f"{entry.recorded_at:%Y-%m-%d %H:%M}\nEntry {entry.id}"
            + (f"\nCorrects {entry.corrects}" if entry.corrects else ""),
            "Decision": build_badge_cell(f"{labels.ACTIONS[entry.action]} (superseded)", Band.NOT_ASSESSABLE)
            if entry.id in superseded_ids
            else labels.ACTIONS[entry.action],
            "Reason": entry.reason
            + (
                f"\nAgainst the guidance to {entry.guidance}: {entry.why_not_guidance}"
                if entry.why_not_guidance
                else ""
            )
            + (f"\nRecalibration: {format_plan(entry.recalibration)}" if entry.recalibration else ""),
            "Decided by": entry.decided_by + (f"\nEntered by {entry.signed_in}" if entry.signed_in else ""),
            "Actions": "\n".join(
                format_action(action, is_superseded=entry.id in superseded_ids)
                for action in list_decision_actions(run_details.snapshot, entry)
            ),
            "Next review": f"{entry.next_review}",
            "Run and protocol": f"{entry.run}\n{entry.protocol_hash[:12]}",
        }
        for entry in reversed(entries)
    ]
    meaning = (
        "Each decision is tied to its run and its protocol's hash. Entries are only added: "
        "a correction is a new entry."
    )
    return Section(
        "Decision",
        format_decision(run_details.find_effective_decision()),
        meaning,
        tables=[
            ReportTable("Decisions", rows),
            build_actions_table(run_details.open_actions),
            _build_history_table(run_details),
            _build_plan_table("Decided recalibration", run_details, run_details.recalibration_plan),
            _build_commentary_table(entries),
        ],
    )
