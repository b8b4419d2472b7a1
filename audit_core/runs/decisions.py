"""Recording decisions and their actions. Entries are append-only: a correction or an undo is a new entry."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from audit_core.errors import ErrorCode, InputError
from audit_core.monitoring.verdict import Action
from audit_core.runs.recalibration_plans import validate_plan
from audit_core.storage.decision_schemas import Completion, Decision, FollowUp, RecalibrationPlan
from audit_core.storage.schemas import Run, get_utc_now
from audit_core.storage.snapshot import WorkspaceSnapshot
from audit_core.storage.workspace import Workspace


class DecisionConflictError(InputError):
    """Another entry was stored after the caller read the state that it asks to change."""


@dataclass(frozen=True)
class TrackedAction:
    """A follow-up of `decision`, with its completion date, or None while it is open."""

    decision: Decision
    follow_up: FollowUp
    completed_on: date | None

    @property
    def is_overdue(self) -> bool:
        """Whether the action is open and its due date is before today."""
        return self.completed_on is None and self.follow_up.due < date.today()


def record_decision(
    workspace: Workspace,
    run: Run,
    *,
    action: Action,
    reason: str,
    decided_by: str,
    next_review: date,
    why_not_guidance: str = "",
    commentary: str = "",
    follow_ups: Sequence[FollowUp] = (),
    recalibration: RecalibrationPlan | None = None,
    corrects: str | None = None,
    signed_in: str | None = None,
) -> Decision:
    """Append a decision, or a correction of the run's standing decision.

    Parameters
    ----------
    workspace, run
        The workspace and the finished audit that the decision is about.
    action, reason, decided_by
        What was decided, why, and by whom.
    next_review
        Today or later, unless a correction leaves it unchanged.
    why_not_guidance
        Required if `action` differs from the guidance.
    commentary
        The reviewer's commentary, which the report prints.
    follow_ups
        The actions. One that keeps its `id` in a correction keeps its completion date.
        Each due date is today or later, unless a correction leaves it unchanged.
    recalibration
        The chosen model, method, LGD and cut-off.
    corrects
        The id of the standing decision, or None for the run's first decision.
    signed_in
        The authenticated user, if there is one.

    Returns
    -------
    Decision
        The stored entry.

    Raises
    ------
    DecisionConflictError
        If `corrects` does not match the run's standing decision.
    InputError
        If a required value is empty, a new date is in the past, a follow-up id is a duplicate, or the run
        does not store what `recalibration` names.
    """
    review = workspace.load_review(run)
    recommended_action = review.verdict.action
    if recalibration:
        validate_plan(review, recalibration)
    if not reason.strip():
        raise InputError("Give the reason for the decision.", code=ErrorCode.INVALID_DECISION)
    if not decided_by.strip():
        raise InputError("Say who decided.", code=ErrorCode.INVALID_DECISION)
    if action != recommended_action and not why_not_guidance.strip():
        raise InputError(
            f"The guidance is to {recommended_action}. Say why the decision is to {action} instead.",
            code=ErrorCode.INVALID_DECISION,
            action=action,
            recommended_action=recommended_action,
        )
    if any(not (follow_up.what.strip() and follow_up.owner.strip()) for follow_up in follow_ups):
        raise InputError(
            "Each action needs a description, an owner and a date.", code=ErrorCode.INVALID_DECISION
        )
    with workspace.lock_decisions():
        snapshot = workspace.load_snapshot()
        decision = Decision(
            id=secrets.token_hex(4),
            run=run.id,
            portfolio=run.manifest.portfolio,
            protocol_hash=run.manifest.protocol_hash,
            action=action,
            guidance=recommended_action,
            reason=reason.strip(),
            why_not_guidance=why_not_guidance.strip() if action != recommended_action else "",
            commentary=commentary.strip(),
            decided_by=decided_by.strip(),
            signed_in=signed_in,
            follow_ups=tuple(follow_ups),
            recalibration=recalibration,
            next_review=next_review,
            corrects=corrects,
            recorded_at=get_utc_now(),
        )
        _check_conflict(snapshot, decision)
        _check_follow_up_ids(snapshot, decision)
        _check_dates(decision, _list_predecessors(snapshot, decision))
        workspace.add_decision(decision)
    return decision


def complete_action(
    workspace: Workspace, follow_up_id: str, *, completed_on: date | None = None, signed_in: str | None = None
) -> None:
    """Append an entry that marks an open action as done.

    Parameters
    ----------
    workspace, follow_up_id
        The workspace and the action's id.
    completed_on
        The completion date. The default is today.
    signed_in
        The authenticated user, if there is one.

    Raises
    ------
    DecisionConflictError
        If the action is already done, or is in no standing decision.
    InputError
        If `completed_on` is in the future.
    """
    if completed_on and completed_on > date.today():
        raise InputError(
            f"The completion date {completed_on} is in the future.",
            code=ErrorCode.INVALID_DECISION,
            completed_on=completed_on,
        )
    _append_completion(workspace, follow_up_id, completed_on or date.today(), signed_in)


def reopen_action(workspace: Workspace, follow_up_id: str, *, signed_in: str | None = None) -> None:
    """Append an entry that undoes an action's completion.

    Parameters
    ----------
    workspace, follow_up_id
        The workspace and the action's id.
    signed_in
        The authenticated user, if there is one.

    Raises
    ------
    DecisionConflictError
        If the action is already open, or is in no standing decision.
    """
    _append_completion(workspace, follow_up_id, None, signed_in)


def list_effective_decisions(snapshot: WorkspaceSnapshot) -> list[Decision]:
    """Return the decisions in `snapshot` that no correction supersedes, oldest first."""
    corrected = {decision.corrects for decision in snapshot.decisions}
    return [decision for decision in snapshot.decisions if decision.id not in corrected]


def list_decision_actions(snapshot: WorkspaceSnapshot, decision: Decision) -> list[TrackedAction]:
    """Return the actions of `decision`. A superseded entry keeps the state it had when it was corrected."""
    decision_ids = {entry.id for entry in (decision, *_list_predecessors(snapshot, decision))}
    # Completions are oldest first, so the latest entry for each id wins.
    completion_dates = {
        completion.follow_up_id: completion.completed_on
        for completion in snapshot.completions
        if completion.decision in decision_ids
    }
    return [
        TrackedAction(decision, follow_up, completion_dates.get(follow_up.id))
        for follow_up in decision.follow_ups
    ]


def list_standing_actions(snapshot: WorkspaceSnapshot, portfolio: str | None = None) -> list[TrackedAction]:
    """Return the open and done actions of the standing decisions of `portfolio` (None: every portfolio)."""
    return [
        action
        for decision in list_effective_decisions(snapshot)
        if portfolio in (None, decision.portfolio)
        for action in list_decision_actions(snapshot, decision)
    ]


def list_open_actions(snapshot: WorkspaceSnapshot, portfolio: str) -> list[TrackedAction]:
    """Return the open actions of the portfolio with id `portfolio`, oldest decision first."""
    return [action for action in list_standing_actions(snapshot, portfolio) if action.completed_on is None]


def _list_predecessors(snapshot: WorkspaceSnapshot, decision: Decision) -> list[Decision]:
    """Return the entries that `decision` corrects, directly or transitively, newest first."""
    decisions_by_id = {entry.id: entry for entry in snapshot.decisions}
    predecessors = []
    while decision.corrects:
        decision = decisions_by_id[decision.corrects]
        predecessors.append(decision)
    return predecessors


def _check_conflict(snapshot: WorkspaceSnapshot, decision: Decision) -> None:
    standing_ids = [entry.id for entry in list_effective_decisions(snapshot) if entry.run == decision.run]
    if decision.corrects is None and standing_ids:
        raise DecisionConflictError(
            f"Run {decision.run} already has decision {standing_ids[-1]}. Record a correction instead.",
            code=ErrorCode.CONCURRENT_CHANGE,
            run_id=decision.run,
            decision_id=standing_ids[-1],
        )
    if decision.corrects is not None and decision.corrects not in standing_ids:
        raise DecisionConflictError(
            f"Entry {decision.corrects} is not a standing decision on this run.",
            code=ErrorCode.CONCURRENT_CHANGE,
            decision_id=decision.corrects,
        )


def _check_follow_up_ids(snapshot: WorkspaceSnapshot, decision: Decision) -> None:
    used_ids = {
        action.follow_up.id
        for action in list_standing_actions(snapshot)
        if action.decision.id != decision.corrects
    }
    for follow_up in decision.follow_ups:
        if follow_up.id in used_ids:
            raise InputError(
                f"The action id {follow_up.id} is already used by another action.",
                code=ErrorCode.INVALID_DECISION,
                follow_up_id=follow_up.id,
            )
        used_ids.add(follow_up.id)


def _check_dates(decision: Decision, predecessors: Sequence[Decision]) -> None:
    """Refuse a new date in the past. A date stored in `predecessors` may have passed since, and is valid."""
    today = date.today()
    if decision.next_review < today and all(
        entry.next_review != decision.next_review for entry in predecessors
    ):
        raise InputError("The next review cannot be in the past.", code=ErrorCode.INVALID_DECISION)
    stored_due_dates = {
        (follow_up.id, follow_up.due) for entry in predecessors for follow_up in entry.follow_ups
    }
    for follow_up in decision.follow_ups:
        if follow_up.due < today and (follow_up.id, follow_up.due) not in stored_due_dates:
            raise InputError(
                f"The due date of '{follow_up.what}', {follow_up.due}, is in the past. "
                "Choose today or a later date.",
                code=ErrorCode.INVALID_DECISION,
                follow_up_id=follow_up.id,
                due=follow_up.due,
            )


def _append_completion(
    workspace: Workspace, follow_up_id: str, completed_on: date | None, signed_in: str | None
) -> None:
    with workspace.lock_decisions():
        actions = list_standing_actions(workspace.load_snapshot())
        action = next((candidate for candidate in actions if candidate.follow_up.id == follow_up_id), None)
        if action is None:
            raise DecisionConflictError(
                f"Action {follow_up_id} is in no standing decision. A correction may have removed it.",
                code=ErrorCode.CONCURRENT_CHANGE,
                follow_up_id=follow_up_id,
            )
        if action.completed_on and completed_on:
            raise DecisionConflictError(
                f"'{action.follow_up.what}' is already marked as done on {action.completed_on}.",
                code=ErrorCode.CONCURRENT_CHANGE,
                follow_up_id=follow_up_id,
                completed_on=action.completed_on,
            )
        if not action.completed_on and not completed_on:
            raise DecisionConflictError(
                f"'{action.follow_up.what}' is already open.",
                code=ErrorCode.CONCURRENT_CHANGE,
                follow_up_id=follow_up_id,
            )
        workspace.add_completion(
            Completion(
                decision=action.decision.id,
                follow_up_id=follow_up_id,
                portfolio=action.decision.portfolio,
                completed_on=completed_on,
                signed_in=signed_in,
                recorded_at=get_utc_now(),
            )
        )
